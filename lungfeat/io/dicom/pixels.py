"""Decoding slices to Hounsfield units."""

import math
import os
import tempfile
import warnings
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, dcmread
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.tag import Tag
from pydicom.uid import UID, CTImageStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from lungfeat.errors import ScanError
from lungfeat.io.dicom.frames import Frame
from lungfeat.io.dicom.multiframe import frame_numbers
from lungfeat.io.files import File, Opener
from lungfeat.io.hounsfield import PADDING_HU, rescale
from lungfeat.io.limits import MAX_DICOM_FILE_BYTES, check_size
from lungfeat.io.names import named, redact
from lungfeat.io.volumes import reading
from lungfeat.scan import AIR_HU

_LAYOUT = (
    *("SamplesPerPixel", "PhotometricInterpretation", "Rows", "Columns", "BitsAllocated", "BitsStored"),
    *("HighBit", "PixelRepresentation"),
)
_SCALE = ("RescaleSlope", "RescaleIntercept", "PixelPaddingValue")
_FRAMES = ("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_PIXEL_TAGS = [Tag(keyword) for keyword in (*_LAYOUT, *_SCALE, *_FRAMES, "PixelData")]
_ITEM = b"\xfe\xff\x00\xe0"  # with which compressed pixel data begins
_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"  # newer than pydicom 3.0
_HIGHEST_PLAIN_HU = 3071  # the top of the 12-bit scale


class PixelReader(Opener):
    """Reads slices one by one, keeping a multi-frame file open in between."""

    def __init__(self) -> None:
        super().__init__()
        self._file: File | None = None
        self._dataset = Dataset()

    def hounsfield(self, frame: Frame, out: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        assert frame.tags is not None
        name = named("The DICOM file", redact(frame.file.name, frame.tags.secrets))
        check_size((frame.tags.frame_count, *frame.tags.shape), name)
        check_file_size(frame.file.size, name)
        out = np.empty(frame.tags.shape, np.float32) if out is None else out
        with reading(name), warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values
            if frame.file != self._file:
                self._dataset = dcmread(BytesIO(self.read(frame.file)), force=True, specific_tags=_PIXEL_TAGS)
                self._file = frame.file
            _to_hounsfield(stored_values(self._dataset, frame.number, name), self._dataset, frame.number, out)
        return out


def check_file_size(size: int, name: str) -> None:
    if size > MAX_DICOM_FILE_BYTES:
        raise ScanError(
            f"{name} takes {size / 2**30:.1f} GiB, above the limit of {MAX_DICOM_FILE_BYTES // 2**30} GiB "
            "for one DICOM file. Export it again, as one file per slice."
        )


def stored_values(dataset: Dataset, number: int, name: str) -> NDArray:
    """One frame's pixels before rescaling."""
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise ScanError(f"{name} is a colour picture, not CT data. Export the original series.")
    syntax = _true_syntax(dataset, name)
    if syntax == _DEFLATED_FRAMES:
        return _inflate(dataset, number)
    if not syntax.is_transfer_syntax:
        raise _undecodable(name, "a private compression")
    if not syntax.is_compressed:
        return get_decoder(syntax).as_array(dataset, index=number, raw=True)[0]
    if dataset.BitsAllocated == 1:  # codecs give each such pixel a byte
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 8, 8, 7
    try:
        if (decoder := get_decoder(syntax)).is_available:
            return decoder.as_array(dataset, index=number, raw=True)[0]
        return _decode_with_simpleitk(dataset, number, syntax)
    except (RuntimeError, NotImplementedError):
        raise _undecodable(name, syntax.name) from None


def _true_syntax(dataset: Dataset, name: str) -> UID:
    """The transfer syntax, unless the pixels are stored in another way than it says."""
    syntax = dataset.file_meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
    says_compressed = not syntax.is_transfer_syntax or syntax.is_compressed
    is_compressed = dataset.PixelData.startswith(_ITEM) and dataset["PixelData"].is_undefined_length
    if is_compressed and not says_compressed:
        raise ScanError(
            f"{name} holds compressed pixels, but its transfer syntax says that they are not, and so does not "
            "name the compression. Export it again, or correct its TransferSyntaxUID."
        )
    if says_compressed and not dataset.PixelData.startswith(_ITEM):
        syntax = ExplicitVRLittleEndian
    dataset.file_meta.TransferSyntaxUID = syntax
    return syntax


def _compressed_frame(dataset: Dataset, number: int) -> bytes:
    return get_frame(dataset.PixelData, number, number_of_frames=int(dataset.get("NumberOfFrames") or 1))


def _inflate(dataset: Dataset, number: int) -> NDArray:
    size = math.ceil(dataset.Rows * dataset.Columns * dataset.BitsAllocated / 8)
    data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(_compressed_frame(dataset, number), size)
    options = as_pixel_options(dataset, number_of_frames=1, pixel_keyword="PixelData")
    return get_decoder(ExplicitVRLittleEndian).as_array(data, raw=True, **options)[0]


def _decode_with_simpleitk(dataset: Dataset, number: int, syntax: UID) -> NDArray:
    """For JPEG Lossless and JPEG-LS, which pydicom decodes only with further libraries.

    SimpleITK reads only from disk, so it gets a file of pixels alone.
    """
    import SimpleITK

    bare = Dataset({dataset[keyword].tag: dataset[keyword] for keyword in _LAYOUT if keyword in dataset})
    bare.PhotometricInterpretation = "MONOCHROME2"  # or ITK would invert the values
    bare.SOPClassUID, bare.SOPInstanceUID = CTImageStorage, "1.2"
    bare.PixelData = encapsulate([_compressed_frame(dataset, number)])
    bare["PixelData"].VR = "OB"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        image = SimpleITK.ReadImage(os.fspath(path), imageIO="GDCMImageIO")
    return SimpleITK.GetArrayFromImage(image).reshape(dataset.Rows, dataset.Columns)


def _undecodable(name: str, compression: str) -> ScanError:
    return ScanError(
        f"{name} has pixels ({compression}) that cannot be decoded. It may be truncated or damaged: "
        "copy it again, or export the series uncompressed."
    )


def _to_hounsfield(stored: NDArray, dataset: Dataset, number: int, out: NDArray[np.float32]) -> None:
    (slope,), (intercept,) = (
        frame_numbers(dataset, number, "PixelValueTransformationSequence", keyword) or (default,)
        for keyword, default in (("RescaleSlope", 1.0), ("RescaleIntercept", 0.0))
    )
    slope = slope or 1.0
    rescale(stored, slope, intercept, out)
    if isinstance(tagged := dataset.get("PixelPaddingValue"), int):
        padding = np.int64(tagged).astype(stored.dtype)  # often written with the wrong sign
        # Lower padding is set to air in every format. A tag that names a value of real tissue is wrong.
        value = float(padding) * slope + intercept
        if PADDING_HU < value < AIR_HU or value > _HIGHEST_PLAIN_HU:
            out[stored == padding] = PADDING_HU
