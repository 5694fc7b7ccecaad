"""Moving voxels between a file's grid and the one orientation that all computing uses."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError, ScanError
from lungfeat.io.limits import MAX_SPACING_MM, MIN_SPACING_MM, check_size
from lungfeat.scan import Scan, VoxelGrid

SKEW_TOLERANCE = np.sin(np.radians(0.5))  # axes this close to a right angle count as orthogonal
MAX_TILT_DEGREES = 40.0  # gantries stop at 30
SPACING_TOLERANCE = 0.005  # covers a spacing rounded to two decimals
ORIGIN_TOLERANCE_VOXELS = 0.25


@dataclass(frozen=True, eq=False)
class DicomGrid(VoxelGrid):
    """The grid of a DICOM series, with what a structure set needs to find its place on it."""

    frame_of_reference: str
    series: str
    acquired: NDArray[np.float64]  # the index along the first axis at which each slice was really acquired
    has_filled_gaps: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """How a file's array becomes a scan's: a transpose, flips, and for a tilted gantry a shift of each slice.

    Shifts are whole pixels, so no value is interpolated and masks go back without loss.
    """

    source: VoxelGrid
    order: tuple[int, ...]  # the source axis behind each of z, y, x
    flips: tuple[int, ...]
    shifts_yx: NDArray[np.intp] | None
    shape: tuple[int, ...]
    affine_lps: NDArray[np.float64]

    @classmethod
    def of(cls, source: VoxelGrid, name: str = "The scan") -> "Layout":
        check_grid(source, name)
        order, flips = _nearest_axes(source.affine_lps[2::-1, :3])
        shape, affine = _reoriented(source, order, flips)
        shifts = None
        if (lean := _tilt_shifts(shape[0], affine, name)) is not None:
            shape, affine, shifts = _straightened(shape, affine, lean)
            check_size(shape, name)
        # NIfTI holds spacing as float32. Rounding every format to it makes their features equal.
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        affine[:3, :3] = affine[:3, :3] / spacing * spacing.astype(np.float32)
        return cls(source, order, flips, shifts, shape, affine)

    @property
    def flags(self) -> tuple[str, ...]:
        return () if self.shifts_yx is None else ("gantry_tilt",)

    def allocate(self, dtype: type) -> NDArray:
        """An array to fill in the source's axis order, which `to_scan` then takes without a copy."""
        ordered: NDArray = np.empty([self.source.shape[axis] for axis in self.order], dtype)
        return np.flip(ordered, self.flips).transpose(np.argsort(self.order))

    def to_scan(self, array: NDArray, outside: float = 0) -> NDArray:
        ordered = np.flip(array.transpose(self.order), self.flips)
        if self.shifts_yx is None:
            return np.ascontiguousarray(ordered)
        result = np.full(self.shape, outside, array.dtype)
        for z, (y, x) in enumerate(self.shifts_yx):
            result[z, y : y + ordered.shape[1], x : x + ordered.shape[2]] = ordered[z]
        return result

    def to_source(self, array: NDArray) -> NDArray:
        if self.shifts_yx is not None:
            rows, columns = (self.source.shape[axis] for axis in self.order[1:])
            array = np.stack(
                [array[z, y : y + rows, x : x + columns] for z, (y, x) in enumerate(self.shifts_yx)]
            )
        return np.flip(array, self.flips).transpose(np.argsort(self.order))


def source_layout(scan: Scan) -> Layout:
    """The layout that `scan` was read with; a scan made from an array is its own source."""
    return Layout.of(scan.source_grid or VoxelGrid(scan.hu.shape, scan.affine_lps))


def check_grid(grid: VoxelGrid, name: str) -> None:
    check_size(grid.shape, name)
    if not np.isfinite(grid.affine_lps).all() or np.linalg.det(grid.affine_lps[:3, :3]) == 0:
        raise ScanError(f"{name} has no valid voxel spacing or directions. Export it again from its source.")
    spacing = np.linalg.norm(grid.affine_lps[:3, :3], axis=0)
    if spacing.min() < MIN_SPACING_MM or spacing.max() > MAX_SPACING_MM:
        raise ScanError(
            f"{name} has voxels of {_joined(spacing[::-1], ' x ')} mm, outside the range of "
            f"{MIN_SPACING_MM:g} to {MAX_SPACING_MM:g} mm. Check the spacing and the unit in its header."
        )


def is_placeholder(grid: VoxelGrid) -> bool:
    """Whether this is the grid that libraries give a bare array: 1 mm voxels at the origin."""
    return np.array_equal(np.abs(grid.affine_lps[:3]), np.eye(3, 4)[::-1])


def no_geometry(name: str) -> ScanError:
    return ScanError(
        f"{name} was saved without geometry, so its voxel size and its left and right are unknown. "
        "Convert it again from DICOM, or give it the spacing, directions and origin of its source."
    )


def describe(grid: VoxelGrid) -> str:
    """A grid in words, with its axes in the order that viewers show."""
    axes = grid.affine_lps[:3, 2::-1]
    letters = "".join(
        ("RL", "AP", "IS")[i][int(axis[i] > 0)] for axis in axes.T for i in [np.abs(axis).argmax()]
    )
    return (
        f"{' x '.join(map(str, grid.shape[::-1]))} voxels of {_joined(np.linalg.norm(axes, axis=0), ' x ')} "
        f"mm, axes {letters}, origin ({_joined(grid.affine_lps[:3, 3], ', ')})"
    )


