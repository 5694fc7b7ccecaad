import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.design import make_splits
from lungfeat.learn.folds import stratified_folds
from lungfeat.options.training import Design

ROWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25)), min_size=4, max_size=80)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(ROWS, st.integers(2, 10))
def test_each_row_is_tested_once_and_never_beside_its_group(rows, count):
    y, groups = np.array(rows).T
    folds = stratified_folds(y, groups, count, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert len(train) + len(test) == len(y) and not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("sizes", [(23, 8, 3), (100, 7), (5, 5), (11, 11, 11, 11)])
def test_classes_and_rows_are_spread_as_evenly_as_they_can_be(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    counts = np.array(
        [np.bincount(y[test], minlength=len(sizes)) for _, test in stratified_folds(y, None, 5, 1)]
    )
    assert len(counts) == 5 and np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1


def test_a_table_sorted_by_label_is_shuffled_anew_in_each_repeat():
    splits = make_splits(Design(), np.repeat([0, 1], 50), np.arange(100))
    assert [split.repeat for split in splits] == [0] * 5 + [1] * 5 + [2] * 5
    assert len({tuple(split.test) for split in splits}) == 15


def test_a_rare_class_lowers_the_number_of_folds():
    y = np.repeat([0, 1], [30, 3])
    assert [y[split.test].sum() for split in make_splits(Design(repeats=1), y, np.arange(33))] == [1, 1, 1]


def test_a_hold_out_split_has_its_share_of_each_class():
    y, groups = np.repeat([0, 1], [140, 60]), np.arange(200) // 2
    (split,) = make_splits(Design(holdout=0.3, repeats=1), y, groups)
    assert list(np.bincount(y[split.test])) == [42, 18]
    assert not set(groups[split.train]) & set(groups[split.test])


def test_a_patient_seen_at_the_tested_site_is_not_trained_on():
    site, groups = np.array(list("aabbcc")), np.array([0, 1, 1, 2, 3, 4])
    first = make_splits(Design(leave_site_out=True), np.arange(6) % 2, groups, site)[0]
    assert list(first.test) == [0, 1] and list(first.train) == [3, 4, 5]


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 1},
        {"cv": -2},
        {"repeats": 0},
        {"seed": -1},
        {"holdout": 20},
        {"holdout": 0.2, "leave_site_out": True},
    ],
)
def test_impossible_designs_name_their_option(options):
    with pytest.raises(LungfeatError, match=f"--{next(iter(options))}"):
        Design(**options)


def test_neighbouring_seeds_share_no_folds():
    y = np.arange(100) % 2
    first, second = ({tuple(s.test) for s in make_splits(Design(seed=k), y, np.arange(100))} for k in (0, 1))
    assert len(first | second) == 30
