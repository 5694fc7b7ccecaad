"""Everything that an input holds, and which of it becomes a case under which ID."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lungfeat.errors import ScanError
from lungfeat.identifiers import IdSource, colliding, safe_id, short_hash
from lungfeat.io.files import Listing, list_files
from lungfeat.io.volumes import Volume, data_files, open_volume, volume_suffix

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack

_MASK_WORD = re.compile("mask|seg|label|lobe|roi|gtv", re.IGNORECASE)
_MASK_COMPRESSION = 20  # a CT packs to a half or a third
_MASK_EDGE_SHARE = 0.1  # of neighbouring pixels; noise makes most of an image's differ


@dataclass
class Entry:
    """A volume file, a DICOM stack, or something that could not be opened."""

    image: Path
    case_id: str
    chosen: bool
    reason: str
    stack: "Stack | None" = None
    mask: Path | None = None
    problem: str = ""  # known without reading; an entry that has one costs a failed row even if not chosen


def take_inventory(root: Path, id_from: IdSource, interpolate_gaps: bool) -> list[Entry]:
    """List a scan or a folder of scans. IDs may still collide."""
    if root.name.upper() == "DICOMDIR":
        root = root.parent
    listing = list_files(root)
    entries = [_volume_entry(path, root, id_from) for path in listing.volumes]
    if any(listing.folders):
        entries += _dicom_entries(root, listing, id_from, interpolate_gaps)
    entries += [_closed_entry(path, problem, root, id_from) for path, problem in listing.closed]
    return entries


def file_id(path: Path) -> str:
    return safe_id(path.name[: -len(volume_suffix(path))]) or "scan"


def stack_id(stack: "Stack", with_date: bool) -> str:
    """The PatientID; where there is none, a name that is as stable as the study's UID."""
    tags = stack.tags
    if not tags.patient_id:
        return f"study-{short_hash(tags.study or tags.series)}"
    return safe_id(f"{tags.patient_id}_{tags.date}" if with_date and tags.date else tags.patient_id)


def folder_id(path: Path, root: Path) -> str:
    """The name of the folder or archive directly under `root` that holds `path`; else `root`'s own."""
    parts = path.relative_to(root).parts
    top = root / parts[0] if parts else root
    if top.suffix.lower() == ".zip" and top.is_file():
        return safe_id(top.stem)
    return safe_id((top if top.is_dir() else top.parent).name) or "scan"


def make_ids_unique(entries: list[Entry]) -> None:
    """Extend the IDs that chosen entries share: by the date, then by a hash of the study or the path."""
    shared = colliding(entry.case_id for entry in entries if entry.chosen)
    for entry in entries:
        if entry.stack and entry.case_id in shared and entry.stack.tags.date:
            entry.case_id = safe_id(f"{entry.case_id}_{entry.stack.tags.date}")
    _separate(entries)


def _separate(entries: list[Entry]) -> None:
    shared = colliding(entry.case_id for entry in entries if entry.chosen)
    for entry in entries:
        if entry.case_id in shared:
            own = repr(entry.stack.study) if entry.stack else str(entry.image)
            entry.case_id = safe_id(f"{entry.case_id}_{short_hash(own)}")


def _volume_entry(path: Path, root: Path, id_from: IdSource) -> Entry:
    case_id = folder_id(path, root) if id_from == "folder" else file_id(path)
    if path != root and _holds_labels(path):
        return Entry(path, case_id, False, "a mask")
    return Entry(path, case_id, True, "a volume file")


