"""Checks that say which masks a person should look at first."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.scan import LOBES, Mask, Scan
from lungfeat.segmenter.flags import UNUSABLE_WEIGHT, Flag, Quality

GRID_MM = 3.5  # the checks run on about this grid
AIR_BELOW_HU = -500
DENSE_ABOVE_HU = -200
USUAL_VOLUME_L = 3.8
USUAL_RIGHT_SHARE = 0.53

Binary = NDArray[np.bool_]
_IN_PLANE = ndimage.generate_binary_structure(2, 1)[None]
_PLANES_APART = np.pad(_IN_PLANE, ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class Check:
    """A measure above `limit` raises the flag, and one above `unusable` keeps the case out of models."""

    limit: float
    weight: float
    meaning: str
    unusable: float = math.inf


# Signs of a wrong mask weigh 4, oddities of the scan or of the patient 1.
CHECKS = {
    "air_outside_mask": Check(
        0.04, 4, "Air in the chest is not in the mask: a lost lobe or lung, or a pneumothorax.", unusable=0.2
    ),
    "dense_tissue_in_mask": Check(
        0.02,
        3,
        "The mask holds solid tissue: a leak into the chest wall or liver, or a real mass or pneumonia.",
    ),
    "mask_outside_body": Check(
        0.01, 4, "The mask meets the air around the body: a leak, or a field of view that cuts the lungs."
    ),
    "airway_in_mask": Check(30, 3, "The trachea seems to be in the mask, which raises emphysema scores."),
    "stray_pieces": Check(
        0.01, 4, "Part of the mask lies apart from its lung: bowel gas, or the wrong side."
    ),
    "sides_swapped": Check(
        0.5, 4, "The right lung lies on the left of the scan's header: swapped labels, or a wrong header."
    ),
    "missing_lobe": Check(0.5, 4, "A lobe is absent: resected, collapsed or missed."),
    "uncertain": Check(0.06, 3, "The network was unsure of much of this mask.", unusable=0.25),
    "cut_apex": Check(
        0.08, 1, "The lungs reach the top slice, so part of them was not scanned.", unusable=0.6
    ),
    "cut_base": Check(0.12, 1, "The lungs reach the bottom slice, so part of them was not scanned.", 0.6),
    "implausible_volume": Check(math.log(2.5), 1, "The lungs hold under 1.5 L or over 9.5 L."),
    "side_ratio": Check(
        0.17, 1, "The right lung is under 36% or over 70% of both: a fault, or collapse or surgery."
    ),
    "thick_slices": Check(
        3.05, 0.1, "Slices are over 3 mm thick or apart, which changes texture and density."
    ),
}


def assess(scan: Scan, mask: Mask, uncertainty: float | None = None, sides_swapped: bool = False) -> Quality:
    """Flag what looks wrong with `mask`. `uncertainty` is the network's own, if a network made it."""
    measures = measure(scan, mask) | {"uncertain": uncertainty or 0.0}
    if sides_swapped:
        measures["sides_swapped"] = 1.0
    ratios = {name: measures[name] / check.limit for name, check in CHECKS.items() if name in measures}
    flags = tuple(name for name, ratio in ratios.items() if ratio > 1)
    raised = sum(CHECKS[name].weight * (2 - 1 / ratios[name]) for name in flags)
    nearest = max(min(ratio, 1) for name, ratio in ratios.items() if name != "thick_slices")
    usable = all(measures[name] <= CHECKS[name].unusable for name in flags)
    findings = tuple(
        Flag(
            name,
            CHECKS[name].meaning,
            float(measures[name]),
            "",
            bool(measures[name] > CHECKS[name].unusable),
        )
        for name in flags
    )
    return Quality(findings, round(float(raised + nearest / 2 + (0 if usable else UNUSABLE_WEIGHT)), 3))


