"""Working out what a user's labels mean, from their values and from where they lie."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.io.hounsfield import AERATED_HU, enclosed_air_voxels
from lungfeat.scan import LEFT, LOBES, RIGHT, Box, Mask, Scan, bounding_box

# The first of five values in the order of LOBES: lungmask, TotalSegmentator 2, TotalSegmentator 1.
FIRST_LOBE_VALUES = (1, 10, 13)
ONE_SIDED_SHARE = 0.85
MIN_LABEL_SHARE = 0.02  # a smaller label is a lesion or an airway, not a lung or a lobe
MIN_AERATED_SHARE = 0.1
MIN_SHARE_OF_AIR = 0.05  # of all the air inside the body; the smallest lobe holds about a tenth
_COARSE_MM = 3.0
# For pairs of lobes, a direction (z, y) along which the first lies beyond the second. Fissures run obliquely.
_LOBE_ORDER = {(1, 2): (1, -1), (3, 4): (1, 0), (3, 5): (1, -1), (4, 5): (1, -1)}


class NotLungsError(MaskError):
    """A sound mask shows something other than the lungs."""


def lung_mask(labels: NDArray[np.uint8], values: list[float], scan: Scan, name: str) -> Mask:
    """The lungs in our labels. In `labels`, n stands for the file's value `values[n - 1]`."""
    box = bounding_box(labels)
    _check_aerated(labels[box], scan.hu[box], scan, name)
    if len(values) == 1:
        return Mask(split_sides(labels, box, scan), "sides")
    profiles = _profiles(labels[box], len(values))
    if (lobes := _as_lobes(values, profiles)) is not None and _lie_as_lobes(labels, box, lobes, scan):
        return Mask(relabel(labels, box, lobes), "lobes")
    if (sides := _as_sides(profiles)) is not None:
        return Mask(relabel(labels, box, sides), "sides")
    raise NotLungsError(
        f"{name} holds the labels {listed(values)}, which are not one lung label, a right and a left lung, "
        "or five lobes. Remove the other labels, or pick one with --roi."
    )


