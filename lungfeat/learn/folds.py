"""Stratified folds in which a group's rows are never parted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rows = NDArray[np.intp]
Seed = int | Sequence[int] | None


def inner_folds(cv: Any, y: NDArray, groups: ArrayLike | None, seed: Seed) -> list[tuple[Rows, Rows]]:
    """An estimator's own folds. `cv` is their number, a scikit-learn splitter, or the splits themselves."""
    if isinstance(cv, int | np.integer):
        if cv < 2:
            raise ValueError(f"cv is {cv}. Give 2 folds or more.")
        lone = groups is not None and len(np.unique(groups)) < 2  # it cannot be left out, so it is parted
        return stratified_folds(y, None if lone else groups, int(cv), seed)
    if not hasattr(cv, "split"):
        return list(cv)
    wants_groups = hasattr(cv, "get_metadata_routing") and cv.get_metadata_routing().consumes(
        "split", ["groups"]
    )
    if wants_groups and groups is None:
        raise ValueError(f"{type(cv).__name__} needs groups. Pass them to fit.")
    splits = list(cv.split(np.zeros((len(y), 1)), y, groups if wants_groups else None))
    if groups is not None and any(np.isin(*(np.asarray(groups)[rows] for rows in s)).any() for s in splits):
        raise ValueError(
            f"{type(cv).__name__} parts a group's rows. Use a group splitter, or a number of folds."
        )
    return splits


def fold_masks(splits: Sequence[tuple[Rows, Rows]], rows: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each fold trains on each row, and whether it tests it. Both are (folds, rows)."""
    masks = np.zeros((2, len(splits), rows), dtype=bool)
    for fold, (train, test) in enumerate(splits):
        masks[0, fold, train] = masks[1, fold, test] = True
    return masks[0], masks[1]


def stratified_folds(
    y: ArrayLike, groups: ArrayLike | None, n_folds: int, seed: Seed
) -> list[tuple[Rows, Rows]]:
    """Training and test rows of each fold. There are fewer folds where there are fewer groups."""
    members, counts = class_counts(y, groups)
    n_folds = min(n_folds, len(counts))
    fold = _deal(counts, np.full(n_folds, 1 / n_folds), np.random.default_rng(seed))[members]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def stratified_holdout(y: NDArray, groups: NDArray, share: float, seed: Seed) -> tuple[Rows, Rows]:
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
