from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lungfeat.errors import TableError
from lungfeat.evaluation import curves
from lungfeat.evaluation.crossvalidation import (
    Problem,
    evaluate,
    evaluate_external,
)
from lungfeat.evaluation.models import fusion_model
from lungfeat.evaluation.permutation import permutation_test, shuffle_labels
from lungfeat.learn.choice import BestOf
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.lasso import LassoSelector
from lungfeat.options.training import Design
from tests.learn.cohorts import fusion_cohort

LINEAR = LinearDiscriminantAnalysis()


def cohort(n=120, signal=1.0, seed=0, width=6):
    X, y, _ = fusion_cohort(n, {"pft": width}, signal, seed)
    return Problem(X, y, np.arange(n), site=np.arange(n) % 3)


def score(model, problem, **design):
    return evaluate({"": model}, problem, Design(**design), jobs=1)[""]


class Witness(ClassifierMixin, BaseEstimator):
    """Reports what it was fitted on, and uses every hook."""

    def fit(self, X, y, groups=None):
        self.classes_, self.threshold_, self.groups_ = np.unique(y), 0.2, groups
        return self

    def predict_proba(self, X):
        return np.tile([0.7, 0.3], (len(X), 1))

    def findings(self):
        return {"groups": self.groups_}

    def companions(self, X):
        return {"first column": stats.norm.cdf(X[:, :1] * [-1, 1])}


def test_the_auc_is_that_of_cross_val_score():
    problem = cohort()
    problem = replace(
        problem, y=(problem.X[:, 0] + problem.X[:, 5] > np.median(problem.X[:, 0] + problem.X[:, 5])) * 1
    )
    scored = score(LINEAR, replace(problem, X=problem.X[:, :3]))
    folds = [fold.split[1:3] for fold in scored.folds]
    expected = cross_val_score(LINEAR, problem.X[:, :3], problem.y, cv=folds, scoring="roc_auc")
    assert scored.score("auc") == pytest.approx(expected.mean())
    assert curves.roc_curve(scored).mean() == pytest.approx(expected.mean(), abs=0.005)
    assert curves.pr_curve(scored).mean() == pytest.approx(scored.score("pr_auc"), abs=0.005)


def test_hooks_reach_through_a_pipeline():
    problem = replace(cohort(signal=3), groups=np.arange(120) // 2)
    scored = evaluate({"witness": make_pipeline(StandardScaler(), Witness())}, problem, Design(), jobs=1)
    for fold in scored["witness"].folds:
        np.testing.assert_array_equal(fold.findings["groups"], problem.groups[fold.split.train])
        assert fold.predicted.all()
    column = roc_auc_score(problem.y, problem.X[:, 0])
    assert scored["first column"].score("pooled_auc") == pytest.approx(column, abs=0.01) and column > 0.65


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("design", [{}, {"holdout": 0.5, "repeats": 2}, {"leave_site_out": True}], ids=str)
def test_wide_noise_scores_chance(preset, design):
    design = {"repeats": 1, "cv": 3} | design
    noise = [cohort(60, 0, seed, width=400) for seed in range(5)]
    areas = [score(fusion_model(None, preset), problem, **design).score("auc") for problem in noise]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.1)


def test_the_score_of_a_choice_includes_the_choosing():
    candidates = {str(k): make_pipeline(BlockFusion({"": [k]}, "all", None), LINEAR) for k in range(12)}
    rng = np.random.default_rng(0)
    noise = [Problem(rng.normal(size=(40, 12)), np.arange(40) % 2, np.arange(40)) for _ in range(5)]
    scored = [score(BestOf(candidates, cv=3), problem, cv=3, repeats=1) for problem in noise]
    tempting = [max(BestOf(candidates, cv=3).fit(p.X, p.y).inner_scores_.values()) for p in noise]
    assert np.mean([each.score("auc") for each in scored]) < 0.58 < np.mean(tempting)


def test_repeat_visits_do_not_flatter_a_model_that_memorises():
    noise = cohort(100, 0)
    visits = Problem(noise.X.repeat(2, axis=0), noise.y.repeat(2), noise.groups.repeat(2))
    assert score(KNeighborsClassifier(1), visits).score("auc") < 0.6
    assert score(KNeighborsClassifier(1), replace(visits, groups=np.arange(200))).score("auc") > 0.8


