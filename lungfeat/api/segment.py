"""Lung masks for one scan or many."""

import functools
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungfeat.cohort.cases import Case, find_cases
from lungfeat.cohort.outputs import Output
from lungfeat.device import choose_devices
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import IdSource
from lungfeat.io.masks import write_mask
from lungfeat.io.scans import read_scan, write_scan
from lungfeat.io.volumes import volume_suffix
from lungfeat.progress import track
from lungfeat.segmenter.models import Segmenter, load_segmenter
from lungfeat.segmenter.quality import assess

if TYPE_CHECKING:
    import pandas as pd
    import torch

logger = logging.getLogger(__name__)

WRITABLE = (".nii.gz", ".nii", ".nrrd", ".mha")
COLUMNS = ("case_id", "status", "message", "mask", "flags", "usable", "severity")


@dataclass(frozen=True)
class _Job:
    case: Case
    mask: Output
    scan: Output | None


def segment(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    segmenter: str | os.PathLike[str] | None = None,
    device: str = "auto",
    save_scans: bool = False,
    id_from: IdSource = "patient",
    interpolate_gaps: bool = False,
) -> "pd.DataFrame":
    """Write a mask for each scan of `source`, on that scan's own grid.

    A second call does only what is missing or changed. A mask that was edited since is kept, and a file
    that this function did not write is never replaced.

    Parameters
    ----------
    source
        A scan, a folder of scans or a manifest.
    output
        A .nii.gz, .nii, .nrrd or .mha file for one scan, or a folder, which gets `<case_id>.nii.gz`.
    segmenter
        "resunet" (the default), one of lungmask's models by name, or a weights file.
    save_scans
        Also write each scan as NIfTI on its mask's grid: `<name>_ct.nii.gz` beside an output file, or
        `scans/<case_id>.nii.gz` in an output folder.

    Returns
    -------
    A row for each case: `case_id`, `status` ("ok" or "failed"), `message`, `mask` (the file), and the
    quality checks' `flags`, `usable` and `severity`.
    """
    import pandas as pd

    target, chosen = Path(output), choose_devices(device)[0]
    if save_scans and target.resolve().is_relative_to(Path(source).resolve()):
        raise LungfeatError(
            f"The scans saved in {target} would become part of the input. Put OUTPUT elsewhere."
        )
    cases = find_cases(source, id_from=id_from, interpolate_gaps=interpolate_gaps)
    jobs = _plan(cases, target, save_scans)
    model = load_segmenter(segmenter)
    rows = [{"case_id": job.case.case_id} | _attempt(job, model, chosen) for job in track(jobs, "Segmenting")]
    return pd.DataFrame(rows, columns=COLUMNS)


def _plan(cases: list[Case], target: Path, save_scans: bool) -> list[_Job]:
    if suffix := volume_suffix(target):
        if suffix not in WRITABLE:
            raise LungfeatError(f"Cannot write {target.name}. End the name in one of: {', '.join(WRITABLE)}.")
        if len(cases) > 1:
            raise LungfeatError(
                f"The input holds {len(cases)} scans, but {target} is one file. Name a folder."
            )
        paths = [(target, target.with_name(f"{target.name[: -len(suffix)]}_ct.nii.gz"))]
    else:
        _check_folder(target)
        paths = [(target / f"{c.case_id}.nii.gz", target / "scans" / f"{c.case_id}.nii.gz") for c in cases]
    jobs = [
        _Job(case, Output(mask), Output(scan) if save_scans else None)
        for case, (mask, scan) in zip(cases, paths, strict=True)
    ]
    if foreign := [out.path for job in jobs for out in (job.mask, job.scan) if out and out.is_foreign()]:
        more = f" (and {len(foreign) - 1} more)" if len(foreign) > 1 else ""
        raise LungfeatError(
            f"{foreign[0]}{more} exists, and `segment` did not write it. Move it, or change OUTPUT."
        )
    return jobs


def _check_folder(target: Path) -> None:
    looks_like_a_file = target.suffix.lower() in (
        ".dcm",
        ".png",
        ".jpg",
        ".gz",
        ".zip",
        ".csv",
        ".img",
        ".npy",
    )
    if not target.is_dir() and (target.exists() or looks_like_a_file):
        raise LungfeatError(
            f"OUTPUT is {target}, but must be a folder or end in one of: {', '.join(WRITABLE)}."
        )


def _attempt(job: _Job, model: Segmenter, device: "torch.device") -> dict[str, Any]:
    try:
        row = {"status": "ok", "message": "", "mask": str(job.mask.path), "flags": ""} | _do(
            job, model, device
        )
    except ScanError as error:
        logger.error("%s failed: %s", job.case.case_id, error)
        return {"status": "failed", "message": str(error), "mask": "", "flags": "", "usable": False}
    if row["message"] or row["flags"] not in ("", "thick_slices"):
        logger.warning("%s: %s", job.case.case_id, row["message"] or f"flagged {row['flags']}")
    return row


def _do(job: _Job, model: Segmenter, device: "torch.device") -> dict[str, Any]:
    scan = functools.cache(lambda: read_scan(job.case))
    fingerprint = job.case.fingerprint()
    if job.scan and job.scan.facts(fingerprint) is None and not job.scan.is_edited():
        read = scan()
        job.scan.write(lambda path: write_scan(path, read), fingerprint, {})
    if job.mask.is_edited():
        return {"message": f"{job.mask.path.name} was edited, so it is kept. Delete it to segment anew."}
    recipe = f"{fingerprint} {model.sha256}"
    if (facts := job.mask.facts(recipe)) is None:
        found = model.segment(scan(), device)
        quality = assess(scan(), found.mask, found.uncertainty)
        flags = ";".join([*scan().flags, *quality.flags])
        facts = {"flags": flags, "usable": quality.usable, "severity": quality.severity}
        job.mask.write(lambda path: write_mask(path, found.mask, scan()), recipe, facts)
    return facts
