"""The four tabular studies, from a table to predictions."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lungfeat
from lungfeat.api.study import STUDIES
from lungfeat.cli import app
from lungfeat.errors import LungfeatError
from tests.browser import cut_off
from tests.tables.cohort import clinic

MARKUP = "<b>$x$</b>"  # a column's name
OPTIONS = {
    "staging": {"label": "stage", "drop": "copd", "merge": "III=II", "each_subset": True},
    "stacking": {"label": "copd", "drop": "stage"},
    "ensemble": {"label": "copd", "drop": "stage", "smote": True, "training_share": 0.8},
    "risk-score": {"label": "copd", "drop": "stage", "split": True, "bins": "age=50,65", "alpha": 0.2},
}
EXPECTED = {
    "staging": ["oversampling", "selection_f1", "integrated", "correlated_subsets", "kruskal_wallis"],
    "stacking": ["shap", "candidates", "meta_learners", "stacking_comparison"],
    "ensemble": ["votes", "before_selection", "after_selection", "tuned_settings", "training_shares"],
    "risk-score": ["points", "screening", "odds_ratios", "risk_models", "three_parts"],
}


def patients(n=160):
    rng, table = np.random.default_rng(1), clinic(n)
    burden = (2.6 - table["fev1"]) * 3 + (table["age"] - 60) / 12 + 2 * (table["smoking"] == "current")
    burden += rng.normal(0, 1, n)
    table["copd"] = np.where(burden > 0.7, "yes", "no")
    table["stage"] = pd.cut(burden, [-99, 1, 3, 5.5, 99], labels=["0", "I", "II", "III"]).astype(str)
    table[MARKUP] = (table["fev1"] + rng.normal(0, 0.25, n)).round(2)
    table["Name"] = [f"Quux {i}" for i in range(n)]
    table.loc[::17, ["age", "smoking"]] = None
    return table


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("studies"), {}

    def model(name):
        design = {} if name == "risk-score" else {"holdout": 0.3}
        if name not in made:
            made[name] = lungfeat.study(
                name, table=patients(), output=folder / name, jobs=1, **design, **OPTIONS[name]
            )
        return made[name]

    return model


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_learns_reports_and_predicts(models, name):
    model = models(name)
    scores = model.metrics["study_models"]
    assert model.metrics["auc"] == scores["Delivered model"]["auc"] > 0.75
    assert scores[model.metrics["paper_model"]]["auc"] > 0.7 and "Logistic regression" in scores
    assert all(len(pd.read_csv(model.path / "tables" / f"{table}.csv")) for table in EXPECTED[name])
    for path in (*model.path.glob("*.html"), *model.path.glob("*.json"), *model.path.glob("*/*.csv")):
        text = path.read_text(encoding="utf-8")
        assert "Quux" not in text and (path.suffix != ".html" or MARKUP not in text)
    table = patients()
    truth = table[OPTIONS[name]["label"]].replace("III", "II")
    assert (lungfeat.predict(model, table=table)["prediction"] == truth).mean() > 0.7


@pytest.mark.parametrize("name", STUDIES)
def test_a_saved_model_holds_no_patients_rows(models, name):
    manifest = (models(name).path / "model.json").read_text("utf-8")
    assert "gaussian_kernel" not in manifest and "nearest_rows" not in manifest


@pytest.mark.parametrize("name", STUDIES)
def test_every_page_can_be_read_on_a_phone_and_on_paper(models, name, page):
    for path in models(name).path.glob("*.html"):
        page.goto(path.as_uri())
        assert cut_off(page) == {}, path.name


def enter(page, title, value):
    """Fill in a factor of the calculator, and return its message."""
    field = page.get_by_label(title, exact=True)
    row = page.locator(".factor").filter(has=field)
    row.get_by_label("not known").set_checked(bool(pd.isna(value)))
    if not pd.isna(value):
        numeric = field.get_attribute("type") == "number"
        field.fill(str(value)) if numeric else field.select_option(label=value)
    return row.locator(".message").inner_text()


def test_the_calculator_agrees_with_predict(models, page):
    model, table = models("risk-score"), patients().head(6)
    page.goto((model.path / "calculator.html").as_uri())
    expected = lungfeat.predict(model, table=table)
    probability = expected.get("points_probability", expected["probability"])
    for index, row in table.iterrows():
        for title in page.locator(".title").all_inner_texts():
            enter(page, title, row[title])
        assert float(page.inner_text("#points")) == expected["points"][index]
        assert page.inner_text("#group") == expected["points_group"][index]
        assert float(page.inner_text("#probability")[:-1]) / 100 == pytest.approx(
            probability[index], abs=0.00051
        )
    assert expected["points"].nunique() > 3 and table["age"].isna().any()


def test_the_calculator_gives_no_risk_for_an_empty_or_impossible_value(models, page):
    page.goto((models("risk-score").path / "calculator.html").as_uri())
    for title in page.locator(".title").all_inner_texts():
        enter(page, title, None)
    for age, level in {
        40: "under 50",
        50: "50 to under 65",
        64.9: "50 to under 65",
        65: "65 or more",
    }.items():
        assert level in enter(page, "age", age) and page.inner_text("#probability").endswith("%")
    for age in ("", -3, 0, 400):
        assert "Enter a number from" in enter(page, "age", age) and page.inner_text("#probability") == "–"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("survival", {}, "no study 'survival'"),
        ("stacking", {"smote": True}, "no option `smote`, which is for the ensemble"),
        ("fusion", {"pca": True}, "no option `pca`"),
        ("risk-score", {"pca": True}, "Point score, does not follow `pca`"),
        ("ensemble", {"selector": "lasso", "deliver": "RF, before selection"}, "does not follow `selector`"),
        ("ensemble", {"selector": "lasso", "top": 3}, "`top` is for the paper's selector"),
        ("stacking", {"shap_drop": 1, "shap_threshold": 0.1}, "Give one of them"),
        ("stacking", {"deliver": "best"}, "Adaptive stacking; Ordinary"),
        ("staging", {"oversampler": "rose"}, "smote or adasyn"),
        ("ensemble", {"min_votes": 7}, "1 to 6"),
        ("ensemble", {"eliminate": "fvc"}, "matches no column"),
        ("risk-score", {"label": "stage"}, "needs two classes"),
        ("risk-score", {"bins": "age=young"}, "`bins`"),
        ("risk-score", {"split": True, "holdout": 0.2}, "7:2:1"),
    ],
)
def test_bad_requests_change_nothing(tmp_path, name, options, cause):
    with pytest.raises(LungfeatError, match=cause):
        lungfeat.study(name, table=patients(), output=tmp_path / "model", **{"label": "copd"} | options)
    assert not list(tmp_path.iterdir())


def test_the_command_line_without_evaluation(tmp_path):
    patients().to_csv(tmp_path / "t.csv", index=False)
    arguments = [
        "--table",
        str(tmp_path / "t.csv"),
        "--label",
        "copd",
        "--drop",
        "stage",
        "-o",
        str(tmp_path / "m"),
    ]
    result = CliRunner().invoke(app, ["study", "risk-score", *arguments, "--cv", "0", "--deliver", "paper"])
    assert result.exit_code == 0, result.exception
    assert (tmp_path / "m" / "figures" / "importance.png").exists()
    predictions = lungfeat.predict(tmp_path / "m", table=tmp_path / "t.csv")
    assert list(predictions["prediction"] == "yes") == list(predictions["points_group"] == "high")
