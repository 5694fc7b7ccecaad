"""RTSTRUCT and DICOM SEG files: their structures, and the series that they were drawn on."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement

from lungfeat.errors import MaskError, ScanError
from lungfeat.io.dicom.contours import draw_contours
from lungfeat.io.dicom.pixels import check_file_size
from lungfeat.io.dicom.segments import draw_segment
from lungfeat.io.dicom.stacks import Stack
from lungfeat.io.files import File, archive_of
from lungfeat.io.grids import DicomGrid, mismatch
from lungfeat.io.names import named, redact, secrets_of
from lungfeat.io.structures import Structure
from lungfeat.io.volumes import reading
from lungfeat.scan import Scan

MODALITIES = ("RTSTRUCT", "SEG")
_IDENTITY = ("PatientName", "PatientBirthDate", "AccessionNumber")
_LISTING = (
    *(*_IDENTITY, "Modality", "FrameOfReferenceUID", "ReferencedFrameOfReferenceSequence"),
    *("ReferencedSeriesSequence", "StructureSetROISequence", "SegmentSequence"),
)


@dataclass(frozen=True)
class StructureSet:
    """An RTSTRUCT or a SEG of an export."""

    stack: Stack  # the series that the file itself is part of
    path: Path  # leads through the archive, for a member of a zip
    modality: str
    names: list[str]
    shown: list[str]  # the names without the patient's
    drawn_on: list[Stack]  # the CT series that it names, or else those in its frame of reference


def structure_sets(stacks: list[Stack]) -> list[StructureSet]:
    """Every structure set among `stacks`. One that cannot be read has no names, and fails when it is used."""
    images: dict[str, list[Stack]] = {}
    for stack in stacks:
        if stack.tags.modality == "CT":
            images.setdefault(stack.tags.patient_id, []).append(stack)
    return [
        _structure_set(stack, frame.file, images.get(stack.tags.patient_id, []))
        for stack in stacks
        if stack.tags.modality in MODALITIES
        for frame in stack.frames
    ]


class StructureFile:
    """An opened RTSTRUCT or SEG. Unless it is read `whole`, its structures can be listed but not drawn."""

    def __init__(self, path: Path, whole: bool = True) -> None:
        self.name = "The mask file"
        with self._parsing():
            self._dataset = dataset = _read_dataset(path, whole)
            self.modality = dataset.get("Modality")
            if self.modality not in MODALITIES:
                raise MaskError(
                    "The mask file is not NIfTI, NRRD, MetaImage, RTSTRUCT or DICOM SEG. "
                    "Save it in one of these formats."
                )
            self.secrets = secrets_of(*(str(dataset.get(keyword) or "") for keyword in _IDENTITY))
            self.name = named("The mask", redact(path.name, self.secrets))
        with self._parsing():
            if whole:
                _check_complete(dataset)
            self.names, self.frames_of_reference = _listed(dataset)
            self.series = _referenced_series(dataset)

    def structures(self, scan: Scan) -> list[Structure]:
        return [
            Structure(number, name, partial(self._draw, number, scan), redact(name, self.secrets))
            for number, name in self.names.items()
        ]

    def _draw(self, number: int, scan: Scan) -> NDArray[np.bool_]:
        grid, frame = scan.source_grid, self.frames_of_reference[number]
        # Anonymisers often leave a stale frame UID. A file that names the series itself is believed.
        if (
            isinstance(grid, DicomGrid)
            and grid.series not in self.series
            and frame
            and grid.frame_of_reference not in ("", frame)
        ):
            raise mismatch(self.name, "another DICOM frame of reference", scan, "was drawn on another scan")
        with self._parsing():
            if self.modality == "SEG":
                return draw_segment(self._dataset, number, scan, self.name)
            return draw_contours(_closed_contours(self._dataset, number), scan, self.name)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        with reading(self.name), warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values
            yield


def _structure_set(stack: Stack, file: File, images: list[Stack]) -> StructureSet:
    path = Path(file.path, file.member.lstrip("/"))
    with suppress(ScanError):
        opened = StructureFile(path, whole=False)
        frames = set(opened.frames_of_reference.values()) - {""}
        drawn_on = [image for image in images if image.tags.series in opened.series]
        drawn_on = drawn_on or [image for image in images if image.tags.frame_of_reference in frames]
        names = list(opened.names.values())
        shown = [redact(name, opened.secrets) for name in names]
        return StructureSet(stack, path, stack.tags.modality, names, shown, drawn_on)
    same_study = [image for image in images if image.tags.study == stack.tags.study]
    return StructureSet(stack, path, stack.tags.modality, [], [], same_study)


def _read_dataset(path: Path, whole: bool) -> Dataset:
    read = partial(dcmread, force=True, specific_tags=None if whole else list(_LISTING))
    if (archive := archive_of(path)) is None:
        check_file_size(path.stat().st_size, "The mask file")
        return read(path)
    with zipfile.ZipFile(archive) as opened:
        member = opened.getinfo(path.relative_to(archive).as_posix())
        check_file_size(member.file_size, "The mask file")
        return read(BytesIO(opened.read(member)))


def _check_complete(dataset: Dataset) -> None:
    """pydicom accepts a file that ends inside its last element, which would lose contours in silence."""
    last = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and len(last.value or b"") < last.length < 0xFFFFFFFF:
        raise EOFError


def _listed(dataset: Dataset) -> tuple[dict[int, str], dict[int, str]]:
    """By its number, each structure's name and its frame of reference."""
    if dataset.Modality == "SEG":
        segments = [item for item in dataset.SegmentSequence if item.SegmentNumber]  # 0 is the background
        names = {int(item.SegmentNumber): str(item.get("SegmentLabel") or "") for item in segments}
        return names, dict.fromkeys(names, dataset.get("FrameOfReferenceUID") or "")
    items = {int(item.ROINumber): item for item in dataset.StructureSetROISequence}
    return (
        {number: str(item.get("ROIName") or "") for number, item in items.items()},
        {number: item.get("ReferencedFrameOfReferenceUID") or "" for number, item in items.items()},
    )


def _referenced_series(dataset: Dataset) -> set[str]:
    items = list(dataset.get("ReferencedSeriesSequence", ()))
    for frame in dataset.get("ReferencedFrameOfReferenceSequence", ()):
        for study in frame.get("RTReferencedStudySequence", ()):
            items += study.get("RTReferencedSeriesSequence", ())
    return {uid for item in items if (uid := item.get("SeriesInstanceUID"))}


def _closed_contours(dataset: Dataset, number: int) -> list[NDArray[np.float64]]:
    """The points of each, parsed from the raw text: pydicom would make an object of every number."""
    texts = (
        contour.get_item("ContourData").value
        for item in dataset.ROIContourSequence
        if int(item.ReferencedROINumber) == number
        for contour in item.get("ContourSequence", ())
        if contour.ContourGeometricType.startswith("CLOSED")
    )
    return [
        np.array(text.rstrip(b" \0").replace(b",", b".").split(b"\\"), float).reshape(-1, 3) for text in texts
    ]
