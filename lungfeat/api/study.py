"""`lungfeat study`."""

from __future__ import annotations

import dataclasses
import importlib
import os
import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lungfeat.api.training import Job, Result, start_job
from lungfeat.errors import LungfeatError, import_extra
from lungfeat.evaluation.experiment import Experiment
from lungfeat.options.training import TrainOptions
from lungfeat.report.studies.common import choice_section, contest_of
from lungfeat.studies.recipe import BASELINE, RIDGE_BASELINE, Plan, Recipe
from lungfeat.tables import Table

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run

# Each tabular study's recipe, its report's title, and the libraries of the `studies` extra that it uses.
STUDIES = {
    "staging": ("staging:Staging", "Staging study", ("imblearn", "pymoo")),
    "stacking": ("stacking:Stacking", "Adaptive stacking study", ("shap", "lightgbm", "xgboost", "catboost")),
    "risk-score": ("risk_score:RiskScore", "Risk-score study", ("statsmodels",)),
    "ensemble": ("ensemble:Ensemble", "Ensemble study", ("lightgbm", "xgboost", "imblearn")),
}
FUSION_OPTIONS = ("with_density", "leakage_audit", "classifiers")
SUMMARY = ("auc", "pr_auc", "accuracy", "macro_f1", "brier")


def study(
    name: str,
    run: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table,
    label: str,
    output: str | os.PathLike[str],
    **options: Any,
) -> Result:
    """Run one paper's study on your data, and save its model with a report.

    Parameters
    ----------
    name
        "fusion", "staging", "stacking", "risk-score" or "ensemble".
    run, table, label, output
        As for `train`.
    **options
        Those of `train` and the study's own, as on the command line with underscores for hyphens.
        docs/studies.md lists them.
    """
    if name == "fusion":
        from lungfeat.api.fusion_study import fusion_study

        own, shared = _divide(options, FUSION_OPTIONS, name)
        return fusion_study(
            start_job(run, table, output, TrainOptions.from_arguments(shared | {"label": label})), **own
        )
    if name not in STUDIES:
        raise LungfeatError(f"There is no study {name!r}. The studies are fusion, {', '.join(STUDIES)}.")
    path, title, libraries = STUDIES[name]
    kind = pkgutil.resolve_name(f"lungfeat.studies.{path}")
    names = [
        field.name
        for field in dataclasses.fields(kind)
        if field.name not in ("dataset", "settings", "untrained")
    ]
    own, shared = _divide(options, names, name)
    if own.get("split"):
        shared = _three_way_split(shared)
    for library in libraries:
        import_extra(library, "studies")
    job = start_job(run, table, output, TrainOptions.from_arguments(shared | {"label": label}))
    untrained = job.run is not None and job.run.untrained_encoder
    return _tabular_study(
        job, kind(dataset=job.dataset, settings=job.settings, untrained=untrained, **own), title
    )


def _divide(options: dict[str, Any], own: Sequence[str], name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The study's own options, and those that it shares with `train`."""
    given = {key: value for key, value in options.items() if value is not None}
    if unknown := sorted(set(given) - set(own) - set(TrainOptions.parameters())):
        raise LungfeatError(
            f"The {name} study has no option {', '.join(unknown)}. It takes those of train, and {', '.join(own)}."
        )
    shared = {key: value for key, value in given.items() if key not in own}
    return {key: value for key, value in given.items() if key in own}, shared


def _three_way_split(shared: dict[str, Any]) -> dict[str, Any]:
    if shared.get("holdout") or shared.get("leave_site_out") or shared.get("repeats", 1) != 1:
        raise LungfeatError(
            "--split makes one 7:2:1 split. Leave out --holdout, --repeats and --leave-site-out."
        )
    return shared | {"holdout": 0.3}


def _tabular_study(job: Job, recipe: Recipe, title: str) -> Result:
    plan = recipe.plan()
    experiment = job.experiment(plan.models)
    report = importlib.import_module(type(recipe).__module__.replace("lungfeat.", "lungfeat.report.", 1))
    supplement = report.supplement(recipe, plan, experiment)
    return job.deliver(
        _headline_models(experiment, plan),
        title=f"{title} of {job.dataset.schema.label}",
        methods=plan.methods,
        sections=[choice_section(experiment, plan), *supplement.sections],
        metrics=_metrics(experiment, plan) | supplement.metrics,
        files=supplement.files,
    )


def _headline_models(experiment: Experiment, plan: Plan) -> Experiment:
    """The experiment without the grids of models that only the study's own tables show."""
    own = {*contest_of(experiment).panels_, *contest_of(experiment).ensembles_}
    first = [experiment.name, plan.paper_model]

    def trimmed(scored: dict[str, Any]) -> dict[str, Any]:
        rivals = [name for name in scored if name not in own and name not in plan.shown]
        return {name: scored[name] for name in [*first, *rivals, *plan.shown] if name in scored}

    return dataclasses.replace(
        experiment, scored=trimmed(experiment.scored), external=trimmed(experiment.external)
    )


def _metrics(experiment: Experiment, plan: Plan) -> dict[str, Any]:
    scores = {
        name: {metric: scored.score(metric) for metric in SUMMARY}
        for name, scored in experiment.scored.items()
        if name not in (BASELINE, RIDGE_BASELINE)
    }
    return {
        "chosen": contest_of(experiment).best_name_,
        "paper_model": plan.paper_model,
        "study_models": scores,
    }
