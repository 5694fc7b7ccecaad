from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from lungfeat.evaluation.crossvalidation import Problem, evaluate
from lungfeat.evaluation.design import Split
from lungfeat.evaluation.scored import Fold, Scored
from lungfeat.learn.metrics import decide
from lungfeat.learn.scores import roc_area
from lungfeat.options.training import Design
from tests.learn.cohorts import QuickLogistic, shifted_cohort


def fixed(y, risk, groups=None):
    probability, rows = np.column_stack([1 - risk, risk]), np.arange(len(y))
    fold = Fold(Split(0, rows[:0], rows), probability, decide(probability))
    return Scored(y, rows if groups is None else groups, [fold], refitted=False)


def test_a_fixed_models_variance_is_delongs():
    X, y = shifted_cohort(150, [1, 0.6], 0)
    first, second = expit(X.round(1)).T
    wins = [np.sign(risk[y == 1, None] - risk[y == 0]) / 2 + 0.5 for risk in (first, second)]

    def delong(pairs):
        return pairs.mean(1).var(ddof=1) / len(pairs) + pairs.mean(0).var(ddof=1) / pairs.shape[1]

    assert (roc_area(y == 1, first).influence ** 2).sum() == pytest.approx(delong(wins[0]))
    z = (wins[0] - wins[1]).mean() / np.sqrt(delong(wins[0] - wins[1]))
    assert fixed(y, first).compare(fixed(y, second)).p == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert fixed(y, first).interval_method == "delong"


@pytest.mark.parametrize("false_positives", [0, 9])
def test_each_share_has_its_own_denominator(false_positives):
    y = np.repeat([1, 0], [3, 621])
    risk = np.where((np.arange(624) > 0) & (np.arange(624) < 3 + false_positives), 0.9, 0.1)
    counts = {
        "sensitivity": (2, 3),
        "specificity": (621 - false_positives, 621),
        "precision": (2, 2 + false_positives),
        "npv": (621 - false_positives, 622 - false_positives),
    }
    for name, (right, total) in counts.items():
        expected = stats.binomtest(right, total).proportion_ci(method="wilson")
        assert tuple(fixed(y, risk).scores.loc[name])[1:] == pytest.approx(expected, abs=1e-4)


def test_every_scores_variance_is_the_jackknifes():
    X, y = shifted_cohort(120, [1], 0)
    scored = fixed(y, expit(X[:, 0] - 0.5))
    part = scored.pooled

    def scores(kept):
        return scored.outcome.score(y[kept], part.outputs[kept], part.predicted[kept], part.fold[kept])

    without = [scores(np.arange(120) != row) for row in range(120)]
    for name, score in scores(np.full(120, True)).items():
        jackknife = np.std([each[name].value for each in without]) * 119**0.5
        assert np.linalg.norm(score.influence) == pytest.approx(jackknife, rel=0.08), name


def test_copies_of_a_patient_do_not_narrow_an_interval():
    X, y = shifted_cohort(100, [1], 0)
    once, thrice = fixed(y, expit(X[:, 0])), fixed(y.repeat(3), expit(X[:, 0]).repeat(3), np.arange(300) // 3)
    np.testing.assert_allclose(thrice.scores, once.scores, atol=0.002)


def test_at_the_papers_size_intervals_are_tight_and_a_true_gain_is_found():
    shifts, results = np.repeat([0.6, 0.38], 3), []
    for seed in range(60):
        X, y = shifted_cohort(404, shifts, seed)
        models = {"all": QuickLogistic(), "table": QuickLogistic(3)}
        scored = evaluate(models, Problem(X, y, np.arange(404)), Design(), jobs=1)
        truth = models["all"].fit(X, y).true_auc(shifts)
        results.append(
            [*(scored["all"].scores.loc["auc"] - truth), scored["all"].compare(scored["table"]).low]
        )
    error, low, high, least_gain = np.transpose(results)
    assert ((low < 0) & (high > 0)).mean() >= 0.9 and (high - low).mean() < 1.2 * 3.92 * 0.022
    assert error.std() == pytest.approx(0.022, abs=0.005) and (least_gain > 0).mean() >= 0.45


def test_leaving_sites_out_predicts_a_new_site():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        site, y = np.repeat(np.arange(3), 200), (rng.random(600) < 0.4) * 1
        X = (rng.normal(size=600) + y * rng.normal(1.1, 0.4, 3)[site])[:, None]
        problem = replace(Problem(X, y, np.arange(600)), site=site)
        scored = evaluate({"": QuickLogistic()}, problem, Design(leave_site_out=True), jobs=1)[""]
        area, new = scored.scores.loc["auc"], stats.norm.cdf(rng.normal(1.1, 0.4, 200) / 2**0.5)
        covered.append(np.mean((area.low <= new) & (new <= area.high)))
    assert np.mean(covered) > 0.88 and scored.interval_method == "new_site"
    assert np.ptp(scored.confidence.loc["auc"]) < 0.1
