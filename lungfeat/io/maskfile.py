"""A user's mask file, opened once for all the regions that are taken from it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial, reduce
from pathlib import Path

import numpy as np

from lungfeat.errors import MaskError, ScanError
from lungfeat.io import roi as rois
from lungfeat.io.images import StoredImage
from lungfeat.io.labelmaps import Numbered, read_numbered, to_mask, to_region
from lungfeat.io.objects import (
    ImageInMemory,
    MaskLike,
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
from lungfeat.io.volumes import open_volume, reading, volume_suffix
from lungfeat.scan import Mask, Scan, Scheme


class MaskFile:
    """A user's mask, opened once for all the regions that are taken from it.

    `segment` gives the lungs for an ROI that needs them, where the file names none.
    """

    def __init__(self, source: MaskLike, scan: Scan, segment: Callable[[], Mask] | None = None) -> None:
        self._scan, self._segment = scan, segment
        self._layers: dict[int, Numbered] = {}
        self._volume: StoredImage | None = None
        with as_mask_errors():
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
        with as_mask_errors():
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
            self._volume = ImageInMemory.of_mask(source, self._scan)
        elif not isinstance(source, str | os.PathLike):
            self._volume = wrap_image(source, "The mask")
        elif (path := Path(source)).is_dir():
            files = enumerate(folder_files(path).items(), 1)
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


def folder_files(folder: Path) -> dict[str, Path]:
    """The files of a folder with one for each structure, by their stems."""
    paths = sorted(path for path in folder.iterdir() if volume_suffix(path) and not path.name.startswith("."))
    if not paths:
        raise MaskError(
            "The mask is a folder with no NIfTI, NRRD or MetaImage file. Name the mask's file itself."
        )
    return {path.name[: -len(volume_suffix(path))]: path for path in paths}


@contextmanager
def as_mask_errors() -> Iterator[None]:
    """Readers that scans share raise ScanError."""
    try:
        yield
    except MaskError:
        raise
    except ScanError as error:
        raise MaskError(error.message) from None
