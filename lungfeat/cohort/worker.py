"""One case, from its files to its record."""

import hashlib
import logging
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.preview import render_preview
from lungfeat.cohort.record import Record
from lungfeat.cohort.stages import ScanInFlight, Stages, device_facts
from lungfeat.cohort.tasks import Job, Outcome, Task
from lungfeat.errors import LungfeatError, MaskError, ScanError
from lungfeat.features.density import density_features
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Mask, Scan, Scheme
from lungfeat.segmenter.quality import assess

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The mask that a case uses."""

    mask: Mask
    source: str
    unedited_labels: str
    uncertainty: float | None = None
    is_new: bool = False


class Worker:
    """Several threads may call it: the stages see to it that they take turns where they must."""

    def __init__(self, job: Job) -> None:
        self.folder, self.recipe = RunFolder(job.folder), job.recipe
        self.stages = Stages(job.recipe, job.folder, job.placement)

    def __call__(self, task: Task) -> Outcome:
        try:
            return self._process(task)
        except Exception as error:  # whatever goes wrong with a case costs that case alone
            logger.debug("%s failed", task.case.case_id, exc_info=True)
            return task.failure(_explain(error))

    def _process(self, task: Task) -> Outcome:
        if "cnn" in self.recipe.blocks and not task.is_done(self.recipe.only(["cnn"])):
            self.stages.prepare_encoder()
        scan = read_scan(task.case, lungs=self.recipe.roi is None)
        record = replace(task.earlier, error="", keys=dict(task.earlier.keys))
        flight, choice = ScanInFlight(scan, task.case.case_id), None
        if task.mask_is_current(self.recipe):
            mask = self._saved_mask(task, scan, record.mask_scheme)
        else:
            choice = self._choose_mask(task, flight)
            mask, record = choice.mask, self._with_mask(record, task, choice)
        self._compute(record, "radiomics", lambda: self.stages.radiomics(flight, mask))
        self._compute(record, "cnn", lambda: self.stages.cnn(flight, mask))
        self._compute(record, "density", lambda: density_features(scan, mask))
        record.facts = record.facts | device_facts(record.facts, flight.devices)
        if choice is None:
            return Outcome(record)
        record.facts |= self._facts(task, scan, choice)
        record.preview = render_preview(scan, mask)
        if not choice.is_new:
            return Outcome(record)
        encoded = _encode(mask, scan)
        return Outcome(
            replace(record, mask_sha256=hashlib.sha256(encoded).hexdigest()), encoded, task.mask_sha256
        )

    def _compute(self, record: Record, block: str, features: Callable[[], Any]) -> None:
        if block not in self.recipe.blocks or record.has(block, self.recipe) or record.error:
            return
        try:
            setattr(record, block, features())
            record.keys[block] = self.recipe.block_key(block, record.fingerprint, record.labels)
        except Exception as error:  # the mask and the other blocks are saved all the same
            logger.debug("%s failed", record.case_id, exc_info=True)
            record.error = _explain(error)

    def _choose_mask(self, task: Task, flight: ScanInFlight) -> Choice:
        """A saved mask that we cannot vouch for is ours if it equals a fresh one. Otherwise it is the user's edit."""
        earlier, scan = task.earlier, flight.scan
        if not task.mask_sha256 or (
            task.mask_sha256 == earlier.mask_sha256 and earlier.mask_source != "edited"
        ):
            return self._fresh_mask(task, flight)
        try:
            fresh = self._fresh_mask(task, flight)
        except ScanError:
            return Choice(self._saved_mask(task, scan, earlier.mask_scheme), "edited", "")
        try:
            if np.array_equal(self._saved_mask(task, scan, "region").labels, fresh.mask.labels):
                return replace(fresh, is_new=False)
            saved = self._saved_mask(task, scan, earlier.mask_scheme or fresh.mask.scheme)
        except MaskError as error:
            raise MaskError(
                f"{error} Or delete masks/{earlier.case_id}.nii.gz to have it made again."
            ) from error
        if task.case.mask and earlier.unedited_labels not in ("", fresh.unedited_labels):
            raise MaskError(
                f"masks/{earlier.case_id}.nii.gz was edited, and the manifest's mask or --roi has changed too. "
                "Move the edited file away to use the new mask, or name it in the manifest to keep it."
            )
        return Choice(saved, "edited", fresh.unedited_labels)

    def _fresh_mask(self, task: Task, flight: ScanInFlight) -> Choice:
        if task.case.mask:
            mask = read_mask(task.case.mask, flight.scan, roi=self.recipe.roi)
            return Choice(mask, "user", _labels_digest(mask), is_new=True)
        found = self.stages.segment(flight)
        return Choice(found.mask, "network", _labels_digest(found.mask), found.uncertainty, is_new=True)

    def _saved_mask(self, task: Task, scan: Scan, scheme: str) -> Mask:
        known = "region" if self.recipe.roi else cast(Scheme, scheme) or None
        return read_mask(self.folder.mask(task.case.case_id), scan, scheme=known)

    def _with_mask(self, record: Record, task: Task, choice: Choice) -> Record:
        own_mask = task.case.mask is not None
        return replace(
            record,
            fingerprint=task.fingerprint,
            own_mask=own_mask,
            mask_key=self.recipe.mask_key(task.fingerprint, own_mask),
            mask_source=choice.source,
            mask_scheme=choice.mask.scheme,
            mask_sha256=task.mask_sha256,
            labels=_labels_digest(choice.mask) if choice.source == "edited" else choice.unedited_labels,
            unedited_labels=choice.unedited_labels,
        )

    def _facts(self, task: Task, scan: Scan, choice: Choice) -> dict[str, Any]:
        quality = None if choice.mask.scheme == "region" else assess(scan, choice.mask, choice.uncertainty)
        step_mm, _, pixel_mm = scan.spacing_zyx_mm.round(6).tolist()
        return asdict(scan.acquisition) | {
            "flags": ";".join(dict.fromkeys((*scan.flags, *(quality.flags if quality else ())))),
            "usable": bool(quality.usable) if quality else True,
            "severity": round(float(quality.severity), 3) if quality else 0.0,
            "pixel_mm": pixel_mm,
            "step_mm": step_mm,
            "series": task.case.series,
        }


def _labels_digest(mask: Mask) -> str:
    return f"{mask.scheme} {hashlib.sha256(np.ascontiguousarray(mask.labels).data).hexdigest()}"


def _encode(mask: Mask, scan: Scan) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_mask(file := Path(folder, "mask.nii.gz"), mask, scan)
        return file.read_bytes()


def _explain(error: Exception) -> str:
    """Other libraries' messages may quote paths, and so patients' names. They stay out of the run folder."""
    if isinstance(error, LungfeatError):
        return str(error)
    if isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__:
        return "There was too little memory for this case. Run the command again with -j 1, or with --device cpu."
    if isinstance(error, OSError) and error.strerror:
        return (
            f"A file of this case could not be used: {error.strerror}. Mend that and run the command again."
        )
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"Unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}. Please report this."
