"""The model's report, from its first finding to its methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lungfeat.evaluation.experiment import Experiment
from lungfeat.learn.metrics import LABELS
from lungfeat.model.prediction import UNTRAINED
from lungfeat.report.model.features import reliance
from lungfeat.report.model.methods import design_phrase, methods
from lungfeat.report.model.patients import patients
from lungfeat.report.model.performance import comparison, external, performance, with_interval
from lungfeat.report.model.scanners import confounding, sites_and_scanners
from lungfeat.report.page import format_cell
from lungfeat.report.sections import Section, write_sections

FEW_PATIENTS = 20  # in the smallest class


@dataclass(frozen=True, eq=False)
class Story:
    """What a report tells beyond the experiment's own numbers."""

    title: str
    methods: str
    sections: Sequence[Section] = ()
    extraction: dict[str, Any] | None = None
    volumes: pd.DataFrame | None = None
    untrained_encoder: bool = False


def write_model_report(folder: Path, experiment: Experiment, story: Story) -> None:
    sections = [
        performance(experiment),
        external(experiment),
        comparison(experiment),
        *story.sections,
        reliance(experiment),
        sites_and_scanners(experiment),
        patients(experiment.dataset, story.volumes),
        methods(experiment, story.methods, story.extraction),
    ]
    opening = {
        "cautions": cautions(experiment, story),
        "summary": summary(experiment),
        "tiles": _tiles(experiment),
    }
    write_sections(folder, "model.html", sections, title=story.title, **opening)


def cautions(experiment: Experiment, story: Story) -> list[str]:
    found = confounding(experiment)
    if story.untrained_encoder:
        found.append(UNTRAINED)
    if experiment.delivered is not None and pd.isna(experiment.delivered.score("auc")):
        found.append(
            "No fold's test rows hold two classes, so there is no AUC, and the other scores say little."
        )
    dataset = experiment.dataset
    counts = pd.Series(dataset.groups).groupby(dataset.y).nunique()
    if counts.min() < FEW_PATIENTS:
        name = dataset.classes[counts.idxmin()]
        found.append(f"The class {name} has only {counts.min()} patients, so every score is very uncertain.")
    return found


def summary(experiment: Experiment) -> str:
    dataset, scored = experiment.dataset, experiment.delivered
    sentences = [
        f"{experiment.name} predicts {dataset.schema.label}, and was fitted on {len(dataset.y):,} rows."
    ]
    if dataset.positive is not None:
        sentences.append(
            f"The positive class is {dataset.positive}, at a threshold of {experiment.threshold:.3g}."
        )
    if scored is None:
        sentences.append("It was not cross-validated.")
    else:
        area = scored.scores.loc["auc"]
        chance = ", which is not shown to beat chance" if area.low <= 0.5 else ""
        sentences.append(f"By {design_phrase(experiment)}, its AUC is {with_interval(area)}{chance}.")
    if experiment.external:
        area = experiment.external[experiment.name].scores.loc["auc"]
        sentences.append(f"On the test table its AUC is {with_interval(area)}.")
    return " ".join(sentences)


def _tiles(experiment: Experiment) -> list[tuple[str, ...]]:
    if experiment.delivered is None:
        return []
    middle = ("macro_f1",) if experiment.dataset.positive is None else ("sensitivity", "specificity")
    rows = experiment.delivered.scores.loc[["auc", "accuracy", *middle, "calibration_slope"]].map(format_cell)
    return [(LABELS[name], row.estimate, f"{row.low} to {row.high}") for name, row in rows.iterrows()]
