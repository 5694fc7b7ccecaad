"""Checking a user's scans and masks before training."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungfeat.errors import LungfeatError, MaskError, ScanError
from lungfeat.progress import track
from lungfeat.scan import LEFT, LOBES, RIGHT, Mask, Scan, Scheme, bounding_box
from lungfeat.segmenter.checks.faults import SOLID_ABOVE_HU
from lungfeat.segmenter.flags import CHECKS, Flag
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.quality import assess

logger = logging.getLogger(__name__)

MOST_LABELS = 32
SHOWN_PROBLEMS = 10


@dataclass(frozen=True)
class LabelledScan:
    """A scan with a person's mask. `read` takes the labels' scheme, or None to work it out."""

    case_id: str
    read: Callable[[Scheme | None], tuple[Scan, Mask]]
    patient_marks: frozenset[str] = frozenset()  # scans that share one are of one patient
    edited: bool = True  # else it is a network's mask, accepted as it was


@dataclass(frozen=True)
class CheckedCase:
    """A labelled scan that reads, with what the checks found."""

    source: LabelledScan
    read_as: Scheme | None
    scheme: Scheme
    labels: tuple[int, ...]
    solid: bool
    flags: tuple[Flag, ...]
    scan_hash: str
    mask_hash: str
    why_not_lungs: str = ""

    @property
    def case_id(self) -> str:
        return self.source.case_id

    def read(self) -> tuple[Scan, Mask]:
        return self.source.read(self.read_as)


def check_cases(sources: list[LabelledScan], scheme: Scheme | None) -> list[CheckedCase]:
    """Read every case, and name all that cannot be used in one error."""
    checked, problems = [], []
    for source in track(sources, "Checking"):
        try:
            checked.append(_check(source, scheme))
        except ScanError as error:
            problems.append(f"{source.case_id}: {error.message}")
    _refuse(problems or _disagreements(checked))
    return checked


def common_convention(checked: list[CheckedCase]) -> Convention:
    scheme = checked[0].scheme
    found = tuple(sorted({label for each in checked for label in each.labels}))
    if len(found) > MOST_LABELS:
        raise LungfeatError(
            f"The masks hold {len(found)} labels, above the limit of {MOST_LABELS}. Merge some."
        )
    labels = {"sides": (RIGHT, LEFT), "lobes": tuple(LOBES), "region": found}[scheme]
    return Convention(scheme, labels, solid=bool(np.mean([each.solid for each in checked]) >= 0.5))


def _check(source: LabelledScan, scheme: Scheme | None) -> CheckedCase:
    why_not_lungs = ""
    try:
        scan, mask = source.read(scheme)
    except MaskError as error:
        if scheme:
            raise
        why_not_lungs, scheme = error.message, "region"
        scan, mask = source.read(scheme)
    labels = tuple(int(label) for label in np.unique(mask.labels[mask.labels > 0]))
    flags = tuple(flag for flag in assess(scan, mask).findings if not CHECKS[flag.name].is_note)
    hashes = [
        hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in (scan.hu, mask.labels)
    ]
    solid = _is_solid(scan, mask)
    return CheckedCase(
        source, scheme, mask.scheme or "region", labels, solid, flags, hashes[0], hashes[1], why_not_lungs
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


def _disagreements(checked: list[CheckedCase]) -> list[str]:
    """Masks that are not lungs are taken as they are only if all agree on their labels."""
    if any(each.why_not_lungs for each in checked):
        if len({(each.scheme, each.labels) for each in checked}) == 1:
            logger.warning(
                "The masks are not two lungs or five lobes, so their labels are learnt as they are."
            )
            return []
        hint = "To learn these labels as they are, pass --scheme region."
        return [f"{each.case_id}: {each.why_not_lungs} {hint}" for each in checked if each.why_not_lungs]
    if len({each.scheme for each in checked}) > 1:
        return [
            f"{each.case_id}: its mask has sides, but others have lobes. Give all the same kind."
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
