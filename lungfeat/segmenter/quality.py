"""Checks that say which scans and masks a person should look at first, and why."""

import numpy as np

from lungfeat.scan import Mask, Scan
from lungfeat.segmenter.checks import coverage, faults, findings
from lungfeat.segmenter.checks.chest import Binary, CheckResult, Chest
from lungfeat.segmenter.flags import CHECKS, Flag, Quality
from lungfeat.segmenter.pieces import ConnectedPieces

UNUSABLE_WEIGHT = 2
SHOWN_SLICES = 3
SLICES_APART_MM = 10


def assess(scan: Scan, mask: Mask, uncertainty: float | None = None, sides_swapped: bool = False) -> Quality:
    """Flag what looks wrong with a scan and its mask. A "region" mask is not taken for lungs.

    Parameters
    ----------
    uncertainty, sides_swapped
        Those of the `Segmentation`, if a network made the mask and nobody has corrected it.
    """
    chest = None if mask.scheme == "region" or not mask.labels.any() else Chest(scan, mask)
    measured = {"thick_slices": CheckResult(scan.acquisition.thickness_mm or float(scan.spacing_zyx_mm[0]))}
    if chest:
        measured |= measure(chest, uncertainty or 0.0, sides_swapped)
    excess = {name: CHECKS[name].excess(each.value) for name, each in measured.items()}
    raised = {name for name in excess if excess[name] > 1}
    unusable = {name for name in raised if measured[name].value > CHECKS[name].unusable}
    scores = {
        name: CHECKS[name].weight * (2 - 1 / excess[name])
        for name in excess
        if name in raised and (unusable if name in unusable else raised).isdisjoint(CHECKS[name].explained_by)
    }
    flags = [_flag(name, measured[name], chest) for name in scores]
    flags.sort(key=lambda flag: (flag.unusable, scores[flag.name]), reverse=True)
    return Quality(tuple(flags), _severity(flags, scores, excess))


def measure(chest: Chest, uncertainty: float = 0.0, sides_swapped: bool = False) -> dict[str, CheckResult]:
    """The measurement behind each check of the lungs."""
    pleural_air = findings.pleural_air(chest)
    trachea = faults.trachea_in_mask(chest)
    gas, outside_body = faults.foreign_air_in_mask(chest, pleural_air | trachea)
    cut_apex, cut_base = coverage.cut_ends(chest)
    return {
        "air_outside_mask": faults.air_outside_mask(chest, pleural_air),
        "gas_in_mask": gas,
        "mask_outside_body": outside_body,
        "dense_tissue_in_mask": faults.dense_tissue_in_mask(chest),
        "airway_in_mask": CheckResult(trachea.any(axis=(1, 2)).sum() * chest.spacing_mm[0], trachea),
        "stray_pieces": faults.stray_pieces(chest),
        "sides_swapped": CheckResult(1.0, chest.right) if sides_swapped else faults.sides_swapped(chest),
        "missing_lobe": faults.missing_lobes(chest),
        "uncertain": CheckResult(100 * uncertainty, faults.guessed_outline(chest)),
        "cut_apex": cut_apex,
        "cut_base": cut_base,
        "cut_by_field_of_view": coverage.cut_by_field_of_view(chest),
        "half_chest": coverage.half_chest(chest),
        "upside_down": coverage.upside_down(chest),
        "metal": findings.metal(chest),
        "pneumothorax": CheckResult(chest.ml(pleural_air), pleural_air),
        "implausible_volume": CheckResult(chest.ml(chest.lungs) / 1000),
        "side_ratio": CheckResult(chest.share_of_mask(chest.right).value),
    }


def _severity(flags: list[Flag], scores: dict[str, float], excess: dict[str, float]) -> float:
    """Notes and near misses order the sound cases, and stay under 1."""
    notes = sum(score for name, score in scores.items() if CHECKS[name].is_note)
    nearest = max((min(ratio, 1) for name, ratio in excess.items() if not CHECKS[name].is_note), default=0)
    serious = sum(score for name, score in scores.items() if not CHECKS[name].is_note)
    unusable = UNUSABLE_WEIGHT if any(flag.unusable for flag in flags) else 0
    return round(float(serious + unusable + min(notes + nearest / 2, 0.99)), 3)


def _flag(name: str, measured: CheckResult, chest: Chest | None) -> Flag:
    check, value = CHECKS[name], round(float(measured.value), 2)
    facts = (
        name,
        check.message.format(value=value, ml=measured.ml),
        value,
        check.unit,
        bool(measured.value > check.unusable),
    )
    if chest and measured.slice_index is not None:
        index = measured.slice_index
        box, (_, row, column) = _largest_piece(chest.mask.labels[index : index + 1] > 0)
        return Flag(
            *facts, (index,), ((index, index + 1), *map(tuple, box[1:].tolist())), (index, row, column)
        )
    if chest and measured.marked is not None and measured.marked.any():
        box, cell = _largest_piece(measured.marked)
        point = _densest_voxel(chest, cell) if name == "metal" else _middle_voxel(chest, cell)
        others = (
            z * chest.steps[0] + chest.steps[0] // 2 for z in _worst_slices(measured.marked, cell[0], chest)
        )
        box = np.minimum(box * chest.steps[:, None], np.array(chest.scan.hu.shape)[:, None])
        return Flag(*facts, (point[0], *map(int, others)), tuple(map(tuple, box.tolist())), point)
    return Flag(*facts)


def _largest_piece(marked: Binary) -> tuple[np.ndarray, tuple[int, int, int]]:
    """Its start and stop along each axis, and its voxel nearest to the middle of its widest slice."""
    pieces = ConnectedPieces(marked, "corners")
    largest = pieces.sizes.argmax()
    piece = pieces.painted(np.arange(pieces.count) == largest)
    widest = int(piece.sum(axis=(1, 2)).argmax())
    pixels = np.argwhere(piece[widest])
    row, column = pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()].tolist()
    return np.stack([ends[largest] for ends in pieces.bounds], axis=1), (widest, row, column)


def _middle_voxel(chest: Chest, cell: tuple[int, ...]) -> tuple[int, ...]:
    return tuple((cell * chest.steps + chest.steps // 2).tolist())


def _densest_voxel(chest: Chest, cell: tuple[int, ...]) -> tuple[int, ...]:
    start = cell * chest.steps
    block = chest.scan.hu[tuple(map(slice, start, start + chest.steps))]
    return tuple((start + np.unravel_index(block.argmax(), block.shape)).tolist())


def _worst_slices(marked: Binary, first: int, chest: Chest) -> list[int]:
    """The slices after `first` that have most marked, far enough apart to show something new."""
    areas, chosen = marked.sum(axis=(1, 2)), [first]
    for z in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]:
        if np.abs(z - chosen).min() * chest.spacing_mm[0] >= SLICES_APART_MM:
            chosen.append(int(z))
    return chosen[1:SHOWN_SLICES]
