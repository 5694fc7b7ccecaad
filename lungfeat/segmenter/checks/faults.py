"""What is wrong with a mask: what it lacks, and what it should not hold."""

import numpy as np

from lungfeat.scan import LEFT, LOBES, RIGHT, bounding_box
from lungfeat.segmenter.checks.chest import Binary, Chest, Measurement, centre, grown
from lungfeat.segmenter.gas import foreign_air
from lungfeat.segmenter.pieces import Pieces

SOLID_ABOVE_HU = -200
FAT_BELOW_HU, BONE_ABOVE_HU = -70, 200
TRACHEA_MM2 = 60, 700


def air_outside_mask(chest: Chest, pleural_air: Binary) -> Measurement:
    """Air in the chest that borders widely on the mask's, or that lies level with it and is as large as a lobe."""
    enclosed = chest.air & ~chest.open_air
    columns = np.arange(enclosed.shape[2])
    halves = np.where(columns < centre(~chest.open_air | chest.lungs)[2], np.uint8(RIGHT), np.uint8(LEFT))
    gas = foreign_air(chest.hu, halves * enclosed, chest.voxel_ml)
    pieces = Pieces(chest.opened(enclosed & ~chest.lungs & ~grown(gas | pleural_air, (0, 1, 2)), 7))
    borders = pieces.sums(grown(chest.aerated, (0, 1, 2))) >= 0.25 * pieces.sizes ** (2 / 3)
    level = np.zeros_like(enclosed)
    level[bounding_box(chest.lungs)[:2]] = True
    large = pieces.sizes * chest.voxel_ml > 0.15 * chest.ml(chest.lungs)
    missed = pieces.painted(borders | large & (pieces.sums(level) > pieces.sizes / 2))
    return Measurement(100 * chest.ml(missed) / chest.ml(missed | chest.lungs), missed, chest.ml(missed))


def foreign_air_in_mask(chest: Chest, pleural_air: Binary) -> tuple[Measurement, Measurement]:
    """The gas of the gut, which is enclosed and lies under the lungs, and all other air that is not theirs."""
    in_abdomen = np.zeros_like(chest.foreign)
    if chest.aerated.any():
        in_abdomen[: int(centre(chest.aerated)[0]), : bounding_box(chest.aerated)[1].stop] = True
    pieces = Pieces(chest.foreign & ~grown(grown(pleural_air), (0, 1, 2)))
    is_gas = pieces.sums(in_abdomen & ~chest.open_air) > pieces.sizes / 2
    gas, outside = pieces.painted(is_gas), pieces.painted(~is_gas)
    return Measurement(chest.ml(gas), gas), Measurement(chest.ml(outside), outside)


def dense_tissue_in_mask(chest: Chest) -> Measurement:
    """Solid tissue, lesions apart. A lesion has lung beneath it, and holds little fat or bone."""
    pieces = Pieces(chest.opened(chest.lungs & (chest.hu > SOLID_ABOVE_HU), 9))
    on_lung = pieces.sums(np.maximum.accumulate(chest.aerated, axis=0)) > 0.5 * pieces.sizes
    inner = ~grown(chest.hu < SOLID_ABOVE_HU, (0, 1, 2))  # a lesion's blurred edge is as dense as fat
    like_wall = pieces.sums(inner & (chest.hu < FAT_BELOW_HU) | (chest.hu > BONE_ABOVE_HU)) > 0.15 * pieces.sizes
    return chest.share_of_mask(pieces.painted(~on_lung | like_wall))


def airway_in_mask(chest: Chest) -> Measurement:
    """For how many millimetres the upper half of the mask holds a small separate piece near the midline."""
    z, _, x = bounding_box(chest.lungs)
    pieces = Pieces(chest.lungs, "in plane")
    starts, stops = pieces.bounds
    areas_mm2 = pieces.sizes * chest.spacing_mm[1:].prod()
    off_middle_mm = np.abs(starts[:, 2] + stops[:, 2] - x.start - x.stop) / 2 * chest.spacing_mm[2]
    like_trachea = (TRACHEA_MM2[0] < areas_mm2) & (areas_mm2 < TRACHEA_MM2[1]) & (off_middle_mm < 18)
    marked = pieces.painted(like_trachea & (starts[:, 0] >= (z.start + z.stop) // 2))
    return Measurement(np.count_nonzero(marked.any(axis=(1, 2))) * chest.spacing_mm[0], marked)


def stray_pieces(chest: Chest) -> Measurement:
    """What lies apart from its own lung, and is not foreign air."""
    pieces = Pieces(np.uint8(RIGHT) * chest.right + np.uint8(LEFT) * chest.left, "corners")
    lung_air = pieces.sums(chest.aerated)
    is_stray = lung_air < pieces.largest_of_each_value(lung_air)
    return chest.share_of_mask(pieces.painted(is_stray & (pieces.sums(chest.foreign) < pieces.sizes / 2)))


def sides_swapped(chest: Chest) -> Measurement:
    swapped = chest.right.any() and chest.left.any() and centre(chest.right)[2] > centre(chest.left)[2]
    return Measurement(float(swapped), chest.right)


def missing_lobes(chest: Chest) -> Measurement:
    return Measurement(len(set(LOBES) - set(np.unique(chest.labels))) if chest.mask.scheme == "lobes" else 0)


def guessed_outline(chest: Chest) -> Binary:
    """Where the outline follows no edge that can be seen."""
    outside = ~chest.lungs
    return chest.lungs & ((chest.hu > -50) & grown(outside & ~chest.air) | chest.air & grown(outside & chest.air))
