"""One tree grower for the forests and for boosting.

A study grows about 100,000 small trees, and scikit-learn spends ten times longer around each than in it.
Splits minimise the squared error of the targets, which for one-hot classes is Gini's impurity.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lungfeat.learn.forms.trees import Trees, joined

BINS = 256
COUNT, WEIGHT, TARGETS = 0, 1, 2  # the terms that are summed over a node's rows


class Limits(NamedTuple):
    depth: int
    features: int  # that a split tries
    leaf: int  # the fewest rows in a leaf
    split: int  # and in a node that is split
    random_cuts: bool


class Tree(NamedTuple):
    form: Trees
    leaves: NDArray[np.intp]  # of the training rows, those without weight too
    gains: NDArray[np.float64]  # the impurity that each column removed


class Grower:
    """Training rows, binned once for all their trees. The parameters are those of scikit-learn's trees."""

    def __init__(
        self,
        X: NDArray,
        seed: int | None,
        max_depth: int | None = None,
        max_features: Any = None,
        min_samples_leaf: int = 1,
        min_samples_split: int = 2,
        random_cuts: bool = False,
    ) -> None:
        self.rng, width = np.random.default_rng(seed), X.shape[1]
        self.bins, self.edges = np.empty(X.T.shape, np.uint8), np.full((width, BINS), np.inf)
        for index, column in enumerate(X.T.astype(np.float32).astype(np.float64)):  # as the stored form reads
            distinct = np.unique(column)
            edges = (distinct[1:] + distinct[:-1]) / 2
            edges = edges[np.linspace(0, len(edges) - 1, min(len(edges), BINS - 1)).round().astype(np.intp)]
            self.bins[index], self.edges[index, : len(edges)] = np.searchsorted(edges, column), edges
        tried = {None: width, "sqrt": width**0.5}.get(max_features, max_features)
        tried = tried * width if isinstance(max_features, float) else tried
        self.limits = Limits(
            max_depth or len(X), max(1, int(tried)), min_samples_leaf, min_samples_split, random_cuts
        )

    def grow(self, targets: NDArray, weights: NDArray) -> Tree:
        terms = np.empty((len(weights), TARGETS + targets.shape[1]))
        terms[:, COUNT], terms[:, WEIGHT], terms[:, TARGETS:] = (
            weights > 0,
            weights,
            targets * weights[:, None],
        )
        features, thresholds, children, totals, leaves, gains = _grow(
            self.bins, self.edges, terms, self.limits, self.rng
        )
        means = totals[:, TARGETS:] / totals[:, [WEIGHT]]
        return Tree(Trees(np.zeros(1, np.int32), features, thresholds, children, means), leaves, gains)

    def forest(self, targets: NDArray, weights: NDArray, size: int) -> list[Tree]:
        """Trees on bootstrap samples, in which rows are drawn by their weights."""
        shares = weights / weights.sum()
        return [self.grow(targets, self.rng.multinomial(len(shares), shares)) for _ in range(size)]


def mean_of(trees: Sequence[Tree]) -> Trees:
    return joined([tree.form for tree in trees], 1 / len(trees))


