import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lungfeat.learn.classifier import FusionClassifier
from lungfeat.learn.forms.base import freeze
from lungfeat.learn.fusion import BlockFusion
from lungfeat.model.explain import contributions
from tests.learn.cohorts import fusion_cohort


def test_a_linear_models_contributions_add_up_through_lasso_and_pca():
    X, y, blocks = fusion_cohort(120, {"pft": 5, "radiomics": 60})
    model = make_pipeline(BlockFusion(blocks, scaling="robust"), LogisticRegression()).fit(X, y)
    rows, medians = X[:3].copy(), np.tile(np.median(X, axis=0), (3, 1))
    rows[0, 3] = np.nan
    pushes = contributions(freeze(model), rows, medians, [1, 1, 0])
    gains = logit(model.predict_proba(rows)[:, 1]) - logit(model.predict_proba(medians)[:, 1])
    assert pushes.sum(axis=1) == pytest.approx(gains * [1, 1, -1])
    assert pushes[0, 3] == 0


@pytest.mark.parametrize("direction", [1, -1])
def test_the_planted_columns_drive_the_prediction(direction):
    X, y, _ = fusion_cohort(400, {"pft": 30}, signal=3)
    row = X[0].copy()
    row[:2] = 2 * direction
    (pushes,) = contributions(
        freeze(FusionClassifier().fit(X, y)), row[None], np.median(X, axis=0)[None], [1]
    )
    assert set(np.argsort(-direction * pushes)[:2]) == {0, 1}
