"""Reading each variable as a few levels, as a printed score must."""

import numpy as np
from numpy.typing import NDArray

RARE = 0.02  # a level with a smaller share of the rows joins its neighbour
FEW = 7  # distinct numbers, up to which each is a level


def level_edges(values: NDArray, levels: int) -> NDArray[np.float64]:
    """The round lower ends of all levels but the first, which hold about equally many rows.

    A value that many rows share at the bottom, such as no smoking at all, is a level of its own.
    """
    values = np.sort(values[~np.isnan(values)])
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return distinct[1:]
    if len(distinct) <= max(FEW, levels):
        edges = distinct[1:]
    elif np.mean(values == values[0]) >= 1 / levels:
        rest = values[values > values[0]]
        edges = np.append(_floored(rest[0], rest[0] - values[0]), _quantile_edges(rest, levels - 1))
    else:
        edges = _quantile_edges(values, levels)
    kept, start, least = [], 0, max(1, RARE * len(values))
    for edge in np.unique(edges):
        if start + least <= (below := np.searchsorted(values, edge)) <= len(values) - least:
            kept.append(edge)
            start = int(below)
    return np.array(kept, dtype=np.float64)


def mean_filled(X: NDArray) -> NDArray[np.float64]:
    """Each column's gaps filled with its mean, which favours no level."""
    missing = np.isnan(X)
    return np.where(missing, np.nansum(X, axis=0) / np.maximum((~missing).sum(axis=0), 1), X)


def _quantile_edges(values: NDArray, levels: int) -> NDArray:
    edges = values[np.arange(1, levels) * len(values) // levels]
    spread = values[len(values) * 9 // 10] - values[len(values) // 10]
    return np.round(edges, -int(np.floor(np.log10(spread / 8)))) if spread > 0 else edges


def _floored(value: float, gap: float) -> float:
    """A round number that is at most `value`, and less than `gap` below it."""
    digits = -int(np.floor(np.log10(gap)))
    return min(value, round(np.floor(round(value * 10.0**digits, 6)) / 10.0**digits, digits))
