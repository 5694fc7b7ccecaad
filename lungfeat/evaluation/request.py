"""From a dataset and the user's settings to the problem that is evaluated."""

from dataclasses import replace

import numpy as np

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.batches import Batches
from lungfeat.evaluation.crossvalidation import Problem
from lungfeat.evaluation.models import block_positions
from lungfeat.learn.outcomes import Outcome, as_outcome
from lungfeat.learn.thresholds import Threshold
from lungfeat.options.training import Settings
from lungfeat.tables.dataset import Dataset

HORIZON_SHARES = (0.25, 0.5, 0.75)  # of the events, that precede each default horizon
FEWEST_EVENTS = 10
FEWEST_AT_HORIZON = 5  # events before it, and patients followed beyond it


def problem_of(dataset: Dataset, settings: Settings, batches: Batches | None) -> Problem:
    problem = replace(
        Problem.of(dataset),
        shuffle=block_positions(dataset) if len(dataset.blocks) > 1 else {},
        outcome=outcome_of(dataset, settings),
    )
    problem = replace(problem, threshold=_threshold(problem, settings))
    return replace(problem, X=batches.append_to(dataset)) if batches else problem


def outcome_of(dataset: Dataset, settings: Settings) -> Outcome:
    if settings.preset == "paper" and dataset.outcome != "classes":
        raise LungfeatError(
            "The paper's method is for classes. Leave out --preset, or give --label-cut VALUE."
        )
    if dataset.time is None:
        if settings.horizon:
            raise LungfeatError("--horizon is for survival. Name the column of times with --time.")
        return as_outcome(dataset.outcome)
    time, events = dataset.time, dataset.time[dataset.y == 1]
    if (patients := len(np.unique(dataset.groups[dataset.y == 1]))) < FEWEST_EVENTS:
        raise LungfeatError(
            f"Only {patients} patients have the event in {dataset.schema.label}, and a survival model needs "
            f"{FEWEST_EVENTS}. If the other value is the event, name it with --positive."
        )

    def counts(horizon: float) -> tuple[int, int]:
        return int((events <= horizon).sum()), int((time > horizon).sum())

    for horizon in settings.horizon:
        if min(before_after := counts(horizon)) < FEWEST_AT_HORIZON:
            raise LungfeatError(
                f"--horizon {horizon:g} has {before_after[0]} events before it and {before_after[1]} rows followed "
                f"beyond it, and needs {FEWEST_AT_HORIZON} of each. {dataset.schema.time_column} runs from "
                f"{time.min():g} to {time.max():g}: give a time in that unit."
            )
    rounded = [float(f"{quantile:.2g}") for quantile in np.quantile(events, HORIZON_SHARES)]
    usable = [horizon for horizon in rounded if min(counts(horizon)) >= FEWEST_AT_HORIZON] or rounded[1:2]
    return as_outcome("survival", sorted(set(map(float, settings.horizon or usable))))


def _threshold(problem: Problem, settings: Settings) -> Threshold:
    for name, value in settings.cutoff_options.items():
        if not problem.has_threshold:
            raise LungfeatError(
                f"--{name} sets the threshold between two classes, which this outcome does not have."
            )
        return Threshold(value, "given") if name == "threshold" else Threshold(method=name, target=value)
    return Threshold() if settings.preset == "paper" else Threshold(method="youden")
