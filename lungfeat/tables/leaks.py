"""Columns that define the label, alone or together.

A label that is defined by a cut leaves rows crowded against both sides of that cut, and yet none across it
but for random slips. An honest predictor, however strong, either thins out towards the cut or overlaps there.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betaln, expit, ndtr
from scipy.stats import rankdata

from lungfeat.tables.numbers import Values

Mask = NDArray[np.bool_]
DEFINES, APART, ALMOST = "defines", "apart", "almost"
COARSE = 12  # distinct values, up to which a column is a grade
_SINGLES, _PAIRS, _TERMS = 30, 8, 10  # the strongest columns that are tried alone, in pairs and in a formula


def judge(values: Values, side: Mask, terms: int = 1) -> str:
    """What the best cut through `values` says of a two-valued `side`. `terms` counts what was fitted."""
    values, side = values[~np.isnan(values)], side[~np.isnan(values)]
    count, minority = len(side), min(side.sum(), (~side).sum())
    if minority < 2 or values.min() == values.max():
        return ""
    values = values if _rises(values, side) else -values
    cut = _best_cut(values, side)
    wrong = (values > cut) != side
    evidence = betaln(wrong.sum() + 1, count - wrong.sum() + 1) - betaln(minority + 1, count - minority + 1)
    if wrong.sum() > min(0.07 * count, minority / 4) or evidence < 7 + terms * np.log(count):
        return ""
    if len(np.unique(values)) <= COARSE:
        return DEFINES if wrong.sum() <= max(1, min(0.02 * count, minority / 10)) else ALMOST
    tied = max(
        (values == values[values < cut].max(), values == values[values > cut].min()),
        key=lambda rows: wrong[rows].sum(),
    )
    wrong &= ~tied | wrong[tied].all()  # rounding leaves both classes on the cut itself
    scales = (
        [values - cut, np.sign(cut) * np.log(values / cut)] if (values * cut > 0).all() else [values - cut]
    )
    expected, crowd, near = min(_margin(offsets, side, wrong) for offsets in scales)
    if wrong.sum() > max(1, 0.03 * count):
        return ALMOST
    if expected >= max(2 + 4 * near, minority / 10) and (terms == 1 or crowd >= 3 * terms + 8 * near):
        return DEFINES  # what was fitted can empty the margin by chance, so it must be well crowded
    return ALMOST if near else APART


def _rises(values: Values, side: Mask) -> bool:
    return bool((ranks := rankdata(values))[side].mean() > ranks.mean())


def _best_cut(values: Values, side: Mask) -> float:
    """The number above which `side` holds with the fewest exceptions."""
    levels, codes = np.unique(values, return_inverse=True)
    at = int(np.bincount(codes, np.where(side, 1, -1)).cumsum()[:-1].argmin()) if len(levels) > 1 else 0
    return levels[at : at + 2].mean()


def _margin(offsets: Values, side: Mask, wrong: Mask) -> tuple[float, int, int]:
    """The rows that bell-shaped classes would put across a cut, that crowd its emptier side, and just cross it."""
    depths = offsets[side], -offsets[~side]
    inner, middle = np.transpose([np.quantile(depth, [0.16, 0.5]) for depth in depths])
    across = ndtr(-middle / (middle - inner).clip(1e-100)) @ [side.sum(), (~side).sum()]
    crowd = min(((depth > 0) & (depth < middle.min() / 2)).sum() for depth in depths)
    return across, crowd, (wrong & (np.abs(offsets) < inner[side.astype(int)])).sum()


def class_sources(matrix: Values, categorical: Mask, y: NDArray[np.int64]) -> Iterator[tuple[str, list[int]]]:
    """Verdicts on sets of rows of `matrix`, of shape (columns, rows), for every way to split the classes."""
    order = np.random.default_rng(0).permutation(len(y))
    rows = order[pd.Series(y[order]).groupby(y[order]).cumcount() < 1500]
    matrix, y, classes = matrix[:, rows], y[rows], np.unique(y)
    ranks, levels = _standard(pd.DataFrame(matrix.T).rank().to_numpy().T), matrix[categorical]
    for side in [y > each for each in classes[:-1]] + [y == each for each in classes[1:-1]]:
        for at, codes in zip(np.flatnonzero(categorical), levels, strict=True):
            matrix[at] = pd.Series(side).groupby(codes).transform("mean").round(1)  # like levels side by side
        ranks[categorical] = _standard(matrix[categorical])
        yield from _split_sources(matrix, np.abs(ranks @ side), side)


def _split_sources(matrix: Values, strength: Values, side: Mask) -> Iterator[tuple[str, list[int]]]:
    strongest, found = np.argsort(-strength).tolist(), set()
    for at in strongest[:_SINGLES]:
        if verdict := judge(matrix[at], side):
            found |= {at} if verdict == DEFINES else set()
            yield verdict, [at]
    for pair in map(list, combinations(strongest[:_PAIRS], 2)):
        known = ~np.isnan(matrix[pair]).any(axis=0)
        if any(_both_conditions(matrix[pair][:, known], rows[known]) for rows in (side, ~side)):
            found.update(pair)
            yield DEFINES, pair
    while terms := formula(matrix, side.astype(float), found):
        found.update(terms)
        yield DEFINES, terms


def _both_conditions(pair: Values, side: Mask) -> bool:
    """Whether `side` is where two cuts are both passed, as GOLD 2 or worse is for FEV1/FVC and FEV1."""
    if side.all() or not side.any() or not np.ptp(pair, axis=1).all():
        return False
    a, b = (values / values.std() * (1 if _rises(values, side) else -1) for values in pair)
    cut_a = np.quantile(a[side], 0.03, method="lower")
    cut_b = _best_cut(b[a >= cut_a], side[a >= cut_a])
    cut_a = _best_cut(a[b >= cut_b], side[b >= cut_b])
    first, second = a > cut_a, b > cut_b
    needed = min((first & ~second & ~side).sum(), (second & ~first & ~side).sum()) >= 3
    graded = min(len(np.unique(values)) for values in pair) <= COARSE
    score = (first & second) * 1.0 if graded else np.minimum(a - cut_a, b - cut_b)
    return needed and judge(score, side, 2) == DEFINES


def formula(matrix: Values, target: Values, used: set[int]) -> list[int]:
    """The fewest columns, not yet `used`, whose weighted sum or product gives `target`, or cuts into it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where((matrix <= 0).any(axis=1, keepdims=True), matrix, np.log(matrix))
    best: list[int] = []
    for scale, goal in ((matrix, target), (logs, np.log(target) if target.min() > 0 else target)):
        standard = _standard(scale)
        terms = _forward_selection(standard, goal, used)
        while len(terms) > 1 and len(rows := np.flatnonzero(~np.isnan(scale[terms]).any(axis=0))) > len(
            terms
        ):
            weights, verdict = _fit(standard[terms][:, rows].T, goal[rows])
            if verdict == DEFINES and len(terms) < (len(best) or np.inf):
                best = list(terms)
            if not verdict and len(terms) <= 5:
                break
            terms.pop(int(np.abs(weights).argmin()))
    return best