@njit(cache=True, error_model="numpy")
def _grow(bins: NDArray, edges: NDArray, terms: NDArray, limits: Limits, rng: Any) -> tuple[NDArray, ...]:
    """Breadth first. Each node owns a span of `rows`, which its split partitions."""
    width, n = bins.shape
    features, children, spans = (
        np.zeros(2 * n, np.intp),
        np.zeros((2 * n, 2), np.intp),
        np.zeros((2 * n, 3), np.intp),
    )
    thresholds, totals, histogram = (
        np.zeros(2 * n),
        np.zeros((2 * n, terms.shape[1])),
        np.zeros((BINS, terms.shape[1])),
    )
    rows, leaves, order, gains = np.arange(n), np.zeros(n, np.intp), np.arange(width), np.zeros(width)
    spans[0, 1], node, count = n, 0, 1
    while node < count:
        start, end, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        own, gain, column, cut = rows[start:end], 0.0, -1, 0
        for row in own:
            leaves[row] = node
            for j in range(terms.shape[1]):
                totals[node, j] += terms[row, j]
        if depth < limits.depth and totals[node, COUNT] >= limits.split:
            gain, column, cut = _best_split(
                bins, edges, terms, own, totals[node], order, histogram, limits, rng
            )
        features[node] = column
        if column >= 0:
            middle = start + _partition(own, bins[column], cut)
            thresholds[node], gains[column] = edges[column, cut], gains[column] + gain
            spans[count, 0], spans[count, 1], spans[count, 2] = start, middle, depth + 1
            spans[count + 1, 0], spans[count + 1, 1], spans[count + 1, 2] = middle, end, depth + 1
            children[node, 0], children[node, 1] = count, count + 1
            count += 2
        node += 1
    return features[:count], thresholds[:count], children[:count], totals[:count], leaves, gains


@njit(cache=True, error_model="numpy")
def _best_split(
    bins: NDArray,
    edges: NDArray,
    terms: NDArray,
    rows: NDArray,
    total: NDArray,
    order: NDArray,
    histogram: NDArray,
    limits: Limits,
    rng: Any,
) -> tuple[float, int, int]:
    """The gain, the column and its last bin on the left, among a random draw of the columns that vary."""
    best, best_column, best_cut, tried = 1e-12 * total[WEIGHT], -1, 0, 0
    for place in range(len(order)):
        other = place + int(rng.random() * (len(order) - place))
        order[place], order[other] = order[other], order[place]
        column, low, high, only = order[place], BINS, 0, -1
        for row in rows:
            if terms[row, COUNT] > 0:
                own: Any = np.intp(bins[column, row])
                low, high = min(low, own), max(high, own)
                for j in range(len(total)):
                    histogram[own, j] += terms[row, j]
        if limits.random_cuts and low < high:
            value, only = (
                edges[column, low] + rng.random() * (edges[column, high - 1] - edges[column, low]),
                low,
            )
            while only < high - 1 and edges[column, only] < value:
                only += 1
        gain, cut = _best_cut(histogram, low, high, total, limits.leaf, only)
        if gain > best:
            best, best_column, best_cut = gain, column, cut
        tried += low < high
        if tried == limits.features:
            break
    return best, best_column, best_cut


@njit(cache=True, error_model="numpy")
def _best_cut(
    histogram: NDArray, low: int, high: int, total: NDArray, leaf: int, only: int
) -> tuple[float, int]:
    """The largest fall in squared error and its bin, or the fall at the bin `only`. It empties the histogram."""
    best, best_cut, previous = 0.0, 0, low
    for current in range(low + 1, high + 1):  # the lowest bin gathers all that lies on the left
        if histogram[current, COUNT] == 0:
            continue
        weight, count = histogram[low, WEIGHT], histogram[low, COUNT]
        if leaf <= count <= total[COUNT] - leaf and (only < 0 or previous <= only < current):
            gain = 0.0
            for j in range(TARGETS, len(total)):
                gain += (histogram[low, j] - weight * total[j] / total[WEIGHT]) ** 2
            gain *= total[WEIGHT] / (weight * max(total[WEIGHT] - weight, 1e-12 * total[WEIGHT]))
            if gain > best:
                best, best_cut = gain, (previous + current - 1) // 2 if only < 0 else only
        for j in range(len(total)):
            histogram[low, j] += histogram[current, j]
            histogram[current, j] = 0
        previous = current
    for j in range(len(total)):
        histogram[low, j] = 0
    return best, best_cut


@njit(cache=True)
def _partition(rows: NDArray, bins: NDArray, cut: int) -> int:
    """Move the rows up to the bin `cut` to the front, and count them."""
    count = 0
    for at in range(len(rows)):
        if bins[rows[at]] <= cut:
            rows[at], rows[count] = rows[count], rows[at]
            count += 1
    return count
