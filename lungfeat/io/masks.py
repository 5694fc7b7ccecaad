"""Reading users' masks onto their scan's voxels, and writing ours back on the input's grid."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import get_args

import numpy as np

from lungfeat.errors import LungfeatError, MaskError, ScanError
from lungfeat.io import roi as rois
from lungfeat.io.images import Volume
from lungfeat.io.labelmaps import Numbered, number_values, read_numbered, to_mask, to_region
from lungfeat.io.objects import (
    ArrayVolume,
    MaskLike,
    ScanLike,
    as_scan,
    on_source_grid,
    require_same_axes,
    wrap_image,
)
from lungfeat.io.roi import LUNGS, Voxels
from lungfeat.io.sides import NotLungsError, listed
from lungfeat.io.structures import (
    Structure,
    are_unnamed,
    called,
    listed_structures,
    lungs_among,
    mentions_lung,
    named_lungs,
    paint,
)
from lungfeat.io.volumes import open_volume, reading, volume_suffix, write_volume
from lungfeat.options.base import public
from lungfeat.scan import Mask, Scan, Scheme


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
    with _as_mask_errors():
        if path.is_dir():
            return list(_folder_files(path))
        if not volume_suffix(path):
            from lungfeat.io.dicom.structure_sets import StructureFile

            return list(StructureFile(path, whole=False).names.values())
        volume = open_volume(path, "The mask")
        with reading(volume.name):
            names = [segment.name for segment in volume.segments()]
        return names or [f"{value:.15g}" for value in number_values(volume)[1]]


class MaskFile:
    """A user's mask, opened once for all the regions that are taken from it.

    `segment` gives the lungs for an ROI that needs them, where the file names none.
    """

    def __init__(self, source: MaskLike, scan: Scan, segment: Callable[[], Mask] | None = None) -> None:
        self._scan, self._segment = scan, segment
        self._layers: dict[int, Numbered] = {}
        self._volume: Volume | None = None
        with _as_mask_errors():
            self.name, self._named = self._open(source)

    def read(
        self, roi: int | str | None = None, *, channel: int | None = None, scheme: Scheme | None = None
    ) -> Mask:
        """One region, or without `roi` the whole mask. The arguments are those of `read_mask`."""
        layers = self._volume.layers if self._volume else 1
        if channel is not None and not 0 <= channel < layers:
            raise MaskError(
                f"{self.name} has no channel {channel}: it has {layers}, counted from 0. Correct Label_channel."
            )
        if channel is None and layers > 1 and not self._named:
            raise MaskError(
                f"{self.name} has {layers} values per voxel, as a fourth axis. Save it as one volume of labels, "
                "or name a channel in the manifest's Label_channel."
            )
        with _as_mask_errors():
            return self._whole(channel, scheme) if roi is None else self._region(roi, channel)

    def read_lungs_or_region(self) -> Mask:
        try:
            return self.read()
        except NotLungsError:
            if len(self._named) > 1:  # a tumour and the heart are not one region
                raise
            if self._named:
                return self.read(self._named[0].name or self._named[0].number)
            return to_region(self._numbered(0), self._scan, self.name)

    def _open(self, source: MaskLike) -> tuple[str, list[Structure]]:
        """The name for messages, and the structures that have names."""
        if isinstance(source, Mask):
            self._volume = ArrayVolume.of_mask(source, self._scan)
        elif not isinstance(source, str | os.PathLike):
            self._volume = wrap_image(source, "The mask")
        elif (path := Path(source)).is_dir():
            files = enumerate(_folder_files(path).items(), 1)
            return "The mask folder", [
                Structure(n, name, partial(self._draw_file, file)) for n, (name, file) in files
            ]
        elif volume_suffix(path):
            self._volume = open_volume(path, "The mask")
        else:
            from lungfeat.io.dicom.structure_sets import StructureFile

            file = StructureFile(path)
            return file.name, file.structures(self._scan)
        with reading(self._volume.name):
            self._segments = self._volume.segments()
        is_layered = self._volume.layers > 1
        return self._volume.name, [
            Structure(position if is_layered else value, name, partial(self._draw_value, layer, value))
            for position, (value, name, layer) in enumerate(self._segments, 1)
        ]

    def _whole(self, channel: int | None, scheme: Scheme | None) -> Mask:
        # Names that say nothing about lungs leave an ordinary volume of labels.
        by_name = scheme is None and any(map(mentions_lung, self._named))
        if self._volume and (channel is not None if self._volume.layers > 1 else not by_name):
            return to_mask(self._numbered(channel or 0), self._scan, scheme, self.name)
        if scheme is not None or are_unnamed(self._named):
            numbered = paint(self._named, [each.number for each in self._named], self._scan)
            return to_mask(numbered, self._scan, scheme, self.name)
        return named_lungs(self._named, self._scan, self.name)

    def _region(self, roi: int | str, channel: int | None) -> Mask:
        structures = self._structures(channel)
        if not isinstance(roi, str):  # a number, even where another structure has it as its name
            structures = [each for each in structures if each.number == roi] or structures
        expression = rois.parse(roi, [each.name for each in structures])
        inside = rois.evaluate(expression, cache(partial(self._draw, structures)), self._scan.spacing_zyx_mm)
        if not inside.any():
            raise MaskError(f"{self.name} is empty for the region {roi}. Draw it, or change --roi.")
        if rois.is_lungs_less(expression):
            return Mask(self._lungs.labels * inside, self._lungs.scheme)
        return Mask(np.ascontiguousarray(inside).view(np.uint8), "region")

    def _structures(self, channel: int | None) -> list[Structure]:
        """What an ROI can name. In a given channel, and in a file without names, numbers are voxel values."""
        if self._volume is None or (self._named and channel is None):
            return self._named
        layer = channel or 0
        names = {segment.value: segment.name for segment in self._segments if segment.layer == layer}
        return [
            Structure(
                int(value), names.get(int(value), f"{value:.15g}"), partial(self._draw_value, layer, value)
            )
            for value in self._layer(layer)[1]
        ]

    def _draw(self, structures: list[Structure], term: str) -> Voxels:
        if found := called(structures, term, self.name):
            return reduce(np.logical_or, (each.draw() for each in found))
        if rois.is_called(term, LUNGS):
            return self._lungs.labels > 0
        if not structures:
            raise MaskError(f"{self.name} is empty: it has no label or structure. Draw it, or leave it out.")
        missing = f"structure {term!r}" if self._named else f"label {term}"
        raise MaskError(f"{self.name} has no {missing}. Give --roi one of: {listed_structures(structures)}.")

    @cached_property
    def _lungs(self) -> Mask:
        if lungs_among(self._named):
            return named_lungs(self._named, self._scan, self.name)
        if self._segment is None:
            raise MaskError(
                f"{self.name} names no lungs, which --roi needs. Give their labels, as in '1 + 2 - 3', "
                "or use `lungfeat extract`, which segments them."
            )
        return self._segment()

    def _layer(self, layer: int) -> Numbered:
        assert self._volume is not None
        if layer not in self._layers:
            self._layers[layer] = read_numbered(self._volume, self._scan, layer)
        return self._layers[layer]

    def _numbered(self, layer: int) -> Numbered:
        """A layer that the caller may change."""
        self._layer(layer)
        return self._layers.pop(layer)

    def _draw_value(self, layer: int, value: float) -> Voxels:
        labels, values = self._layer(layer)
        return labels == values.index(value) + 1 if value in values else np.zeros(labels.shape, bool)

    def _draw_file(self, path: Path) -> Voxels:
        volume = open_volume(path, "The mask")
        labels, values = read_numbered(volume, self._scan)
        if len(values) > 1 or volume.layers > 1:
            raise MaskError(
                f"{volume.name} holds the labels {listed(values)}. Name this file as the mask, not its folder."
            )
        return labels > 0


def _folder_files(folder: Path) -> dict[str, Path]:
    """The files of a folder with one for each structure, by their stems."""
    paths = sorted(path for path in folder.iterdir() if volume_suffix(path) and not path.name.startswith("."))
    if not paths:
        raise MaskError(
            "The mask is a folder with no NIfTI, NRRD or MetaImage file. Name the mask's file itself."
        )
    return {path.name[: -len(volume_suffix(path))]: path for path in paths}


@contextmanager
def _as_mask_errors() -> Iterator[None]:
    """Readers that scans share raise ScanError."""
    try:
        yield
    except MaskError:
        raise
    except ScanError as error:
        raise MaskError(error.message) from None
