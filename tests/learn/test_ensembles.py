import numpy as np
import pytest
from sklearn.datasets import make_circles, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from lungfeat.learn import ensembles
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles.fold_models import Preprocessing
from lungfeat.learn.ensembles.learners import default_learner
from lungfeat.learn.ensembles.stacking import diverse, q_statistics
from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.forms.base import freeze
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.metrics import calibration
from lungfeat.learn.sampling import OutlierTrimmer, Rebalance
from lungfeat.learn.selectors import Shortlist

X, Y = make_classification(240, 8, n_informative=4, flip_y=0.1, random_state=0)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
PAIR = {"tree": TREE, "logistic": LogisticRegression()}


def test_yules_q():
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [6, 1, 2, 3], axis=1).astype(bool)
    q = q_statistics(np.array([first, second, np.ones(12, bool)]))
    assert q[0, 1] == pytest.approx((18 - 2) / (18 + 2)) and q[0, 0] == q[0, 2] == 1


def test_a_newcomer_must_differ_from_all_chosen_and_two_always_stay():
    q = np.array([[1, 0.5, 0.6, 0.95], [0.5, 1, 0.99, 0.2], [0.6, 0.99, 1, 0.2], [0.95, 0.2, 0.2, 1]])
    assert diverse(q, [0, 1, 2, 3], 0.9) == [0, 1]
    assert diverse(q, [0, 3, 2], 0.1) == [0, 2]


def test_stacking_learns_from_out_of_fold_rows_and_averages_the_fold_models():
    stack, folds = ensembles.FoldStacking(PAIR).fit(X, Y), stratified_folds(Y, None, 5, 0)
    held_out = [cross_val_predict(m, X, Y, cv=folds, method="predict_proba")[:, 1] for m in PAIR.values()]
    meta = LogisticRegression().fit(np.column_stack(held_out), Y)
    means = [np.mean([m.fit(X[t], Y[t]).predict_proba(X)[:, 1] for t, _ in folds], 0) for m in PAIR.values()]
    np.testing.assert_allclose(stack.predict_proba(X), meta.predict_proba(np.column_stack(means)), atol=1e-8)


def test_the_gate_and_the_q_limit():
    candidates = PAIR | {
        "twin": LogisticRegression(),
        "svm": default_learner("SVM", 0),
        "none": DummyClassifier(),
    }
    stack = ensembles.AdaptiveStacking(candidates, limits=[0.5]).fit(X, Y)
    assert "none" not in stack.gated_ and not {"twin", "logistic"} <= set(stack.members_)
    assert set(stack.meta_scores_) == {"Logistic", *stack.members_}


def test_inner_scores_are_not_flattered_by_selection_or_by_twins():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(100, 2000)), rng.integers(0, 2, 100)
    stage = BlockFusion(local=Shortlist(size=10), summary=None, scaling="standard")
    voting = ensembles.SoftVoting({"lr": LogisticRegression()}, transformer=stage).fit(noise, y)
    assert roc_auc_score(y, voting.held_out_[:, 1]) < 0.68
    twice, groups = np.tile(np.arange(100), 2), np.tile(np.arange(100), 2)
    memory = ensembles.SoftVoting({"knn": ensembles.Neighbours(1)}).fit(noise[twice, :5], y[twice], groups)
    assert roc_auc_score(y[twice], memory.held_out_[:, 1]) < 0.68


def test_best_of_tunes_chooses_and_keeps_the_others_as_companions():
    arms = [Arm({"none": DummyClassifier(), "tuned": [DummyClassifier(), TREE]}, refit=True)]
    best = BestOf(arms).fit(X, Y)
    assert best.best_name_ == "tuned" and list(best.companions(X)) == ["none", "tuned"]
    np.testing.assert_array_equal(best.companions(X)["tuned"], TREE.fit(X, Y).predict_proba(X))


def test_the_chosen_model_is_recalibrated_on_rows_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6400, 50))
    y = (rng.logistic(size=6400) < 1.5 * rows[:, :2].sum(axis=1) - 2).astype(int)
    overfitted = Arm(
        {"lr": LogisticRegression()}, Preprocessing(sampler=Rebalance(majority=None)), refit=True
    )
    best = BestOf([overfitted]).fit(rows[:400], y[:400])
    raw, mended = best.companions(rows[400:])["lr"][:, 1], best.predict_proba(rows[400:])[:, 1]
    assert calibration(y[400:] == 1, raw)[0] < 0.7 and 0.8 < calibration(y[400:] == 1, mended)[0] < 1.25
    assert mended.mean() == pytest.approx(y.mean(), abs=0.03)


def test_equal_arms_share_their_fits():
    best = BestOf([Arm({"one": TREE}, refit=True), Arm({"two": TREE}, refit=True)]).fit(X, Y)
    assert best.model("one") is best.model("two")


def test_a_class_of_one_patient_is_missing_from_a_fold():
    y = np.append(Y[:-2] + 1, [0, 0])
    arm = Arm(
        {"xgb": default_learner("XGBoost", 0).set_params(n_estimators=3)}, Preprocessing(sampler=Rebalance())
    )
    best = BestOf([arm]).fit(X, y, np.append(np.arange(238), [-1, -1]))
    assert best.predict_proba(X).shape == (240, 3)
    np.testing.assert_allclose(freeze(best).apply(X), best.predict_proba(X), atol=1e-6)


def test_the_swarm_beats_the_default_svm_where_that_is_far_off():
    points, y = make_circles(300, noise=0.03, factor=0.8, random_state=0)
    points = points * 0.15
    default = SVC(gamma=0.5).fit(points[:200], y[:200])
    swarm = ensembles.SwarmSVM(particles=10, generations=6).fit(points[:200], y[:200])
    assert default.score(points[200:], y[200:]) < 0.7 and swarm.score(points[200:], y[200:]) > 0.95


def test_boosting_goes_past_its_first_round():
    assert ensembles.ForestAdaBoost(rounds=4).fit(X, Y).rounds_ == 4


@pytest.mark.parametrize("method", ["smote", "adasyn"])
def test_undersampling_then_oversampling(method):
    y = np.repeat([0, 1, 2], [200, 36, 4])
    sampler = Rebalance(method)
    np.testing.assert_allclose(np.bincount(sampler.fit_resample(X, y)[1]), 72, atol=8)
    assert sampler.method_ == method


def test_adasyn_gives_way_to_smote_and_a_lone_row_is_copied():
    y = np.repeat([0, 1], [200, 40])
    sampler = Rebalance("adasyn")
    assert list(np.bincount(sampler.fit_resample(X + 100 * y[:, None], y)[1])) == [80, 80]
    assert sampler.method_ == "smote"
    assert list(np.bincount(sampler.fit_resample(X, np.repeat([0, 1], [239, 1]))[1])) == [2, 2]


def test_outliers_are_measurements_and_no_class_loses_many():
    rows = np.column_stack([np.append(np.linspace(0, 1, 238), [9, np.nan]), np.arange(240) == 0])
    trimmer = OutlierTrimmer()
    trimmer.fit_resample(rows, Y)
    assert set(range(240)) - set(trimmer.sample_indices_) == {238}
    wide = np.random.default_rng(0).normal(size=(240, 3000))
    assert len(trimmer.fit_resample(wide, Y)[1]) >= 216
