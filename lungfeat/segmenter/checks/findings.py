"""What the chest itself holds that changes its features: metal, and air in the pleural space."""

import numpy as np

from lungfeat.scan import bounding_box
from lungfeat.segmenter.checks.chest import Binary, CheckResult, Chest, centre, grown
from lungfeat.segmenter.pieces import ConnectedPieces

METAL_FROM_HU = 3000  # most scanners store no more than 3071, and bone stays far below
CONTRAST_UP_TO_HU = 7000  # undiluted, in the veins beside the lungs
EMPTY_BELOW_HU = -960
SMALLEST_SHEET_ML = 40
SHEET_LIKE = 3.8  # pleural area over volume to the power 2/3; half a ball has 1.9
PLEURAL_SHARE = 0.35, 0.9  # of the outline; a sheet has the wall on one side, and lung on the other
COLLAPSING_ML = 800  # beside so much air a lung may be as solid as the wall
MOST_VESSELS = 0.02
MOST_EMPTY = 0.65  # of the air in the chest; more than this is emphysema


def metal(chest: Chest) -> CheckResult:
    """Cubic millimetres of metal in the mask, or in the body at its level."""
    hu, labels = chest.scan.hu, chest.mask.labels
    along_z, body = bounding_box(chest.lungs)[0], grown(~chest.open_air)
    marked, count = np.zeros_like(body), 0
    for z in range(along_z.start * chest.steps[0], along_z.stop * chest.steps[0]):
        if hu[z].max() >= METAL_FROM_HU:
            rows, columns = np.nonzero(hu[z] >= np.where(labels[z], METAL_FROM_HU, CONTRAST_UP_TO_HU))
            cells = np.stack([np.full_like(rows, z), rows, columns], axis=1) // chest.steps
            cells = np.minimum(cells, np.array(body.shape) - 1)
            cells = cells[body[tuple(cells.T)] | (labels[z, rows, columns] > 0)]
            marked[tuple(cells.T)] = True
            count += len(cells)
    return CheckResult(count * chest.scan.spacing_zyx_mm.prod(), marked)


def pleural_air(chest: Chest) -> Binary:
    """Sheets of air without vessels between the lung and the chest wall. A bulla is rounder."""
    thorax = chest.air & ~chest.open_air | chest.aerated
    empty = chest.opened(thorax & (chest.hu < EMPTY_BELOW_HU), 7)
    pieces = ConnectedPieces(empty)
    is_sheet = pieces.sizes * chest.voxel_ml >= SMALLEST_SHEET_ML
    if not is_sheet.any() or chest.ml(empty) > MOST_EMPTY * chest.ml(thorax):
        return np.zeros_like(empty)
    wall = ~thorax & ~chest.lungs | chest.lungs & ~chest.air & grown(~chest.lungs)
    outline = empty & grown(~empty)
    pleural = pieces.sums(outline & grown(grown(wall)))
    is_sheet &= pleural * chest.wall_cm2(1) >= SHEET_LIKE * (pieces.sizes * chest.voxel_ml) ** (2 / 3)
    pleural_share = pleural / np.maximum(pieces.sums(outline), 1)
    beside_lung = (pleural_share <= PLEURAL_SHARE[1]) | (pieces.sizes * chest.voxel_ml > COLLAPSING_ML)
    is_sheet &= (pleural_share >= PLEURAL_SHARE[0]) & beside_lung
    is_sheet &= pieces.sums(_beside_vessels(empty, chest)) <= MOST_VESSELS * pieces.sizes
    is_high = pieces.bounds[1][:, 0] > centre(chest.lungs)[0]  # the gut's gas lies lower
    is_sheet &= is_high
    # Among many patches of emphysema, one may lie along the wall by chance.
    return pieces.painted(is_sheet & (pieces.sizes[is_sheet].sum() > pieces.sizes[is_high].sum() / 2))


def _beside_vessels(empty: Binary, chest: Chest) -> Binary:
    """The voxels around small islands in `empty`."""
    rest = ConnectedPieces(~empty, "in plane")
    return grown(rest.painted(rest.sizes * chest.spacing_mm[1:].prod() < 150))
