"""The few facts of a DICOM header that grouping and choosing need, read without building a dataset."""

import math
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from pydicom import Dataset, dcmread
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.uid import UID, ExplicitVRBigEndian, MediaStorageDirectoryStorage

from lungfeat.io.dicom.elements import ascii_text, pick_elements
from lungfeat.io.files import File, Opener
from lungfeat.io.limits import MAX_DICOM_FILE_BYTES
from lungfeat.io.names import holds_secret, is_personal_id, secrets_of
from lungfeat.io.names import redact as redact

Vector = tuple[float, ...]

_SHARED = (
    *("SpecificCharacterSet", "ImageType", "SOPClassUID", "StudyDate", "AccessionNumber", "Modality"),
    *("Manufacturer", "SeriesDescription", "ManufacturerModelName", "PatientName", "PatientID"),
    *("PatientBirthDate", "ContrastBolusAgent", "BodyPartExamined", "SliceThickness", "KVP"),
    *("ConvolutionKernel", "PatientPosition", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber"),
    *("ImageOrientationPatient", "FrameOfReferenceUID", "NumberOfFrames", "Rows", "Columns", "PixelSpacing"),
    *("BitsAllocated", "RescaleType", "LossyImageCompression"),
)
# What tells the phases of a series apart, in the order in which they are tried; each with the functional
# group that holds it in a multi-frame file.
PHASE_TAGS = {
    "NominalPercentageOfRespiratoryPhase": "RespiratorySynchronizationSequence",
    "NominalPercentageOfCardiacPhase": "CardiacSynchronizationSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "TemporalPositionIdentifier": "FrameContentSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
    "TriggerTime": "FrameContentSequence",
}
_OWN = (
    *("SOPInstanceUID", "InstanceNumber", "AcquisitionNumber", "AcquisitionTime", "ImagePositionPatient"),
    *("CTDIvol", "Exposure", *PHASE_TAGS),
)
_SINGLE = frozenset(_OWN) - {"SOPInstanceUID", "ImagePositionPatient"}
_BINARY_FORMATS = {
    "CTDIvol": "d",
    "NominalPercentageOfRespiratoryPhase": "f",
    "NominalPercentageOfCardiacPhase": "f",
    "TemporalPositionIndex": "L",
    "NominalCardiacTriggerDelayTime": "d",
}
_SHARED_TAGS, _OWN_TAGS = (
    [tag_for_keyword(keyword) or 0 for keyword in keywords] for keywords in (_SHARED, _OWN)
)
_WANTED = frozenset(_SHARED_TAGS + _OWN_TAGS)
_AFTER_WANTED = 0x00290000
_FIRST_READ_BYTES = 2**14
_COMPRESSED_PIXELS = re.compile(rb"\xe0\x7f\x10\x00(O[BW]\0\0)?\xff{4}")  # PixelData of undefined length
_CT_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.2(\.[12])?")


@dataclass(frozen=True, eq=False)
class Tags:
    """What the slices of a stack have in common. Files with equal values share one object."""

    patient_id: str
    id_is_personal: bool  # whether it repeats the name, the birth date or the accession number
    study: str
    series: str
    frame_of_reference: str
    date: str
    number: int | None
    modality: str
    image_type: tuple[str, ...]
    description: str = field(repr=False)  # free text, which may name the patient
    body_part: str
    contrast: bool
    patient_position: str
    rescale_type: str
    lossy: bool
    manufacturer: str
    scanner: str
    kernel: str
    thickness_mm: float | None
    kvp: float | None
    shape: tuple[int, int]
    pixel_mm: Vector | None  # between rows, then between columns
    orientation: Vector | None
    frame_count: int
    pixel_bytes: int
    secrets: tuple[str, ...] = field(repr=False)  # spellings of the name, birth date and accession number

    def names_patient(self, text: str) -> bool:
        """Whether `text` holds the patient's name, birth date or accession number."""
        return self.id_is_personal if text == self.patient_id else holds_secret(text, self.secrets)


class Frame(NamedTuple):
    """One slice: a file, or a frame of a multi-frame file."""

    file: File
    tags: Tags | None  # None if the file is DICOM but too damaged to say of which series
    number: int = 0  # within the file
    uid: int = 0  # a checksum of the instance's UID
    instance: int = 0
    acquisition: int = 0
    time: float = 0  # of the acquisition, as the number HHMMSS
    position: Vector | None = None
    truncated: bool = False
    phase: tuple[float | None, ...] = ()  # a value for each of PHASE_TAGS, if it has any
    ctdivol_mgy: float | None = None
    exposure_mas: float | None = None


def read_frames(file: File, opener: Opener) -> list[Frame]:
    """The slices of a file: none if it is not DICOM, and one without tags if it is damaged, blank or shut.

    That one is `truncated` only if it is known to be DICOM.
    """
    is_dicom = False
    try:
        data = opener.read(file, _FIRST_READ_BYTES)
        is_dicom = data[128:132] == b"DICM"
        if is_dicom or re.match(rb"[\x02\x08]\x00.\x00", data, re.DOTALL):
            return _read_frames(file, data, opener)
        if not _is_blank(data):
            return []
    except Exception:  # pydicom, zlib and zipfile each have their own
        pass
    return [Frame(file, None, truncated=is_dicom)]


def frame_texts(dataset: Dataset, number: int, group: str, keyword: str) -> list[str]:
    """The values of one frame: from its own functional group, else the shared one, else the top level."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    groups = (*own[number : number + 1], *dataset.get("SharedFunctionalGroupsSequence", ()))
    items = [item for each in groups for item in each.get(group, ())]
    holder = next((item for item in (*items, dataset) if keyword in item), None)
    if holder is None:
        return []
    element = holder.get_item(keyword)
    if isinstance(element, RawDataElement) and dictionary_VR(keyword) == "DS":  # pydicom refuses commas
        return ascii_text(element.value).split("\\")
    value = holder.get(keyword)
    return (
        []
        if value is None
        else [str(value)]
        if isinstance(value, str | float | int)
        else list(map(str, value))
    )


def frame_numbers(dataset: Dataset, number: int, group: str, keyword: str) -> Vector:
    texts = frame_texts(dataset, number, group, keyword)
    return tuple(float(text.replace(",", ".")) for text in texts if text.strip())


def _is_blank(start: bytes) -> bool:
    """Whether a file may be DICOM that was wiped, or cut off before the end of its mark."""
    return start.strip(b"\0") in (b"", b"D", b"DI", b"DIC")


def _read_frames(file: File, data: bytes, opener: Opener) -> list[Frame]:
    storage_class, syntax, values, end = pick_elements(data, _WANTED, _AFTER_WANTED)
    if storage_class == MediaStorageDirectoryStorage:
        return []
    if end is None and len(data) < file.size:
        _, syntax, values, end = pick_elements(
            opener.read(file, min(file.size, 2**24)), _WANTED, _AFTER_WANTED
        )
    tags = _decode(tuple(map(values.get, _SHARED_TAGS)), syntax == ExplicitVRBigEndian)
    if not (tags.series or (tags.modality and tags.pixel_bytes)):
        if storage_class and not _CT_CLASS.fullmatch(storage_class):
            return []
        raise EOFError
    lacks_pixels = _is_plain(syntax) and file.size < (end or 0) + tags.pixel_bytes
    is_cut = end is None or (lacks_pixels and not _COMPRESSED_PIXELS.search(data))
    frame = _frame(file, tags, values, syntax, is_cut and tags.modality == "CT")
    is_enhanced = tags.modality == "CT" and tags.frame_count > 1
    if is_enhanced and not frame.truncated and file.size <= MAX_DICOM_FILE_BYTES:
        return list(_enhanced_frames(frame, tags, opener))
    return [frame]


def _frame(file: File, tags: Tags, values: dict[int, bytes], syntax: str, truncated: bool) -> Frame:
    raw = {keyword: values[tag] for keyword, tag in zip(_OWN, _OWN_TAGS, strict=True) if tag in values}
    order = ">" if syntax == ExplicitVRBigEndian else "<"
    numbers = {
        keyword: _single_number(keyword, value, order) for keyword, value in raw.items() if keyword in _SINGLE
    }
    return Frame(
        file,
        tags,
        uid=zlib.crc32(raw.get("SOPInstanceUID", b"")),
        instance=int(numbers.get("InstanceNumber") or 0),
        acquisition=int(numbers.get("AcquisitionNumber") or 0),
        time=numbers.get("AcquisitionTime") or 0,
        position=_numbers(raw.get("ImagePositionPatient", b""), 3),
        truncated=truncated,
        phase=_phase(tuple(map(numbers.get, PHASE_TAGS))),
        ctdivol_mgy=numbers.get("CTDIvol"),
        exposure_mas=numbers.get("Exposure"),
    )


def _phase(values: tuple[float | None, ...]) -> tuple[float | None, ...]:
    return () if values.count(None) == len(values) else values


def _single_number(keyword: str, value: bytes, order: str) -> float | None:
    if keyword not in _BINARY_FORMATS:
        return _number(value.replace(b":", b""))  # old files write times as HH:MM:SS
    layout = order + _BINARY_FORMATS[keyword]
    number = struct.unpack(layout, value)[0] if len(value) == struct.calcsize(layout) else math.nan
    return number if math.isfinite(number) else None


@lru_cache(maxsize=4096)
def _decode(values: tuple[bytes | None, ...], big_endian: bool) -> Tags:
    raw = {keyword: value or b"" for keyword, value in zip(_SHARED, values, strict=True)}
    encodings = convert_encodings(ascii_text(raw["SpecificCharacterSet"]).split("\\"))

    def text(keyword: str) -> str:
        return decode_bytes(raw[keyword], encodings, {0x5E, 0x3D}).strip(" \0")

    rows, columns, bits = (
        int.from_bytes(raw[keyword][:2], "big" if big_endian else "little")
        for keyword in ("Rows", "Columns", "BitsAllocated")
    )
    frame_count = _integer(raw["NumberOfFrames"]) or 1
    identity = text("PatientName"), text("PatientBirthDate"), text("AccessionNumber")
    return Tags(
        patient_id=text("PatientID"),
        id_is_personal=is_personal_id(text("PatientID"), *identity),
        study=text("StudyInstanceUID"),
        series=text("SeriesInstanceUID"),
        frame_of_reference=text("FrameOfReferenceUID"),
        date=re.sub(r"\D", "", text("StudyDate")),
        number=_integer(raw["SeriesNumber"]),
        modality=text("Modality").upper() or ("CT" if _CT_CLASS.fullmatch(text("SOPClassUID")) else ""),
        image_type=tuple(part.strip() for part in text("ImageType").upper().split("\\")),
        description=text("SeriesDescription"),
        body_part=text("BodyPartExamined"),
        contrast=text("ContrastBolusAgent").upper() not in ("", "NONE", "NO", "0"),
        patient_position=text("PatientPosition").upper(),
        rescale_type=text("RescaleType").upper(),
        lossy=text("LossyImageCompression") == "01",
        manufacturer=text("Manufacturer"),
        scanner=text("ManufacturerModelName"),
        kernel=text("ConvolutionKernel").replace("\\", " "),
        thickness_mm=_number(raw["SliceThickness"]),
        kvp=_number(raw["KVP"]),
        shape=(rows, columns),
        pixel_mm=_numbers(raw["PixelSpacing"], 2),
        orientation=_numbers(raw["ImageOrientationPatient"], 6),
        frame_count=frame_count,
        pixel_bytes=frame_count * rows * columns * bits // 8,
        secrets=secrets_of(*identity),
    )


def _enhanced_frames(whole: Frame, tags: Tags, opener: Opener) -> Iterator[Frame]:
    """A multi-frame file keeps each frame's geometry in functional groups."""
    dataset = dcmread(
        BytesIO(opener.read(whole.file, min(whole.file.size, 2**26))), force=True, stop_before_pixels=True
    )
    if len(dataset.get("PerFrameFunctionalGroupsSequence", ())) != tags.frame_count:
        yield whole._replace(position=None)
        return
    variants: dict[tuple[Any, ...], Tags] = {}
    for number in range(tags.frame_count):

        def text(group: str, keyword: str, number: int = number) -> bytes:
            return "\\".join(frame_texts(dataset, number, group, keyword)).encode()

        own: dict[str, Any] = {
            "orientation": _numbers(text("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
            "pixel_mm": _numbers(text("PixelMeasuresSequence", "PixelSpacing"), 2),
            "thickness_mm": _number(text("PixelMeasuresSequence", "SliceThickness")),
            "kernel": text("CTReconstructionSequence", "ConvolutionKernel").decode().replace("\\", " "),
            "kvp": _number(text("CTXRayDetailsSequence", "KVP")),
            "rescale_type": text("PixelValueTransformationSequence", "RescaleType").decode().upper(),
            "contrast": tags.contrast or bool(dataset.get("ContrastBolusAgentSequence")),
        }
        yield whole._replace(
            tags=variants.setdefault(tuple(own.values()), replace(tags, **own)),
            number=number,
            acquisition=_integer(text("FrameContentSequence", "FrameAcquisitionNumber")) or whole.acquisition,
            position=_numbers(text("PlanePositionSequence", "ImagePositionPatient"), 3),
            phase=_phase(tuple(_number(text(group, keyword)) for keyword, group in PHASE_TAGS.items())),
            ctdivol_mgy=_number(text("CTExposureSequence", "CTDIvol")),
            exposure_mas=_number(text("CTExposureSequence", "ExposureInmAs")) or whole.exposure_mas,
        )


@lru_cache(maxsize=64)
def _is_plain(syntax: str) -> bool:
    return not syntax or (
        UID(syntax).is_transfer_syntax and not (UID(syntax).is_compressed or UID(syntax).is_deflated)
    )


def _numbers(value: bytes, count: int) -> Vector | None:
    try:
        numbers = tuple(map(float, value.rstrip(b" \0").replace(b",", b".").split(b"\\")))
    except ValueError:
        return None
    return numbers if len(numbers) == count and math.isfinite(sum(numbers)) else None


def _number(value: bytes) -> float | None:
    numbers = _numbers(value, 1)
    return numbers[0] if numbers else None


def _integer(value: bytes) -> int | None:
    number = _number(value)
    return None if number is None else int(number)
