"""Everything that an input holds, and which of it becomes a case under which ID."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from lungfeat.identifiers import IdSource, colliding, patient_key, safe_id, short_hash
from lungfeat.io.files import Listing, list_files
from lungfeat.io.kinds import holds_labels
from lungfeat.io.volumes import volume_suffix
from lungfeat.options.scans import ReadingOptions

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack
    from lungfeat.io.dicom.structure_sets import StructureSet


@dataclass
class Candidate:
    """A volume file, a DICOM stack, a manifest's row, or something that could not be opened."""

    image: Path
    scan_id: str
    chosen: bool
    reason: str
    stack: "Stack | None" = None
    problem: str = ""  # known without reading; a candidate that has one costs a failed row even if not chosen
    structure_sets: "list[StructureSet]" = field(default_factory=list)  # those that were drawn on it
    # The rest comes from a manifest.
    row: int | None = None
    mask: Path | None = None
    label: str = ""
    channel: int | None = None
    patient: str = ""
    stated_date: str = ""
    stated: dict[str, str] = field(default_factory=dict)

    @property
    def date(self) -> str:
        """As YYYY-MM-DD, or ""."""
        if self.stack and not self.stated_date:
            with suppress(ValueError):
                return date.fromisoformat(self.stack.tags.date).isoformat()
        return self.stated_date


def take_inventory(root: Path, reading: ReadingOptions) -> list[Candidate]:
    """List a scan or a folder of scans. IDs may still collide."""
    if root.name.upper() == "DICOMDIR":
        root = root.parent
    listing, id_from = list_files(root), reading.id_from or "patient"
    found = [_volume_candidate(path, root, id_from) for path in listing.volumes]
    if any(listing.folders):
        found += _dicom_candidates(root, listing, id_from, bool(reading.interpolate_gaps))
    attach_structure_sets(found, [each.stack for each in found if each.stack])
    return found + [_closed_candidate(path, problem, root, id_from) for path, problem in listing.closed]


def attach_structure_sets(candidates: list[Candidate], stacks: list["Stack"]) -> None:
    """Give each scan the RTSTRUCT and SEG files among `stacks` that were drawn on it."""
    if not any(stack.tags.modality in ("RTSTRUCT", "SEG") for stack in stacks):
        return
    from lungfeat.io.dicom.structure_sets import structure_sets

    found = structure_sets(stacks)
    for each in candidates:
        each.structure_sets = [one for one in found if each.stack is one.stack or each.stack in one.drawn_on]


def file_id(path: Path) -> str:
    return safe_id(path.name[: -len(volume_suffix(path))]) or "scan"


def stack_id(stack: "Stack", with_date: bool) -> str:
    """The PatientID, or its key if it holds a name or a birth date. Without one, a hash of the study's UID."""
    tags = stack.tags
    if not tags.patient_id:
        return f"study-{short_hash(tags.study or tags.series)}"
    patient = patient_key(tags.patient_id) if tags.id_is_personal else tags.patient_id
    return safe_id(f"{patient}_{tags.date}" if with_date and tags.date else patient)


def folder_id(path: Path, root: Path) -> str:
    """The name of the folder or archive directly under `root` that holds `path`; else `root`'s own."""
    parts = path.relative_to(root).parts
    top = root / parts[0] if parts else root
    if top.suffix.lower() == ".zip" and top.is_file():
        return safe_id(top.stem)
    return safe_id((top if top.is_dir() else top.parent).name) or "scan"


def make_ids_unique(candidates: list[Candidate]) -> None:
    """Extend the IDs that chosen candidates share: by the date, then by a hash of the study or the path."""
    shared = colliding(each.scan_id for each in candidates if each.chosen)
    for each in candidates:
        if each.stack and each.scan_id in shared and each.stack.tags.date:
            each.scan_id = safe_id(f"{each.scan_id}_{each.stack.tags.date}")
    _separate(candidates)


def _separate(candidates: list[Candidate]) -> None:
    shared = colliding(each.scan_id for each in candidates if each.chosen)
    for each in candidates:
        if each.scan_id in shared:
            own = repr(each.stack.study) if each.stack else str(each.image)
            each.scan_id = safe_id(f"{each.scan_id}_{short_hash(own)}")


def _volume_candidate(path: Path, root: Path, id_from: IdSource) -> Candidate:
    scan_id = folder_id(path, root) if id_from == "folder" else file_id(path)
    if path != root and holds_labels(path):
        return Candidate(path, scan_id, False, "a mask")
    return Candidate(path, scan_id, True, "a volume file")


def _dicom_candidates(
    root: Path, listing: Listing, id_from: IdSource, interpolate_gaps: bool
) -> list[Candidate]:
    from lungfeat.io.dicom.grouping import grouped
    from lungfeat.io.dicom.series import orphan_problem, stacks_under

    stacks, orphans = stacks_under(root, listing)

    def name(stack: "Stack") -> str:
        if id_from != "folder":
            return stack_id(stack, id_from == "patient-date")
        return folder_id(root if root.is_file() else Path(stack.frames[0].file.path), root)

    # With IDs from folders, one study in two folders is two cases: anonymisers may give all the same UIDs.
    patients = grouped(stacks, name if id_from == "folder" else lambda stack: stack_id(stack, False)).values()
    candidates = [
        Candidate(root, name(stack), chosen, reason, stack, problem=problem)
        for patient in patients
        for stack, chosen, reason, problem in _judge_patient(patient, interpolate_gaps)
    ]
    if id_from == "patient-date":
        _separate(candidates)
    return candidates + [
        _closed_candidate(Path(frames[0].file.path), orphan_problem(frames, stacks), root, "patient")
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


def _closed_candidate(path: Path, problem: str, root: Path, id_from: IdSource) -> Candidate:
    """Archives are named after patients as often as folders are, so their names are no IDs either."""
    anonymous = f"unreadable-{short_hash(os.path.relpath(path, root) + problem)}"
    return Candidate(
        path,
        folder_id(path, root) if id_from == "folder" else anonymous,
        False,
        "unreadable",
        problem=problem,
    )
