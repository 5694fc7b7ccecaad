"""`lungfeat train`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from lungfeat.api.training import Job, Result, start_job
from lungfeat.evaluation.models import block_positions, fusion_model
from lungfeat.evaluation.nomogram import NOMOGRAM, fit_chart, nomogram_entry
from lungfeat.evaluation.request import outcome_of
from lungfeat.options.base import public
from lungfeat.options.training import TrainOptions
from lungfeat.report.model.fusion import fusion_methods
from lungfeat.report.model.nomogram import nomogram_section
from lungfeat.tables import Table

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run


@public
def train(
    run: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table,
    output: str | os.PathLike[str],
    options: TrainOptions,
) -> Result:
    """Fit the fusion model, score it on rows that it has not seen, and save it with a report.

    Parameters
    ----------
    run
        A run folder from `extract`. Without one, the table's columns are the only predictors.
    table
        A file or a DataFrame, with a row for each patient or visit.
    output
        The model folder. A model that is already there is replaced; anything else is refused.
    """
    job = start_job(run, table, output, options)
    nomogram = nomogram_entry(job.dataset, job.settings)
    experiment = job.experiment(fusion_entry(job) | nomogram)
    chart = fit_chart(nomogram[NOMOGRAM], experiment) if nomogram else None
    return job.deliver(
        experiment,
        title=f"Fusion model of {job.dataset.schema.label_title}",
        methods=fusion_methods(experiment),
        sections=[nomogram_section(chart, experiment)],
    )


def fusion_entry(job: Job) -> dict[str, Any]:
    """The fusion model that the job's preset calls for, under its name."""
    preset = job.settings.preset
    name = "Fusion (paper preset)" if preset else "Fusion"
    outcome = outcome_of(job.dataset, job.settings)
    return {name: fusion_model(block_positions(job.dataset), preset, job.settings.seed, outcome)}