def _standard(matrix: Values) -> Values:
    """Each row with mean 0 and length 1, and 0 in its gaps."""
    known = ~np.isnan(matrix)
    filled = np.where(known, matrix, 0)
    centred = (filled - filled.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)) * known
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)


def _forward_selection(standard: Values, goal: Values, used: set[int]) -> list[int]:
    residual, basis = goal - goal.mean(), np.empty((0, len(goal)))
    terms: list[int] = []
    left = np.where(np.isin(np.arange(len(standard)), list(used)), 0, (standard**2).sum(axis=1))
    while len(terms) < min(_TERMS, len(goal) // 10) and left.max() > 1e-6:
        terms.append(int(np.where(left > 1e-6, (standard @ residual) ** 2 / left.clip(1e-6), -1).argmax()))
        new = standard[terms[-1]] - basis @ standard[terms[-1]] @ basis
        basis = np.vstack([basis, new := new / np.linalg.norm(new)])
        residual, left = residual - new * (new @ residual), left - (standard @ new) ** 2
    return terms


def _fit(X: Values, goal: Values) -> tuple[Values, str]:
    """The weights of a linear model, or of a logistic one for two classes, and the verdict on its score."""
    X = np.column_stack([X * np.sqrt(len(X)), np.ones(len(X))])
    if len(np.unique(goal)) > 2:
        weights: Values = np.asarray(np.linalg.lstsq(X, goal, rcond=None)[0], np.float64)
        return weights[:-1], DEFINES if np.var(goal - X @ weights) < 0.02 * np.var(goal) else ""
    weights, ridge = np.zeros(X.shape[1]), 1e-3 * np.eye(X.shape[1])
    for _ in range(14):
        p = expit(X @ weights)
        weights += np.linalg.solve((X.T * p * (1 - p)) @ X + ridge, X.T @ (goal - p) - ridge @ weights)
    return weights[:-1], judge(X @ weights, goal > 0, X.shape[1] - 1)


def measure_sources(matrix: Values, measure: Values, events: Mask | None = None) -> Iterator[list[int]]:
    """The columns that are made from `measure`, or that it is made from: other scales, bands and formulas."""
    ranks = _standard(pd.DataFrame(np.vstack([measure, matrix]).T).rank().to_numpy().T)
    agreement, found = np.abs(ranks[1:] @ ranks[0]), set()
    for at in np.argsort(-agreement)[:_SINGLES].tolist():
        levels = np.unique(matrix[at, known := ~np.isnan(matrix[at])])
        subsets = [known] if events is None else [known, known & events, known & ~events]
        cuts = (_splits(measure[rows], matrix[at, rows] > cut) for rows in subsets for cut in levels[:-1])
        same_order = (
            len(levels) > COARSE and abs(pd.Series(measure).corr(pd.Series(matrix[at]), "spearman")) > 0.99
        )
        if same_order or (len(levels) <= COARSE and any(cuts)):
            found.add(at)
            yield [at]
    while terms := formula(matrix, measure, found):
        found.update(terms)
        yield terms


def _splits(measure: Values, side: Mask) -> bool:
    """Whether `side` is exactly one end of `measure`, beyond chance."""
    if not judge(measure, side):
        return False
    return bool(measure[side].min() >= measure[~side].max() or measure[side].max() <= measure[~side].min())
