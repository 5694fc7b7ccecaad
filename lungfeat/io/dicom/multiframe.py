"""Multi-frame files, which keep what differs between frames in functional groups."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

from pydicom import Dataset, dcmread
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement

from lungfeat.io.dicom.elements import ascii_text, parse_integer, parse_number, parse_numbers
from lungfeat.io.dicom.frames import PHASE_TAGS, Frame, Tags, Vector, phase_of
from lungfeat.io.files import Opener


def enhanced_frames(whole: Frame, tags: Tags, opener: Opener) -> Iterator[Frame]:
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
            "orientation": parse_numbers(text("PlaneOrientationSequence", "ImageOrientationPatient"), 6),
            "pixel_mm": parse_numbers(text("PixelMeasuresSequence", "PixelSpacing"), 2),
            "thickness_mm": parse_number(text("PixelMeasuresSequence", "SliceThickness")),
            "kernel": text("CTReconstructionSequence", "ConvolutionKernel").decode().replace("\\", " "),
            "kvp": parse_number(text("CTXRayDetailsSequence", "KVP")),
            "rescale_type": text("PixelValueTransformationSequence", "RescaleType").decode().upper(),
            "contrast": tags.contrast or bool(dataset.get("ContrastBolusAgentSequence")),
        }
        yield whole._replace(
            tags=variants.setdefault(tuple(own.values()), replace(tags, **own)),
            number=number,
            acquisition=parse_integer(text("FrameContentSequence", "FrameAcquisitionNumber"))
            or whole.acquisition,
            position=parse_numbers(text("PlanePositionSequence", "ImagePositionPatient"), 3),
            phase=phase_of([parse_number(text(group, keyword)) for keyword, group in PHASE_TAGS.items()]),
            ctdivol_mgy=parse_number(text("CTExposureSequence", "CTDIvol")),
            exposure_mas=parse_number(text("CTExposureSequence", "ExposureInmAs")) or whole.exposure_mas,
        )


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
    if value is None:
        return []
    return [str(value)] if isinstance(value, str | float | int) else list(map(str, value))


def frame_numbers(dataset: Dataset, number: int, group: str, keyword: str) -> Vector:
    texts = frame_texts(dataset, number, group, keyword)
    return tuple(float(text.replace(",", ".")) for text in texts if text.strip())
