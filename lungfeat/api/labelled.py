"""The cases of a manifest or a run, as the labelled scans that fine-tuning takes."""

import logging
import os
from functools import partial
from pathlib import Path

import numpy as np

from lungfeat.cohort.case import Case
from lungfeat.cohort.cases import Input, has_rows, read_cohort
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError, MaskError
from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.options.finetuning import FinetuneOptions
from lungfeat.options.scans import ReadingOptions
from lungfeat.scan import Mask, Scan, Scheme
from lungfeat.segmenter.training.labelled import LabelledScan
from lungfeat.tables.names import match_names

logger = logging.getLogger(__name__)

MOST_ACCEPTED = 40  # more cost time and disk, and guard no better against forgetting


def labelled_scans(source: Input, options: FinetuneOptions, reading: ReadingOptions) -> list[LabelledScan]:
    if isinstance(source, str | os.PathLike) and Run.is_run(Path(source)):
        if options.group or reading.id_from or reading.encoding:
            raise LungfeatError(
                "--group, --id-from and --encoding are for a manifest. A run knows its cases."
            )
        return _reviewed(Run.open(source), options.seed)
    if isinstance(source, str | os.PathLike) and Path(source).exists() and not has_rows(source):
        raise LungfeatError(
            f"{source} has no masks. Give a manifest with Image and Mask columns, or a run folder."
        )
    cases = read_cohort(source, reading, carry=[options.group] if options.group else []).cases
    return [
        LabelledScan(case.case_id, partial(_read, case), _patient_marks(case, options.group))
        for case in cases
    ]


def _reviewed(run: Run, seed: int) -> list[LabelledScan]:
    edited = run.edited_cases()
    if not edited:
        raise LungfeatError(
            f"No mask in {run.path / 'masks'} has been edited. Correct some, or give a manifest."
        )
    edited_ids = {case.case_id for case in edited}
    accepted = [case for case in run.reviewed_cases() if case.case_id not in edited_ids and not case.region]
    if len(accepted) > MOST_ACCEPTED:
        logger.info("Using %d of the %d accepted masks, drawn at random.", MOST_ACCEPTED, len(accepted))
        accepted = [
            accepted[i] for i in np.random.default_rng(seed).permutation(len(accepted))[:MOST_ACCEPTED]
        ]
    return [
        LabelledScan(
            case.case_id, partial(_read, case, run=run), _patient_marks(case), case.case_id in edited_ids
        )
        for case in edited + accepted
    ]


def _read(case: Case, scheme: Scheme | None, run: Run | None = None) -> tuple[Scan, Mask]:
    if case.mask is None:
        raise MaskError("It has no mask. Fill in its Mask cell, or delete the row.")
    scan = run.read_case(case)[0] if run else read_scan(case)
    return scan, read_mask(case.mask, scan, roi=case.roi, channel=case.channel, scheme=scheme)


def _patient_marks(case: Case, group: str | None = None) -> frozenset[str]:
    cell = case.stated[match_names([group], list(case.stated))[group]] if group else ""
    return frozenset(filter(None, [case.patient, cell and f"{group}: {cell}"]))
