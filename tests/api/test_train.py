"""`train` and `predict` on tables alone."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

import lungfeat
from lungfeat.errors import LungfeatError
from tests.learn.cohorts import as_table, fusion_cohort

MARKUP = "<script>alert(1)</script> $a_$"
FORMULA = "=HYPERLINK(1)"


def clinic(n=150, seed=0):
    table = as_table(*fusion_cohort(n, {"pft": 4, "lab": 5}, signal=2, seed=seed))
    table["outcome"] = np.where(table["outcome"], "yes", "no")
    table["smoker"] = np.resize(["never", "former", "current"], n)
    table["hospital"] = np.resize(["North", "South"], n)
    return table.rename(columns={"pft_0": MARKUP, "pft_1": FORMULA})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = clinic(210)
    table.loc[0, "id"] = "@SUM(1)"
    options = {"block": "lab=lab_*", "site": "hospital", "cv": 3, "repeats": 2, "permutations": 4}
    output = tmp_path_factory.mktemp("trained") / "model"
    return lungfeat.train(
        table=table[:150], label="outcome", output=output, test_table=table[150:], **options
    )


def test_metrics_are_those_of_the_saved_held_out_predictions(model):
    metrics = json.loads((model.path / "metrics.json").read_text(), parse_constant=pytest.fail)
    held_out = pd.read_csv(model.path / "tables" / "out_of_fold.csv").groupby("repeat")
    assert metrics == model.metrics and metrics["positive"] == "yes"
    assert metrics["accuracy"] == pytest.approx(
        np.mean([accuracy_score(r.label, r.prediction) for _, r in held_out])
    )
    assert metrics["macro_f1"] == pytest.approx(
        np.mean([f1_score(r.label, r.prediction, average="macro") for _, r in held_out])
    )
    assert metrics["intervals"]["auc"][0] > 0.7 and metrics["external"]["auc"] > 0.8
    assert metrics["permutation"]["p"] == 0.2 and not metrics["confounded_by"]
    assert set(metrics["models"]) == {
        "Fusion",
        "Logistic regression",
        "Ridge logistic",
        "Nomogram",
        "Gradient boosting",
        "lab alone",
        "clinical alone",
        "Site alone",
    }
    assert all(block["estimate"] > 0.03 for block in metrics["block_contributions"].values())


def test_the_external_test_is_of_the_model_that_was_saved(model):
    saved = pd.read_csv(model.path / "tables" / "external_predictions.csv")
    again = lungfeat.predict(model, table=clinic(210)[150:])
    assert list(saved["id"]) == list(again["id"])
    np.testing.assert_allclose(saved["probability"], again["probability"], atol=1e-9)


def test_the_report_is_offline_and_names_stay_text(model):
    page = (model.path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert "2 repeats of stratified 3-fold cross-validation" in page
    assert "srcdoc" in model._repr_html_()
    assert "<script" not in (model.path / "figures" / "selection.svg").read_text(encoding="utf-8")
    for file in (model.path / "tables").iterdir():
        assert not re.search(r'(^|,)"?[=@]', file.read_text(encoding="utf-8-sig"), re.MULTILINE), file.name
    assert FORMULA in set(lungfeat.read_table(model.path / "tables" / "selection.csv")["Feature"])


def test_predictions_follow_the_input_rows_whatever_the_columns_order(model, tmp_path):
    new = clinic(20, seed=1).drop(columns="outcome")
    plain = lungfeat.predict(model, table=new, output=tmp_path / "out.csv")
    mixed = lungfeat.predict(model, table=new.iloc[::-1, ::-1].assign(extra=1), output=tmp_path / "out.csv")
    assert list(plain.columns[:4]) == ["id", "prediction", "probability", "status"]
    np.testing.assert_allclose(plain["probability"], mixed["probability"][::-1])
    assert list(plain["prediction"]) == list(
        np.where(plain["probability"] >= model.metrics["threshold"], "yes", "no")
    )
    assert list(pd.read_csv(tmp_path / "out.csv")["id"]) == list(new["id"][::-1])


def test_odd_patients_are_flagged_and_usual_ones_are_not(model):
    new = clinic(210)[150:].reset_index(drop=True)
    new.loc[0, "lab_2"] = 40.0
    new.loc[1, "hospital"], new.loc[2, "smoker"] = "East", "pipe"
    new.iloc[3, 2:-1] = None
    results = lungfeat.predict(model, table=new, explain=True)
    assert results["warning"][0] == "far outside the training data in lab, most of all lab_2"
    assert results["warning"][1] == "unseen site: East" and "smoker" in results["warning"][2]
    assert results["status"][3] == "failed" and np.isnan(results["probability"][3])
    assert (results["warning"][4:] == "").all() and results["drivers"][4:].str.count(";").eq(4).all()


def test_predict_overwrites_nothing_but_predictions(model, tmp_path):
    table = tmp_path / "patients.csv"
    clinic(5).to_csv(table, index=False)
    annotated = tmp_path / "annotated.csv"
    lungfeat.predict(model, table=table).assign(my_notes="x").to_csv(annotated, index=False)
    for path in (table, annotated, model.path / "metrics.json", tmp_path):
        with pytest.raises(LungfeatError, match="left as it is"):
            lungfeat.predict(model, table=table, output=path)


def test_predict_names_what_it_lacks(model, tmp_path):
    with pytest.raises(LungfeatError, match="lab_3"):
        lungfeat.predict(model, table=clinic(5).drop(columns="lab_3"))
    with pytest.raises(LungfeatError, match="`table`"):
        lungfeat.predict(model)
    with pytest.raises(LungfeatError, match="not a model folder"):
        lungfeat.predict(tmp_path, table=clinic(5))


def test_three_classes_with_a_rare_one_by_the_papers_preset(tmp_path):
    table = clinic(60).assign(outcome=lambda t: np.where(t[MARKUP] > 0, "II", "I"))
    table.loc[:1, "outcome"] = "III"
    result = lungfeat.train(table=table, label="outcome", output=tmp_path, preset="paper", cv=3, repeats=1)
    assert result.metrics["per_class"]["II"]["auc"]["estimate"] > 0.8 and result.metrics["positive"] is None
    probabilities = lungfeat.predict(tmp_path, table=table).filter(like="probability")
    assert list(probabilities) == ["probability_I", "probability_II", "probability_III"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_cv_0_fits_the_same_model_without_scores(model, tmp_path):
    options = {"block": "lab=lab_*", "site": "hospital", "cv": 0, "threshold": 0.2}
    result = lungfeat.train(table=clinic(210)[:150], label="outcome", output=tmp_path, **options)
    assert result.metrics["auc"] is None and result.metrics["threshold"] == 0.2
    first, second = (lungfeat.predict(folder, table=clinic(30)) for folder in (model, result))
    np.testing.assert_allclose(first["probability"], second["probability"], atol=1e-6)
    assert list(second["prediction"] == "yes") == list(second["probability"] >= 0.2)


def test_combat_removes_a_site_effect_that_passes_for_signal(tmp_path):
    table = as_table(*fusion_cohort(120, {"rad": 20}, signal=0))
    table["hospital"] = np.where((table["outcome"] == 1) ^ (np.arange(120) % 8 == 0), "North", "South")
    table.loc[table["hospital"] == "North", table.filter(like="rad").columns] += 3
    options = {"table": table, "label": "outcome", "site": "hospital", "cv": 3, "repeats": 1}
    raw = lungfeat.train(output=tmp_path / "raw", **options).metrics
    harmonised = lungfeat.train(output=tmp_path / "combat", combat=True, **options).metrics
    assert raw["auc"] > 0.8 and harmonised["auc"] < 0.65
    assert raw["confounded_by"]["Site alone"]["auc_within_groups"]["low"] < 0.5
    assert (lungfeat.predict(tmp_path / "combat", table=table)["status"] == "ok").all()
    with pytest.raises(LungfeatError, match="hospital"):
        lungfeat.predict(tmp_path / "combat", table=table.drop(columns="hospital"))


def test_combat_adapts_to_a_site_that_it_was_not_trained_on(tmp_path):
    rng = np.random.default_rng(0)
    site, y = np.repeat(np.arange(4), 80), rng.random(320) < 0.4
    table = pd.DataFrame(rng.normal(size=(320, 8)) + 0.6 * y[:, None] + np.array([-2, 0, 2, 5])[site, None])
    table = table.add_prefix("f").assign(ill=y, hospital=np.array(list("ABCD"))[site])
    options = {"label": "ill", "site": "hospital", "combat": True, "leave_site_out": True}
    metrics = lungfeat.train(table=table[:240], test_table=table[240:], output=tmp_path, **options).metrics
    assert metrics["brier"] < 0.18 and metrics["external"]["brier"] < 0.18
    again = lungfeat.predict(tmp_path, table=table[240:], explain=True)
    saved = pd.read_csv(tmp_path / "tables" / "external_predictions.csv")
    np.testing.assert_allclose(again["probability"], saved["probability"], atol=1e-9)
    assert again["warning"].str.contains("harmonised on this table's rows").all()
    assert lungfeat.predict(tmp_path, table=table[310:])["warning"].str.contains("not harmonised").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "best"}, "Unknown preset"),
        ({"sensitivity": 90}, "sensitivity` is 90"),
        ({"sensitivity": 0.9, "threshold": 0.3}, "Give one of them"),
        ({"protect": "lab_0"}, "covariates of `combat"),
        ({"combat": True, "site": "hospital", "protect": "outcome"}, "would leak"),
        ({"combat": True, "site": "id"}, "can adjust nothing"),
        ({"combat": True, "site": "hospital", "drop": ("pft_*", "lab_*", "<*", "=*")}, "can adjust nothing"),
        ({"horizon": 365}, "is for survival"),
        ({"threshold": 50}, "threshold` is 50"),
        ({"combat": True}, "`site`"),
        ({"leave_site_out": True}, "`site`"),
        ({"tlc": "lab_0"}, "tlc` needs a run"),
        ({"cv": 0, "permutations": 9}, "`permutations`"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(options, message, tmp_path):
    with pytest.raises(LungfeatError, match=message):
        lungfeat.train(table=clinic(30), label="outcome", output=tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())
