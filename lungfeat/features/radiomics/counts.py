"""What passes between the counters, which differ by device, and the formulas, which do not."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lungfeat.features.radiomics.region import DIRECTIONS

NEIGHBOURS = 26


@dataclass(frozen=True)
class Bins:
    """An image's grey levels in a region. Level n, counted from 1, is edges[n - 1] <= value < edges[n]."""

    edges: NDArray[np.float64]
    levels: NDArray[np.int64]  # those in use, rising; the counts' rows follow them
    voxels: NDArray[np.int64]  # how many hold each

    @property
    def ranks(self) -> NDArray[np.int64]:
        """For each level from 0, its place among those in use, counted from 1."""
        return np.searchsorted(self.levels, np.arange(len(self.edges)), side="right")


@dataclass(frozen=True)
class TextureCounts:
    """The five texture matrices, as whole numbers. G is the number of levels in use."""

    pairs: NDArray[np.integer]  # GLCM (steps, G, G): a voxel's level, and that of the one a step before it
    runs: NDArray[np.integer]  # GLRLM (13, G, longest side of the box): length - 1
    zones: NDArray[np.int64]  # GLSZM, sorted rows of (row of the level, size, count)
    dependence: NDArray[np.int64]  # GLDM (G, 2 * steps + 1): neighbours of equal level
    deviation: NDArray[
        np.int64
    ]  # NGTDM, likewise: by number n of neighbours, sum of |n * level - their levels|
    steps: NDArray[np.int64] = field(default_factory=lambda: DIRECTIONS)  # to half of a voxel's neighbours
