"""One scan, from its files to a record for each of its regions. Only the command itself writes."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.jobs import Worker, explain
from lungfeat.cohort.masks import MaskInUse, ScanMasks, labels_digest, quality_facts
from lungfeat.cohort.record import Record
from lungfeat.cohort.stages import ScanInFlight, device_facts
from lungfeat.cohort.tasks import CaseResult, CaseTask, ScanTask
from lungfeat.features.density import density_features
from lungfeat.io.masks import write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Mask, Scan


class CaseWorker(Worker):
    def process(self, task: ScanTask) -> list[CaseResult]:
        recipe = self.job.recipe
        if "cnn" in recipe.blocks and not all(each.is_done(recipe.only(["cnn"])) for each in task.regions):
            self.stages.prepare_encoder()
        scan = read_scan(task.case, lungs=any(map(self._needs_lungs, task.regions)))
        masks = ScanMasks(ScanInFlight(scan, task.case.scan_id), self.stages, RunFolder(self.job.folder))
        outcomes = []
        for region in task.regions:
            try:
                outcomes.append(self._measure(region, masks))
            except Exception as error:  # the scan's other regions go on
                outcomes.append(region.failure(explain(error)))
        return outcomes

    def _needs_lungs(self, task: CaseTask) -> bool:
        picks_a_label = task.case.roi or task.case.channel is not None or self.job.recipe.label
        return task.case.needs_segmenter or not picks_a_label

    def _measure(self, task: CaseTask, masks: ScanMasks) -> CaseResult:
        scan, flight, encoded = masks.scan, masks.flight, b""
        record = replace(task.earlier, error="", keys=dict(task.earlier.keys), voxels=masks.voxels)
        if task.mask_is_current(self.job.recipe):
            mask = masks.saved(task, record.mask_scheme)
        else:
            chosen = masks.choose(task)
            mask, encoded = chosen.mask, _encode(chosen.mask, scan) if chosen.is_new else b""
            record = _with_findings(self._with_mask(record, task, chosen, encoded), task, scan, chosen)
        self._compute(record, "radiomics", lambda: self.stages.radiomics(flight, mask))
        self._compute(record, "cnn", lambda: self.stages.cnn(flight, mask))
        self._compute(record, "density", lambda: density_features(scan, mask))
        record.facts = record.facts | device_facts(record.facts, flight.devices)
        return CaseResult(record, encoded)

    def _compute(self, record: Record, block: str, features: Callable[[], Any]) -> None:
        recipe = self.job.recipe
        if block not in recipe.blocks or record.has(block, recipe) or record.error:
            return
        try:
            setattr(record, block, features())
            record.keys[block] = recipe.block_key(block, record.fingerprint, record.labels)
        except Exception as error:  # the mask and the other blocks are saved all the same
            record.error = explain(error)

    def _with_mask(self, record: Record, task: CaseTask, chosen: MaskInUse, encoded: bytes) -> Record:
        case, recipe = task.case, self.job.recipe
        return replace(
            record,
            fingerprint=task.fingerprint,
            own_mask=case.mask is not None,
            segmenter=recipe.segmenter["sha256"] if case.needs_segmenter else "",
            label=chosen.label,
            mask_key=recipe.mask_key(task.fingerprint, case),
            mask_source=chosen.source,
            mask_scheme=str(chosen.mask.scheme),
            mask_sha256=hashlib.sha256(encoded).hexdigest() if encoded else task.mask_sha256,
            replaced_sha256=task.mask_sha256 if encoded else "",
            labels=labels_digest(chosen.mask) if chosen.source == "edited" else chosen.unedited_labels,
            unedited_labels=chosen.unedited_labels,
        )


def _with_findings(record: Record, task: CaseTask, scan: Scan, chosen: MaskInUse) -> Record:
    from lungfeat.cohort.preview import render_preview
    from lungfeat.segmenter.quality import assess

    quality = assess(scan, chosen.mask, chosen.uncertainty, chosen.sides_swapped)
    step_mm, _, pixel_mm = scan.spacing_zyx_mm.round(6).tolist()
    facts = {
        **asdict(scan.acquisition),
        **quality_facts(scan, quality),
        "region": str(chosen.label or task.case.region),
        "pixel_mm": pixel_mm,
        "step_mm": step_mm,
        "series": task.case.series,
    }
    findings, preview = (
        [asdict(flag) for flag in quality.findings],
        render_preview(scan, chosen.mask, quality),
    )
    return replace(record, facts=record.facts | facts, findings=findings, preview=preview)


def _encode(mask: Mask, scan: Scan) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_mask(file := Path(folder, "mask.nii.gz"), mask, scan)
        return file.read_bytes()
