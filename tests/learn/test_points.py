import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from lungfeat.api.predict import predict
from lungfeat.learn.levels import level_edges
from lungfeat.learn.points import PointScore, RiskFactors, importance_points


def test_levels_start_at_round_numbers_and_none_is_tiny():
    rng = np.random.default_rng(0)
    assert list(level_edges(np.linspace(20, 80, 500), 4)) == [35, 50, 65]
    assert level_edges(np.append(np.zeros(300), rng.uniform(1.5, 600, 200)), 4)[0] in (1, 2, 3)
    assert list(level_edges(np.repeat([0, 1, 2, 3, np.nan], [100, 100, 100, 1, 9]), 4)) == [1, 2]
    assert len(level_edges(np.full(9, np.nan), 4)) == 0


def test_importance_ratios_are_rounded_to_halves_and_floored():
    assert list(importance_points(np.array([0.05, 0.173, 0.4]))) == [1, 3.5, 8]
    assert list(importance_points(np.array([1e-9, 0.5]))) == [0.5, 10]


@pytest.mark.parametrize("method", ["importance", "regression"])
def test_points_follow_the_direction_of_risk(method):
    rng = np.random.default_rng(0)
    age, mask, job = rng.uniform(20, 60, 3000), rng.integers(0, 3, 3000), rng.integers(0, 3, 3000)
    y = rng.logistic(size=3000) < (age - 40) / 10 - mask + np.array([1, -1, 0])[job]
    X = np.column_stack([age, mask, np.eye(3)[job]])
    score = PointScore(RiskFactors(categories=[[2, 3, 4]], edges={0: [30, 40, 50]}), method).fit(X, y)
    by_age, by_mask, by_job = (factor.values for factor in score.points_.factors)
    assert by_age[0] == by_mask[2] == by_job[1] == 0
    assert np.all(np.diff(by_age) > 0) and np.all(np.diff(by_mask) < 0) and by_job[0] > by_job[2] > 0
    if method == "importance":
        np.testing.assert_allclose(by_age, np.arange(4) / 3 * by_age[3], atol=0.005)
    np.testing.assert_array_equal(score.predict(X), score.points_.totals(X) >= score.points_.cutoff)
    false, true, cutoffs = roc_curve(y, score.points_.totals(X))
    assert score.points_.cutoff == cutoffs[np.argmax(true - false)]
    assert score.points_.totals(np.array([[30, 2, 0, 1, 0]])) == by_age[1]


@pytest.mark.parametrize("method", ["importance", "regression"])
def test_an_unknown_value_is_never_scored_as_the_healthiest(method):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(2000) < 0.04, rng.uniform(size=2000)])
    y = rng.logistic(size=2000) < X @ [1, 6] - 4
    X[::5, 0] = np.nan
    for factor in PointScore(method=method).fit(X, y).points_.factors:
        assert factor.values.min() < factor.unknown <= factor.values.max()


LOWEST = {
    "age": 29,
    "sex": "F",
    "education": "college",
    "respiratory_disease": 0,
    "smoking_index": 0,
    "exercise": "yes",
    "ventilation": "Good",
    "mask_use": "every day",
    "dust_exposure": 49.9,
    "seniority": 9,
    "chemical_exposure": "no",
}
TABLE_9 = {
    "age": {30: 1.1, 40: 2.2, 50: 3.5},
    "sex": {"male": 1},
    "education": {"High school/technical secondary school": 1.25, "junior": 2.5},
    "respiratory_disease": {1: 4},
    "smoking_index": {1: 1.5, 100: 3, 200: 4.5},
    "exercise": {"no": 2},
    "ventilation": {"ordinary": 2.25, "poor": 4.5},
    "mask_use": {"3-4 days a week": 2.7, "1–2 days/weeks": 5.3, "never": 8},
    "dust_exposure": {50: 4, 100: 8},
    "seniority": {10: 1.3, 20: 2.6, 30: 4},
    "chemical_exposure": {"yes": 8},
}


def test_the_published_score_is_table_9():
    rows = [LOWEST | {name: level} for name, levels in TABLE_9.items() for level in levels]
    highest = {name: list(levels)[-1] for name, levels in TABLE_9.items()}
    result = predict("coal-copd", table=pd.DataFrame([LOWEST, *rows, highest]))
    assert list(result["points"]) == [0, *(p for levels in TABLE_9.values() for p in levels.values()), 50]


def test_the_published_cutoff_and_its_limits(caplog):
    caplog.set_level("INFO")
    base = LOWEST | {"chemical_exposure": "yes", "dust_exposure": 100, "sex": "male"}
    at_cutoff = base | {"education": "high school", "smoking_index": 1, "exercise": "no", "seniority": 10}
    below = base | {"respiratory_disease": 1, "exercise": "no"}
    result = predict(
        "coal-copd", table=pd.DataFrame([at_cutoff, below, LOWEST | {"mask_use": "sometimes", "age": None}])
    )
    assert list(result["points"][:2]) == [23.05, 23] and list(result["prediction"][:2]) == [
        "high risk",
        "low risk",
    ]
    assert list(result["probability"][:2]) == pytest.approx([220 / 361, 52 / 826])
    assert (
        result["status"][2] == "failed" and "no valid age; no valid mask_use (never" in result["message"][2]
    )
    assert "aged 18 to 60" in caplog.text
