"""Voxels with their geometry.

Arrays are indexed (z, y, x) and run inferior to superior, anterior to posterior, and from the
patient's right to the patient's left.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lungfeat.errors import MaskError, ScanError

AIR_HU = -1024.0
RIGHT, LEFT = 1, 2
LOBES = {1: "left_upper", 2: "left_lower", 3: "right_upper", 4: "right_middle", 5: "right_lower"}

Box = tuple[slice, slice, slice]
Scheme = Literal["sides", "lobes", "region"]


@dataclass(frozen=True)
class Acquisition:
    """How a scan was made, as far as its file says. Nothing here identifies a patient."""

    manufacturer: str = ""
    scanner: str = ""
    kernel: str = ""
    thickness_mm: float | None = None
    kvp: float | None = None
    contrast: bool | None = None  # whether the header names a contrast agent; None where there is no header
    ctdivol_mgy: float | None = None  # the mean over the slices
    exposure_mas: float | None = None  # the mean over the slices
    position: str = ""  # such as "HFS", head first and supine


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """The voxel grid of an input file, on which its masks are written back."""

    shape: tuple[int, ...]
    affine_lps: NDArray[np.float64]  # (array indices in the order of `shape`, 1) -> patient mm


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT volume in Hounsfield units. Make one with `read_scan` or `Scan.from_array`.

    Attributes
    ----------
    hu
        Indexed (z, y, x): inferior to superior, anterior to posterior, the patient's right to left.
    affine_lps
        From (z, y, x, 1) to DICOM's patient coordinates in mm: (left, posterior, superior, 1).
    acquisition
        The scanner, kernel, dose and the like, where a DICOM header gave them.
    source_grid
        The grid of the file or image that it was read from.
    flags
        What reading found or had to mend, such as "gantry_tilt".
    stored_as_float
        Whether SimpleITK reads its file or image as floating point, and so keeps fractions when resampling.
    """

    hu: NDArray[np.float32]
    affine_lps: NDArray[np.float64]
    acquisition: Acquisition = field(default_factory=Acquisition)
    source_grid: VoxelGrid | None = None
    flags: tuple[str, ...] = ()
    stored_as_float: bool = False

    @classmethod
    def from_array(cls, hu: ArrayLike, spacing_zyx_mm: ArrayLike) -> "Scan":
        """Wrap a bare array that is already in Hounsfield units and in a scan's axis order.

        Examples
        --------
        >>> Scan.from_array(np.zeros((4, 8, 8)), (2.5, 0.7, 0.7)).spacing_zyx_mm.tolist()
        [2.5, 0.7, 0.7]
        """
        if fault := _why_no_volume(hu):
            raise ScanError(f"Scan.from_array needs a bare array of three axes, but {fault} read_scan.")
        spacing = np.asarray(spacing_zyx_mm, dtype=np.float64)
        if spacing.shape != (3,) or not (np.isfinite(spacing) & (spacing > 0)).all():
            raise ScanError(f"`spacing_zyx_mm` is {spacing.tolist()}, but must be three lengths above 0.")
        affine = np.eye(4)
        affine[:3, :3] = np.diag(spacing)[::-1]
        return cls(np.ascontiguousarray(hu, dtype=np.float32), affine)

    @property
    def spacing_zyx_mm(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine_lps[:3, :3], axis=0)


@dataclass(frozen=True, eq=False)
class Mask:
    """Labels on a scan's voxels, in its axis order; 0 is outside.

    Attributes
    ----------
    labels
        Indexed (z, y, x), as `Scan.hu` is.
    scheme
        What the labels mean. "sides" is 1 for the right lung and 2 for the left. "lobes" is 1 to 5: left
        upper, left lower, right upper, right middle, right lower. "region" is anything else, such as a nodule.
        If it is not given, each function that takes the mask finds it out as `read_mask` does.
    """

    labels: NDArray[np.uint8]
    scheme: Scheme | None = None

    def __post_init__(self) -> None:
        if fault := _why_no_volume(self.labels):
            raise MaskError(f"Mask needs a bare array of three axes, but {fault} read_mask.")
        if self.scheme not in (None, *get_args(Scheme)):
            raise MaskError(
                f"`scheme` is {self.scheme!r}, but must be one of: {', '.join(get_args(Scheme))}."
            )
        object.__setattr__(self, "labels", np.asarray(self.labels))

    def require_on(self, scan: Scan) -> None:
        """Refuse a mask that is empty or is not on the scan's grid."""
        if self.labels.shape != scan.hu.shape:
            raise MaskError(
                f"The mask's shape is {self.labels.shape} and the scan's is {scan.hu.shape}. "
                "Read it with read_mask(path, scan), which aligns the two."
            )
        if not self.labels.max():
            raise MaskError("The mask is empty. Mark the region with values above 0.")

    def regions(self) -> dict[str, tuple[int, ...]]:
        """The labels that make up each named part: sides, then lobes."""
        if self.scheme is None:
            raise MaskError(
                "The meaning of this mask's labels is not known yet. Pass it through read_mask(mask, scan)."
            )
        if self.scheme == "sides":
            return {"right": (RIGHT,), "left": (LEFT,)}
        if self.scheme == "lobes":
            return {"right": (3, 4, 5), "left": (1, 2)} | {name: (label,) for label, name in LOBES.items()}
        return {}


def bounding_box(mask: NDArray) -> Box:
    """The tight box of the non-zero voxels, of which there must be at least one."""
    z = np.flatnonzero(mask.max(axis=(1, 2)))
    shadow = mask[z[0] : z[-1] + 1].max(axis=0)
    y, x = np.flatnonzero(shadow.max(axis=1)), np.flatnonzero(shadow.max(axis=0))
    return (
        slice(int(z[0]), int(z[-1]) + 1),
        slice(int(y[0]), int(y[-1]) + 1),
        slice(int(x[0]), int(x[-1]) + 1),
    )


def _why_no_volume(array: Any) -> str:
    if hasattr(array, "affine") or hasattr(array, "GetSpacing"):
        return f"this {type(array).__name__} has a geometry of its own, which would be lost. Pass it to"
    if np.ndim(array) != 3:
        return f"the shape of this {type(array).__name__} is {tuple(np.shape(array))}. Files and images go to"
    return ""
