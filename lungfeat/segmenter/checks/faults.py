"""What is wrong with a mask: what it lacks, and what it should not hold."""

import numpy as np

from lungfeat.scan import LEFT, LOBES, RIGHT, bounding_box
from lungfeat.segmenter.checks.chest import Binary, CheckResult, Chest, centre, grown
from lungfeat.segmenter.gas import foreign_air
from lungfeat.segmenter.pieces import ConnectedPieces

SOLID_ABOVE_HU = -200
FAT_BELOW_HU, BONE_ABOVE_HU = -70, 150
TRACHEA_MM2 = 60, 700


def air_outside_mask(chest: Chest, pleural_air: Binary) -> CheckResult:
    """Air in the chest that borders widely on the mask's, or that lies level with it and is as large as a lobe."""
    enclosed = chest.air & ~chest.open_air
    columns = np.arange(enclosed.shape[2])
    halves = np.where(columns < centre(~chest.open_air | chest.lungs)[2], np.uint8(RIGHT), np.uint8(LEFT))
    gas = foreign_air(chest.hu, halves * enclosed, chest.voxel_ml)
    pieces = ConnectedPieces(chest.opened(enclosed & ~chest.lungs & ~grown(gas | pleural_air, (0, 1, 2)), 7))
    contacts = pieces.sums(grown(chest.aerated, (0, 1, 2)))
    borders = contacts >= 0.25 * pieces.sizes ** (2 / 3)
    level = np.zeros_like(enclosed)
    level[bounding_box(chest.lungs)[:2]] = True
    large = pieces.sizes * chest.voxel_ml > 0.15 * chest.ml(chest.lungs)
    missed = pieces.painted(borders | large & ((contacts > 0) | (pieces.sums(level) > pieces.sizes / 2)))
    return CheckResult(100 * chest.ml(missed) / chest.ml(missed | chest.lungs), missed, chest.ml(missed))


def foreign_air_in_mask(chest: Chest, explained: Binary) -> tuple[CheckResult, CheckResult]:
    """The gut's gas, enclosed under the lungs, and the air around the body. What meets `explained` is neither."""
    in_abdomen, in_thorax = np.zeros_like(chest.foreign), np.zeros_like(chest.foreign)
    if chest.aerated.any():
        box = bounding_box(chest.aerated)
        in_thorax[box] = in_abdomen[: int(centre(chest.aerated)[0]), : box[1].stop] = True
    pieces = ConnectedPieces(chest.foreign)
    unexplained = pieces.sums(explained) < 0.1 * pieces.sizes
    is_gas = pieces.sums(in_abdomen & ~chest.open_air) > pieces.sizes / 2
    is_outside = ~is_gas & (pieces.sums(~in_thorax | chest.open_air) > pieces.sizes / 2)
    gas, outside = pieces.painted(is_gas & unexplained), pieces.painted(is_outside & unexplained)
    return CheckResult(chest.ml(gas), gas), CheckResult(chest.ml(outside), outside)


def dense_tissue_in_mask(chest: Chest) -> CheckResult:
    """Solid tissue, lesions apart. A lesion has lung beneath it, and holds little fat or bone."""
    pieces = ConnectedPieces(chest.opened(chest.lungs & (chest.hu > SOLID_ABOVE_HU), 9))
    on_lung = pieces.sums(np.maximum.accumulate(chest.aerated, axis=0)) > 0.5 * pieces.sizes
    inner = ~grown(chest.hu < SOLID_ABOVE_HU, (0, 1, 2))  # a lesion's blurred edge is as dense as fat
    fatty = pieces.sums(inner & (chest.hu < FAT_BELOW_HU)) > 0.15 * pieces.sizes
    bony = pieces.sums(chest.hu > BONE_ABOVE_HU) > 0.05 * pieces.sizes
    return chest.share_of_mask(pieces.painted(~on_lung | fatty | bony))


def trachea_in_mask(chest: Chest) -> Binary:
    """Small separate pieces near the midline, in the slices of the mask's upper half."""
    z, _, x = bounding_box(chest.lungs)
    pieces = ConnectedPieces(chest.lungs, "in plane")
    starts, stops = pieces.bounds
    areas_mm2 = pieces.sizes * chest.spacing_mm[1:].prod()
    off_middle_mm = np.abs(starts[:, 2] + stops[:, 2] - x.start - x.stop) / 2 * chest.spacing_mm[2]
    like_trachea = (TRACHEA_MM2[0] < areas_mm2) & (areas_mm2 < TRACHEA_MM2[1]) & (off_middle_mm < 18)
    return pieces.painted(like_trachea & (starts[:, 0] >= (z.start + z.stop) // 2))


def stray_pieces(chest: Chest) -> CheckResult:
    """What lies apart from its own lung, and is not foreign air."""
    pieces = ConnectedPieces(np.uint8(RIGHT) * chest.right + np.uint8(LEFT) * chest.left, "corners")
    lung_air = pieces.sums(chest.aerated)
    is_stray = lung_air < pieces.largest_of_each_value(lung_air)
    stray = pieces.painted(is_stray & (pieces.sums(chest.foreign) < pieces.sizes / 2))
    stray[_slices_against_the_rest(chest)] = True
    return chest.share_of_mask(stray & chest.lungs)


def _slices_against_the_rest(chest: Chest) -> Binary:
    """The slices whose sides are the other way round than in most."""
    right, left = (side.sum(axis=1) for side in (chest.right, chest.left))
    columns, areas = np.arange(right.shape[1]), np.minimum(right.sum(axis=1), left.sum(axis=1))
    order = np.sign(left @ columns * right.sum(axis=1) - right @ columns * left.sum(axis=1))
    return order * np.sign(order @ areas) < 0


def sides_swapped(chest: Chest) -> CheckResult:
    swapped = chest.right.any() and chest.left.any() and centre(chest.right)[2] > centre(chest.left)[2]
    return CheckResult(float(swapped), chest.right)


def missing_lobes(chest: Chest) -> CheckResult:
    return CheckResult(len(set(LOBES) - set(np.unique(chest.labels))) if chest.mask.scheme == "lobes" else 0)


def guessed_outline(chest: Chest) -> Binary:
    """Where the outline follows no edge that can be seen."""
    outside = ~chest.lungs
    return chest.lungs & (
        (chest.hu > -50) & grown(outside & ~chest.air) | chest.air & grown(outside & chest.air)
    )
