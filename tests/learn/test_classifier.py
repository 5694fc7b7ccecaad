import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedKFold

from lungfeat.evaluation.crossvalidation import evaluate
from lungfeat.evaluation.models import block_positions, fusion_model, logistic_baseline, ridge_logistic
from lungfeat.learn.classifier import FusionClassifier
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.metrics import calibration
from lungfeat.options.data import DataOptions
from lungfeat.options.training import Design
from lungfeat.tables.dataset import build_dataset
from tests.learn.cohorts import fusion_cohort
from tests.realdata import data_file


def new_auc(model, X, y, rows):
    return roc_auc_score(y[rows:], model.fit(X[:rows], y[:rows]).predict_proba(X[rows:])[:, 1])


def test_fusion_beats_every_block_and_a_ridge_on_everything():
    X, y, blocks = fusion_cohort(1500, {"pft": 11, "radiomics": 300, "cnn": 2000})
    rivals = [FusionClassifier({name: columns}) for name, columns in blocks.items()] + [ridge_logistic()]
    assert new_auc(FusionClassifier(blocks), X, y, 323) > max(new_auc(m, X, y, 323) for m in rivals) + 0.03


def test_a_narrow_block_is_not_drowned_by_wide_noise():
    X, y, narrow = fusion_cohort(1200, {"pft": 11}, signal=1.5)
    wide = np.hstack([X, fusion_cohort(1200, {"a": 11, "b": 300, "c": 2700}, seed=1)[0]])
    fused = FusionClassifier(narrow | {"noise": np.arange(11, wide.shape[1])})
    assert new_auc(fused, wide, y, 300) > new_auc(FusionClassifier(), X, y, 300) - 0.02


def test_probabilities_are_calibrated_on_new_rows():
    X, y, blocks = fusion_cohort(6000, {"pft": 11, "radiomics": 100})
    probability = FusionClassifier(blocks).fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    slope, intercept = calibration(y[1000:] == 1, probability)
    assert 0.85 < slope < 1.15 and abs(intercept) < 0.15


def test_with_enough_rows_it_learns_what_a_line_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    risk = expit(X[:, 0] + X[:, 1] + 2 * X[:, 0] * X[:, 1])
    y = rng.random(4000) < risk
    best = roc_auc_score(y[2000:], risk[2000:])
    assert new_auc(FusionClassifier(), X, y, 2000) > best - 0.02
    assert new_auc(LogisticRegression(), X, y, 2000) < best - 0.1


def test_units_and_a_wild_value_change_little():
    X, y, _ = fusion_cohort(400, {"pft": 8}, signal=2)
    clean = FusionClassifier().fit(X, y).predict_proba(X)
    rescaled = X * 10.0 ** np.arange(-4, 4) + 7
    np.testing.assert_allclose(FusionClassifier().fit(rescaled, y).predict_proba(rescaled), clean, atol=1e-3)
    spoilt = X.copy()
    spoilt[0, 0] = 1e9
    assert abs(FusionClassifier().fit(spoilt, y).predict_proba(X) - clean).mean() < 0.02


@pytest.mark.parametrize("labels", ["ab", "aaab", "aabbc", "aaaaaabbbbbb"])
def test_tiny_cohorts_give_proper_probabilities(labels):
    X = np.random.default_rng(0).normal(size=(len(labels), 50))
    probability = FusionClassifier().fit(X, list(labels)).predict_proba(X)
    assert probability.shape == (len(labels), len(set(labels)))
    np.testing.assert_allclose(probability.sum(axis=1), 1)


def test_it_matches_logistic_regression_on_nhanes():
    options = DataOptions("dyspnea", drop=("cycle", "obstruction"), block=("pft=pft_*", "blood=lab_*"))
    dataset = build_dataset(data_file("tables/nhanes_lung_2007_2012.csv.gz"), options)
    models = {"ours": fusion_model(block_positions(dataset)), "plain": logistic_baseline()}
    scored = evaluate(models, dataset, Design(repeats=1), jobs=1)
    assert scored["ours"].score("auc") > scored["plain"].score("auc") - 0.005
    assert 0.85 < scored["ours"].score("calibration_slope") < 1.15


def test_it_matches_ridge_logistic_on_real_radiomics():
    gains = []
    for name in ("Arita2018", "Dong2022", "Hosny2018A", "Huang2023", "lung1_multiblock"):
        dataset = build_dataset(data_file(f"tables/{name}.csv.gz"), DataOptions("Target"))
        scored = evaluate(
            {"ours": FusionClassifier(), "ridge": ridge_logistic()}, dataset, Design(repeats=1), 1
        )
        gains.append(scored["ours"].score("auc") - scored["ridge"].score("auc"))
    assert np.mean(gains) > -0.005


BENDS = {
    "U": (lambda X: 1.2 * (X[:, 0] ** 2 - 1) + 0.8 * X[:, 1], 10, [(0, 0)]),
    "U among many": (lambda X: 1.2 * (X[:, 0] ** 2 - 1) + 0.8 * X[:, 1], 400, [(0, 0)]),
    "interaction alone": (lambda X: 2 * X[:, 2] * X[:, 5], 10, [(2, 5)]),
    "line": (lambda X: X[:, 0] + X[:, 1], 10, []),
}


@pytest.mark.parametrize(("log_odds", "width", "terms"), BENDS.values(), ids=BENDS)
def test_it_bends_where_the_risk_does_and_nowhere_else(log_odds, width, terms):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, width))
    y, model = rng.random(5000) < expit(log_odds(X)), FusionClassifier()
    assert new_auc(model, X, y, 800) > roc_auc_score(y[800:], log_odds(X)[800:]) - 0.02
    assert model.products_ == terms


@pytest.mark.parametrize(
    "cv", [StratifiedKFold(4), GroupKFold(4), GroupShuffleSplit(4, random_state=0)], ids=str
)
def test_a_splitter_serves_as_cv(cv):
    X, y, _ = fusion_cohort(200, {"pft": 8}, signal=2)
    groups = None if isinstance(cv, StratifiedKFold) else np.arange(200) // 2
    model = FusionClassifier(cv=cv).fit(X, y, groups)
    assert model.findings()["lasso_folds"] == 4 and model.score(X, y) > 0.75
    assert LassoSelector(cv).fit(X, y, groups).get_support()[:2].all()


def test_a_splitter_that_parts_a_patient_is_refused():
    X, y, _ = fusion_cohort(60, {"pft": 8})
    with pytest.raises(ValueError, match="parts a group"):
        FusionClassifier(cv=StratifiedKFold(3)).fit(X, y, np.arange(60) % 30)
