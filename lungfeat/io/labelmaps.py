"""Masks that hold a value in each voxel, whatever their storage type."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.io.grids import align, describe, mismatch
from lungfeat.io.images import StoredImage
from lungfeat.io.limits import MAX_LABEL_COUNT
from lungfeat.io.sides import NotLungsError, listed, lung_mask, relabel
from lungfeat.scan import LEFT, LOBES, RIGHT, Mask, Scan, Scheme, bounding_box

Numbered = tuple[NDArray[np.uint8], list[float]]  # labels in which n stands for the n-th value of the list

_SCHEME_LABELS = {"sides": {RIGHT, LEFT}, "lobes": set(LOBES), "region": set(range(1, 256))}


def to_mask(numbered: Numbered, scan: Scan, scheme: Scheme | None, name: str) -> Mask:
    """The mask of these labels: as they are under a known scheme, else as lungs. They are changed in place."""
    labels, values = numbered
    if not values:
        raise MaskError(f"{name} is empty: its only value is 0. Draw the mask, or leave it out.")
    if scheme is None:
        return lung_mask(labels, values, scan, name)
    if not set(values) <= _SCHEME_LABELS[scheme]:
        raise MaskError(
            f"{name} holds the labels {listed(values)}, but a mask of {scheme} has only "
            f"1 to {max(_SCHEME_LABELS[scheme])}. Remove or renumber the others."
        )
    return Mask(relabel(labels, bounding_box(labels), [int(value) for value in values]), scheme)


def to_region(numbered: Numbered, scan: Scan, name: str) -> Mask:
    """A region that keeps its values if they fit a byte, and else their order."""
    labels, values = numbered
    return (
        to_mask(numbered, scan, "region", name)
        if set(values) <= _SCHEME_LABELS["region"]
        else Mask(labels, "region")
    )


def to_lungs_or_region(numbered: Numbered, scan: Scan, name: str) -> Mask:
    try:
        return to_mask(numbered, scan, None, name)
    except NotLungsError:
        return to_region(numbered, scan, name)


def read_numbered(volume: StoredImage, scan: Scan, layer: int = 0) -> Numbered:
    """One layer of a mask, on the scan's voxels."""
    name = volume.name
    if not volume.has_geometry:
        raise mismatch(name, describe(volume.grid), scan, "was saved without geometry")
    align(np.broadcast_to(np.uint8(0), volume.grid.shape), volume.grid, scan, name)  # fail before reading
    labels, values = number_values(volume, layer)
    return align(labels, volume.grid, scan, name), values


def number_values(volume: StoredImage, layer: int = 0) -> Numbered:
    """One layer of a mask, on its own grid."""
    name, labels = volume.name, np.zeros(volume.grid.shape, np.uint8)
    numbers: dict[float, int] = {}  # in the order of first appearance
    for index, stored in enumerate(volume.planes(layer)):
        plane = stored if (volume.slope, volume.intercept) == (1, 0) else _scaled(stored, volume)
        found = _distinct(plane)
        numbers |= {value: 0 for value in found if value not in numbers}
        if len(numbers) > 2:
            _check_values(sorted(numbers), name)
        numbers = {value: number for number, value in enumerate(numbers, 1)}
        for value in found:
            labels[index] += (plane == value) * np.uint8(numbers[value])
    values = sorted(numbers)
    if len(values) == 2 and not _is_label(values[0]) and labels.all():
        values = values[1:]  # two values, of which the lower is the background: -1024, say
    _check_values(values, name)
    relabel(
        labels, (slice(None),) * 3, [values.index(value) + 1 if value in values else 0 for value in numbers]
    )
    return labels, values


def _scaled(stored: NDArray, volume: StoredImage) -> NDArray[np.float64]:
    """Labels that a writer stretched over an integer type come back only nearly whole."""
    values = stored * np.float64(volume.slope) + volume.intercept
    whole = np.round(values)
    return np.where(np.abs(values - whole) <= min(abs(volume.slope), 0.02), whole, values)


def _distinct(plane: NDArray) -> list[float]:
    """The non-zero values of a plane. Each starts a run, and runs are few."""
    flat = plane.ravel()
    starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])
    return [value for value in np.unique(starts).tolist() if value != 0]


def _is_label(value: float) -> bool:
    return value > 0 and float(value).is_integer()


def _check_values(values: list[float], name: str) -> None:
    is_binary = len(values) == 1 and values[0] > 0
    if len(values) > MAX_LABEL_COUNT or not (is_binary or all(map(_is_label, values))):
        raise MaskError(
            f"{name} does not hold labels: its values include {listed(values)}. "
            "It may be a probability map or a scan. Threshold it, "
            "and save it as whole numbers with 0 for the background."
        )