def align(labels: NDArray, grid: VoxelGrid, scan: Scan, name: str) -> NDArray:
    """Put a mask on the scan's voxels. It may be flipped, transposed, cropped or padded, not resampled."""
    layout = source_layout(scan)
    if (placed := place(labels, grid, layout.source)) is not None:
        return layout.to_scan(placed)
    if (placed := place(labels, grid, VoxelGrid(layout.shape, layout.affine_lps))) is not None:
        return np.ascontiguousarray(placed)
    raise mismatch(name, describe(grid), scan, "was saved without geometry" if is_placeholder(grid) else "")


def mismatch(name: str, found: str, scan: Scan, cause: str = "") -> MaskError:
    """The error for a mask that does not fit its scan, showing both."""
    return MaskError(
        f"{name} {cause or 'does not lie on the voxels of its scan'}. Mask: {found}. "
        f"Scan: {describe(source_layout(scan).source)}. Check that they belong together, "
        "and save the mask with the scan's geometry."
    )


def place(labels: NDArray, grid: VoxelGrid, target: VoxelGrid) -> NDArray | None:
    """`labels` on `target`, or None if the two grids do not share their voxels."""
    indices = np.linalg.solve(target.affine_lps, grid.affine_lps)  # mask index -> target index
    whole = np.round(indices)
    steps_off_mm = np.linalg.norm(target.affine_lps[:3, :3] @ (indices - whole)[:3, :3], axis=0)
    if (
        (steps_off_mm > SPACING_TOLERANCE * np.linalg.norm(grid.affine_lps[:3, :3], axis=0)).any()
        or np.abs(indices - whole)[:3, 3].max() > ORIGIN_TOLERANCE_VOXELS
        or not np.array_equal(whole[:3, :3].T @ whole[:3, :3], np.eye(3))
    ):
        return None
    order, flips = _nearest_axes(whole[:3, :3])
    shape, moved = _reoriented(VoxelGrid(grid.shape, whole), order, flips)
    labels = np.flip(labels.transpose(order), flips)
    start = moved[:3, 3].astype(int)
    beyond = start + shape - target.shape
    if (start <= 0).all() and (beyond >= 0).all():
        kept = labels[
            tuple(slice(-first, size - first) for first, size in zip(start, target.shape, strict=True))
        ]
        return (
            kept if kept.size == labels.size or np.count_nonzero(kept) == np.count_nonzero(labels) else None
        )
    if (start >= 0).all() and (beyond <= 0).all():
        return np.pad(labels, np.column_stack([start, -beyond]))
    return None


def _nearest_axes(axes: NDArray[np.float64]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For each row of `axes`, the column most nearly along it; and the rows where that points back."""
    cosines = axes / np.linalg.norm(axes, axis=0)
    order = max(permutations(range(3)), key=lambda columns: np.abs(cosines[range(3), columns]).sum())
    return order, tuple(row for row in range(3) if cosines[row, order[row]] < 0)


def _reoriented(
    grid: VoxelGrid, order: tuple[int, ...], flips: tuple[int, ...]
) -> tuple[tuple[int, ...], NDArray[np.float64]]:
    shape, affine = tuple(grid.shape[axis] for axis in order), grid.affine_lps[:, [*order, 3]]
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
        affine[:, axis] *= -1
    return shape, affine + 0.0  # no negative zeros


def _tilt_shifts(slices: int, affine: NDArray[np.float64], name: str) -> NDArray[np.float64] | None:
    """How far each slice lies from the first along y and x, in pixels; None if the axes are orthogonal."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    z, y, x = (affine[:3, :3] / spacing).T
    lean = np.array([z @ y, z @ x])
    if abs(y @ x) > SKEW_TOLERANCE or np.linalg.norm(lean) > np.sin(np.radians(MAX_TILT_DEGREES)):
        raise ScanError(
            f"{name} has sheared axes that no gantry tilt explains. Resample it onto a rectangular grid, "
            "or use the original DICOM files."
        )
    if np.linalg.norm(lean) <= SKEW_TOLERANCE:
        return None
    return np.outer(np.arange(slices), lean * spacing[0] / spacing[1:])


def _straightened(
    shape: tuple[int, ...], affine: NDArray[np.float64], shifts: NDArray[np.float64]
) -> tuple[tuple[int, ...], NDArray[np.float64], NDArray[np.intp]]:
    """The orthogonal grid that holds the shifted slices. Its z axis is their normal."""
    whole = np.round(shifts).astype(np.intp)
    lowest = whole.min(axis=0)
    affine[:3, 0] -= affine[:3, 1:3] @ shifts[-1] / max(shape[0] - 1, 1)
    affine[:3, 3] += affine[:3, 1:3] @ lowest
    return (shape[0], *(shape[1:] + np.ptp(whole, axis=0)).tolist()), affine, whole - lowest


def _joined(values: NDArray[np.float64], separator: str) -> str:
    return separator.join(f"{value + 0.0:.5g}" for value in values)
