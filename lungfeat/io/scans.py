"""Reading a CT of any supported format into one orientation and one unit, and writing it back."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.io.grids import Layout, is_placeholder, no_geometry, source_layout
from lungfeat.io.hounsfield import PADDING_HU, check_units, pad_with_air, rescale
from lungfeat.io.images import StoredImage
from lungfeat.io.objects import ScanLike, as_scan, wrap_image
from lungfeat.io.sources import ScanSource
from lungfeat.io.volumes import open_volume, write_volume
from lungfeat.options.base import public
from lungfeat.scan import Acquisition, Scan

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack


@public
def read_scan(source: ScanSource | ScanLike, *, lungs: bool = True) -> Scan:
    """Read one CT in Hounsfield units, with axes (z, y, x) and the padding set to air.

    Parameters
    ----------
    source
        The path of a NIfTI, NRRD or MetaImage file, or of a DICOM folder, zip or file that holds one study;
        a case from `find_cases`; or a SimpleITK image, a nibabel image or a MONAI `MetaTensor` of one channel.
    lungs
        Whether to refuse a scan that shows no lungs.

    Examples
    --------
    >>> import lungfeat
    >>> image = lungfeat.to_simpleitk(lungfeat.chest_phantom((24, 48, 64))[0])
    >>> image.GetSize(), lungfeat.read_scan(image).hu.shape
    ((64, 48, 24), (24, 48, 64))
    """
    if isinstance(source, Scan):
        return source
    if not isinstance(source, ScanSource | str | os.PathLike):
        return _read_volume(wrap_image(source, "The scan"), lungs)
    case = source if isinstance(source, ScanSource) else ScanSource(image=Path(source))
    if case.problem:
        raise ScanError(case.problem)
    if stack := case.find_stack():
        return _read_stack(stack, case.interpolate_gaps, lungs)
    return _read_volume(open_volume(case.image), lungs)


@public
def write_scan(path: str | os.PathLike[str], scan: ScanLike) -> None:
    """Write a scan on the grid that it was read from, as 16-bit integers if they hold it exactly.

    Parameters
    ----------
    path
        A name that ends in .nii.gz, .nii, .nrrd or .mha.
    scan
        A `Scan`, or anything that `read_scan` takes.
    """
    scan = as_scan(scan, lungs=False)
    layout = source_layout(scan)
    whole = all(np.array_equal(plane, plane.clip(-32768, 32767).round()) for plane in scan.hu)
    write_volume(Path(path), layout.to_source(scan.hu), layout.source, np.int16 if whole else np.float32)


def open_scan_volume(path: Path, lungs: bool = True) -> tuple[StoredImage, Layout]:
    """Everything that can be checked of a volume file from its header."""
    volume = open_volume(path)
    return volume, _checked_layout(volume, lungs)


def _checked_layout(volume: StoredImage, lungs: bool) -> Layout:
    if not volume.has_geometry or (lungs and is_placeholder(volume.grid)):
        raise no_geometry(volume.name)
    if volume.layers > 1:
        raise ScanError(
            f"{volume.name} has a fourth axis of length {volume.layers}, but one 3-D volume is needed. "
            "Save each phase or channel as a volume of its own."
        )
    return Layout.of(volume.grid, volume.name)


def _read_volume(volume: StoredImage, lungs: bool) -> Scan:
    layout = _checked_layout(volume, lungs)
    hu = layout.allocate(np.float32)
    for index, plane in enumerate(volume.planes()):
        rescale(plane, volume.slope, volume.intercept, out=hu[index])
    is_float = volume.dtype.kind == "f" or (volume.slope, volume.intercept) != (1, 0)
    return replace(_finish(hu, layout, volume.name, lungs, Acquisition(), ()), stored_as_float=is_float)


def _read_stack(stack: "Stack", interpolate_gaps: bool, lungs: bool) -> Scan:
    if stack.tags.modality != "CT":
        raise ScanError(
            f"{stack.name} is {stack.tags.modality or 'of no modality'}, not CT. Choose a CT series."
        )
    if problem := stack.problem(interpolate_gaps):
        raise ScanError(problem)
    return _finish(stack.read(), stack.layout, stack.name, lungs, stack.acquisition, stack.flags())


def _finish(
    stored: NDArray[np.float32],
    layout: Layout,
    name: str,
    lungs: bool,
    acquisition: Acquisition,
    flags: tuple[str, ...],
) -> Scan:
    hu = layout.to_scan(stored, outside=PADDING_HU)
    width_mm = min(np.linalg.norm(layout.affine_lps[:3, 1:3], axis=0) * layout.shape[1:])
    flags += check_units(hu, width_mm, lungs, name)
    pad_with_air(hu, name)
    return Scan(hu, layout.affine_lps, acquisition, layout.source, flags + layout.flags)
