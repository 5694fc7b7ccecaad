"""The parts of the lungs that are measured by themselves."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.features.morphology import Slices
from lungfeat.scan import LOBES, Mask, bounding_box

THIRDS = ("lower_third", "middle_third", "upper_third")
RIND_MM = 10
LEAST_VOXELS = 64  # fewer have no texture to speak of
WIDEST_HOLE_MM = 6  # vessels that a mask leaves out have no rind around them


def part_masks(mask: Mask, regions: Collection[str], own_zones: Mask | None = None) -> dict[str, Mask]:
    """A mask for each of the "sides", "lobes" and "zones" that `regions` names. Only lungs have parts.

    The zones are the thirds, unless the user has drawn `own_zones`.
    """
    if mask.scheme == "region" or not regions:
        return {}
    if "lobes" in regions and mask.scheme != "lobes":
        raise MaskError(
            "--regions asks for lobes, but the mask has only sides. Give a mask of the five lobes, "
            "or have one made with --segmenter LTRCLobes."
        )
    found, inside = {}, mask.labels != 0
    for name, labels in mask.regions().items():
        if ("lobes" if name in LOBES.values() else "sides") in regions:
            found[name] = np.logical_or.reduce([mask.labels == label for label in labels])
    if "zones" in regions and own_zones:
        drawn = np.unique(own_zones.labels[own_zones.labels != 0])
        found |= {f"zone{label}": inside & (own_zones.labels == label) for label in drawn}
    elif "zones" in regions:
        for name, slices in thirds(inside).items():
            found[name] = np.zeros(inside.shape, bool)
            found[name][slices] = inside[slices]
    return {name: Mask(voxels.view(np.uint8), "region") for name, voxels in found.items()}


def is_measurable(part: Mask) -> bool:
    if np.count_nonzero(part.labels) < LEAST_VOXELS:
        return False
    return sum(side.stop - side.start > 1 for side in bounding_box(part.labels)) > 1


def thirds(inside: NDArray[np.bool_]) -> dict[str, slice]:
    """The slices of each third, from the top. They are cut between slices, as near to equal volume as can be.

    Examples
    --------
    >>> thirds(np.ones((6, 2, 2), bool))["upper_third"]
    slice(4, 6, None)
    """
    below = np.cumsum([0, *map(np.count_nonzero, inside)])
    cuts = [0, *(int(np.abs(3 * below - share * below[-1]).argmin()) for share in (1, 2)), len(inside)]
    return {THIRDS[n]: slice(cuts[n], cuts[n + 1]) for n in (2, 1, 0)}


def core(lungs: Slices) -> Slices:
    """What lies deeper than `RIND_MM` under the lungs' outline in its slice."""
    return lungs.closed(WIDEST_HOLE_MM / 2).shrunk(RIND_MM) & lungs
