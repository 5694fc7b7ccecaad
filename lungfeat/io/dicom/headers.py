"""The few facts of a DICOM header that grouping and choosing need, read without building a dataset."""

import math
import re
import struct
import zlib
from functools import lru_cache

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.uid import UID, ExplicitVRBigEndian, MediaStorageDirectoryStorage

from lungfeat.io.dicom.elements import (
    WrongSyntaxError,
    ascii_text,
    parse_integer,
    parse_number,
    parse_numbers,
    pick_elements,
)
from lungfeat.io.dicom.frames import PHASE_TAGS, Frame, Phase, Tags, phase_of
from lungfeat.io.dicom.multiframe import enhanced_frames
from lungfeat.io.files import File, Opener
from lungfeat.io.limits import MAX_DICOM_FILE_BYTES
from lungfeat.io.names import is_personal_id, secrets_of

_SHARED = (
    *("SpecificCharacterSet", "ImageType", "SOPClassUID", "StudyDate", "AccessionNumber", "Modality"),
    *("Manufacturer", "SeriesDescription", "ManufacturerModelName", "PatientName", "PatientID"),
    *("PatientBirthDate", "ContrastBolusAgent", "BodyPartExamined", "SliceThickness", "KVP"),
    *("ConvolutionKernel", "PatientPosition", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber"),
    *("ImageOrientationPatient", "FrameOfReferenceUID", "NumberOfFrames", "Rows", "Columns", "PixelSpacing"),
    *("BitsAllocated", "RescaleType", "LossyImageCompression"),
)
_OWN = ("SOPInstanceUID", "InstanceNumber", "AcquisitionNumber", "AcquisitionTime", "ImagePositionPatient")
_SHARED_TAGS, _OWN_TAGS, _PHASE_AND_DOSE_TAGS = (
    [tag_for_keyword(keyword) or 0 for keyword in keywords]
    for keywords in (_SHARED, _OWN, (*PHASE_TAGS, "CTDIvol", "Exposure"))
)
_WANTED = frozenset(_SHARED_TAGS + _OWN_TAGS + _PHASE_AND_DOSE_TAGS)
_BINARY_FORMATS = {"FD": "d", "FL": "f", "UL": "L"}
_AFTER_WANTED = 0x00290000
_FIRST_READ_BYTES = 2**14
_COMPRESSED_PIXELS = re.compile(rb"\xe0\x7f\x10\x00(O[BW]\0\0)?\xff{4}")  # PixelData of undefined length
_CT_CLASS = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.2(\.[12])?")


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
    except WrongSyntaxError:
        return [Frame(file, None, truncated=True, has_wrong_syntax=True)]
    except Exception:  # pydicom, zlib and zipfile each have their own
        pass
    return [Frame(file, None, truncated=is_dicom)]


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
        return list(enhanced_frames(frame, tags, opener))
    return [frame]


def _frame(file: File, tags: Tags, values: dict[int, bytes], syntax: str, truncated: bool) -> Frame:
    uid, instance, acquisition, time, position = (values.get(tag, b"") for tag in _OWN_TAGS)
    return Frame(
        file,
        tags,
        0,
        zlib.crc32(uid),
        parse_integer(instance) or 0,
        parse_integer(acquisition) or 0,
        parse_number(time.replace(b":", b"")) or 0,  # old files write times as HH:MM:SS
        parse_numbers(position, 3),
        truncated,
        *_phase_and_dose(tuple(map(values.get, _PHASE_AND_DOSE_TAGS)), syntax == ExplicitVRBigEndian),
    )


@lru_cache(maxsize=4096)
def _phase_and_dose(
    values: tuple[bytes | None, ...], big_endian: bool
) -> tuple[Phase, float | None, float | None]:
    *phase, ctdivol_mgy, exposure_mas = (
        _single_number(tag, value or b"", big_endian)
        for tag, value in zip(_PHASE_AND_DOSE_TAGS, values, strict=True)
    )
    return phase_of(phase), ctdivol_mgy, exposure_mas


def _single_number(tag: int, value: bytes, big_endian: bool) -> float | None:
    if (code := _BINARY_FORMATS.get(dictionary_VR(tag))) is None:
        return parse_number(value)
    layout = (">" if big_endian else "<") + code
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
    frame_count = parse_integer(raw["NumberOfFrames"]) or 1
    identity = text("PatientName"), text("PatientBirthDate"), text("AccessionNumber")
    return Tags(
        patient_id=text("PatientID"),
        id_is_personal=is_personal_id(text("PatientID"), *identity),
        study=text("StudyInstanceUID"),
        series=text("SeriesInstanceUID"),
        frame_of_reference=text("FrameOfReferenceUID"),
        date=re.sub(r"\D", "", text("StudyDate")),
        number=parse_integer(raw["SeriesNumber"]),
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
        thickness_mm=parse_number(raw["SliceThickness"]),
        kvp=parse_number(raw["KVP"]),
        shape=(rows, columns),
        pixel_mm=parse_numbers(raw["PixelSpacing"], 2),
        orientation=parse_numbers(raw["ImageOrientationPatient"], 6),
        frame_count=frame_count,
        pixel_bytes=frame_count * rows * columns * bits // 8,
        secrets=secrets_of(*identity),
    )


@lru_cache(maxsize=64)
def _is_plain(syntax: str) -> bool:
    return not syntax or (
        UID(syntax).is_transfer_syntax and not (UID(syntax).is_compressed or UID(syntax).is_deflated)
    )
