"""What is known of a slice from its header."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from lungfeat.io.files import File
from lungfeat.io.names import holds_secret

T = TypeVar("T")
Vector = tuple[float, ...]
Phase = tuple[float | None, ...]  # a value for each of PHASE_TAGS; empty if the header has none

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
    phase: Phase = ()
    ctdivol_mgy: float | None = None
    exposure_mas: float | None = None
    has_wrong_syntax: bool = False  # why a file has no tags, if it is not damage


def phase_of(values: Sequence[float | None]) -> Phase:
    return tuple(values) if any(value is not None for value in values) else ()


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
