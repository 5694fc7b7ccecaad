"""What image files and other libraries' images have in common: a grid, layers of planes, named labels."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.scan import VoxelGrid

if TYPE_CHECKING:
    import SimpleITK

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back
REVERSED_AXES = [2, 1, 0, 3]  # files and other libraries count (i, j, k), NumPy (k, j, i)
_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}


class Segment(NamedTuple):
    """A named label of a mask file. Slicer puts overlapping segments on separate layers."""

    value: int
    name: str
    layer: int = 0


class StoredImage(ABC):
    """A file or an image whose header has been read and checked."""

    name: str  # for messages
    grid: VoxelGrid
    dtype: np.dtype
    slope, intercept = 1.0, 0.0
    layers = 1
    has_geometry = True

    @abstractmethod
    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        """The stored values, along the first axis of `grid`. Each plane is valid until the next."""

    @abstractmethod
    def segments(self) -> list[Segment]:
        """The labels that the header names."""


def split_axes(size: tuple[int, ...], dtype: np.dtype, name: str) -> tuple[tuple[int, ...], int]:
    """An image's size (i, j, k, ...) as the shape of its grid and the number of its layers."""
    if len(size) < 3 or min(size) < 1 or sum(length > 1 for length in size[3:]) > 1:
        raise ScanError(
            f"{name} has {len(size)} axes ({' x '.join(map(str, size))}), but one 3-D volume is needed. "
            "Save each phase or channel as a volume of its own."
        )
    if dtype.kind not in "biuf":
        raise ScanError(f"{name} holds colours or complex numbers. Export it again with one value per voxel.")
    return tuple(int(length) for length in size[2::-1]), math.prod(map(int, size[3:]))


def nifti_grid(shape: tuple[int, ...], affine_ras: NDArray | None, header: Any = None) -> VoxelGrid:
    """The grid of a NIfTI's affine, with the spacing and the unit of its header if there is one."""
    affine = np.array(RAS_TO_LPS if affine_ras is None else affine_ras, dtype=np.float64)
    if header is not None and affine_ras is not None:
        # Oblique axes carry rounding noise in their lengths, which pixdim is free of.
        lengths, stated = np.linalg.norm(affine[:3, :3], axis=0), header["pixdim"][1:4]
        if lengths.all() and np.allclose(lengths, stated, rtol=1e-5, atol=0):
            affine[:3, :3] *= stated / lengths
        affine[:3] *= _MM_PER_NIFTI_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    return VoxelGrid(shape, (RAS_TO_LPS @ affine)[:, REVERSED_AXES])


def nifti_affine(grid: VoxelGrid) -> NDArray[np.float64]:
    return RAS_TO_LPS @ grid.affine_lps[:, REVERSED_AXES]


def nifti_segments(header: Any) -> list[Segment]:
    """TotalSegmentator lists its labels in a header extension."""
    text = b"".join(extension.get_content() for extension in header.extensions if extension.get_code() == 0)
    found = re.findall(rb'<Label Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?([^<\]]*)', text)
    return [Segment(int(key), name.decode(errors="replace")) for key, name in found if int(key)]


def itk_grid(shape: tuple[int, ...], image: "SimpleITK.Image | SimpleITK.ImageFileReader") -> VoxelGrid:
    affine = np.eye(4)
    directions = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    affine[:3, :3], affine[:3, 3] = directions[:3, :3] * image.GetSpacing()[:3], image.GetOrigin()[:3]
    return VoxelGrid(shape, affine[:, REVERSED_AXES])


def itk_layers(image: "SimpleITK.Image", shape: tuple[int, ...]) -> NDArray:
    """A view of the voxels as (layer, k, j, i), which is valid while `image` lives."""
    import SimpleITK

    voxels = SimpleITK.GetArrayViewFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        return np.moveaxis(voxels.reshape(*shape, -1), -1, 0)
    return voxels.reshape(-1, *shape)


def itk_segments(image: "SimpleITK.Image | SimpleITK.ImageFileReader", layers: int) -> list[Segment]:
    """Slicer describes each segment of a .seg.nrrd in numbered keys."""
    keys = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
    numbers = sorted(int(match[1]) for key in keys if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    return [
        Segment(
            int(keys.get(f"Segment{number}_LabelValue", 1)),
            keys[f"Segment{number}_Name"],
            int(keys.get(f"Segment{number}_Layer", number if layers > 1 else 0)),
        )
        for number in numbers
    ]


def itk_image(array: NDArray, grid: VoxelGrid) -> "SimpleITK.Image":
    import SimpleITK

    image = SimpleITK.GetImageFromArray(array)
    axes = grid.affine_lps[:3, 2::-1]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin(grid.affine_lps[:3, 3].tolist())
    return image
