"""Predictors that give the label away: its own source, or cells that are filled in by outcome.

These checks only ever remove predictors, so they cannot flatter a score.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import chi2

from lungfeat.tables.variables import Reading, Values, Variable

_EVIDENCE = 15  # changes of class expected by chance, below which a perfect split proves nothing
_SOURCE, _SUSPECT = 0.01, 0.12  # changes found, as a share of those expected
_GRADES = 20  # distinct values
_RATIO_COLUMNS, _RATIO_ROWS = 80, 400
_SENTINELS = (-9999, -999, -99, -9, -1, 0, 99, 999, 9999)


def label_sources(columns: dict[Variable, Values], y: NDArray[np.int64], reading: Reading) -> dict[str, str]:
    """The names of the columns that determine the label, each with how. Near misses become remarks."""
    order = np.random.default_rng(0).permutation(len(y))  # tables are often sorted by label
    y = y[order]
    names = [variable.name for variable in columns]
    matrix = np.stack([_ordered(variable, values[order], y) for variable, values in columns.items()])
    sources, disorder = {}, _disorder(matrix, y)
    for at in np.flatnonzero(disorder <= _SUSPECT):
        if _is_source(matrix[at], y):
            sources[names[at]] = names[at]
        else:
            reading.remark(
                "These alone almost decide the label; --drop any that it was derived from", names[at]
            )
    gaps = np.isnan(matrix)
    for at in np.flatnonzero(gaps.any(axis=1)):
        if _disorder(gaps[at][None].astype(float), y)[0] <= _SOURCE:
            sources[names[at]] = f"{names[at]} (by which cells are empty)"
        elif _missing_by_class(gaps[at], y):
            reading.remark("Missing far more often in some classes, which may leak the label", names[at])
    numeric = np.array([variable.levels is None for variable in columns]) & (disorder > _SUSPECT)
    for top, bottom in _ratios(matrix, numeric, y):
        sources |= dict.fromkeys((names[top], names[bottom]), f"{names[top]} / {names[bottom]}")
    return sources


def _ordered(variable: Variable, values: Values, y: NDArray[np.int64]) -> Values:
    """Numbers as they are; categories as their mean class, which puts levels of one class side by side."""
    if variable.levels is None:
        return values
    return pd.Series(y).groupby(values).transform("mean").to_numpy(np.float64)


def _disorder(matrix: NDArray[np.float64], y: NDArray[np.int64]) -> NDArray[np.float64]:
    """How often the class changes along each sorted row: 0 if no more than it must, 1 by chance."""
    present = ~np.isnan(matrix)
    counts = present.astype(np.float32) @ np.eye(y.max() + 1, dtype=np.float32)[y]
    total = counts.sum(axis=1)
    expected = total - (counts**2).sum(axis=1) / np.maximum(total, 1)
    along = y.astype(np.int8)[np.argsort(matrix, axis=1)]
    changes = ((along[:, 1:] != along[:, :-1]) & (np.arange(1, len(y)) < total[:, None])).sum(axis=1)
    surplus = changes - ((counts > 0).sum(axis=1) - 1)
    return np.where(expected >= _EVIDENCE, surplus / np.maximum(expected, 1), np.inf)


def _is_source(values: Values, y: NDArray[np.int64]) -> bool:
    """Whether the classes are grades of `values`, or lie on either side of a cut through them."""
    values, y = values[~np.isnan(values)], y[~np.isnan(values)]
    if len(np.unique(values)) <= _GRADES:
        return bool(_disorder(values[None], y)[0] <= _SOURCE)
    centres = pd.Series(values).groupby(y).transform("median").to_numpy()
    order = np.lexsort((centres, values))  # rounding leaves both classes on the cut itself
    if _disorder(np.arange(len(y), dtype=float)[None], y[order])[0] > _SOURCE:
        return False
    # Classes that stand well apart are a strong marker. Those made by a cut meet at it.
    steps = np.diff(values[order])[np.diff(y[order]) != 0]
    return bool(steps.min() <= 0.3 * np.std(values - centres))


def _missing_by_class(gaps: NDArray[np.bool_], y: NDArray[np.int64]) -> bool:
    sizes, missing, share = np.bincount(y), np.bincount(y, gaps), gaps.mean()
    rates = missing / sizes
    if gaps.sum() < 5 or rates.max() - rates.min() < 0.15:
        return False
    statistic = (sizes * (rates - share) ** 2).sum() / (share * (1 - share))
    return bool(chi2.sf(statistic, len(sizes) - 1) < 1e-5)


def _ratios(
    matrix: NDArray[np.float64], numeric: NDArray[np.bool_], y: NDArray[np.int64]
) -> list[tuple[int, int]]:
    """Pairs of measurements whose ratio is the label's source, as FEV1 and FVC are of obstruction."""
    positive = np.flatnonzero(numeric & ~(matrix <= 0).any(axis=1))[:_RATIO_COLUMNS]
    pairs = np.array(list(combinations(positive, 2)), dtype=np.int64).reshape(-1, 2)
    rows = np.sort(np.concatenate([np.flatnonzero(y == code)[: _RATIO_ROWS // 2] for code in np.unique(y)]))
    sample = matrix[:, rows]
    likely = pairs[_disorder(sample[pairs[:, 0]] / sample[pairs[:, 1]], y[rows]) <= _SUSPECT]
    return [(a, b) for a, b in likely if _is_source(matrix[a] / matrix[b], y)]


def remark_on_codes(columns: dict[Variable, Values], reading: Reading) -> None:
    """Name the numbers that may be no measurements: codes for categories, and codes for missing values."""
    for variable, values in columns.items():
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        if variable.levels is not None or not (low in (*_SENTINELS, 1) or high in _SENTINELS):
            continue
        distinct = np.unique(values[~np.isnan(values)])
        if 3 <= len(distinct) <= 7 and np.all(distinct % 1 == 0):
            reading.remark(
                "Used as numbers; if they are codes without an order, use --categorical", variable.name
            )
        elif len(distinct) > _GRADES and (code := _stray_code(distinct)) is not None:
            opening = 'These stand apart from their column; if they mean "no value", use --missing'
            reading.remark(opening, f"{variable.name}={code:g}")


def _stray_code(distinct: Values) -> float | None:
    low, high = np.quantile(distinct, [0.25, 0.75])
    for code, neighbour in ((distinct[0], distinct[1]), (distinct[-1], distinct[-2])):
        if code in _SENTINELS and abs(code - neighbour) > (0.7 if code <= 0 else 2) * (high - low):
            return float(code)
    return None
