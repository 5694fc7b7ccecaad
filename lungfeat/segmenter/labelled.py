"""Checking a user's scans and masks before training, and splitting them by patient."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from lungfeat.errors import LungfeatError, MaskError, ScanError
from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.progress import track
from lungfeat.scan import LEFT, LOBES, RIGHT, Mask, Scan, Scheme, bounding_box
from lungfeat.segmenter.checks.faults import SOLID_ABOVE_HU
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.quality import assess

if TYPE_CHECKING:
    from lungfeat.cohort.cases import Case

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.2
MOST_LABELS = 32
SHOWN_PROBLEMS = 10


@dataclass(frozen=True)
class Labelled:
    """A case that reads, with what the checks found."""

    case: Case
    scheme: Scheme
    labels: tuple[int, ...]
    solid: bool
    flags: tuple[str, ...]
    scan_hash: str
    mask_hash: str
    why_not_lungs: str = ""


def read_pair(case: Case, scheme: Scheme | None) -> tuple[Scan, Mask]:
    if case.mask is None:
        raise MaskError("It has no mask. Fill in its Mask cell, or delete the row.")
    scan = read_scan(case)
    return scan, read_mask(case.mask, scan, scheme=scheme)


def check_cases(cases: list[Case], scheme: Scheme | None) -> list[Labelled]:
    """Read every case, and name all that cannot be used in one error."""
    checked, problems = [], []
    for case in track(cases, "Checking"):
        try:
            checked.append(_check(case, scheme))
        except ScanError as error:
            problems.append(f"{case.case_id}: {error}")
    _refuse(problems or _disagreements(checked))
    return checked


def common_convention(checked: list[Labelled]) -> Convention:
    scheme = checked[0].scheme
    found = tuple(sorted({label for each in checked for label in each.labels}))
    if len(found) > MOST_LABELS:
        raise LungfeatError(
            f"The masks hold {len(found)} labels, above the limit of {MOST_LABELS}. Merge some."
        )
    labels = {"sides": (RIGHT, LEFT), "lobes": tuple(LOBES), "region": found}[scheme]
    return Convention(scheme, labels, solid=bool(np.mean([each.solid for each in checked]) >= 0.5))


def held_out_ids(checked: list[Labelled], patients: Mapping[str, str], seed: int) -> set[str]:
    """The cases of a fifth of the patients. A shared name, DICOM PatientID or scan makes one patient."""
    groups: list[tuple[set[str], set[str]]] = []  # what marks a patient, and that patient's cases
    for each in sorted(checked, key=lambda each: each.case.case_id):
        case = each.case
        names = [each.scan_hash, patients.get(case.case_id), case.stack and case.stack.tags.patient_id]
        marks, members = {name for name in names if name}, {case.case_id}
        for group in [group for group in groups if group[0] & marks]:
            groups.remove(group)
            marks, members = marks | group[0], members | group[1]
        groups.append((marks, members))
    if len(groups) < 2:
        raise LungfeatError(
            "Fine-tuning needs at least two patients, one to learn from and one to check on, "
            f"but the {len(checked)} cases given are of one. Add corrected masks of other patients."
        )
    order = np.random.default_rng(seed).permutation(len(groups))
    return {case_id for i in order[: max(1, round(HELD_OUT_SHARE * len(groups)))] for case_id in groups[i][1]}


def _check(case: Case, scheme: Scheme | None) -> Labelled:
    why_not_lungs = ""
    try:
        scan, mask = read_pair(case, scheme)
    except MaskError as error:
        if scheme:
            raise
        why_not_lungs = str(error)
        scan, mask = read_pair(case, "region")
    labels = tuple(int(label) for label in np.unique(mask.labels[mask.labels > 0]))
    flags = tuple(flag for flag in assess(scan, mask).flags if flag != "thick_slices")
    scan_hash, mask_hash = (
        hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in (scan.hu, mask.labels)
    )
    return Labelled(
        case, mask.scheme, labels, _is_solid(scan, mask), flags, scan_hash, mask_hash, why_not_lungs
    )


def _is_solid(scan: Scan, mask: Mask) -> bool:
    """Whether the mask takes in the vessels that it surrounds, judged on its middle slices."""
    box = bounding_box(mask.labels)
    shares = []
    for z in np.linspace(box[0].start, box[0].stop - 1, 12).astype(int)[4:-2]:
        inside = mask.labels[z][box[1:]] > 0
        dense = ndimage.binary_erosion(ndimage.binary_fill_holes(inside), iterations=3)
        dense &= scan.hu[z][box[1:]] > SOLID_ABOVE_HU
        shares += [inside[dense].mean()] if dense.any() else []
    return not shares or bool(np.median(shares) > 0.25)


def _disagreements(checked: list[Labelled]) -> list[str]:
    """Masks that are not lungs are taken as they are only if all agree on their labels."""
    if any(each.why_not_lungs for each in checked):
        if len({(each.scheme, each.labels) for each in checked}) == 1:
            logger.warning(
                "The masks are not two lungs or five lobes, so their labels are learnt as they are."
            )
            return []
        hint = "To learn these labels as they are, pass --scheme region."
        return [f"{each.case.case_id}: {each.why_not_lungs} {hint}" for each in checked if each.why_not_lungs]
    if len({each.scheme for each in checked}) > 1:
        return [
            f"{each.case.case_id}: its mask has sides, but others have lobes. Give all the same kind."
            for each in checked
            if each.scheme == "sides"
        ]
    return []


def _refuse(problems: Iterable[str]) -> None:
    if lines := list(problems):
        more = [f"... and {len(lines) - SHOWN_PROBLEMS} more"] if len(lines) > SHOWN_PROBLEMS else []
        raise LungfeatError(
            "\n  ".join(["Nothing was trained. Mend these first:", *lines[:SHOWN_PROBLEMS], *more])
        )