def _holds_labels(path: Path) -> bool:
    """Whether a volume is a mask, from as little of it as will tell. An unreadable one counts as a scan."""
    try:
        volume = open_volume(path)
        middle, stored = volume.grid.shape[0] // 2, data_files(path)[-1].stat().st_size
        packed = stored * _MASK_COMPRESSION < math.prod(volume.grid.shape) * volume.dtype.itemsize
        if volume_suffix(path).startswith(".nii"):  # read a plane at a time, so the first is cheap
            return _plane_holds_labels(volume, 0) and (packed or _plane_holds_labels(volume, middle))
        # ITK reads a whole file or nothing, so voxels are looked at only where the signs are in doubt.
        signs = packed + (volume.dtype.itemsize == 1) + bool(_MASK_WORD.search(path.name))
        in_doubt = signs == 1 or bool(_MASK_WORD.search(path.parent.name))
        return signs >= 2 or (in_doubt and _plane_holds_labels(volume, middle))
    except ScanError:
        return False


def _plane_holds_labels(volume: Volume, index: int) -> bool:
    stored = next(islice(volume.planes(), index, None))
    low, high = sorted(
        float(value) * volume.slope + volume.intercept for value in (stored.min(), stored.max())
    )
    is_patchy = abs(low) < 0.5 and np.mean(stored[:, 1:] != stored[:, :-1]) < _MASK_EDGE_SHARE
    return bool(is_patchy or (low > -0.01 and high < 1.01))  # the latter is a probability map


def _dicom_entries(root: Path, listing: Listing, id_from: IdSource, interpolate_gaps: bool) -> list[Entry]:
    from lungfeat.io.dicom.grouping import grouped
    from lungfeat.io.dicom.series import orphan_problem, stacks_under

    stacks, orphans = stacks_under(root, listing)

    def name(stack: "Stack") -> str:
        if id_from != "folder":
            return stack_id(stack, id_from == "patient-date")
        return folder_id(root if root.is_file() else Path(stack.frames[0].file.path), root)

    # With IDs from folders, one study in two folders is two cases: anonymisers may give all the same UIDs.
    patients = grouped(stacks, name if id_from == "folder" else lambda stack: stack_id(stack, False)).values()
    entries = [
        Entry(root, name(stack), chosen, reason, stack, problem=problem)
        for patient in patients
        for stack, chosen, reason, problem in _judge_patient(patient, interpolate_gaps)
    ]
    if id_from == "patient-date":
        _separate(entries)
    return entries + [
        _closed_entry(Path(frames[0].file.path), orphan_problem(frames, stacks), root, "patient")
        for frames in orphans
    ]


def _judge_patient(stacks: list["Stack"], interpolate_gaps: bool) -> Iterator[tuple["Stack", bool, str, str]]:
    """Each stack, whether it is chosen, why, and for one stack of a patient without any CT, that problem."""
    from lungfeat.io.dicom.choice import choose, is_labelled_chest, is_labelled_neighbour, studies_of
    from lungfeat.io.dicom.series import nothing_suitable

    choices = [choose(study, interpolate_gaps) for study in studies_of(stacks)]
    chosen = [choice.chosen for choice in choices if choice.chosen]
    reasons = {stack: reason for choice in choices for stack, reason in choice.reasons.items()}
    if any(map(is_labelled_chest, chosen)):
        for stack in filter(is_labelled_neighbour, chosen):
            reasons[stack] = "labelled as another body part"
        chosen = [stack for stack in chosen if not is_labelled_neighbour(stack)]
    images = [] if chosen else [stack for stack in stacks if stack.tags.modality in ("CT", "MR", "PT")]
    for stack in sorted(stacks, key=lambda s: (s.tags.date, s.tags.study, s.tags.number or 0, s.key)):
        problem = nothing_suitable(list(reasons.values())) if stack in images[:1] else ""
        yield stack, stack in chosen, reasons[stack], problem


def _closed_entry(path: Path, problem: str, root: Path, id_from: IdSource) -> Entry:
    """Archives are named after patients as often as folders are, so their names are no IDs either."""
    anonymous = f"unreadable-{short_hash(os.path.relpath(path, root) + problem)}"
    return Entry(
        path,
        folder_id(path, root) if id_from == "folder" else anonymous,
        False,
        "unreadable",
        problem=problem,
    )
