"""Each kind of outcome: its loss, its scores against other libraries', and the models that learn it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge

from lungfeat.learn.classifier import FusionModel
from lungfeat.learn.forms.base import decode, encode
from lungfeat.learn.outcomes import as_outcome
from lungfeat.learn.ridge import RidgeModel
from tests.learn.cohorts import outcome_from

KINDS = ("classes", "ordinal", "continuous", "survival")
HORIZON = 0.6


def cohort(kind, rows=200, width=3, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, width))
    return X, outcome_from(kind, X[:, 0] - 0.5 * X[:, 1], seed), as_outcome(kind, [HORIZON])


def scores_of(outcome, y, outputs):
    return outcome.score(y, outputs, outcome.decide(outputs), np.zeros(len(y), dtype=int))


def values_of(outcome, y, outputs):
    return {name: score.value for name, score in scores_of(outcome, y, outputs).items()}


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_those_of_the_loss(kind):
    X, y, outcome = cohort(kind, 30)
    weights, offsets = np.random.default_rng(0).random((2, 30)).round(), outcome.null_offsets(y) + 0.1

    def loss(parameters):
        return outcome.loss(y, parameters[:60].reshape(2, 30, 1), parameters[60:], weights)

    at = np.append(X[:, :2], offsets)
    expected = approx_fprime(at, lambda parameters: loss(parameters).value, 1e-7)
    np.testing.assert_allclose(np.append(*loss(at)[1:]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "peer"), [("classes", LogisticRegression(tol=1e-8)), ("continuous", Ridge())]
)
def test_the_ridge_is_scikit_learns(kind, peer):
    X, y, _ = cohort(kind)
    ours, method = RidgeModel(kind, [1.0]).fit(X, y), "predict_proba" if kind == "classes" else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(peer.fit(X, y), method)(X), atol=1e-3)


def test_ordered_logistic_and_cox_regression_are_those_of_statsmodels():
    ordinal = pytest.importorskip("statsmodels.miscmodels.ordinal_model")
    duration = pytest.importorskip("statsmodels.duration.hazard_regression")
    X, y, _ = cohort("ordinal")
    theirs = ordinal.OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=False)
    np.testing.assert_allclose(
        RidgeModel("ordinal", [1e-9]).fit(X, y).predict_proba(X), theirs.predict(X), atol=1e-3
    )
    X, y, outcome = cohort("survival")
    ours = RidgeModel(outcome, [1e-9]).fit(X, y)
    np.testing.assert_allclose(ours.coef_[:, 0], duration.PHReg(y[:, 0], X, y[:, 1]).fit().params, atol=1e-3)
    outputs = np.column_stack([X[:, 0], np.full(200, 0.5)])
    slope = duration.PHReg(y[:, 0], X[:, :1], y[:, 1]).fit().params[0]
    assert values_of(outcome, y, outputs)["calibration_slope"] == pytest.approx(slope)


def test_scores_of_grades_and_of_a_measurement_are_scikit_learns():
    X, y, outcome = cohort("ordinal")
    outputs = softmax(np.outer(X[:, 0], np.arange(4)), axis=1)
    found, predicted = values_of(outcome, y, outputs), outcome.decide(outputs)
    assert found["kappa"] == pytest.approx(sk.cohen_kappa_score(y, predicted, weights="quadratic"))
    assert found["mae"] == pytest.approx(sk.mean_absolute_error(y, predicted))
    assert found["c_index"] == pytest.approx((1 + stats.somersd(y, X[:, 0]).statistic) / 2)
    X, y, outcome = cohort("continuous")
    found = values_of(outcome, y, X[:, :1] + [0, -2, 2])
    expected = {
        "r2": sk.r2_score(y, X[:, 0]),
        "mae": sk.mean_absolute_error(y, X[:, 0]),
        "rmse": sk.root_mean_squared_error(y, X[:, 0]),
        "c_index": (1 + stats.kendalltau(y, X[:, 0]).statistic) / 2,
        "calibration_slope": stats.linregress(X[:, 0], y).slope,
        "coverage": np.mean(abs(y - X[:, 0]) <= 2),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_survival_scores_are_lifelines_and_their_definitions():
    lifelines = pytest.importorskip("lifelines")
    X, y, outcome = cohort("survival")
    (time, event), risk = y.T, X[:, 0].round(1)
    survival = np.exp(-0.5 * np.exp(risk))
    found = values_of(outcome, y, np.column_stack([risk, survival]))
    assert found["c_index"] == pytest.approx(lifelines.utils.concordance_index(time, -risk, event))
    observed = 1 - lifelines.KaplanMeierFitter().fit(time, event).predict(HORIZON)
    assert found["observed_expected/0.6"] == pytest.approx(observed / np.mean(1 - survival))
    later = time + 1e-6 * (1 - event)  # censoring follows the day's events
    uncensored = lifelines.KaplanMeierFitter().fit(later, 1 - event).predict
    ended = time <= HORIZON
    weights = np.where(
        ended, event / uncensored(pd.Series(time)).to_numpy().clip(1e-9), 1 / uncensored(HORIZON + 1e-5)
    )
    assert found["auc/0.6"] == pytest.approx(sk.roc_auc_score(ended, risk, sample_weight=weights))
    assert found["brier/0.6"] == pytest.approx(
        sk.brier_score_loss(ended, 1 - survival, sample_weight=weights)
    )
    pairs = (later[:, None] < later) * (weights**2 * ended)[:, None]
    assert found["uno_c"] == pytest.approx(np.average(np.sign(risk[:, None] - risk) / 2 + 0.5, weights=pairs))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_every_scores_variance_is_near_the_jackknifes(kind):
    X, y, outcome = cohort(kind, 100)
    outputs = RidgeModel(outcome).fit(*cohort(kind, seed=1)[:2]).outputs(X)
    without = pd.DataFrame(
        values_of(outcome, np.delete(y, row, 0), np.delete(outputs, row, 0)) for row in range(100)
    )
    for name, score in scores_of(outcome, y, outputs).items():
        assert np.linalg.norm(score.influence) == pytest.approx(
            without[name].std(ddof=0) * 99**0.5, rel=0.12
        ), name
    assert set(without) == set(outcome.labels)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_fusion_finds_the_signal_among_noise_and_is_calibrated_and_stored(kind):
    X, y, outcome = cohort(kind, 4000, 150)
    model = FusionModel(outcome, {"pft": range(5), "ct": range(5, 150)}).fit(X[:500], y[:500])
    found = values_of(outcome, y[500:], model.outputs(X[500:]))
    best = values_of(outcome, y[500:], RidgeModel(outcome).fit(X[:, :2], y).outputs(X[500:, :2]))
    assert found["c_index"] > best["c_index"] - 0.01 and 0.85 < found["calibration_slope"] < 1.2
    assert 0.93 < found.get("coverage", 0.95) < 0.97 and 0.9 < found.get("observed_expected/0.6", 1) < 1.1
    arrays = {}
    stored = decode(encode(model.freeze(), arrays), arrays)
    np.testing.assert_array_equal(stored.apply(X[:9]), model.outputs(X[:9]))


def test_prediction_intervals_widen_with_the_errors():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, (6000, 1))
    y = X[:, 0] * (1 + 0.15 * rng.normal(size=6000))
    _, low, high = FusionModel("continuous").fit(X[:2000], y[:2000]).outputs(X[2000:]).T
    covered = pd.Series((low <= y[2000:]) & (y[2000:] <= high)).groupby(X[2000:, 0] > 2.5).mean()
    assert covered.between(0.93, 0.97).all()


@pytest.mark.parametrize("y", [np.ones(9), np.full((9, 2), -1), np.full((9, 2), 2), np.zeros((9, 2))])
def test_survival_needs_times_and_events(y):
    with pytest.raises(ValueError, match=r"two columns|no event"):
        FusionModel("survival").fit(np.eye(9), y)


@pytest.mark.parametrize("link", [np.asarray, np.log])
def test_a_skewed_predictor_is_followed_into_its_tail_or_drawn_in_as_the_measurement_needs(link):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.7, (3400, 8))
    best = link(X[:, 0]) / link(X[:, 0]).std()
    y = best + rng.normal(0, 0.33, 3400)
    predicted = FusionModel("continuous").fit(X[:400], y[:400]).predict(X[400:])
    assert sk.r2_score(y[400:], predicted) > sk.r2_score(y[400:], best[400:]) - 0.04
