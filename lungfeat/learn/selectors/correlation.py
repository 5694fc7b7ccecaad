"""The staging paper's removal of columns from strongly correlated sets."""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from lungfeat.learn.selectors.base import Selector, Support, spearman, subset_scores


class CorrelationSelector(Selector):
    """Keep one column of each set that Spearman correlations of `threshold` or more connect.

    Inner cross-validation picks among the ways to do so, or among a seeded `max_subsets` of them.

    Attributes
    ----------
    correlations_ : ndarray
    sets_ : list of ndarray
    subsets_ : ndarray of bool, shape (subsets, columns)
    scores_ : ndarray
        Each subset's inner macro-F1.
    """

    def __init__(self, threshold: float = 0.7, max_subsets: int = 64, random_state: int | None = 0) -> None:
        self.threshold = threshold
        self.max_subsets = max_subsets
        self.random_state = random_state

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        self.correlations_ = spearman(X)
        self.sets_ = correlated_sets(self.correlations_, self.threshold)
        columns = np.arange(X.shape[1])
        alone = ~np.isin(columns, [column for members in self.sets_ for column in members])
        self.subsets_ = np.array([alone | np.isin(columns, kept) for kept in self._choices()])
        self.scores_ = subset_scores(list(self.subsets_), X, y, groups, self.random_state)
        return self.subsets_[self.scores_.argmax()]

    def _choices(self) -> list[tuple[int, ...]]:
        if math.prod(map(len, self.sets_)) <= self.max_subsets:
            return list(product(*self.sets_))
        rng = np.random.default_rng(self.random_state)
        return [tuple(rng.choice(members) for members in self.sets_) for _ in range(self.max_subsets)]


def correlated_sets(correlations: NDArray, threshold: float) -> list[NDArray[np.intp]]:
    count, labels = connected_components(np.abs(correlations) >= threshold, directed=False)
    sets = (np.flatnonzero(labels == label) for label in range(count))
    return [members for members in sets if len(members) > 1]
