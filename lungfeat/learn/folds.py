"""Stratified folds in which a group's rows are never parted."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rows = NDArray[np.intp]


def stratified_folds(
    y: ArrayLike, groups: ArrayLike | None, n_folds: int, seed: int | None
) -> list[tuple[Rows, Rows]]:
    """Training and test rows of each fold. There are fewer folds where there are fewer groups."""
    members, counts = class_counts(y, groups)
    n_folds = min(n_folds, len(counts))
    fold = _deal(counts, np.full(n_folds, 1 / n_folds), np.random.default_rng(seed))[members]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def stratified_holdout(y: NDArray, groups: NDArray, share: float, seed: int) -> tuple[Rows, Rows]:
    members, counts = class_counts(y, groups)
    tested = _deal(counts, np.array([1 - share, share]), np.random.default_rng(seed))[members] == 1
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def class_counts(y: ArrayLike, groups: ArrayLike | None) -> tuple[Rows, NDArray[np.int64]]:
    """Each row's group number, and each group's rows per class."""
    codes = np.unique(y, return_inverse=True)[1]
    members = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((members.max() + 1, codes.max() + 1), dtype=np.int64)
    np.add.at(counts, (members, codes), 1)
    return members, counts


def _deal(counts: NDArray[np.int64], shares: NDArray, rng: np.random.Generator) -> Rows:
    """Give each group, largest first, to the part that is furthest short of its classes.

    scikit-learn's StratifiedGroupKFold has the same aim, but has no unequal parts and is far slower.
    """
    order = rng.permutation(len(counts))
    order = order[np.lexsort((counts[order].argmax(axis=1), -counts[order].sum(axis=1)))]
    totals = counts.sum(axis=0)
    wanted = shares[:, None] * totals
    filled = np.zeros_like(wanted)
    part = np.empty(len(counts), dtype=np.intp)
    alike = np.split(order, np.flatnonzero(np.diff(counts[order], axis=0).any(axis=1)) + 1)
    for batch in alike:  # groups of equal make-up are dealt together, by Sainte-Laguë's rule
        rows = counts[batch[0]]
        start = (filled / wanted) @ rows + 1e-9 * filled.sum(axis=1)
        cost = start[:, None] + ((rows / wanted) @ rows)[:, None] * (np.arange(len(batch)) + 0.5)
        part[batch] = np.argsort(cost, axis=None, kind="stable")[: len(batch)] // len(batch)
        filled += np.bincount(part[batch], minlength=len(shares))[:, None] * rows
    return part
