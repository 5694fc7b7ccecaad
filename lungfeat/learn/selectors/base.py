"""What the selectors share, and the shortlist that makes them affordable on thousands of columns."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lungfeat.learn.coded import learnable_folds, read_training, subsample
from lungfeat.learn.fitting import fit_model
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.svm_search import FoldDistances, macro_f1

Support = NDArray[np.bool_]
WIDE = 60  # columns, beyond which a block goes through the Lasso first
SCORED_ROWS = 500


class Selector(SelectorMixin, BaseEstimator):
    """A selector whose `_select` sees float rows, class codes and groups, and returns the support."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, _, codes, members = read_training(self, X, y, groups)
        self.support_ = self._select(values, codes, members)
        return self

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        raise NotImplementedError

    def _get_support_mask(self) -> Support:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class Shortlist(Selector):
    """Of more than `size` columns, those that the Lasso keeps, passed on to `selector`.

    The papers' selectors were made for about twenty columns, and on that many this step does nothing. The
    list has at most the `size` largest coefficients, and at least the first column to enter the Lasso's path.

    Attributes
    ----------
    listed_ : ndarray of int
        The columns that `selector_` saw.
    """

    def __init__(self, selector: Any = None, size: int = WIDE, random_state: int | None = 0) -> None:
        self.selector = selector
        self.size = size
        self.random_state = random_state

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        columns = np.arange(X.shape[1])
        wide = len(columns) > self.size
        self.listed_ = kept = columns[self._lasso(standardised(X), y, groups)] if wide else columns
        if self.selector is not None:
            self.selector_ = fit_model(self.selector, X[:, kept], y, groups)
            kept = kept[self.selector_.get_support()]
        return np.isin(columns, kept)

    def _lasso(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        lasso = LassoSelector(random_state=self.random_state).fit(X, y, groups)
        sizes = np.linalg.norm(lasso.coef_, axis=1)
        if not sizes.any():
            return top(np.linalg.norm(X.T @ np.eye(y.max() + 1)[y], axis=1), 1)
        return top(sizes, self.size) & (sizes > 0)


def standardised(X: NDArray) -> NDArray:
    """Columns of mean 0 and variance 1. A constant one becomes zeros."""
    spread = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(spread > 1e-12 * np.abs(X[0]), spread, np.inf)


def spearman(X: NDArray) -> NDArray:
    """The columns' rank correlations. A constant column correlates with nothing."""
    ranks = standardised(rankdata(X, axis=0))
    return ranks.T @ ranks / len(X)


def top(scores: NDArray, count: int) -> Support:
    """The `count` highest scores. The earlier column wins a tie."""
    return np.isin(np.arange(len(scores)), np.argsort(-scores, kind="stable")[:count])


def share_of(count: int, share: float) -> int:
    """Rounded up: 70% of 22 columns is 16."""
    return max(1, math.ceil(round(count * share, 9)))


def subset_scores(
    subsets: Sequence[Support], X: NDArray, y: NDArray, groups: NDArray, seed: int | None
) -> NDArray:
    """Each subset's macro-F1 in a 3-fold CV of a class-weighted SVM, which is quick and minds redundancy."""
    distinct = {subset.tobytes(): subset for subset in subsets}
    rows = subsample(y, SCORED_ROWS, seed)
    X, y = standardised(X[rows]), y[rows]
    folds = learnable_folds(y, groups[rows], 3, seed)
    if not folds or len(distinct) == 1:
        return np.zeros(len(subsets))

    def score(values: NDArray) -> float:
        distances = [
            FoldDistances.of(values[train], y[train], values[test], y[test]) for train, test in folds
        ]
        return macro_f1(distances, y.max() + 1, 1 / values.shape[1], class_weight="balanced")

    scores = {key: score(X[:, subset]) for key, subset in distinct.items()}
    return np.array([scores[subset.tobytes()] for subset in subsets])
