"""From what a user passes as INPUT to a list of cases."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from lungfeat.cohort.case import Case
from lungfeat.cohort.inventory import Candidate, take_inventory
from lungfeat.cohort.manifests import is_manifest, read_manifest
from lungfeat.cohort.patients import patients_of
from lungfeat.cohort.regions import prefer_contoured, regions_of
from lungfeat.cohort.register import Register
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import colliding, few, restore_ids
from lungfeat.options.base import public
from lungfeat.options.scans import ReadingOptions

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

Input: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"


@dataclass(frozen=True)
class Cohort:
    cases: list[Case]
    declined: frozenset[str] = frozenset()  # the scan IDs whose rows in a manifest all say Chosen=no
    by_label: frozenset[str] = frozenset()  # those whose rows are all chosen and have a Label


@public
def find_cases(source: Input, *, reading: ReadingOptions) -> list[Case]:
    """List the cases that `extract` would take. A broken scan is a case that fails on reading.

    Parameters
    ----------
    source
        A scan, a folder of scans, or a manifest as a file or a DataFrame.
    """
    return read_cohort(source, reading).cases


def read_cohort(
    source: Input,
    reading: ReadingOptions,
    rois: Sequence[str] | None = (),
    channel: int | None = None,
    carry: Sequence[str] = (),
    carried: Sequence[str] = (),
    known: Register | None = None,
) -> Cohort:
    """A case for each region of each chosen scan. With None for `rois`, a case for each scan, without masks.

    The manifest must have the columns `carry`, and may have those that were `carried` before. IDs are
    spelled like those that the run has `known`.
    """
    candidates = find_candidates(source, reading, carry, carried)
    _restore_spelling(candidates, known or {})
    prefer_contoured(candidates, rois or ())
    taken = [each for each in candidates if each.chosen or each.problem]
    if not taken:
        reasons = "; ".join(sorted({each.reason for each in candidates}))
        raise LungfeatError(
            f"The input holds no chest CT (found: {reasons}). `lungfeat inspect` lists what it holds."
        )
    scans = [_case(each, patient, reading) for each, patient in zip(taken, patients_of(taken), strict=True)]
    entries = [(name, entry) for name, entry in (known or {}).items() if entry.state != "superseded"]
    divided = {entry.scan_id for name, entry in entries if name != entry.scan_id}
    if rois is None:
        cases = list({(case.case_id, case.image, case.series): case for case in scans}.values())
    else:
        cases = regions_of(scans, taken, candidates, rois, channel, divided)
        cases = _spelled_as_before(cases, known or {})
    _check_ids(cases, has_rows(source))
    _report(candidates)
    declined = {each.scan_id for each in candidates if each.row} - {each.scan_id for each in taken}
    otherwise = {each.scan_id for each in candidates if not (each.chosen and each.label)}
    return Cohort(cases, frozenset(declined), frozenset(each.scan_id for each in taken) - otherwise)


def _spelled_as_before(cases: list[Case], known: Register) -> list[Case]:
    """A region's letter case does not matter, so it must not make another case."""
    before = {(entry.scan_id, name.casefold()): name for name, entry in known.items()}
    spelled = []
    for case in cases:
        name = before.get((case.scan_id, case.case_id.casefold()))
        is_respelled = (
            name and case.roi == case.region and known[name].region.casefold() == case.region.casefold()
        )
        region = known[name].region if name else ""
        spelled.append(replace(case, case_id=str(name), roi=region, region=region) if is_respelled else case)
    return spelled


def _restore_spelling(candidates: list[Candidate], known: Register) -> None:
    """A spreadsheet saves a manifest's 0017 as 17."""
    given = {each.scan_id for each in candidates}
    rows = [each for each in candidates if each.row and each.scan_id.isdecimal()]
    scan_ids = list({entry.scan_id for entry in known.values()})
    for each, scan_id in zip(rows, restore_ids([each.scan_id for each in rows], scan_ids), strict=True):
        each.scan_id = each.scan_id if scan_id in given else scan_id


def has_rows(source: Input) -> bool:
    """Whether the input is a manifest."""
    return not isinstance(source, str | os.PathLike) or is_manifest(Path(source))


def find_candidates(
    source: Input, reading: ReadingOptions, carry: Sequence[str] = (), carried: Sequence[str] = ()
) -> list[Candidate]:
    """All that `source` holds, chosen or not."""
    if not isinstance(source, str | os.PathLike):
        return read_manifest(source, reading, carry, carried)
    root = Path(os.path.abspath(source))  # noqa: PTH100 (resolve() would rename a linked file)
    if not root.exists():
        raise LungfeatError(f"The input {os.fspath(source)} does not exist.")
    if is_manifest(root):
        return read_manifest(root, reading, carry, carried)
    if carry:
        raise LungfeatError("--carry names a column of a manifest, and the input is not a manifest.")
    if candidates := take_inventory(root, reading):
        return candidates
    raise LungfeatError(
        "No scan was found in the input. Give a DICOM folder or zip, a .nii, .nii.gz, .nrrd, .nhdr, "
        ".mha or .mhd file, a folder of these, or a manifest with an Image column."
    )


def _case(candidate: Candidate, patient: str, reading: ReadingOptions) -> Case:
    return Case(
        candidate.scan_id,
        image=candidate.image,
        series=candidate.stack.key if candidate.stack else "",
        interpolate_gaps=bool(reading.interpolate_gaps),
        problem=candidate.problem,
        stack=candidate.stack,
        scan_id=candidate.scan_id,
        patient=patient,
        scan_date=candidate.date,
        stated=candidate.stated,
    )


def _check_ids(cases: list[Case], from_manifest: bool) -> None:
    shared = colliding(case.case_id for case in cases)
    shared |= colliding(scan_id for scan_id, *_ in {(c.scan_id, c.image, c.series) for c in cases})
    if not shared:
        return
    remedy = (
        "Give each chosen row of the manifest its own ID, and tie a patient's rows together in a column Patient."
        if from_manifest
        else "Use --id-from patient-date for several studies of a patient, "
        "or --id-from folder to name cases after their folders; or run `lungfeat inspect`, "
        "and set ID and Chosen in its table."
    )
    raise LungfeatError(f"Several scans have the same case ID: {few(sorted(shared))}. {remedy}")


def _report(candidates: list[Candidate]) -> None:
    found = [each for each in candidates if each.chosen or not each.row]
    series = [(each, each.stack) for each in found if each.stack]
    chosen = [(each, stack) for each, stack in series if each.chosen]
    if len(chosen) < len(series):
        logger.info("Chose %d of %d DICOM series; `lungfeat inspect` says why.", len(chosen), len(series))
    if second_best := sorted({each.scan_id for each in found if each.reason == "faulty"}):
        logger.warning("A faulty series was passed over for another in: %s.", ", ".join(second_best))
    if nameless := sum(each.scan_id.startswith("study-") and not s.tags.patient_id for each, s in chosen):
        logger.warning(
            "%d studies have no PatientID. To join them to a table, use --id-from folder.", nameless
        )
    if masks := sum(each.reason == "a mask" for each in found):
        logger.info("Left out %d mask files. To use them, name them in a manifest's Mask column.", masks)
