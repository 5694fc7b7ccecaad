"""Users' own objects: SimpleITK and nibabel images and MONAI tensors, to scans and masks and back.

Compute modules import this one, so it imports a file-format library only when it is given a file or an image.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError, ScanError
from lungfeat.io import images
from lungfeat.io.grids import check_grid, is_placeholder, no_geometry, source_layout
from lungfeat.io.images import Segment, StoredImage
from lungfeat.io.labelmaps import number_values, to_lungs_or_region, to_mask, to_region
from lungfeat.options.base import public
from lungfeat.scan import Mask, Scan, VoxelGrid

if TYPE_CHECKING:
    import SimpleITK
    from monai.data import MetaTensor
    from nibabel import Nifti1Image
    from nibabel.spatialimages import SpatialImage

ImageLike: TypeAlias = Union[str, os.PathLike[str], "SimpleITK.Image", "SpatialImage", "MetaTensor"]
ScanLike: TypeAlias = Union[Scan, ImageLike]  # noqa: UP007
MaskLike: TypeAlias = Union[Mask, ImageLike]  # noqa: UP007


class ImageInMemory(StoredImage):
    """Voxels in memory, as (layer, k, j, i)."""

    def __init__(self, voxels: NDArray, grid: VoxelGrid, name: str, segments: Sequence[Segment] = ()) -> None:
        self.voxels, self.grid, self.name, self._segments = voxels, grid, name, list(segments)
        self.dtype, self.layers = voxels.dtype, len(voxels)

    @classmethod
    def of_mask(cls, mask: Mask, scan: Scan) -> "ImageInMemory":
        mask.require_on(scan)
        return cls(mask.labels[None], VoxelGrid(scan.hu.shape, scan.affine_lps), "The mask")

    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        return iter(self.voxels[layer].view(np.uint8) if self.dtype == bool else self.voxels[layer])

    def segments(self) -> list[Segment]:
        return self._segments


def as_scan(scan: ScanLike, *, lungs: bool = True) -> Scan:
    if isinstance(scan, Scan):
        return scan
    from lungfeat.io.scans import read_scan

    return read_scan(scan, lungs=lungs)


def scan_and_mask(scan: ScanLike, mask: MaskLike, *, parts: bool = True) -> tuple[Scan, Mask]:
    """A scan, and a mask on its voxels: of sides or lobes if it shows the lungs, else a region.

    Without `parts`, the caller needs only to tell inside from outside, which spares finding the sides.
    """
    read = as_scan(scan, lungs=False)
    lacks_geometry = read is not scan and is_placeholder(source_layout(read).source)
    if not isinstance(mask, Mask):
        from lungfeat.io.maskfile import MaskFile

        mask = MaskFile(mask, read).read_lungs_or_region()
    elif mask.scheme is None or mask.labels.dtype != np.uint8:
        if mask.scheme is None and read is not scan:
            require_same_axes(read)
        mask = _interpreted(mask, read, parts or lacks_geometry)
    if lacks_geometry and mask.scheme != "region":  # a crop around a lesion often has no real origin
        raise no_geometry("The scan")
    mask.require_on(read)
    return read, mask


def require_same_axes(scan: Scan) -> None:
    """Refuse a bare array beside an image that reading turned: it may follow the axes of either."""
    layout = source_layout(scan)
    if layout.order != (0, 1, 2) or layout.flips:
        raise MaskError(
            "The mask is a bare array, and its image is stored in another axis order than a Scan. "
            "Give the mask as an image with its geometry, or give the Scan whose `hu` it matches."
        )


def wrap_image(image: Any, name: str) -> ImageInMemory:
    """Another library's image. Whoever holds one has imported that library."""
    for module, kind, wrap in _KINDS:
        if module in sys.modules and isinstance(image, getattr(sys.modules[module], kind)):
            volume = wrap(image, name)
            check_grid(volume.grid, name)
            return volume
    raise ScanError(
        f"{name} is of the type {type(image).__name__}, which has no geometry. Give a path, a SimpleITK or "
        "nibabel image or a MONAI MetaTensor. An array goes into Scan.from_array(hu, spacing_zyx_mm) or Mask(labels)."
    )


@public
def to_simpleitk(image: Scan | Mask, scan: ScanLike | None = None) -> "SimpleITK.Image":
    """A scan, or a mask of `scan`, as a SimpleITK image on the grid that the scan was read from.

    Examples
    --------
    >>> import lungfeat
    >>> scan, mask = lungfeat.chest_phantom((24, 48, 64))
    >>> lungfeat.to_simpleitk(mask, scan).GetSize()
    (64, 48, 24)
    """
    return images.itk_image(*on_source_grid(image, scan))


@public
def to_nibabel(image: Scan | Mask, scan: ScanLike | None = None) -> "Nifti1Image":
    """A scan, or a mask of `scan`, as a nibabel image on the grid that the scan was read from."""
    import nibabel

    voxels, grid = on_source_grid(image, scan)
    converted = nibabel.Nifti1Image(voxels.copy().T, images.nifti_affine(grid))
    converted.header.set_xyzt_units("mm")
    return converted


