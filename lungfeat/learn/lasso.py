"""Selection by the cross-validated Lasso."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lungfeat.learn.estimator import read_training
from lungfeat.learn.folds import fold_masks, inner_folds
from lungfeat.learn.lasso_path import lasso_paths, penalties
from lungfeat.learn.outcomes import Outcome, as_outcome


class LassoSelector(SelectorMixin, BaseEstimator):
    """Keep the columns that the Lasso uses at its cross-validated penalty. It may keep none.

    The objective and the penalties are those of scikit-learn's ``LassoCV`` on a 0/1 label, and of
    ``MultiTaskLassoCV`` on one-hot labels for three classes or more. Scale the columns first.

    Parameters
    ----------
    cv : int or splitter
        A number of folds, which are shuffled and stratified and keep `groups` whole; or a scikit-learn splitter.
    patience : int
        The path stops this many penalties past the least error so far. 100 follows all of it.
    stability : float or None
        Keep the columns that at least this share of the folds use, in place of those of the fit on all rows.
    outcome : "classes", "ordinal", "continuous" or "survival"
        The Lasso is fitted to grades' mid-ranks, to a standardised measurement, or to martingale residuals.

    Attributes
    ----------
    alpha_ : float
    coef_ : ndarray of shape (columns, targets)
    fold_coef_ : ndarray of shape (columns, folds, targets)
        Each fold's own solution at `alpha_`.
    alphas_, errors_ : ndarray
        The penalties that were tried, and each fold's mean squared error at them, as (penalties, folds).
    path_ : list of (columns, coefficients)
        At each of those penalties, the columns in use on all rows, and their coefficients.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> selector = LassoSelector(cv=5).fit(X, X[:, 7] > 0)
    >>> int(abs(selector.coef_).argmax())
    7
    """

    def __init__(
        self,
        cv: Any = 10,
        patience: int = 10,
        stability: float | None = None,
        random_state: int | None = 0,
        outcome: str | Outcome = "classes",
    ) -> None:
        self.cv = cv
        self.patience = patience
        self.stability = stability
        self.random_state = random_state
        self.outcome = outcome

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, truth = read_training(self, X, y, finite=True)
        outcome = as_outcome(self.outcome)
        targets = outcome.targets(truth) if outcome.varies(truth) else np.zeros((len(truth), 1))
        splits = inner_folds(self.cv, outcome.strata(truth), groups, self.random_state)
        training, testing = fold_masks(splits, len(truth))
        subsets = np.vstack([training, np.ones(len(truth), dtype=bool)]).T
        alphas, errors, least = penalties(values, targets), [], np.inf
        self.path_: list[tuple[NDArray, NDArray]] = []
        for index, step in enumerate(lasso_paths(values, targets, subsets, alphas)):
            squares = ((step.predictions[:, :-1] - targets[:, None]) ** 2).mean(axis=2)
            errors.append((squares.T * testing).sum(axis=1))
            used = step.weights[:, -1].any(axis=1)
            self.path_.append((step.columns[used], step.weights[used, -1]))
            if errors[-1].sum() < least:
                least, best, chosen = errors[-1].sum(), step, index
            elif index - chosen >= self.patience:
                break
        self.alpha_, self.alphas_ = float(alphas[chosen]), alphas[: len(errors)]
        self.errors_ = np.array(errors) / testing.sum(axis=1)
        weights = np.zeros((values.shape[1], *best.weights.shape[1:]))
        weights[best.columns] = best.weights
        self.coef_, self.fold_coef_ = weights[:, -1], weights[:, :-1]
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        if self.stability is not None:
            return self.fold_coef_.any(axis=2).mean(axis=1) >= self.stability
        return np.asarray(self.coef_.any(axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
