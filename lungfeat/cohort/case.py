"""A case: one region of one scan of one patient."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from lungfeat.io.roi import uses_lungs
from lungfeat.io.sources import ScanSource, path_stamp


@dataclass(frozen=True)
class Case(ScanSource):
    """One region of one scan, which `read_scan` reads.

    Attributes
    ----------
    case_id
        The name of its row and of its files in a run.
    mask
        The user's own mask, if there is one.
    roi, channel
        Which part of that mask is meant, as for `read_mask`. Without them, the lungs.
    region
        What tables call that part: "" for the lungs.
    scan_id
        The scan's ID, which `case_id` extends where a scan has several regions.
    patient
        The patient's ID, or an opaque key if that is not to be shown. "" where nothing says who it is.
    scan_date
        As YYYY-MM-DD, or "".
    stated
        Further columns of cases.csv that the manifest gives.
    """

    case_id: str
    mask: Path | None = None
    roi: str | None = None
    channel: int | None = None
    region: str = ""
    scan_id: str = ""
    patient: str = ""
    scan_date: str = ""
    stated: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def needs_segmenter(self) -> bool:
        return self.mask is None or (self.roi is not None and uses_lungs(self.roi))

    def fingerprint(self) -> str:
        """Text that changes when the scan's or the mask's files do, and not when they are moved."""
        stamps = f"{self.stamp()}\n{self.mask and path_stamp(self.mask)}"
        return hashlib.sha256(stamps.encode(errors="replace")).hexdigest()

    def to_json(self) -> dict[str, Any]:
        """The case with its paths, which may hold a patient's name."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return plain | {"image": str(self.image), "mask": self.mask and str(self.mask)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Case":
        paths: dict[str, Any] = {name: Path(data[name]) for name in ("image", "mask") if data[name]}
        return cls(**data | paths)


def by_scan(cases: Iterable[Case]) -> list[list[Case]]:
    """The cases that one reading of a scan serves, in order of appearance."""
    scans: dict[tuple[Path, str, str], list[Case]] = {}
    for case in cases:
        scans.setdefault((case.image, case.series, case.problem), []).append(case)
    return list(scans.values())
