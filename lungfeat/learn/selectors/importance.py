"""The staging paper's selection by forest importance, alone and less redundancy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.preprocessing import minmax_scale

from lungfeat.learn.coded import subsample
from lungfeat.learn.ensembles.forests import Forest
from lungfeat.learn.fitting import fit_model
from lungfeat.learn.reuse import once
from lungfeat.learn.selectors.base import Selector, Support, share_of, spearman, subset_scores, top

WEIGHTINGS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)  # of importance; redundancy has the rest
FOREST_ROWS = 5000


class ImportanceSelector(Selector):
    """The `share` of columns that random forests find most important, averaged over `runs` seeded forests.

    Classes weigh equally. With a `sampler`, the columns are ranked on its oversampled rows, as in the paper.

    Attributes
    ----------
    importances_ : ndarray
    """

    def __init__(
        self,
        share: float = 0.7,
        runs: int = 10,
        trees: int = 100,
        random_state: int | None = 0,
        sampler: Any = None,
    ) -> None:
        self.share = share
        self.runs = runs
        self.trees = trees
        self.random_state = random_state
        self.sampler = sampler

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        self.importances_ = _importances(
            *_resampled(self.sampler, X, y), self.runs * self.trees, self.random_state
        )
        return top(self.importances_, share_of(X.shape[1], self.share))


class IntegratedSelector(Selector):
    """The `share` of columns with the highest ``w * importance - (1 - w) * redundancy``.

    Redundancy is a column's mean absolute Spearman correlation with the others. Of several `weights`, and of
    several shares, inner cross-validation picks one. With `rescale`, both terms first get the range 0 to 1.
    With a `sampler`, both come from its oversampled rows, while the cross-validation keeps to real ones.

    Attributes
    ----------
    importances_, redundancies_, scores_ : ndarray
    weight_ : float
    """

    def __init__(
        self,
        weights: Sequence[float] = WEIGHTINGS,
        share: float | Sequence[float] = 0.7,
        rescale: bool = False,
        runs: int = 10,
        trees: int = 100,
        random_state: int | None = 0,
        sampler: Any = None,
    ) -> None:
        self.weights = weights
        self.share = share
        self.rescale = rescale
        self.runs = runs
        self.trees = trees
        self.random_state = random_state
        self.sampler = sampler

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        rows, labels = _resampled(self.sampler, X, y)
        self.importances_ = _importances(rows, labels, self.runs * self.trees, self.random_state)
        strengths = np.abs(spearman(rows))
        self.redundancies_ = (strengths.sum(axis=0) - strengths.diagonal()) / max(1, X.shape[1] - 1)
        terms = [self.importances_, self.redundancies_]
        importance, redundancy = map(minmax_scale, terms) if self.rescale else terms
        scores = {weight: weight * importance - (1 - weight) * redundancy for weight in self.weights}
        trials = [(weight, share) for share in np.atleast_1d(self.share) for weight in self.weights]
        subsets = [top(scores[weight], share_of(X.shape[1], share)) for weight, share in trials]
        best = subset_scores(subsets, X, y, groups, self.random_state).argmax() if len(subsets) > 1 else 0
        self.weight_ = trials[best][0]
        self.scores_ = scores[self.weight_]
        return subsets[best]


def _resampled(sampler: Any, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    return (X, y) if sampler is None else clone(sampler).fit_resample(X, y)


def _importances(X: NDArray, y: NDArray, trees: int, seed: int | None) -> NDArray[np.float64]:
    """The mean impurity importance. Several forests' mean is that of one forest with all their trees."""
    rows = subsample(y, FOREST_ROWS, seed)
    return once(
        fit_model, Forest(trees, balanced=True, random_state=seed), X[rows], y[rows]
    ).feature_importances_
