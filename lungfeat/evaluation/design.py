"""How rows are divided into training and test rows. A group's rows are never parted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.learn.folds import Rows, class_counts, stratified_folds, stratified_holdout
from lungfeat.options.training import Design


class Split(NamedTuple):
    repeat: int
    train: Rows
    test: Rows
    site: str | None = None  # that is left out


def make_splits(design: Design, y: NDArray, groups: NDArray, site: NDArray | None = None) -> list[Split]:
    """`y` holds the codes that are shared out evenly."""
    if design.leave_site_out:
        return _site_splits(groups, site)
    seeds = [(repeat, (design.seed, repeat)) for repeat in range(design.n_repeats)]
    if design.holdout is not None:
        return [Split(repeat, *stratified_holdout(y, groups, design.holdout, seed)) for repeat, seed in seeds]
    if design.cv == 0:
        return []
    # More folds than the second class has patients would leave folds with nothing to rank.
    patients = np.sort((class_counts(y, groups)[1] > 0).sum(axis=0))
    n_folds = max(2, min(design.cv, patients[-2:].min()))
    return [
        Split(repeat, *rows) for repeat, seed in seeds for rows in stratified_folds(y, groups, n_folds, seed)
    ]


def _site_splits(groups: NDArray, site: NDArray | None) -> list[Split]:
    """Each site is tested once. A patient seen at that site is not trained on at another."""
    if site is None or len(set(site)) < 2:
        raise LungfeatError("--leave-site-out needs --site, naming a column with two sites or more.")
    tests = {name: np.flatnonzero(site == name) for name in sorted(set(site))}
    return [
        Split(0, np.flatnonzero(~np.isin(groups, groups[test])), test, name) for name, test in tests.items()
    ]
