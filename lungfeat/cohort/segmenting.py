"""Masks alone, as files of the user's choice: what `segment` gives the batch."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lungfeat.cohort.batch import open_batch
from lungfeat.cohort.case import Case
from lungfeat.cohort.jobs import BatchJob, Worker
from lungfeat.cohort.masks import quality_facts
from lungfeat.cohort.outputs import Output
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.stages import ScanInFlight
from lungfeat.errors import LungfeatError
from lungfeat.io.masks import write_mask
from lungfeat.io.scans import read_scan, write_scan
from lungfeat.io.volumes import volume_suffix
from lungfeat.options.scans import ComputeOptions
from lungfeat.segmenter.models import Segmenter
from lungfeat.segmenter.quality import assess

WRITABLE = (".nii.gz", ".nii", ".nrrd", ".mha")
_OTHER_FILES = (".dcm", ".png", ".jpg", ".gz", ".zip", ".csv", ".img", ".npy")

Row = dict[str, Any]


@dataclass(frozen=True)
class MaskTask:
    case: Case
    fingerprint: str
    mask: Output
    scan: Output | None

    @property
    def lacks_scan(self) -> bool:
        return bool(self.scan and self.scan.facts(self.fingerprint) is None and not self.scan.is_edited())

    def finished(self, segmenter_sha256: str) -> Row | None:
        """Its row, if its mask is there."""
        row = {"case_id": self.case.case_id, "status": "ok", "message": "", "mask": str(self.mask.path)}
        if self.mask.is_edited():
            message = f"{self.mask.path.name} was edited, so it is kept. Delete it to segment anew."
            return row | {"message": message, "flags": ""}
        facts = self.mask.facts(f"{self.fingerprint} {segmenter_sha256}")
        return facts and row | facts

    def failure(self, message: str) -> Row:
        row = {"case_id": self.case.case_id, "status": "failed", "message": message}
        return row | {"mask": "", "flags": "", "usable": False}


class MaskWorker(Worker):
    def process(self, task: MaskTask) -> Row | None:
        scan, sha256 = cache(lambda: read_scan(task.case)), self.job.recipe.segmenter["sha256"]
        if task.scan and task.lacks_scan:
            task.scan.write(lambda path: write_scan(path, scan()), task.fingerprint)
        if not task.finished(sha256):
            found = self.stages.segment(ScanInFlight(scan(), task.case.case_id))
            quality = assess(scan(), found.mask, found.uncertainty, found.sides_swapped)
            facts = quality_facts(scan(), quality)
            task.mask.write(
                lambda path: write_mask(path, found.mask, scan()), f"{task.fingerprint} {sha256}", facts
            )
        return task.finished(sha256)


def segment_all(tasks: list[MaskTask], segmenter: Segmenter, compute: ComputeOptions) -> Iterator[Row]:
    """A row for each task: first those that are done already, then the others as they end."""
    todo = []
    for task in tasks:
        if not task.lacks_scan and (row := task.finished(segmenter.sha256)):
            yield row
        else:
            todo.append(task)
    recipe = Recipe({"name": segmenter.name, "sha256": segmenter.sha256}, (), {})
    with tempfile.TemporaryDirectory() as folder:
        segmenter.save(folder / recipe.weights)
        job = BatchJob(MaskWorker, Path(folder), recipe, compute.device, ("segmenter",))
        with open_batch(job, len(todo), "Segmenting", compute.jobs) as batch:
            yield from batch(todo)


def plan_masks(cases: list[Case], target: Path, save_scans: bool) -> list[MaskTask]:
    """Where each case's files go. A file that `segment` did not write is in the way."""
    tasks = [
        MaskTask(case, case.fingerprint(), Output(mask), Output(scan) if save_scans else None)
        for case, (mask, scan) in zip(cases, _paths(cases, target), strict=True)
    ]
    if foreign := [out.path for task in tasks for out in (task.mask, task.scan) if out and out.is_foreign()]:
        more = f" (and {len(foreign) - 1} more)" if len(foreign) > 1 else ""
        raise LungfeatError(
            f"{foreign[0]}{more} exists, and `segment` did not write it. Move it, or change OUTPUT."
        )
    return tasks


def _paths(cases: list[Case], target: Path) -> list[tuple[Path, Path]]:
    if not (suffix := volume_suffix(target)):
        if not target.is_dir() and (target.exists() or target.suffix.lower() in _OTHER_FILES):
            raise LungfeatError(
                f"OUTPUT is {target}, but must be a folder or end in one of: {', '.join(WRITABLE)}."
            )
        return [(target / f"{c.case_id}.nii.gz", target / "scans" / f"{c.case_id}.nii.gz") for c in cases]
    if suffix not in WRITABLE:
        raise LungfeatError(f"Cannot write {target.name}. End the name in one of: {', '.join(WRITABLE)}.")
    if len(cases) > 1:
        raise LungfeatError(f"The input holds {len(cases)} scans, but {target} is one file. Name a folder.")
    return [(target, target.with_name(f"{target.name[: -len(suffix)]}_ct.nii.gz"))]
