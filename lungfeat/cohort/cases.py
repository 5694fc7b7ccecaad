"""From what a user passes as INPUT to a list of cases."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from lungfeat.cohort.inventory import Entry, take_inventory
from lungfeat.cohort.manifests import is_manifest, read_manifest
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import IdSource, colliding
from lungfeat.io.sources import ScanSource, path_stamp

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case(ScanSource):
    """One scan, with the user's mask if there is one."""

    case_id: str
    mask: Path | None = None

    def fingerprint(self) -> str:
        """Text that changes when the scan's or the mask's files do, and not when they are moved."""
        stamps = f"{self.stamp()}\n{self.mask and path_stamp(self.mask)}"
        return hashlib.sha256(stamps.encode(errors="replace")).hexdigest()

    def to_json(self) -> dict[str, Any]:
        """The case with its paths, which may hold a patient's name."""
        paths = {"image": str(self.image), "mask": self.mask and str(self.mask)}
        return {
            name: getattr(self, name) for name in ("case_id", "series", "interpolate_gaps", "problem")
        } | paths

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Case":
        paths: dict[str, Any] = {name: Path(data[name]) for name in ("image", "mask") if data[name]}
        return cls(**data | paths)


def find_cases(
    source: str | os.PathLike[str], *, id_from: IdSource = "patient", interpolate_gaps: bool = False
) -> list[Case]:
    """The cases of a scan, a folder of scans or a manifest. A broken scan is a case that fails on reading.

    Parameters
    ----------
    id_from
        What names a case that no manifest names: the DICOM PatientID or the file's stem ("patient"), the
        same with the study's date ("patient-date"), or the folder directly under `source` ("folder").
    interpolate_gaps
        Fill in missing DICOM slices, and flag the case, instead of refusing it.
    """
    entries = find_entries(source, id_from, interpolate_gaps)
    cases = [
        Case(
            e.case_id,
            e.mask,
            image=e.image,
            series=e.stack.key if e.stack else "",
            interpolate_gaps=interpolate_gaps,
            problem=e.problem,
            stack=e.stack,
        )
        for e in entries
        if e.chosen or e.problem
    ]
    if not cases:
        reasons = "; ".join(sorted({entry.reason for entry in entries}))
        raise LungfeatError(
            f"The input holds no chest CT (found: {reasons}). `lungfeat inspect` lists what it holds."
        )
    _check_ids(cases, is_manifest(Path(source)))
    _report(entries)
    return cases


def find_entries(source: str | os.PathLike[str], id_from: IdSource, interpolate_gaps: bool) -> list[Entry]:
    """All that `source` holds, chosen or not."""
    if id_from not in get_args(IdSource):
        raise LungfeatError(f"--id-from is {id_from!r}, but must be one of: {', '.join(get_args(IdSource))}.")
    root = Path(os.path.abspath(source))  # noqa: PTH100 (resolve() would rename a linked file)
    if not root.exists():
        raise LungfeatError(f"The input {os.fspath(source)} does not exist.")
    if is_manifest(root):
        if entries := read_manifest(root, id_from, interpolate_gaps):
            return entries
        raise LungfeatError(
            f"The manifest {root.name} has no chosen row. Give it a row per scan, under Image."
        )
    if entries := take_inventory(root, id_from, interpolate_gaps):
        return entries
    raise LungfeatError(
        "No scan was found in the input. Give a DICOM folder or zip, a .nii, .nii.gz, .nrrd, .nhdr, "
        ".mha or .mhd file, a folder of these, or a manifest with an Image column."
    )


def _check_ids(cases: list[Case], from_manifest: bool) -> None:
    shared = sorted(colliding(case.case_id for case in cases))
    if not shared:
        return
    remedy = (
        "Give each chosen row of the manifest its own ID."
        if from_manifest
        else "Use --id-from patient-date for several studies of a patient, "
        "or --id-from folder to name cases after their folders; or run `lungfeat inspect`, "
        "and set ID and Chosen in its table."
    )
    more = f" and {len(shared) - 5} more" if len(shared) > 5 else ""
    raise LungfeatError(f"Several scans have the same case ID: {', '.join(shared[:5])}{more}. {remedy}")


def _report(entries: list[Entry]) -> None:
    series = [entry for entry in entries if entry.stack]
    chosen = [entry for entry in series if entry.chosen]
    if len(chosen) < len(series):
        logger.info("Chose %d of %d DICOM series; `lungfeat inspect` says why.", len(chosen), len(series))
    if second_best := sorted({entry.case_id for entry in series if entry.reason == "faulty"}):
        logger.warning("A faulty series was passed over for another in: %s.", ", ".join(second_best))
    if nameless := sum(
        e.case_id.startswith("study-") and not (e.stack and e.stack.tags.patient_id) for e in chosen
    ):
        logger.warning(
            "%d studies have no PatientID. To join them to a table, use --id-from folder.", nameless
        )
    if masks := sum(entry.reason == "a mask" for entry in entries):
        logger.info("Left out %d mask files. To use them, name them in a manifest's Mask column.", masks)
