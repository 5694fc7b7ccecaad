import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lungfeat
from lungfeat.learn.classifier import FusionClassifier
from lungfeat.learn.forms.base import freeze
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.outcomes import Classes
from lungfeat.model.explain import contributions
from tests.learn.cohorts import fusion_cohort


def test_a_linear_models_contributions_add_up_through_lasso_and_pca():
    X, y, blocks = fusion_cohort(120, {"pft": 5, "radiomics": 60})
    model = make_pipeline(BlockFusion(blocks, scaling="robust"), LogisticRegression()).fit(X, y)
    rows, median = X[:3].copy(), np.median(X, axis=0)
    rows[0, 3] = np.nan
    found = contributions(freeze(model), rows, median, Classes())
    gains = logit(model.predict_proba(rows)[:, 1]) - logit(model.predict_proba(median[None])[:, 1])
    assert found.sum(axis=1) == pytest.approx(gains)
    assert found[0, 3] == 0


@pytest.mark.parametrize("direction", [1, -1])
def test_the_planted_columns_drive_the_prediction(direction):
    X, y, _ = fusion_cohort(400, {"pft": 30}, signal=3)
    row = X[0].copy()
    row[:2] = 2 * direction
    (found,) = contributions(freeze(FusionClassifier().fit(X, y)), row[None], np.median(X, axis=0), Classes())
    assert set(np.argsort(-direction * found)[:2]) == {0, 1}


def test_both_ends_of_a_u_shaped_risk_raise_it():
    X = np.random.default_rng(0).normal(size=(300, 6))
    form = freeze(FusionClassifier().fit(X, abs(X[:, 4]) > 0.7))
    found = contributions(form, np.outer([-2, 2], np.eye(6)[4]) + 0.3, np.zeros(6), Classes())
    assert list(abs(found).argmax(axis=1)) == [4, 4] and (found[:, 4] > 1).all()


def test_a_category_is_shown_once_under_the_patients_own_level(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "smoking": rng.choice(["never", "former", "current"], 400, p=[0.6, 0.2, 0.2]),
            "sex": rng.choice(["female", "male"], 400, p=[0.3, 0.7]),
            "age": rng.normal(60, 9, 400),
        }
    )
    risk = expit(2 * (table["smoking"] != "never") + 1.5 * (table["sex"] == "male") - 2)
    lungfeat.train(table=table.assign(copd=rng.random(400) < risk), label="copd", output=tmp_path, cv=0)
    drivers = lungfeat.predict(tmp_path, table=table, explain=True)["drivers"]
    for row, text in zip(table.itertuples(), drivers, strict=True):
        assert re.findall(r"smoking=(\w+) \((.)", text) == (
            [] if row.smoking == "never" else [(row.smoking, "+")]
        )
        assert re.findall(r"sex=(\w+) \((.)", text) == ([] if row.sex == "male" else [("female", "-")])
