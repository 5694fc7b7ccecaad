"""`lungfeat study`."""

from __future__ import annotations

import dataclasses
import logging
import os
from typing import TYPE_CHECKING, Any

from lungfeat.api.train import fusion_entry
from lungfeat.api.training import Job, Result, start_job
from lungfeat.errors import LungfeatError, import_extra
from lungfeat.options.base import public
from lungfeat.options.studies import (
    EnsembleOptions,
    FusionOptions,
    ModelChoice,
    RiskScoreOptions,
    StackingOptions,
    StagingOptions,
)
from lungfeat.options.training import TrainOptions
from lungfeat.report import studies as reports
from lungfeat.report.model.fusion import fusion_methods
from lungfeat.studies.ensemble import EnsembleStudy
from lungfeat.studies.fusion import run_grid, studied_blocks
from lungfeat.studies.risk_score import RiskScoreStudy
from lungfeat.studies.stacking import StackingStudy
from lungfeat.studies.staging import StagingStudy
from lungfeat.studies.study import DELIVERED, Study, require_classes
from lungfeat.tables import Table

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run

logger = logging.getLogger(__name__)

# The four tabular studies, each with what draws its results.
STUDIES: dict[str, tuple[type[Study], Any]] = {
    "staging": (StagingStudy, reports.staging.sections),
    "stacking": (StackingStudy, reports.stacking.sections),
    "risk-score": (RiskScoreStudy, reports.risk_score.sections),
    "ensemble": (EnsembleStudy, reports.ensemble.sections),
}


@public
def study(
    name: str,
    run: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table,
    output: str | os.PathLike[str],
    options: TrainOptions,
    choice: ModelChoice,
    fusion: FusionOptions,
    staging: StagingOptions,
    stacking: StackingOptions,
    risk_score: RiskScoreOptions,
    ensemble: EnsembleOptions,
) -> Result:
    """Run one paper's study on your data, and save its model with a report.

    Every study takes the options of `train`, and its own. An option of another study is refused.

    Parameters
    ----------
    name
        "fusion", "staging", "stacking", "risk-score" or "ensemble".
    run, table, output
        As for `train`.

    Returns
    -------
    Result
        The model folder's `path`, and its `metrics`.
    """
    groups = {
        "fusion": fusion,
        "staging": staging,
        "stacking": stacking,
        "risk-score": risk_score,
        "ensemble": ensemble,
    }
    if name not in groups:
        raise LungfeatError(f"There is no study {name!r}. The studies are {', '.join(groups)}.")
    own = groups.pop(name)
    for owner, group in (groups | ({"other": choice} if name == "fusion" else {})).items():
        if given := group.given(*group.parameters()):
            whose = "the other studies" if group is choice else f"the {owner} study"
            raise LungfeatError(
                f"The {name} study has no option {given[0]}, which is for {whose}. Leave it out."
            )
    if name == "fusion":
        return _fusion_study(start_job(run, table, output, options), fusion)
    kind, draw = STUDIES[name]
    for library in kind.libraries:
        import_extra(library, "studies")
    job = start_job(run, table, output, _one_split(options) if risk_score.split else options)
    return _tabular_study(job, kind(job.dataset, job.settings, own, choice), draw)


def _one_split(options: TrainOptions) -> TrainOptions:
    design = options.settings.design
    if design.holdout or design.leave_site_out or design.repeats not in (None, 1):
        raise LungfeatError(
            "--split makes one 7:2:1 split. Leave out --holdout, --repeats and --leave-site-out."
        )
    settings = dataclasses.replace(options.settings, design=dataclasses.replace(design, holdout=0.3))
    return dataclasses.replace(options, settings=settings)


def _tabular_study(job: Job, study: Study, draw: Any) -> Result:
    results = study.results(job.experiment({DELIVERED: study.model}))
    for caution in results.cautions:
        logger.warning("%s", caution)
    untrained = job.run is not None and job.run.untrained_encoder
    return job.deliver(
        results.experiment,
        title=f"{study.title} of {job.dataset.schema.label_title}",
        methods=results.methods,
        sections=[reports.choice.section(results), *draw(results.details)],
        metrics=results.metrics,
        files=reports.card.pages(results.details, untrained) if isinstance(study, RiskScoreStudy) else {},
    )


def _fusion_study(job: Job, options: FusionOptions) -> Result:
    """Deliver the model of `train`, and run the paper's four experiments on the same folds."""
    require_classes(job.dataset)
    if not job.settings.design.evaluates:
        raise LungfeatError("The fusion study compares models on held-out rows. For --cv 0, use train.")
    blocks = studied_blocks(job.dataset, options.with_density)
    experiment = job.experiment(fusion_entry(job))
    grid = run_grid(experiment, blocks, options.classifiers, options.leakage_audit)
    return job.deliver(
        experiment,
        title=f"Fusion study of {job.dataset.schema.label_title}",
        methods=f"{fusion_methods(experiment)} {grid.methods}",
        sections=reports.fusion.sections(grid),
        metrics={
            "experiments": grid.table.to_dict("records"),
            "leakage_audit": grid.audit.to_dict("records"),
        },
    )