def test_sites_of_unequal_prevalence_do_not_drag_noise_below_chance():
    y = np.concatenate([np.arange(40) < count for count in (8, 20, 32)]) * 1
    scored = score(
        DummyClassifier(),
        Problem(y[:, None] * 0.0, y, np.arange(120), np.arange(120) // 40),
        leave_site_out=True,
    )
    assert scored.score("auc") == 0.5 and scored.score("pooled_auc") < 0.3


def test_intervals_cover_chance_on_noise():
    areas = [score(LINEAR, cohort(60, 0, seed)).scores.loc["auc"] for seed in range(50)]
    assert sum(area.low <= 0.5 <= area.high for area in areas) >= 45


def test_intervals_are_in_order_and_narrow_with_size():
    small, large = (score(LINEAR, cohort(n)).scores for n in (100, 1600))
    assert (small.low < small.estimate).all() and (small.estimate < small.high).all()
    assert ((large.high - large.low) < 0.6 * (small.high - small.low)).all()


def test_two_folds_still_give_a_useful_interval():
    assert score(LINEAR, cohort(300, signal=2), cv=2, repeats=1).scores.loc["auc", "low"] > 0.7


def test_a_perfect_score_on_few_patients_is_not_certain():
    y = np.arange(20) % 2
    area = score(LogisticRegression(), Problem(y[:, None] * 1.0, y, np.arange(20))).scores.loc["auc"]
    assert area.estimate == 1 and 0.6 < area.low < 0.8


def test_an_external_interval_is_close_to_the_binomial():
    scored = evaluate_external({"": LINEAR}, cohort(), cohort(2000), jobs=1)[""]
    accuracy = scored.scores.loc["accuracy"]
    exact = stats.binomtest(round(2000 * accuracy.estimate), 2000).proportion_ci()
    assert (accuracy.low, accuracy.high) == pytest.approx(exact, abs=0.001)


def test_paired_comparisons():
    problem = cohort(300)
    good, blind = score(LINEAR, problem), score(DummyClassifier(), problem)
    assert good.compare(good) == (0, 0, 0, 1)
    assert good.compare(blind).low > 0 and good.compare(blind).p < 0.01
    assert blind.compare(good).high == pytest.approx(-good.compare(blind).low)
    with pytest.raises(ValueError, match="same folds"):
        good.compare(score(LINEAR, problem, seed=7))


def test_the_permutation_test_tells_signal_from_noise():
    found, chance = (permutation_test(LINEAR, cohort(signal=s), Design(), 19, jobs=1) for s in (2, 0))
    assert found.p == 1 / 20 and chance.p > 0.05
    assert found.shuffled.mean() == pytest.approx(0.5, abs=0.05)


def test_shuffling_moves_a_patients_labels_together():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.arange(30) % 3 + 1))
    y = groups % 2
    shuffled = shuffle_labels(y, groups, np.random.default_rng(0))
    assert shuffled.sum() == y.sum() and (shuffled != y).any()
    assert all(len(set(shuffled[groups == patient])) == 1 for patient in range(30))


def test_a_class_that_training_lacks_gets_no_probability():
    problem = cohort()
    y = np.where(np.arange(120) == 0, 0, problem.y + 1)
    (fold,) = (fold for fold in score(LINEAR, replace(problem, y=y), repeats=1).folds if 0 in fold.split.test)
    assert fold.probability.shape[1] == 3 and not fold.probability[:, 0].any()


def test_a_class_that_lies_in_one_site_is_refused():
    problem = cohort()
    with pytest.raises(TableError, match="one class"):
        score(LINEAR, replace(problem, site=problem.y), leave_site_out=True)


def test_net_benefit_by_hand():
    scored = score(LINEAR, cohort(), repeats=1)
    truth, acted = scored.y[scored.pooled.rows] == 1, scored.pooled.probability[:, 1] >= 0.6
    row = curves.decision_curve(scored, 1).iloc[59]
    assert row["model"] == pytest.approx((truth & acted).mean() - 1.5 * (~truth & acted).mean())
    bins = curves.calibration_curve(scored, 1)
    assert bins["observed"] @ bins["rows"] == pytest.approx(truth.sum())


def test_models_of_one_fold_share_a_wide_blocks_fit_and_score_as_they_do_alone(monkeypatch):
    X, y, blocks = fusion_cohort(60, {"pft": 4, "ct": 250})
    problem, design = Problem(X, y, np.arange(60)), Design(cv=2, repeats=1)
    models = {"both": fusion_model(blocks), "ct": fusion_model({"ct": blocks["ct"]})}
    alone, widths = evaluate({"ct": models["ct"]}, problem, design, jobs=1), []
    fit = LassoSelector.fit
    monkeypatch.setattr(LassoSelector, "fit", lambda self, X, y: widths.append(X.shape[1]) or fit(self, X, y))
    together = evaluate(models, problem, design, jobs=1)
    assert widths == [4, 250, 4, 250]
    np.testing.assert_array_equal(together["ct"].pooled.outputs, alone["ct"].pooled.outputs)
