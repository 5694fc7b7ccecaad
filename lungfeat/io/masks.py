"""Reading users' masks onto their scan's voxels, and writing ours back on the input's grid."""

import os
from pathlib import Path
from typing import get_args

import numpy as np

from lungfeat.errors import LungfeatError
from lungfeat.io.labelmaps import number_values
from lungfeat.io.maskfile import MaskFile, as_mask_errors, folder_files
from lungfeat.io.objects import (
    MaskLike,
    ScanLike,
    as_scan,
    on_source_grid,
    require_same_axes,
)
from lungfeat.io.volumes import open_volume, reading, volume_suffix, write_volume
from lungfeat.options.base import public
from lungfeat.scan import Mask, Scheme


@public
def read_mask(
    path: MaskLike,
    scan: ScanLike,
    *,
    roi: int | str | None = None,
    channel: int | None = None,
    scheme: Scheme | None = None,
) -> Mask:
    """Read a mask and align it with `scan` in patient space.

    Parameters
    ----------
    path
        A NIfTI, NRRD, MetaImage, RTSTRUCT or DICOM SEG file, or a folder of one file per structure; or a
        SimpleITK image, a nibabel image, a MONAI `MetaTensor` or a `Mask`.
    scan
        A `Scan`, or anything that `read_scan` takes.
    roi
        One region, which becomes label 1 of a "region" mask: a label, a structure's name, or an expression
        such as "GTV*", "GTV-1 + GTV-2", "ring(GTV-1, 5)" or "lungs - GTV-1". The last keeps its sides.
    channel
        Which channel of a mask with several values per voxel to read, from 0: PyRadiomics's `Label_channel`.
    scheme
        What the labels are known to mean; they are then kept as they are. By default sides or lobes are
        worked out from names and positions. A file must then show the lungs; an image in memory that does
        not is a region.

    Examples
    --------
    >>> import lungfeat
    >>> scan, lungs = lungfeat.chest_phantom((24, 48, 48))
    >>> lungfeat.read_mask(lungfeat.Mask(lungs.labels > 0), scan).scheme
    'sides'
    >>> lungfeat.read_mask(lungs, scan, roi="ring(1 + 2, 10)").scheme
    'region'
    """
    if scheme not in (None, *get_args(Scheme)):
        raise LungfeatError(f"--scheme is {scheme!r}, but must be one of: {', '.join(get_args(Scheme))}.")
    read = as_scan(scan, lungs=False)
    if isinstance(path, Mask):
        if path.scheme is None and read is not scan:
            require_same_axes(read)
        scheme = scheme or path.scheme
    source = MaskFile(path, read)
    if isinstance(path, str | os.PathLike) or (roi, channel, scheme) != (None, None, None):
        return source.read(roi, channel=channel, scheme=scheme)
    return source.read_lungs_or_region()


@public
def write_mask(path: str | os.PathLike[str], mask: MaskLike, scan: ScanLike) -> None:
    """Write a mask on the grid that its scan was read from. Its header names the scheme and no patient.

    Parameters
    ----------
    path
        A name that ends in .nii.gz, .nii, .nrrd or .mha.
    mask, scan
        A `Mask` and its `Scan`, or anything that `read_mask` and `read_scan` take.
    """
    scheme = mask.scheme if isinstance(mask, Mask) else None
    write_volume(Path(path), *on_source_grid(mask, scan), np.uint8, f"lungfeat {scheme or 'mask'}")


def structure_names(path: Path) -> list[str]:
    """What a mask file calls its structures. Of a file without names, its labels, which takes reading it."""
    with as_mask_errors():
        if path.is_dir():
            return list(folder_files(path))
        if not volume_suffix(path):
            from lungfeat.io.dicom.structure_sets import StructureFile

            return list(StructureFile(path, whole=False).names.values())
        volume = open_volume(path, "The mask")
        with reading(volume.name):
            names = [segment.name for segment in volume.segments()]
        return names or [f"{value:.15g}" for value in number_values(volume)[1]]
