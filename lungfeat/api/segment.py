"""`lungfeat segment`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungfeat.cohort.cases import read_cohort
from lungfeat.cohort.images import as_input
from lungfeat.cohort.segmenting import plan_masks, segment_all
from lungfeat.errors import LungfeatError
from lungfeat.options.base import public
from lungfeat.options.extraction import SegmentOptions
from lungfeat.segmenter.models import load_segmenter

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

COLUMNS = ("case_id", "status", "message", "mask", "flags", "usable", "severity")


@public
def segment(source: Any, output: str | os.PathLike[str], *, options: SegmentOptions) -> "pd.DataFrame":
    """Write a mask for each scan of `source`, on that scan's own grid.

    A second call does only what is missing or changed. A mask that was edited since is kept, and a file
    that this function did not write is never replaced.

    Parameters
    ----------
    source
        Anything that `extract` takes.
    output
        A .nii.gz, .nii, .nrrd or .mha file for one scan, or a folder, which gets ``<case_id>.nii.gz``. Saved
        scans go beside a file as ``<name>_ct.nii.gz``, and into a folder as ``scans/<case_id>.nii.gz``.

    Returns
    -------
    pandas.DataFrame
        A row for each case: `case_id`, `status` ("ok" or "failed"), `message`, `mask` (the file), and the
        quality checks' `flags`, `usable` and `severity`.
    """
    import pandas as pd

    target, rows = Path(output), {}
    is_inside = isinstance(source, str | os.PathLike) and target.resolve().is_relative_to(
        Path(source).resolve()
    )
    if options.save_scans and is_inside:
        raise LungfeatError(
            f"The scans saved in {target} would become part of the input. Put OUTPUT elsewhere."
        )
    with as_input(source) as files:
        cases = read_cohort(files, options.reading, rois=None).cases
        tasks = plan_masks(cases, target, options.save_scans)
        for row in segment_all(tasks, load_segmenter(options.segmenter), options.compute):
            rows[row["case_id"]] = row
            if row["status"] == "failed":
                logger.error("%s failed: %s", row["case_id"], row["message"])
            elif row["message"] or row["flags"] not in ("", "thick_slices"):
                logger.warning("%s: %s", row["case_id"], row["message"] or f"flagged {row['flags']}")
    return pd.DataFrame([rows[case.case_id] for case in cases], columns=COLUMNS)
