import numpy as np
import pytest
from sklearn.linear_model import Lasso, LassoCV, MultiTaskLassoCV
from sklearn.preprocessing import minmax_scale

from lungfeat.learn import lasso_path
from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.lasso import LassoSelector
from tests.learn.cohorts import correlated_block

EXACT = {"tol": 1e-9, "max_iter": 100_000}


def planted(n, width, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = minmax_scale(correlated_block(rng, n, width, factors=5)[0])
    score = X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=n)
    return X, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))


def penalties_near(selector):
    """The selector's own grid, twelve steps to either side."""
    return selector.alpha_ * (1e-3 ** (1 / 99)) ** np.arange(-12, 11)


@pytest.mark.parametrize(("n", "width"), [(60, 300), (200, 12)])
def test_it_agrees_with_lasso_cv(n, width):
    X, y = planted(n, width)
    ours = LassoSelector().fit(X, y)
    theirs = LassoCV(alphas=penalties_near(ours), cv=stratified_folds(y, None, 10, 0), **EXACT).fit(X, y)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    np.testing.assert_allclose(ours.coef_[:, 0], theirs.coef_, atol=5e-3)
    np.testing.assert_array_equal(ours.get_support(), theirs.coef_ != 0)


def test_three_classes_get_the_multi_task_lasso_whatever_their_codes():
    X, y = planted(90, 40, classes=3)
    ours = LassoSelector().fit(X, y)
    folds = stratified_folds(y, None, 10, 0)
    theirs = MultiTaskLassoCV(alphas=penalties_near(ours), cv=folds, **EXACT).fit(X, np.eye(3)[y])
    np.testing.assert_allclose(ours.coef_, theirs.coef_.T, atol=5e-3)
    assert LassoSelector().fit(X, np.array([5, 9, 2])[y]).get_support()[:2].all()


def test_stopping_early_selects_what_the_whole_path_does():
    X, y = planted(60, 300)
    np.testing.assert_array_equal(
        LassoSelector().fit(X, y).coef_, LassoSelector(patience=100).fit(X, y).coef_
    )


def test_copies_of_a_patient_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    X, y = rng.random((30, 200)).repeat(3, axis=0), (np.arange(30) % 2).repeat(3)
    apart = LassoSelector().fit(X, y).get_support().sum()
    together = LassoSelector().fit(X, y, groups=np.arange(30).repeat(3)).get_support().sum()
    assert together < apart / 2


def test_constant_and_repeated_columns_do_no_harm():
    X, y = planted(60, 10)
    assert not LassoSelector().fit(np.ones((60, 3)), y).get_support().any()
    padded = LassoSelector().fit(np.column_stack([X, X[:, 0], np.ones(60), np.arange(60) == 0]), y)
    assert np.isfinite(padded.fold_coef_).all()
    assert padded.get_support()[1] and not padded.get_support()[11]


def test_a_small_separable_cohort_keeps_its_working_sets_small(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(24) % 2
    X = correlated_block(rng, 24, 4000, factors=30)[0] + y[:, None] * rng.normal(size=4000)
    sizes, descend = [], lasso_path._descend
    monkeypatch.setattr(
        lasso_path, "_descend", lambda gram, *rest: sizes.append(len(gram)) or descend(gram, *rest)
    )
    ours = LassoSelector().fit(X, y)
    assert max(sizes) < 250

    def objective(weights):
        return np.var(y - X @ weights) / 2 + ours.alpha_ * abs(weights).sum()

    assert (
        objective(ours.coef_[:, 0])
        <= objective(Lasso(ours.alpha_, max_iter=3000).fit(X, y).coef_) + 1e-4 * y.var()
    )


def test_stability_keeps_the_columns_that_enough_folds_agree_on():
    X, y = planted(200, 300)
    unanimous, anywhere = (LassoSelector(stability=share).fit(X, y).get_support() for share in (1, 0.1))
    assert unanimous[:2].all() and anywhere[unanimous].all() and anywhere.sum() > unanimous.sum()
