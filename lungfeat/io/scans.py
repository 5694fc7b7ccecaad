"""Reading a CT of any supported format into one orientation and one unit, and writing it back."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.io.grids import Layout, is_placeholder, source_layout
from lungfeat.io.hounsfield import PADDING_HU, check_chest, check_units, pad_with_air, rescale
from lungfeat.io.sources import ScanSource
from lungfeat.io.volumes import Volume, open_volume, write_volume
from lungfeat.scan import Acquisition, Scan

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack


def read_scan(source: ScanSource | str | os.PathLike[str], *, lungs: bool = True) -> Scan:
    """Read one CT in Hounsfield units, with axes (z, y, x) and the padding set to air.

    Parameters
    ----------
    source
        A case from `find_cases`, or the path of a NIfTI, NRRD or MetaImage file, or of a DICOM folder,
        zip or file that holds one study.
    lungs
        Whether to refuse a scan that shows no lungs.
    """
    case = source if isinstance(source, ScanSource) else ScanSource(image=Path(source))
    if case.problem:
        raise ScanError(case.problem)
    stack = case.find_stack()
    return _read_stack(stack, case.interpolate_gaps, lungs) if stack else _read_volume(case.image, lungs)


def write_scan(path: str | os.PathLike[str], scan: Scan) -> None:
    """Write `scan` on the grid that it was read from, as 16-bit integers if they hold it exactly."""
    layout = source_layout(scan)
    whole = all(np.array_equal(plane, plane.clip(-32768, 32767).round()) for plane in scan.hu)
    write_volume(Path(path), layout.to_source(scan.hu), layout.source, np.int16 if whole else np.float32)


def open_scan_volume(path: Path, lungs: bool = True) -> tuple[Volume, Layout]:
    """Everything that can be checked of a volume file from its header."""
    volume = open_volume(path)
    if not volume.has_geometry or (lungs and is_placeholder(volume.grid)):
        raise ScanError(
            f"{path.name} was saved without geometry, so its voxel size and its left and right are unknown. "
            "Convert it again from DICOM, or save it with the spacing, directions and origin of its source."
        )
    if volume.layers > 1:
        raise ScanError(
            f"{path.name} has a fourth axis of length {volume.layers}, but one 3-D volume is needed. "
            "Save each phase or channel as a volume of its own."
        )
    return volume, Layout.of(volume.grid, path.name)


def _read_volume(path: Path, lungs: bool) -> Scan:
    volume, layout = open_scan_volume(path, lungs)
    hu = layout.allocate(np.float32)
    for index, plane in enumerate(volume.planes()):
        rescale(plane, volume.slope, volume.intercept, out=hu[index])
    return _finish(hu, layout, path.name, lungs, Acquisition(), ())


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
    (check_chest if lungs else check_units)(hu, name)
    pad_with_air(hu, name)
    return Scan(hu, layout.affine_lps, acquisition, layout.source, flags + layout.flags)
