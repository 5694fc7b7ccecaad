"""Placing the frames of a DICOM SEG."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from lungfeat.errors import MaskError
from lungfeat.io.dicom.levels import Plane, SliceLevels, extent
from lungfeat.io.dicom.multiframe import frame_numbers
from lungfeat.io.dicom.pixels import stored_values
from lungfeat.io.grids import ORIGIN_TOLERANCE_VOXELS, describe, mismatch, place
from lungfeat.io.limits import check_size
from lungfeat.scan import Scan, VoxelGrid


def draw_segment(dataset: Dataset, segment: int, scan: Scan, name: str) -> NDArray[np.bool_]:
    """The voxels of one segment. Slices on which it is empty need have no frame."""
    check_size((1, dataset.Rows, dataset.Columns), name)
    is_label_map = dataset.get("SegmentationType") == "LABELMAP"
    numbers = [
        number
        for number in range(int(dataset.get("NumberOfFrames") or 1))
        if is_label_map
        or frame_numbers(dataset, number, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        == (segment,)
    ]
    if not numbers:
        return np.zeros(scan.hu.shape, bool)
    positions = np.array(
        [frame_numbers(dataset, n, "PlanePositionSequence", "ImagePositionPatient") for n in numbers]
    )
    levels, axes = SliceLevels(scan), _in_plane_axes(dataset, numbers[0])
    to_index = np.linalg.inv(levels.grid.affine_lps)
    drawn: dict[float, Plane] = {}
    for number, position in zip(numbers, positions, strict=True):
        values = stored_values(dataset, number, name)
        inside = values == segment if is_label_map else _binary(values, dataset, name)
        level = levels.nearest(to_index[[levels.axis]] @ [*position, 1])
        if level is None:
            raise mismatch(name, extent(positions, "frames"), scan, "does not lie on its scan's slices")
        drawn[level] = drawn.get(level, False) | _on_slice(inside, axes, position, level, levels, scan, name)
    if _is_thicker(dataset, numbers[0], levels, scan) and levels.skips_slices(drawn):
        raise mismatch(name, extent(positions, "frames"), scan, "was drawn on thicker slices")
    return levels.to_scan(drawn)


def _in_plane_axes(dataset: Dataset, number: int) -> NDArray[np.float64]:
    """The steps in patient space from one row to the next, and from one column to the next."""
    orientation = frame_numbers(dataset, number, "PlaneOrientationSequence", "ImageOrientationPatient")
    spacing_mm = frame_numbers(dataset, number, "PixelMeasuresSequence", "PixelSpacing")
    return np.reshape(orientation, (2, 3))[::-1] * np.reshape(spacing_mm, (2, 1))


def _on_slice(
    inside: Plane, axes: NDArray, position: NDArray, level: float, levels: SliceLevels, scan: Scan, name: str
) -> Plane:
    """A frame on the pixels of the scan's slice, against which it may be flipped or cropped."""
    order = [levels.axis, *(axis for axis in range(3) if axis != levels.axis), 3]
    target = levels.grid.affine_lps[:, order]
    target[:, 3] += level * target[:, 0]
    affine = np.eye(4)
    affine[:3] = np.column_stack([target[:3, 0], *axes, position])
    grid = VoxelGrid((1, *inside.shape), affine)
    if (placed := place(inside[None], grid, VoxelGrid((1, *levels.shape), target))) is None:
        raise mismatch(name, f"frames of {describe(grid)}", scan)
    return placed[0]


def _is_thicker(dataset: Dataset, number: int, levels: SliceLevels, scan: Scan) -> bool:
    """Whether the file says that its slices are thicker than the scan's. If not, gaps are simply empty."""
    step_mm = float(np.linalg.norm(levels.grid.affine_lps[:3, levels.axis]))
    for keyword, own_mm in (
        ("SliceThickness", scan.acquisition.thickness_mm),
        ("SpacingBetweenSlices", None),
    ):
        if stated := frame_numbers(dataset, number, "PixelMeasuresSequence", keyword):
            return stated[0] > max(step_mm, own_mm or 0) * (1 + ORIGIN_TOLERANCE_VOXELS)
    return True


def _binary(values: NDArray, dataset: Dataset, name: str) -> Plane:
    highest = dataset.get("MaximumFractionalValue") or 1
    if (between := values[(values > 0) & (values < highest)]).size:
        raise MaskError(
            f"{name} is a probability map, with values from {between.min() / highest:.3g} to "
            f"{between.max() / highest:.3g} between 0 and 1. Threshold it, and save it as a binary segmentation."
        )
    return values > 0
