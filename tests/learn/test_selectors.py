import json

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import spearmanr
from sklearn.base import clone
from statsmodels.stats.outliers_influence import variance_inflation_factor

from lungfeat.learn import selectors
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.sampling import Rebalance
from lungfeat.learn.selectors.factors import inflation_factors
from lungfeat.learn.selectors.vote import tally
from lungfeat.learn.stage import FusionStage
from lungfeat.learn.stats import odds_ratio
from tests.realdata import data_file

FOREST = {"runs": 2, "trees": 10}


def planted(columns=10, n=300):
    """Columns 0 and 1 carry the signal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, columns))
    return X, (X[:, 0] - X[:, 1] + rng.normal(0, 0.7, n) > 0).astype(int)


def published(key):
    return json.loads(data_file("reference/published_statistics.json").read_text())[key]


@pytest.mark.parametrize(
    "selector",
    [
        selectors.ImportanceSelector(0.2, **FOREST),
        selectors.IntegratedSelector(share=0.2, **FOREST),
        selectors.ShapSelector(drop=8, trees=20),
        selectors.ShapSelector(threshold=0.3, trees=20),
        selectors.VoteSelector(2, trees=20),
        selectors.RiskFactorSelector(alpha=0.001),
    ],
    ids=repr,
)
def test_each_finds_the_signal_as_the_fusion_stages_local_step(selector):
    fusion = BlockFusion(local=selectors.Shortlist(selector, 10), summary=0.5).fit(*planted())
    assert list(np.flatnonzero(fusion.support_)) == [0, 1]


def test_a_wide_block_goes_through_lasso_and_pca_and_a_narrow_one_does_not():
    rng = np.random.default_rng(0)
    X, y = planted(400)
    shared = 2 * rng.normal(size=len(y))  # it hides column 1 from a univariate test
    X[:, 0], X[:, 1] = X[:, 0] - X[:, 1] + shared, shared
    X[:, 100:395] += 0.1 * y[:, None]
    stage = FusionStage({"wide": np.arange(395), "narrow": np.arange(395, 400)}).fit(X, y)
    wide, narrow = stage.blocks_.values()
    assert {0, 1} <= set(wide.kept) and len(wide.kept) <= 60 and wide.n_components == 20
    assert len(narrow.kept) == 5 and narrow.n_components == 0
    assert stage.transform(X).shape[1] == len(wide.kept) + 25


def test_with_a_sampler_columns_are_ranked_on_the_oversampled_rows():
    X, y = planted()
    y[:200] = 0
    oversampled = Rebalance().fit_resample(X, y)
    for selector in (selectors.ImportanceSelector(**FOREST), selectors.IntegratedSelector([0.7], **FOREST)):
        expected = clone(selector).fit(*oversampled).importances_
        np.testing.assert_array_equal(
            selector.set_params(sampler=Rebalance()).fit(X, y).importances_, expected
        )


def test_seventy_percent_of_22_columns_is_16():
    assert selectors.ImportanceSelector(**FOREST).fit(*planted(22)).support_.sum() == 16
    assert selectors.ImportanceSelector(**FOREST).fit(*planted(10)).support_.sum() == 7


def test_the_integrated_score_is_importance_less_redundancy():
    X, y = planted()
    X[:, 3] = X[:, 2] + 0.1 * X[:, 3]
    fitted = selectors.IntegratedSelector([0.7], share=0.8, **FOREST).fit(X, y)
    redundancy = (np.abs(spearmanr(X).statistic).sum(axis=0) - 1) / 9
    np.testing.assert_allclose(fitted.scores_, 0.7 * fitted.importances_ - 0.3 * redundancy)
    assert list(np.flatnonzero(~fitted.support_)) == [2, 3]


def test_one_column_of_each_correlated_set_stays():
    X, y = planted()
    X[:, 2] = X[:, 0] + 0.8 * X[:, 2]
    X[:, 4], X[:, 5] = np.exp(X[:, 3]), -X[:, 3]
    fitted = selectors.CorrelationSelector().fit(X, y)
    assert [list(members) for members in fitted.sets_] == [[0, 2], [3, 4, 5]]
    assert len(fitted.subsets_) == 6 and fitted.support_[0] and fitted.support_.sum() == 7
    assert len(selectors.CorrelationSelector(max_subsets=4).fit(X, y).subsets_) == 4


def test_the_published_votes_keep_the_ten_with_four_or_more():
    table = np.array(list(published("p004_votes").values()))
    votes, ranks = table[:, :6], np.ones((15, 6))
    assert list(votes.sum(axis=1)) == list(table[:, 6])
    assert (
        list(tally(votes, ranks, 10)) == list(table[:, 6] >= 4) == list(tally(votes, ranks, 3, min_votes=4))
    )


def test_mean_rank_breaks_a_tie_of_votes():
    assert list(tally(np.ones((2, 6)), np.array([[2] * 6, [1] * 6]), 1)) == [False, True]


def test_the_published_chi_squares_come_from_the_selector():
    entries = [entry for entry in published("p002_chi2") if entry["reproduces"]]
    assert len(entries) == 25
    for entry in entries:
        counts = np.array(entry["cases_noncases"])
        cells = np.repeat(np.arange(counts.size), counts.ravel())
        fitted = selectors.RiskFactorSelector().fit((cells // 2)[:, None], 1 - cells % 2)
        assert fitted.chi_squares_[0] == pytest.approx(entry["published"], abs=1e-3)
        odds = counts[:, 0] / counts[:, 1]
        np.testing.assert_allclose([odds_ratio(e.beta, e.se)[0] for e in fitted.effects_], odds[1:] / odds[0])


def test_factors_are_screened_then_adjusted():
    rng = np.random.default_rng(0)
    cause, noise = rng.integers(0, 3, 2000), rng.integers(0, 3, 2000)
    bystander = np.where(rng.random(2000) < 0.6, cause, rng.integers(0, 3, 2000))
    y = rng.random(2000) < 0.15 + 0.25 * cause
    fitted = selectors.RiskFactorSelector(0.01, backward=False).fit(
        np.column_stack([cause, bystander, noise, cause]), y
    )
    assert fitted.support_.sum() == 1 and fitted.support_[[0, 3]].any()
    assert fitted.p_values_[1] < 0.01 < fitted.adjusted_p_values_[1] and np.isnan(fitted.vifs_[2])
    design = sm.add_constant(
        np.column_stack([v == level for v in (cause, bystander) for level in (1, 2)]) * 1.0
    )
    reference = sm.Logit(y * 1.0, design).fit(disp=0)
    np.testing.assert_allclose(sorted(e.se for e in fitted.effects_), sorted(reference.bse[1:]), rtol=1e-4)


def test_a_level_of_one_class_keeps_its_factor_and_has_no_odds_ratio():
    y = np.tile([0, 1, 1], 40)
    fitted = selectors.RiskFactorSelector().fit(
        np.column_stack([np.tile([0, 0, 1], 40), np.arange(120) % 2]), y
    )
    assert list(fitted.support_) == [True, False] and np.isnan(fitted.effects_[0].beta)


def test_correlated_strong_factors_do_not_eliminate_each_other():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        lung, age = rng.normal(size=(2, 200))
        X = np.column_stack([*(lung + rng.normal(0, 0.3, (3, 200))), age])
        y = rng.logistic(size=200) < 1.5 * (lung + age)
        assert selectors.RiskFactorSelector().fit(X, y).support_[:3].any()


def test_copies_of_a_visit_add_no_evidence():
    X, y = planted(4)
    once, visits = selectors.RiskFactorSelector().fit(X.round(), y), np.tile(np.arange(len(y)), 3)
    thrice = selectors.RiskFactorSelector().fit(X.round()[visits], y[visits], visits)
    np.testing.assert_allclose(thrice.chi_squares_, once.chi_squares_)
    np.testing.assert_allclose([e.se for e in thrice.effects_], [e.se for e in once.effects_], rtol=1e-3)


def test_noise_measured_at_three_visits_passes_as_rarely_as_alpha_says():
    passed, patient = [], np.repeat(np.arange(150), 3)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 10))[patient] + rng.normal(0, 0.2, (450, 10))
        fitted = selectors.RiskFactorSelector().fit(X, rng.integers(0, 2, 150)[patient], patient)
        passed.append(fitted.p_values_ < 0.05)
    assert 0.02 < np.mean(passed) < 0.09


def test_inflation_factors_are_statsmodels():
    X = planted(4)[0].cumsum(axis=1)
    expected = [variance_inflation_factor(sm.add_constant(X), i) for i in range(1, 5)]
    np.testing.assert_allclose(inflation_factors(X), expected, rtol=1e-6)
