"""Telling the air of the gut and of the room from the air of the lungs."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.segmenter.pieces import ConnectedPieces

WALL_ABOVE_HU = -750  # a wall half as thick as a slice still parts two bodies of air
PURE_AIR_BELOW_HU = -940
# A small pocket is mostly rim, which blurs into its wall. A large one must be purer than a lobe with emphysema.
PURE_SHARE_BY_ML = (5, 100, 500), (0.3, 0.55, 0.75)
SMALLEST_POCKET_ML, SMALLEST_POCKET_VOXELS = 0.5, 30
SMALLEST_LUNG_MASS = 0.05  # of the other lung's
RESTING_SHARE = 0.5

Binary = NDArray[np.bool_]


def foreign_air(hu: NDArray, labels: NDArray[np.uint8], voxel_ml: float) -> Binary:
    """The air in `labels` that is not the lungs'.

    Such air is walled off from the lungs' air, holds next to no tissue, and has no lung beneath it.
    A bulla is either open to the lung or rests on it.
    """
    pieces = ConnectedPieces(labels * (hu < WALL_ABOVE_HU))
    if pieces.count == 0:
        return np.zeros(labels.shape, bool)
    mass = pieces.sums(np.maximum(hu + 1000, 1))
    is_lung = (mass == pieces.largest_of_each_value(mass)) & (mass >= SMALLEST_LUNG_MASS * mass.max())
    suspect = ~is_lung & (pieces.sizes >= max(SMALLEST_POCKET_ML / voxel_ml, SMALLEST_POCKET_VOXELS))
    if suspect.any():
        needed = np.interp(pieces.sizes * voxel_ml, *PURE_SHARE_BY_ML)
        suspect &= pieces.sums(hu < PURE_AIR_BELOW_HU) >= needed * pieces.sizes
    if suspect.any():
        lung_beneath = np.maximum.accumulate(pieces.painted(is_lung), axis=0)
        suspect &= pieces.sums(lung_beneath) < RESTING_SHARE * pieces.sizes
    return pieces.painted(suspect)
