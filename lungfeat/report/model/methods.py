"""The methods, written from what ran."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

import lungfeat
from lungfeat.evaluation import intervals
from lungfeat.evaluation.cohort import outcome_groups
from lungfeat.evaluation.experiment import Experiment
from lungfeat.learn.outcomes import Survival
from lungfeat.report.model.scores import short_name, threshold_phrase
from lungfeat.report.sections import Item, Section
from lungfeat.tables.dataset import Dataset


def methods(experiment: Experiment, model: str, extraction: Mapping[str, Any] | None) -> Section:
    """`model` describes the model itself, and `extraction` has the run's settings."""
    dataset = experiment.dataset
    fitting = " ".join([*_harmonisation(experiment), model, _prediction(experiment)])
    return methods_section(dataset, extraction, [fitting, " ".join(_validation(experiment))])


def methods_section(dataset: Dataset, extraction: Mapping[str, Any] | None, paragraphs: list[str]) -> Section:
    items: list[Item] = [" ".join(_data(dataset)), *paragraphs, _software()]
    if extraction and dataset.schema.run_blocks:
        from lungfeat.report.model.extraction import extraction_methods, settings_table

        items.insert(1, extraction_methods(extraction, dataset))
        items.append(settings_table(extraction, dataset))
    return Section("Methods", items)


def design_phrase(experiment: Experiment) -> str:
    """Such as "3 repeats of stratified 5-fold cross-validation"."""
    design, scored = experiment.settings.design, experiment.scored[experiment.name]
    folds, repeats = len(scored.folds), len(scored.repeats)
    if design.leave_site_out:
        return f"leaving out each of {folds} sites in turn"
    if design.holdout is not None:
        splits = (
            "a stratified split that holds" if repeats == 1 else f"{repeats} stratified splits that each hold"
        )
        return f"{splits} out {design.holdout:.0%} of the rows"
    return f"{f'{repeats} repeats of ' if repeats > 1 else ''}stratified {folds // repeats}-fold cross-validation"


def _data(dataset: Dataset) -> list[str]:
    whose = (
        f" of {len(dataset.first_visits):,} patients" if len(dataset.first_visits) < len(dataset.y) else ""
    )
    blocks = ", ".join(f"{name} ({len(columns):,})" for name, columns in dataset.blocks.items())
    missing = dataset.X.isna().to_numpy().mean()
    return [
        f"We analysed {len(dataset.y):,} rows{whose} to predict {_outcome(dataset)}.",
        f"The {dataset.X.shape[1]:,} candidate predictors formed these blocks: {blocks}.",
        f"{100 * missing:.2g}% of their values were missing."
        if missing
        else "None of their values was missing.",
        *dataset.screens,
    ]


def _outcome(dataset: Dataset) -> str:
    schema = dataset.schema
    if dataset.time is not None:
        unit = f" {schema.time_unit}" if schema.time_unit else ""
        followed = f"median {schema.time_column} {np.median(dataset.time):g}{unit}"
        return f"the time to {schema.label_title} ({dataset.y.sum():,} events; {followed})"
    if dataset.outcome == "continuous":
        unit = f" {schema.label_unit}" if schema.label_unit else ""
        return f"{schema.label_title} (mean {dataset.y.mean():.4g}{unit}, SD {dataset.y.std(ddof=1):.4g})"
    counts = zip(schema.class_names, outcome_groups(dataset).value_counts(), strict=True)
    return f"{schema.label_title} ({', '.join(f'{name}: {count:,}' for name, count in counts)})"


def _harmonisation(experiment: Experiment) -> list[str]:
    combat = experiment.steps.get("combat")
    if not (combat and experiment.batches):
        return []
    by, dataset = experiment.batches.by, experiment.dataset
    sentences = [
        f"{combat['columns']:,} features were harmonised across {combat['batches']} {by}s with ComBat, "
        "without the outcome."
    ]
    if protected := dataset.X.columns[list(combat["protected"])].map(dataset.schema.caption).tolist():
        sentences.append(f"The effects of {', '.join(protected)} were protected.")
    return sentences + adaptation(experiment.adapted, by)


def adaptation(new: Mapping[str, bool], by: str) -> list[str]:
    """What ComBat did with the sites or scanners that it was not fitted on."""
    sentences = []
    if adapted := [name for name, done in new.items() if done]:
        sentences.append(
            f"ComBat was adapted to each new {by} from its own unlabelled rows ({', '.join(adapted)})."
        )
    if skipped := [name for name, done in new.items() if not done]:
        sentences.append(f"These had too few rows for that, and were not harmonised: {', '.join(skipped)}.")
    return sentences


def _prediction(experiment: Experiment) -> str:
    outcome = experiment.outcome
    if experiment.cutoff:
        positive = experiment.dataset.schema.class_names[1]
        return f"The positive class, {positive}, was {threshold_phrase(experiment.cutoff)}."
    if isinstance(outcome, Survival):
        horizons = ", ".join(f"{horizon:g}" for horizon in outcome.horizons)
        unit = experiment.dataset.schema.time_unit or experiment.dataset.schema.time_column
        return (
            f"Survival at {horizons} ({unit}) came from Breslow's baseline hazard, on held-out predictions."
        )
    return {
        "classes": "The most probable class was predicted.",
        "ordinal": "The median of the grades' probabilities was predicted.",
        "continuous": "95% prediction intervals came from the quantiles of held-out errors.",
    }[outcome.name]


def _validation(experiment: Experiment) -> list[str]:
    dataset, scored = experiment.dataset, experiment.delivered
    sentences = ["The model was fitted on all rows, without internal validation."]
    if scored is not None:
        sentences = [
            f"Performance was estimated by {design_phrase(experiment)} (seed {experiment.settings.seed}), with every "
            "step of the model, including any choice among models, refitted on the training rows alone.",
            f"Rows were kept in one fold by {' and by '.join(dataset.grouped_by)}."
            if dataset.grouped_by
            else "Nothing showed two rows to be of one patient, so each was taken to be of another.",
            f"The {short_name(scored.outcome.ranking)} compared rows within a fold.",
            intervals.METHODS[scored.interval_method],
            "Differences between models were tested on paired predictions.",
            "The delivered model was then fitted on all rows.",
        ]
    if experiment.permutation:
        sentences.append(
            f"Chance was tested with {len(experiment.permutation.shuffled)} permutations of the labels."
        )
    if experiment.test is not None:
        sentences.append(f"It was tested once on {len(experiment.test.y):,} rows of a separate table.")
        sentences.append(intervals.METHODS["delong"].replace("Each", "There, each", 1))
    return sentences


def _software() -> str:
    libraries = " and ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numpy"))
    return f"Analyses used lungfeat {lungfeat.__version__}, with {libraries}."
