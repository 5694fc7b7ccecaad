"""The model's report, from its first finding to its methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lungfeat.evaluation.assessment import Assessment, CohortResults
from lungfeat.evaluation.cohort import outcome_groups
from lungfeat.evaluation.scored import Scored
from lungfeat.evaluation.volumes import LungVolumes
from lungfeat.model.prediction import UNTRAINED
from lungfeat.report.model.checklist import checklist
from lungfeat.report.model.features import reliance
from lungfeat.report.model.methods import design_phrase, methods
from lungfeat.report.model.patients import patients
from lungfeat.report.model.performance import comparison, external, performance, subgroups
from lungfeat.report.model.scanners import confounding, sites_and_scanners
from lungfeat.report.model.scores import short_name, with_interval
from lungfeat.report.page import format_cell
from lungfeat.report.sections import Section, write_sections
from lungfeat.tables.acquisitions import mixed_acquisitions

FEW_PATIENTS = 20  # in the smallest class, or with the event
TILES = {
    "classes": ("auc", "accuracy", "macro_f1", "calibration_slope"),
    "two classes": ("auc", "accuracy", "sensitivity", "specificity", "calibration_slope"),
    "ordinal": ("kappa", "c_index", "within_one", "calibration_slope"),
    "continuous": ("r2", "mae", "coverage", "calibration_slope"),
    "survival": ("c_index", "uno_c", "calibration_slope"),
}


@dataclass(frozen=True, eq=False)
class Story:
    """What a report tells beyond the experiment's own numbers."""

    title: str
    methods: str
    sections: Sequence[Section] = ()
    extraction: Mapping[str, Any] | None = None  # the run's settings
    volumes: LungVolumes | None = None
    untrained_encoder: bool = False


def write_model_report(folder: Path, assessment: Assessment, story: Story) -> None:
    results = assessment.internal
    sections = [
        performance(assessment),
        external(assessment.external),
        comparison(assessment),
        *story.sections,
        reliance(assessment),
        subgroups(results),
        sites_and_scanners(results),
        patients(results, assessment.sample_size, story.volumes),
        methods(assessment.experiment, story.methods, story.extraction),
    ]
    write_report(
        folder,
        results,
        sections,
        title=story.title,
        summary=summary(assessment),
        cautions=cautions(assessment, story),
    )


def write_report(
    folder: Path,
    results: CohortResults,
    sections: Sequence[Section],
    *,
    title: str,
    summary: str,
    cautions: list[str],
) -> None:
    sections = [*sections, checklist(sections, scans=bool(results.dataset.schema.run_blocks))]
    write_sections(
        folder, "model.html", sections, title=title, summary=summary, cautions=cautions, tiles=_tiles(results)
    )


def cautions(assessment: Assessment, story: Story) -> list[str]:
    cases = assessment.experiment.dataset.cases
    mixed = mixed_acquisitions(cases, story.extraction) if story.extraction and cases is not None else []
    return [*confounding(assessment), *mixed, *cohort_cautions(assessment.internal, story.untrained_encoder)]


def cohort_cautions(results: CohortResults, untrained_encoder: bool) -> list[str]:
    found = [UNTRAINED] if untrained_encoder else []
    dataset, scored = results.dataset, results.scored
    if scored is not None and np.isnan(scored.score(scored.outcome.ranking)):
        return [*found, _without_ranking(scored)]
    groups = outcome_groups(dataset)
    counts = {name: len(np.unique(dataset.groups[groups == name])) for name in groups.categories}
    fewest = "Event" if dataset.outcome == "survival" else min(counts, key=counts.__getitem__)
    if counts[fewest] < FEW_PATIENTS:
        found.append(
            f"Only {counts[fewest]} patients have the outcome “{fewest}”, so every score is very uncertain."
        )
    return found


def _without_ranking(scored: Scored) -> str:
    lack = f"so there is no {short_name(scored.outcome.ranking)}, and the other scores say little."
    if scored.refitted:
        return f"No fold's test rows differ in their outcome, {lack}"
    return (
        f"All the tested rows have the same outcome, {lack} If the label is coded otherwise than in training, say how "
        "with --label-cut or --positive."
    )


def summary(assessment: Assessment) -> str:
    experiment = assessment.experiment
    schema, rows = experiment.dataset.schema, len(experiment.dataset.y)
    target = f"the time to {schema.label_title}" if schema.outcome == "survival" else schema.label_title
    sentences = [f"{experiment.name} predicts {target}, and was fitted on {rows:,} rows."]
    if experiment.threshold is not None:
        sentences.append(
            f"The positive class is {schema.class_names[1]}, at a threshold of {experiment.threshold:.3g}."
        )
    if experiment.delivered is None:
        sentences.append("It was not cross-validated.")
    else:
        sentences.append(f"By {design_phrase(experiment)}, {headline(experiment.delivered)}.")
    if assessment.external and assessment.external.scored:
        sentences.append(f"On the test table {headline(assessment.external.scored)}.")
    return " ".join(sentences)


def headline(scored: Scored) -> str:
    """Such as "its AUC is 0.812 (0.751 to 0.860)"."""
    main = scored.outcome.main
    phrase = f"its {short_name(main)} is {with_interval(scored.scores.loc[main])}"
    if scored.interval_method == "new_site":
        phrase += " at a new site"
    ranking = scored.scores.loc[scored.outcome.ranking]
    if np.isnan(ranking.estimate):
        return phrase
    if ranking.high < 0.5 and not scored.refitted:
        return f"{phrase}, which is worse than chance: see whether the label is coded the other way round"
    return phrase if ranking.low > 0.5 else f"{phrase}, which is not shown to beat chance"


def _tiles(results: CohortResults) -> list[tuple[str, ...]]:
    if (scored := results.scored) is None:
        return []
    is_binary = scored.outcome.name == "classes" and scored.n_classes == 2
    rows = scored.scores.loc[list(TILES["two classes" if is_binary else scored.outcome.name])].map(
        format_cell
    )
    return [
        (scored.outcome.labels[key], row.estimate, f"{row.low} to {row.high}") for key, row in rows.iterrows()
    ]