def by_position(mask: Mask) -> Mask:
    """`mask` itself, unless its right lung lies on the left: then the sides that `read_mask` would give it."""
    if not (parts := mask.regions()):
        return mask
    profiles = _profiles(mask.labels[:: max(len(mask.labels) // 64, 1)], len(LOBES))
    right, left = (profiles[np.array(parts[side]) - 1].sum(axis=0) for side in ("right", "left"))
    x = np.arange(len(right))
    if not (right.any() and left.any()) or np.average(x, weights=right) <= np.average(x, weights=left):
        return mask
    swapped = [LEFT if label in parts["right"] else RIGHT for label in LOBES]
    return Mask(relabel(mask.labels.copy(), bounding_box(mask.labels), swapped), "sides")


def relabel(labels: NDArray[np.uint8], box: Box, new: list[int]) -> NDArray[np.uint8]:
    """Turn each label n into `new[n - 1]`, in place."""
    if new != list(range(1, len(new) + 1)):
        table = np.array([0, *new], np.uint8)
        for plane in labels[box]:
            plane[...] = table.take(plane)
    return labels


def listed(values: list[float]) -> str:
    more = f" and {len(values) - 12} more up to {values[-1]:g}" if len(values) > 12 else ""
    return ", ".join(f"{value:.7g}" for value in values[:12]) + more


def split_sides(labels: NDArray[np.uint8], box: Box, scan: Scan) -> NDArray[np.uint8]:
    """Label each connected piece by its side of the body, in place. Joined lungs are cut at their neck."""
    from scipy import ndimage

    middle, width = _body_span(scan.hu[box[0]])
    across = (np.arange(box[2].start, box[2].stop) - middle) / width  # negative on the patient's right
    lateral = np.where(np.abs(across) < 0.12, 0, np.where(across < 0, RIGHT, LEFT)).astype(np.uint8)
    pieces, count = ndimage.label(labels[box])
    voxels, moment, on_right, on_left = _piece_sums(pieces, count, across, lateral == RIGHT, lateral == LEFT)
    side = np.where(moment < 0, RIGHT, LEFT).astype(np.uint8)
    joined = np.minimum(on_right, on_left) > 0.02 * voxels
    side[0], side[joined] = 0, RIGHT + LEFT
    for plane, numbers in zip(labels[box], pieces, strict=True):
        plane[...] = side.take(numbers)
    if joined.any():
        _cut_at_neck(labels[box], lateral, scan.spacing_zyx_mm)
    return labels


def _check_aerated(labels: NDArray[np.uint8], hu: NDArray[np.float32], scan: Scan, name: str) -> None:
    step = max(round((labels.size / 1e6) ** (1 / 3)), 1)
    inside = hu[::step, ::step, ::step][labels[::step, ::step, ::step] > 0]
    remedy = "Check that it belongs to this scan. For a nodule or another region, pick its label with --roi."
    if inside.size and np.mean(inside < AERATED_HU) < MIN_AERATED_SHARE:
        raise NotLungsError(
            f"{name} does not lie on lungs: the median inside it is {np.median(inside):.0f} HU. {remedy}"
        )
    if (voxels := inside.size * step**3) < MIN_SHARE_OF_AIR * enclosed_air_voxels(scan.hu):
        volume_ml = voxels * scan.spacing_zyx_mm.prod() / 1000
        raise NotLungsError(f"{name} is too small for a lung of this scan, at {volume_ml:.3g} mL. {remedy}")


def _profiles(labels: NDArray[np.uint8], count: int) -> NDArray[np.float64]:
    """The voxels of each label at each x, of shape (count, x), from a sample of the rows."""
    rows = labels[:, :: max(labels.shape[1] // 64, 1)]
    cells = rows.astype(np.int32) * labels.shape[2] + np.arange(labels.shape[2], dtype=np.int32)
    counts = np.bincount(cells[rows > 0], minlength=(count + 1) * labels.shape[2])
    return counts.reshape(count + 1, -1)[1:].astype(np.float64)


def _lie_apart(profiles: NDArray[np.float64], is_left: NDArray[np.bool_]) -> bool:
    """Whether one sagittal plane has nearly all of each label on its supposed side."""
    before = profiles.cumsum(axis=1) / np.maximum(profiles.sum(axis=1, keepdims=True), 1)
    on_own_side = np.where(is_left[:, None], 1 - before, before)
    return bool(on_own_side.min(axis=0).max() >= ONE_SIDED_SHARE)


def _as_lobes(values: list[float], profiles: NDArray[np.float64]) -> list[int] | None:
    for first in FIRST_LOBE_VALUES:
        lobes = [value - first + 1 for value in values]
        # Surgery may have removed a lobe, or the left lung.
        complete = set(lobes) <= set(LOBES) and (len(lobes) >= 4 or lobes == [3, 4, 5])
        if complete and _lie_apart(profiles, np.array(lobes) <= 2):
            return [int(lobe) for lobe in lobes]
    return None


def _lie_as_lobes(labels: NDArray[np.uint8], box: Box, lobes: list[int], scan: Scan) -> bool:
    """Whether labels whose numbers look like those of lobes also lie where those lobes do."""
    from scipy import ndimage

    steps = np.maximum(np.round(_COARSE_MM / scan.spacing_zyx_mm), 1).astype(int)
    coarse = labels[box][:: steps[0], :: steps[1], :: steps[2]]
    with np.errstate(invalid="ignore"):  # a label too small for the coarse grid has no centre
        found = ndimage.center_of_mass(coarse > 0, coarse, range(1, len(lobes) + 1))
    centres = dict(zip(lobes, np.array(found) * steps, strict=True))
    # Without a lower lobe, a "middle lobe" behind the upper one is the lower lobe of a scheme of four.
    order = _LOBE_ORDER if 5 in lobes else _LOBE_ORDER | {(4, 3): (0, -1)}
    for (first, second), direction in order.items():
        if first in lobes and second in lobes:
            apart_mm = (centres[first] - centres[second]) * scan.spacing_zyx_mm
            if apart_mm[:2] @ direction < -_COARSE_MM:
                return False
    # With no left lung to lie apart from, the right lobes must lie in the right half of the body.
    middle = _body_span(scan.hu[box[0]])[0] - box[2].start
    return min(lobes) <= 2 or all(centre[2] < middle for centre in centres.values())


def _as_sides(profiles: NDArray[np.float64]) -> list[int] | None:
    """Two lungs, or five lobes in an unknown order, as sides."""
    sizes = profiles.sum(axis=1)
    if len(profiles) not in (2, 5) or sizes.min() < MIN_LABEL_SHARE * sizes.sum():
        return None
    centres = profiles @ np.arange(profiles.shape[1]) / sizes
    is_left = centres > np.sort(centres)[(len(profiles) - 1) // 2]
    return (
        np.where(is_left, LEFT, RIGHT).tolist() if is_left.any() and _lie_apart(profiles, is_left) else None
    )


def _body_span(hu: NDArray[np.float32]) -> tuple[float, float]:
    """The middle and the width of the body along x, in voxels."""
    tissue = np.count_nonzero(hu[:: max(len(hu) // 16, 1)] > AERATED_HU, axis=(0, 1)) + 1e-9
    right, left = np.searchsorted(tissue.cumsum() / tissue.sum(), [0.03, 0.97])
    return (right + left) / 2, max(left - right, 1)


def _piece_sums(pieces: NDArray[np.int32], count: int, *along_x: NDArray) -> NDArray[np.float64]:
    """For each piece, its voxels and then the sum over them of each function of x."""
    sums = np.zeros((1 + len(along_x), count + 1))
    for plane in pieces:
        y, x = np.nonzero(plane)
        numbers = plane[y, x]
        for total, weights in zip(sums, [None, *(values[x] for values in along_x)], strict=True):
            total += np.bincount(numbers, weights, count + 1)
    return sums


def _cut_at_neck(labels: NDArray[np.uint8], lateral: NDArray[np.uint8], spacing: NDArray[np.float64]) -> None:
    """Flood the joined piece from both flanks, deepest voxels first, so the floods meet at its neck."""
    from scipy import ndimage
    from skimage.segmentation import watershed

    steps = np.maximum(np.round(_COARSE_MM / spacing), 1).astype(int)
    coarse = labels[:: steps[0], :: steps[1], :: steps[2]] == RIGHT + LEFT
    depth = ndimage.distance_transform_edt(coarse, sampling=steps * spacing)
    sides = watershed(-depth, coarse * lateral[:: steps[2]], mask=coarse).astype(np.uint8)
    nearest = ndimage.distance_transform_edt(sides == 0, steps * spacing, False, True)
    sides = np.maximum(sides[tuple(nearest)], RIGHT)
    z, y, x = (
        np.minimum((np.arange(size) + step // 2) // step, cells - 1)
        for size, step, cells in zip(labels.shape, steps, sides.shape, strict=True)
    )
    for plane, cell in zip(labels, z, strict=True):
        np.copyto(plane, sides[cell][y][:, x], where=plane == RIGHT + LEFT)