def measure(scan: Scan, mask: Mask) -> dict[str, float]:
    """The measure behind each check that applies. A "region" mask is not taken for lungs."""
    thickness = {"thick_slices": max(float(scan.spacing_zyx_mm[0]), scan.acquisition.thickness_mm or 0)}
    if mask.scheme == "region":
        return thickness
    steps = np.maximum(1, np.round(GRID_MM / scan.spacing_zyx_mm)).astype(int)
    if not mask.labels[:: steps[0], :: steps[1], :: steps[2]].any():
        steps[:] = 1
    grid = tuple(slice(None, None, step) for step in steps)
    hu, labels, spacing_mm = scan.hu[grid], mask.labels[grid].copy(), scan.spacing_zyx_mm * steps
    lungs = labels > 0
    right, left = (np.isin(labels, mask.regions()[side]) for side in ("right", "left"))
    widest = max(int(lungs.sum(axis=(1, 2)).max()), 1) * steps[1] * steps[2]
    count = max(_count(lungs), 1)
    return {
        **thickness,
        **_against_the_scan(hu, lungs, spacing_mm),
        "airway_in_mask": _trachea_length_mm(lungs, spacing_mm),
        "stray_pieces": (_stray_voxels(right) + _stray_voxels(left)) / count,
        "sides_swapped": float(right.any() and left.any() and _centre(right)[2] > _centre(left)[2]),
        "missing_lobe": float(mask.scheme == "lobes" and not all((labels == lobe).any() for lobe in LOBES)),
        "cut_apex": _count(mask.labels[-1]) / widest,
        "cut_base": _count(mask.labels[0]) / widest,
        "implausible_volume": abs(math.log(count * spacing_mm.prod() / 1e6 / USUAL_VOLUME_L)),
        "side_ratio": abs(_count(right) / count - USUAL_RIGHT_SHARE),
    }


def _against_the_scan(hu: NDArray, lungs: Binary, spacing_mm: NDArray) -> dict[str, float]:
    """What the mask lacks and what it should not hold, as shares of its volume or its surface."""
    count = max(_count(lungs), 1)
    air = (hu < AIR_BELOW_HU) & ~lungs
    pieces, _ = ndimage.label(np.pad(air, ((0, 0), (1, 1), (1, 1)), constant_values=True), _PLANES_APART)
    enclosed = air & (pieces != pieces[:, :1, :1])[:, 1:-1, 1:-1]
    rim = ndimage.binary_dilation(lungs, _IN_PLANE) & ~lungs
    missed = _missed_voxels(_opened(enclosed, spacing_mm, 7), lungs)
    dense = _opened(lungs & (hu > DENSE_ABOVE_HU), spacing_mm, 9)
    return {
        "air_outside_mask": missed / (count + missed),
        "dense_tissue_in_mask": _count(dense) / count,
        "mask_outside_body": _count(rim & air & ~enclosed) / max(_count(rim), 1),
    }


def _missed_voxels(air: Binary, lungs: Binary) -> int:
    """Air that touches the mask, or that lies level with it and is too large for a bowel loop."""
    pieces, count = ndimage.label(air)
    if count == 0 or not lungs.any():
        return 0
    sizes = np.bincount(pieces[air])
    counted = np.zeros(count + 1, bool)
    counted[pieces[ndimage.binary_dilation(lungs) & air]] = True
    z, y, _ = ndimage.find_objects(lungs.view(np.uint8))[0]
    for number in np.flatnonzero(sizes > 0.15 * _count(lungs)):
        centre = _centre(pieces == number)
        counted[number] |= z.start <= centre[0] < z.stop and y.start <= centre[1] < y.stop
    return int(sizes[counted].sum())


def _trachea_length_mm(lungs: Binary, spacing_mm: NDArray) -> float:
    """For how long the upper half of the mask holds a small separate piece near the midline."""
    if not lungs.any():
        return 0.0
    z, y, x = ndimage.find_objects(lungs.view(np.uint8))[0]
    upper = lungs[(z.start + z.stop) // 2 : z.stop, y, x]
    pieces, _ = ndimage.label(upper, _PLANES_APART)
    areas_mm2 = np.bincount(pieces.ravel())[1:] * spacing_mm[1] * spacing_mm[2]
    levels = {
        box[0].start
        for box, area_mm2 in zip(ndimage.find_objects(pieces), areas_mm2, strict=True)
        if 60 < area_mm2 < 700 and abs(box[2].start + box[2].stop - upper.shape[2]) / 2 * spacing_mm[2] < 18
    }
    return len(levels) * float(spacing_mm[0])


def _stray_voxels(lung: Binary) -> int:
    sizes = np.bincount(ndimage.label(lung, np.ones((3, 3, 3)))[0][lung], minlength=1)
    return int(sizes.sum() - sizes.max())


def _opened(mask: Binary, spacing_mm: NDArray, width_mm: float) -> Binary:
    """The parts of `mask` that are at least `width_mm` across, and two pixels."""
    size = np.maximum(np.round(width_mm / spacing_mm), (1, 2, 2)).astype(int)
    return ndimage.grey_opening(mask, size=tuple(size))


def _centre(mask: Binary) -> list[float]:
    profiles = (mask.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return [float(np.average(np.arange(len(profile)), weights=profile)) for profile in profiles]


def _count(mask: NDArray) -> int:
    return int(np.count_nonzero(mask))
