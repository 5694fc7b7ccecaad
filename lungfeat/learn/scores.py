"""Scores that come with each row's influence on them, from which their intervals follow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

SHARE, CORRELATION = (0.0, 1.0), (-1.0, 1.0)
NON_NEGATIVE, UNBOUNDED = (0.0, np.inf), (-np.inf, np.inf)


class Score(NamedTuple):
    value: float  # NaN if undefined
    influence: NDArray[np.float64]  # of each row; over independent rows, the squares add up to the variance
    bounds: tuple[float, float] = SHARE
    denominator: NDArray[np.bool_] | None = None  # the rows that it is a share of


def undefined(rows: int, bounds: tuple[float, float] = SHARE) -> Score:
    return Score(np.nan, np.zeros(rows), bounds)


def mean_of(values: NDArray, bounds: tuple[float, float] = SHARE) -> Score:
    mean = float(values.mean())
    return Score(mean, (values - mean) / len(values), bounds, np.ones(len(values), dtype=bool))


def average(scores: Sequence[Score]) -> Score:
    """The mean of those scores that are defined."""
    known = [score for score in scores if not np.isnan(score.value)]
    if len(known) < 2:
        return (known or scores)[0]
    value = float(np.mean([score.value for score in known]))
    return Score(value, np.mean([score.influence for score in known], axis=0), known[0].bounds)


def roc_area(truth: NDArray[np.bool_], risk: NDArray, cell: NDArray | None = None) -> Score:
    """With DeLong's variance. Given `cell`, a row is ranked only against rows of its own cell."""
    area = concordance(~truth, risk, cell)
    peers = np.where(truth, truth.sum(), (~truth).sum())
    return area._replace(influence=area.influence * np.sqrt(peers / np.maximum(peers - 1, 1)))


def concordance(
    order: NDArray,
    risk: NDArray,
    cell: NDArray | None = None,
    earlier: NDArray | float = 1.0,
    later: NDArray | float = 1.0,
) -> Score:
    """The share of pairs in which the row that comes first in `order` has the higher `risk`. Ties count half.

    A pair's weight is its first row's `earlier` times its second row's `later`. Two places in the order first
    differ at one binary digit, so each digit is a problem of two classes, and the work is n log² n.
    """
    count = len(risk)
    place, rank = (np.unique(values, return_inverse=True)[1] for values in (order, risk))
    start = 0 if cell is None else np.unique(cell, return_inverse=True)[1] * count
    concordant, pairs = np.zeros(count), np.zeros(count)
    for digit in range(int(place.max()).bit_length()):
        is_later = (place >> digit) & 1
        first, second = earlier * (1 - is_later), later * is_later
        group = start + (place >> (digit + 1))
        (below, seconds), (under, firsts) = _weight_below(group, rank, second, first)
        concordant += first * below + second * (firsts - under)
        pairs += first * seconds + second * firsts
    if not pairs.any():
        return undefined(count)
    value = float(concordant.sum() / pairs.sum())
    return Score(value, 2 * (concordant - value * pairs) / pairs.sum())


def _weight_below(group: NDArray, rank: NDArray, *weights: NDArray) -> list[tuple[NDArray, NDArray]]:
    """For each row, the weight that ranks below it in its group, with half of its ties; and the group's."""
    keys, at = np.unique(group * len(rank) + rank, return_inverse=True)
    groups = keys // len(rank)
    start, end = (np.searchsorted(groups, groups, side)[at] for side in ("left", "right"))
    running = [np.append(0, np.bincount(at, weight).cumsum()) for weight in weights]
    return [((sums[at] + sums[at + 1]) / 2 - sums[start], sums[end] - sums[start]) for sums in running]


def average_precision(truth: NDArray[np.bool_], risk: NDArray) -> Score:
    if truth.all() or not truth.any():
        return undefined(len(truth))
    at = np.unique(-risk, return_inverse=True)[1]
    positives, called = np.bincount(at, truth), np.bincount(at).cumsum()
    precision = positives.cumsum() / called
    value = float(positives @ precision / truth.sum())
    # A row also counts in the precision at every cut-off below its own.
    gain, cost = (np.cumsum((positives / called * part)[::-1])[::-1][at] for part in (1, precision))
    return Score(value, (truth * (precision[at] - value + gain) - cost) / truth.sum())


def calibration_scores(truth: NDArray[np.bool_], probability: NDArray) -> tuple[Score, Score]:
    """Cox's slope of the outcome on the log-odds, and the intercept with that slope held at 1."""
    missing = undefined(len(truth), UNBOUNDED)
    if truth.all() or not truth.any():
        return missing, missing
    odds, ones = logit(np.clip(probability, 1e-6, 1 - 1e-6)), np.ones((len(truth), 1))
    intercept = _logistic_coefficient(ones, truth, odds)
    if odds[truth].min() >= odds[~truth].max() or odds[truth].max() <= odds[~truth].min():
        return missing, intercept  # the classes do not overlap, so no slope is steep enough
    return _logistic_coefficient(np.column_stack([odds - odds.mean(), ones]), truth, 0.0), intercept


def _logistic_coefficient(X: NDArray, truth: NDArray[np.bool_], offset: NDArray | float) -> Score:
    """That of the first column, by Newton's method with steps kept short enough not to overshoot."""
    beta = np.zeros(X.shape[1])
    for _ in range(100):
        fitted = expit(X @ beta + offset)
        inverse = np.linalg.inv((X.T * (fitted * (1 - fitted))) @ X + 1e-12 * np.eye(len(beta)))
        step = inverse @ (X.T @ (truth - fitted))
        change = abs(X @ step).mean()
        beta += step / max(1.0, change)
        if change < 1e-5:
            return Score(float(beta[0]), X @ inverse[0] * (truth - fitted), UNBOUNDED)
    return undefined(len(truth), UNBOUNDED)