@public
def to_metatensor(image: Scan | Mask, scan: ScanLike | None = None) -> "MetaTensor":
    """A scan, or a mask of `scan`, as a MONAI tensor of one channel on the grid that the scan was read from."""
    import torch
    from monai.data import MetaTensor

    voxels, grid = on_source_grid(image, scan)
    affine = torch.from_numpy(images.nifti_affine(grid))
    return MetaTensor(
        torch.from_numpy(voxels.T.copy())[None], affine=affine, meta={"original_channel_dim": 0}
    )


def on_source_grid(image: Scan | MaskLike, scan: ScanLike | None) -> tuple[NDArray, VoxelGrid]:
    """The voxels of a scan or of its mask, as the scan's file or image holds them."""
    voxels: NDArray
    if isinstance(image, Scan):
        read, voxels = image, image.hu
    elif scan is None:
        raise MaskError("A mask has no geometry of its own. Give its scan as the second argument.")
    elif isinstance(image, Mask) and not image.labels.any():
        read = as_scan(scan, lungs=False)
        voxels = np.zeros(read.hu.shape, np.uint8)
    else:
        read, mask = scan_and_mask(scan, image, parts=False)
        voxels = mask.labels
    layout = source_layout(read)
    return layout.to_source(voxels), layout.source


def _interpreted(mask: Mask, scan: Scan, parts: bool) -> Mask:
    if mask.labels.dtype == np.uint8 and not parts:
        return Mask(mask.labels, "region")
    numbered = number_values(ImageInMemory.of_mask(mask, scan))
    if mask.scheme is not None:
        return to_mask(numbered, scan, mask.scheme, "The mask")
    return (to_lungs_or_region if parts else to_region)(numbered, scan, "The mask")


def _from_simpleitk(image: "SimpleITK.Image", name: str) -> ImageInMemory:
    import SimpleITK

    components = image.GetNumberOfComponentsPerPixel()
    size = image.GetSize() if image.GetDimension() < 3 else (*image.GetSize(), components)
    shape, layers = images.split_axes(size, SimpleITK.GetArrayViewFromImage(image).dtype, name)
    voxels = images.itk_layers(image, shape).copy()
    return ImageInMemory(voxels, images.itk_grid(shape, image), name, images.itk_segments(image, layers))


def _from_nibabel(image: Any, name: str) -> ImageInMemory:
    header = image.header if hasattr(image.header, "extensions") else None  # other formats than NIfTI
    shape, _ = images.split_axes(image.shape, image.get_data_dtype(), name)
    is_scaled = hasattr(image.dataobj, "get_unscaled") and hasattr(image.dataobj, "slope")
    stored = np.asarray(image.dataobj.get_unscaled() if is_scaled else image.dataobj)
    grid = images.nifti_grid(shape, image.affine, header)
    volume = ImageInMemory(
        stored.T.reshape(-1, *shape), grid, name, images.nifti_segments(header) if header else ()
    )
    if is_scaled:
        volume.slope, volume.intercept = float(image.dataobj.slope), float(image.dataobj.inter)
    # nibabel makes up an affine for a file that has none.
    has_codes = header is None or header["sform_code"] > 0 or header["qform_code"] > 0
    volume.has_geometry = image.affine is not None and bool(has_codes)
    return volume


def _from_monai(image: "MetaTensor", name: str) -> ImageInMemory:
    if image.pending_operations:
        raise ScanError(f"{name} has lazy transforms pending. End its pipeline with MONAI's ApplyPending.")
    tensor = image.as_tensor().detach().cpu()
    voxels = (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()
    if voxels.ndim == 4 and voxels.shape[0] > 1 and voxels.shape[-1] == 1:  # the channel is still last
        voxels = voxels[..., 0]
    affines = image.affine.cpu().numpy().reshape(-1, *image.affine.shape[-2:])
    if len(affines) > 1 or (voxels.ndim > 4 and len(voxels) > 1):
        raise ScanError(f"{name} is a batch of {len(voxels)} images. Split it with MONAI's decollate_batch.")
    size = (*voxels.shape[-3:], *voxels.shape[:-3])
    shape, _ = images.split_axes(size, voxels.dtype, name)
    affine = images.RAS_TO_LPS @ affines[0] if image.meta.get("space") == "LPS" else affines[0]
    return ImageInMemory(
        voxels.reshape(-1, *size[:3]).transpose(0, 3, 2, 1), images.nifti_grid(shape, affine), name
    )


_KINDS = (
    ("SimpleITK", "Image", _from_simpleitk),
    ("nibabel.spatialimages", "SpatialImage", _from_nibabel),
    ("monai.data.meta_tensor", "MetaTensor", _from_monai),
)
