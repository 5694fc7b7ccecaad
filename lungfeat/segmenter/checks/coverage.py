"""Whether a scan shows the whole of both lungs, the right way up."""

import numpy as np

from lungfeat.scan import bounding_box
from lungfeat.segmenter.checks.chest import Binary, CheckResult, Chest, grown

END_SHARE = 0.08  # of a lung's volume: its apex, or its base


def cut_ends(chest: Chest) -> tuple[CheckResult, CheckResult]:
    """The largest section of the lungs that has no scanned slice above it, and below it, against the widest."""
    hu, labels = chest.scan.hu, chest.mask.labels
    scanned = np.pad(np.ptp(hu[:, :: chest.steps[1] * 2, :: chest.steps[2] * 2], axis=(1, 2)) > 1, 1)
    widest = chest.lungs.sum(axis=(1, 2)).max() * chest.steps[1:].prod()

    def largest(is_last: Binary) -> CheckResult:
        area, index = max(
            ((np.count_nonzero(labels[z]), int(z)) for z in np.flatnonzero(is_last)), default=(0, 0)
        )
        return CheckResult(min(100 * area / widest, 100), slice_index=index)

    return largest(scanned[1:-1] & ~scanned[2:]), largest(scanned[1:-1] & ~scanned[:-2])


def cut_by_field_of_view(chest: Chest) -> CheckResult:
    """The area in cm² over which the lungs' air meets the picture's edge or its padding, with no wall between."""
    lung_air = chest.aerated & ~grown(chest.foreign)
    border = np.ones(lung_air.shape, bool)
    border[:, 1:-1, 1:-1] = False
    at_padding = lung_air & ~border & grown(_padding(chest))
    # At the picture's own edge the scan's voxels tell lungs that are cut from lungs that just fit.
    step_mm, row_mm, column_mm = chest.scan.spacing_zyx_mm
    labels = chest.mask.labels
    edge_mm = (
        np.count_nonzero(labels[:, [0, -1]]) * column_mm + np.count_nonzero(labels[:, :, [0, -1]]) * row_mm
    )
    lung_share = int((lung_air & border).sum()) / max(int((chest.lungs & border).sum()), 1)
    edge_cm2 = lung_share * edge_mm * step_mm / 100
    return CheckResult(chest.wall_cm2(at_padding) + edge_cm2, at_padding | lung_air & border)


def half_chest(chest: Chest) -> CheckResult:
    """How deep, against the lungs' depth, a straight cut runs through a body that is too narrow for two lungs."""
    z, y, x = bounding_box(chest.aerated if chest.aerated.any() else chest.lungs)
    body = ~chest.air | chest.lungs
    filled = body[z, y].mean(axis=(0, 1))
    columns = np.flatnonzero(filled > 0.1)
    is_narrow = 0 < len(columns) * chest.spacing_mm[2] < 1.35 * (y.stop - y.start) * chest.spacing_mm[1]
    thirds = [third.sum() for third in np.array_split(chest.lungs[z, y, x], 3, axis=2)]
    has_mediastinum = thirds[1] < min(thirds[0], thirds[2])
    if has_mediastinum or not is_narrow:
        return CheckResult(0)
    cut = max(columns[[0, -1]], key=filled.__getitem__)
    marked = np.zeros_like(body)
    marked[z, y, cut] = body[z, y, cut]
    return CheckResult(100 * filled[cut], marked)


def upside_down(chest: Chest) -> CheckResult:
    """How much wider the lungs are at the top than at the bottom. An apex is a small cap and a base a wide ring."""
    lungs = [side & chest.aerated for side in (chest.right, chest.left)]
    lungs = [lung for lung in lungs if lung.any()]
    if not lungs:
        return CheckResult(0)
    ratios = [_end_width(lung[::-1]) / _end_width(lung) for lung in lungs]
    return CheckResult(float(np.average(ratios, weights=[np.count_nonzero(lung) for lung in lungs])))


def _padding(chest: Chest) -> Binary:
    """Open air outside the mask that is not a missed part of a lung."""
    return chest.open_air & ~chest.lungs & (chest.hu < -900)


def _end_width(lung: Binary) -> float:
    """The spread in the plane, in voxels, of the lowest part of a lung."""
    _, rows, columns = np.nonzero(lung)
    count = max(int(END_SHARE * len(rows)), 1)
    return float(np.sqrt(rows[:count].var() + columns[:count].var() + 1))
