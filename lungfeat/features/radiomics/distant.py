"""The matrices of pairs, dependences and neighbourhood differences, for neighbours at any distance."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.features.radiomics.counts import Bins, TextureCounts
from lungfeat.features.radiomics.region import FramedRegion, kernel

MOST_CELLS = 2**28


def with_distant_neighbours(
    counts: TextureCounts, values: NDArray, region: FramedRegion, bins: Bins, steps: NDArray
) -> TextureCounts:
    """`counts`, with the three matrices counted again along `steps` and their opposites."""
    top, reach = len(bins.levels) + 1, np.abs(steps).max(axis=0)
    if len(steps) * top**2 > MOST_CELLS:
        raise ScanError(
            f"{len(steps):,} directions with {top - 1:,} grey levels are too many for the GLCM. "
            "Set fewer or shorter distances, or a wider binWidth, in --params."
        )
    inside = np.pad(region.inside, np.column_stack([reach, reach]))
    ranks = np.zeros(inside.shape, np.uint16)
    ranks[inside] = np.searchsorted(bins.edges[bins.levels - 1][1:], values, side="right") + 1
    starts = np.ravel_multi_index(tuple((region.stretches[:, :3] + reach).T), inside.shape)
    pairs = np.zeros((len(steps), top, top), np.uint32)
    dependence, deviation = np.zeros((2, top, 2 * len(steps) + 1), np.int64)
    stretches, offsets = np.column_stack([starts, region.stretches[:, 3]]), steps @ np.array(inside.strides)
    _count(ranks.ravel(), np.append(0, bins.levels), stretches, offsets, pairs, dependence, deviation)
    return replace(
        counts, pairs=pairs[:, 1:, 1:], dependence=dependence[1:], deviation=deviation[1:], steps=steps
    )


@kernel
def _count(
    ranks: NDArray,
    level_of: NDArray,
    stretches: NDArray,
    offsets: NDArray,
    pairs: NDArray,
    dependence: NDArray,
    deviation: NDArray,
) -> None:
    """Stretch by stretch and then step by step, so that one step's table stays in the cache."""
    for start, length in stretches:
        own = ranks[start : start + length]
        equal, present, total = np.zeros((3, length), np.int64)
        for step in range(len(offsets)):
            before, after, table = ranks[start - offsets[step] :], ranks[start + offsets[step] :], pairs[step]
            for k in range(np.uint64(length)):
                table[own[k], before[k]] += 1
                equal[k] += (before[k] == own[k]) + (after[k] == own[k])
                present[k] += (before[k] != 0) + (after[k] != 0)
                total[k] += level_of[before[k]] + level_of[after[k]]
        for k in range(length):
            dependence[own[k], equal[k]] += 1
            deviation[own[k], present[k]] += abs(level_of[own[k]] * present[k] - total[k])
