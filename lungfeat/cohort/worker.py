"""One scan, from its files to a record for each of its regions. Only the command itself writes."""

import hashlib
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from lungfeat.cohort.columns import TLC
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.jobs import Worker, explain
from lungfeat.cohort.masks import MaskInUse, ScanMasks, labels_digest, quality_facts
from lungfeat.cohort.measuring import ScanMeasurer, Subject
from lungfeat.cohort.record import Record
from lungfeat.cohort.repeats import add_repeats
from lungfeat.cohort.stages import ScanInFlight, device_facts
from lungfeat.cohort.tasks import CaseResult, CaseTask, ScanTask
from lungfeat.io.masks import write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Mask, Scan


class CaseWorker(Worker):
    def process(self, task: ScanTask) -> list[CaseResult]:
        recipe = self.job.recipe
        if "cnn" in recipe.blocks and not all(each.earlier.has("cnn", recipe) for each in task.regions):
            self.stages.prepare_encoder()
        scan = read_scan(task.case, lungs=any(map(self._needs_lungs, task.regions)))
        masks = ScanMasks(ScanInFlight(scan, task.case.scan_id), self.stages, RunFolder(self.job.folder))
        measurer, outcomes = ScanMeasurer(masks.flight, self.stages), []
        for region in task.regions:
            try:
                outcomes.append(self._measure(region, masks, measurer))
            except Exception as error:  # the scan's other regions go on
                outcomes.append(region.failure(explain(error)))
        return outcomes

    def _needs_lungs(self, task: CaseTask) -> bool:
        picks_a_label = task.case.roi or task.case.channel is not None or self.job.recipe.label
        return task.case.needs_segmenter or not picks_a_label

    def _measure(self, task: CaseTask, masks: ScanMasks, measurer: ScanMeasurer) -> CaseResult:
        scan, recipe, encoded = masks.scan, self.job.recipe, b""
        record = replace(task.earlier, error="", keys=dict(task.earlier.keys), voxels=masks.voxels)
        if task.mask_is_current(recipe):
            mask = masks.saved(task, record.mask_scheme)
        else:
            chosen = masks.choose(task)
            mask, encoded = chosen.mask, _encode(chosen.mask, scan) if chosen.is_new else b""
            record = _with_findings(self._with_mask(record, task, chosen, encoded), task, scan, chosen)
        record = measurer.with_facts(record)
        try:
            zones = masks.own_zones(task) if "zones" in recipe.regions and mask.scheme == "sides" else None
            self._compute(record, task, measurer, Subject(mask, zones, task.tlc_l))
        except Exception as error:  # the mask and the blocks so far are saved all the same
            record.error = explain(error)
        record.facts = record.facts | device_facts(record.facts, masks.flight.devices)
        return CaseResult(record, encoded)

    def _compute(self, record: Record, task: CaseTask, measurer: ScanMeasurer, subject: Subject) -> None:
        recipe = self.job.recipe
        for block in recipe.blocks:
            if not record.has(block, recipe) or (block == "density" and task.density_is_outdated):
                setattr(record, block, measurer.features(block, subject))
                record.keys[block] = recipe.block_key(block, record.fingerprint, record.labels)
                record.keys.pop(f"{block} repeats", None)
        if "density" in recipe.blocks and task.tlc_l:
            record.facts[TLC] = task.tlc_l
        if task.is_sampled:
            add_repeats(record, measurer, subject)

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
