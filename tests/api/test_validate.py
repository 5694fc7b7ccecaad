import functools
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import lungfeat
from lungfeat import LungfeatError
from tests.clinic import KINDS, clinic


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @functools.cache
    def train(kind):
        options = {"test_table": clinic(kind, 400, seed=1, worse=1), "cv": 2, "repeats": 1, "jobs": 1}
        return lungfeat.train(
            table=clinic(kind), output=tmp_path_factory.mktemp(kind), **KINDS[kind] | options
        )

    return train


@pytest.mark.parametrize(
    ("kind", "level", "ideal"),
    [
        ("classes", "calibration_intercept", 0),
        ("ordinal", "log_loss", 0),
        ("continuous", "bias", 0),
        ("survival", None, 1),
    ],
)
def test_it_gives_a_test_tables_scores_and_recalibrates(trained, tmp_path, kind, level, ideal):
    original, cohort = trained(kind), clinic(kind, 400, seed=1, worse=1)
    shared = shutil.copytree(original.path, tmp_path / "shared", ignore=shutil.ignore_patterns("tables"))
    metrics = lungfeat.validate(shared, table=cohort, output=tmp_path / "out", recalibrate=True).metrics
    external = original.metrics["external"]
    for score, interval in external["intervals"].items():
        assert [metrics[score], *metrics["intervals"][score]] == pytest.approx(
            [external[score], *interval], abs=1e-5
        )

    level = level or next(score for score in metrics if score.startswith("observed_expected"))
    assert abs(metrics["recalibrated"][level] - ideal) < abs(metrics[level] - ideal) - 0.05
    fresh = clinic(kind, 400, seed=2, worse=1)
    before, after = (
        lungfeat.validate(model, table=fresh, output=tmp_path / "again").metrics
        for model in (shared, tmp_path / "out/model")
    )
    assert abs(after[level] - ideal) < abs(before[level] - ideal)
    ranking = "auc" if kind == "classes" else "c_index"
    assert after[ranking] == pytest.approx(before[ranking], abs=1e-6)
    assert (
        lungfeat.predict(tmp_path / "out/model", table=fresh[:2], explain=True)["drivers"]
        .str.contains("age")
        .all()
    )


def test_the_shift_names_the_column_that_moved(trained, tmp_path):
    cohort = clinic("classes", 400, seed=3)
    moved = cohort.assign(fev1=cohort["fev1"] + 0.6)
    (shift,) = (
        lungfeat.validate(trained("classes").path, table=moved, output=tmp_path).metrics["shift"].values()
    )
    assert (shift["furthest_column"], shift["shifted_columns"]) == ("fev1", 1)
    assert shift["furthest_shift"] == pytest.approx(1, abs=0.2)


def test_training_rows_are_recognised_but_not_other_patients_with_their_ids(trained, tmp_path, caplog):
    model, own = trained("classes").path, clinic("classes")
    lungfeat.validate(model, table=clinic("classes", seed=4).assign(ID=own["ID"]), output=tmp_path)
    assert "training row" not in caplog.text
    own.loc[0, "ill"] ^= 1  # corrected since
    lungfeat.validate(model, table=own, output=tmp_path)
    assert "239 rows have the ID and the outcome of a training row" in caplog.text


def test_the_published_score_is_validated_and_keeps_its_points(tmp_path):
    rng, schema = np.random.default_rng(0), lungfeat.load_model("coal-copd").schema
    miners = pd.DataFrame(
        {
            v.name: rng.choice(v.levels, 200) if v.levels else rng.integers(20, 60, 200)
            for v in schema.variables
        }
    )
    published = lungfeat.predict("coal-copd", table=miners)
    miners["copd"] = np.where(published["points"] + rng.normal(0, 5, 200) > 28, "yes", "no")
    result = lungfeat.validate("coal-copd", table=miners, label="copd", output=tmp_path, recalibrate=True)
    assert result.metrics["auc"] == pytest.approx(
        roc_auc_score(miners["copd"] == "yes", published["probability"])
    )
    updated = lungfeat.predict(tmp_path / "model", table=miners)
    assert updated["points"].equals(published["points"])
    assert updated["probability"].mean() == pytest.approx((miners["copd"] == "yes").mean(), abs=0.01)


def test_nothing_of_the_users_is_replaced(trained, tmp_path):
    model, cohort = trained("classes").path, clinic("classes", seed=5)
    with pytest.raises(LungfeatError, match="left as it is"):
        lungfeat.validate(model, table=cohort, output=model)
    with pytest.raises(LungfeatError, match="`recalibrate` needs 20 patients"):
        lungfeat.validate(model, table=cohort[:15], output=tmp_path / "few", recalibrate=True)
    assert not list(tmp_path.iterdir())
    lungfeat.validate(model, table=cohort, output=tmp_path, recalibrate=True)
    with pytest.raises(LungfeatError, match="lies inside"):
        lungfeat.validate(tmp_path / "model", table=cohort, output=tmp_path)


def test_a_label_coded_the_other_way_round_is_named_and_never_learnt(trained, tmp_path):
    cohort = clinic("classes", seed=6)
    options = {"table": cohort.assign(ill=1 - cohort["ill"]), "output": tmp_path}
    with pytest.raises(LungfeatError, match="turn its predictions round"):
        lungfeat.validate(trained("classes").path, recalibrate=True, **options)
    lungfeat.validate(trained("classes").path, **options)
    assert "worse than chance" in (tmp_path / "report.html").read_text(encoding="utf-8")
