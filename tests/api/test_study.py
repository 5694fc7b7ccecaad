"""The four tabular studies, from a table to predictions."""

import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lungfeat
from lungfeat.api.study import STUDIES
from lungfeat.cli import app
from lungfeat.errors import LungfeatError
from lungfeat.learn.forms.base import freeze
from lungfeat.options.data import DataOptions
from lungfeat.options.training import Settings
from lungfeat.studies.ensemble import Ensemble
from lungfeat.studies.risk_score import RiskScore
from lungfeat.studies.stacking import Stacking
from lungfeat.studies.staging import Staging
from lungfeat.tables.dataset import build_dataset
from tests.tables.cohort import Scans, build, clinic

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


DRIVER = """<script>
const results = %s.map((row) => {
  for (const label of document.querySelectorAll("label")) {
    const value = row[label.textContent];
    const fits = (text) => {
      if (value === null) return text === "not known";
      if (typeof value === "string") return text === value;
      const range = text.match(/^(?:(\\S+) to )?under (\\S+)$|^(\\S+) or more$/);
      return range && value >= Number(range[1] ?? range[3] ?? -Infinity) && value < Number(range[2] ?? Infinity);
    };
    label.control.selectedIndex = [...label.control.options].findIndex((option) => fits(option.text));
    label.control.dispatchEvent(new Event("change", {bubbles: true}));
  }
  return ["points", "group", "probability"].map((id) => document.getElementById(id).textContent);
});
document.title = JSON.stringify(results);
</script>"""


def test_the_calculator_agrees_with_predict_in_a_browser(models, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    model, table = models("risk-score"), patients()
    rows = table.to_json(orient="records").replace("<", "\\u003c")
    (page := tmp_path / "page.html").write_text(
        (model.path / "calculator.html").read_text("utf-8") + DRIVER % rows, "utf-8"
    )
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    shown = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    points, groups, risks = zip(*json.loads(re.search("<title>(.*)</title>", shown.stdout)[1]), strict=True)
    expected = lungfeat.predict(model, table=table)
    assert [*map(float, points)] == list(expected["points"]) and list(groups) == list(
        expected["points_group"]
    )
    probability = expected.get("points_probability", expected["probability"])
    np.testing.assert_allclose([float(risk[:-1]) / 100 for risk in risks], probability, atol=0.00051)
    assert expected["points"].nunique() > 10 and "50 to under 65" in (model.path / "card.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (Staging, {"selector": "lasso", "deliver": "svm-pso, Lasso"}),
        (Stacking, {"deliver": "paper"}),
        (Ensemble, {"selector": "lasso", "deliver": "Stacking"}),
        (RiskScore, {"deliver": "CNN"}),
    ],
)
def test_any_study_sits_on_scans_with_lasso_or_its_own_selector_beside_pca(recipe, options):
    table = patients(70)
    dataset = build(table, Scans(list(table["ID"])), drop="stage")
    contest = (
        recipe(dataset=dataset, settings=Settings(), pca=True, **options).plan().models["Delivered model"]
    )
    wanted = contest.contenders[0]
    arms = [arm for arm in contest.arms if {wanted, "Point score"} & {*arm.learners, *arm.ensembles}]
    X = dataset.X.to_numpy()
    fitted = contest.set_params(arms=arms, cv=2).fit(X, dataset.y)
    assert "radiomics PC1" in fitted.panels_[wanted].folds[0].transformer.get_feature_names_out()
    np.testing.assert_allclose(freeze(fitted).apply(X), fitted.predict_proba(X), atol=1e-6)
    assert ("points" in freeze(fitted).extras(X)) == (recipe is RiskScore)


@pytest.mark.parametrize("recipe", [Staging, Stacking, Ensemble, RiskScore])
def test_the_papers_preset_delivers_the_papers_model_and_the_default_may_deliver_the_baseline(recipe):
    dataset = build_dataset(clinic(), DataOptions("copd"))
    paper, default = (recipe(dataset=dataset, settings=Settings(preset=p)).plan() for p in ("paper", None))
    assert paper.models["Delivered model"].contenders == [paper.paper_model]
    assert "Logistic baseline" in default.models["Delivered model"].contenders


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("survival", {}, "no study 'survival'"),
        ("stacking", {"smote": True}, "no option smote"),
        ("stacking", {"deliver": "best"}, "Adaptive stacking; Ordinary"),
        ("staging", {"oversampler": "rose"}, "smote or adasyn"),
        ("ensemble", {"min_votes": 7}, "1 to 6"),
        ("ensemble", {"eliminate": "fvc"}, "matches no column"),
        ("risk-score", {"label": "stage"}, "needs two classes"),
        ("risk-score", {"bins": "age=young"}, "--bins"),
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
