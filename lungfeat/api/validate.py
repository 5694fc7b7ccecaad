"""`lungfeat validate`."""

from __future__ import annotations

import json
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lungfeat.api.predict import features_for
from lungfeat.api.training import Result
from lungfeat.errors import LungfeatError
from lungfeat.evaluation.summary import as_json
from lungfeat.model.extraction import copy_extraction, read_extraction
from lungfeat.model.folder import VALIDATION, check_destination, replacing
from lungfeat.model.store import Model, load_model, saving
from lungfeat.model.validation import summarise_validation, validate_model
from lungfeat.options.base import public
from lungfeat.options.validation import ValidateOptions
from lungfeat.report.model import validation as report
from lungfeat.tables import Table, as_table
from lungfeat.tables.dataset import build_labelled

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run

logger = logging.getLogger(__name__)


@public
def validate(
    model: str | os.PathLike[str] | Model,
    source: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table,
    output: str | os.PathLike[str],
    options: ValidateOptions,
) -> Result:
    """Score a saved model on another cohort, and write a report. Its training data is not needed.

    Parameters
    ----------
    model
        A model folder, the name of a published model, or what `load_model` gave. It is left unchanged.
    source
        Scans, which are extracted with the model's own settings into ``<output>-run``, or a run folder made
        with equal ones.
    table
        The new patients, with the model's columns and their outcomes.
    output
        The folder for the report. An earlier validation there is replaced; anything else is refused.
        With `recalibrate`, the updated model is its subfolder ``model``.

    Returns
    -------
    Result
        Its `metrics` are those of the folder's metrics.json.
    """
    loaded, folder = model if isinstance(model, Model) else load_model(model), Path(output).absolute()
    check_destination(folder, VALIDATION)
    if loaded.folder and loaded.folder.resolve().is_relative_to(folder.resolve()):
        raise LungfeatError(f"The model lies inside {output}, which would be replaced. Give another -o.")
    frame = as_table(table, options.data.encoding)
    loaded.schema.open(frame, options.data)  # what the table lacks is found before any scan is read
    kept = folder.with_name(f"{folder.name}-run")
    with features_for(loaded, source, kept, options.scans) as run:
        dataset = build_labelled(frame, loaded.schema, options.data, run)
    validation = validate_model(loaded, dataset, options.recalibrate)
    numbers = as_json(summarise_validation(validation))
    with replacing(folder, {}, VALIDATION) as scratch:
        if validation.recalibration:
            updated = replace(validation.recalibration.model, description=report.describe_update(validation))
            with saving(updated, scratch / "model") as copy:
                copy_extraction(loaded, copy)
        extraction = read_extraction(loaded.folder) if loaded.folder else None
        report.write_validation_report(scratch, validation, extraction)
        (scratch / "metrics.json").write_text(json.dumps(numbers, indent=1), encoding="utf-8")
    for caution in report.cautions(validation):
        logger.warning("%s", caution)
    logger.info("%s\nThe report is %s", report.summary(validation), Path(output, "report.html"))
    return Result(Path(output), numbers)
