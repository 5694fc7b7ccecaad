"""metrics.json: the report's numbers, for scripts."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lungfeat.evaluation.assessment import Assessment, CohortResults
from lungfeat.learn.metrics import PER_CLASS
from lungfeat.learn.outcomes import Outcome

FORMAT_VERSION = 1


def summarise(assessment: Assessment) -> dict[str, Any]:
    experiment, internal, external = assessment.experiment, assessment.internal, assessment.external
    settings, test, outcome = experiment.settings, experiment.permutation, experiment.outcome
    within = {key: internal.centres[key].within for key in experiment.confounders}
    return summarise_cohort(internal, outcome, experiment.threshold) | {
        "external": external and _scores(external, outcome),
        "permutation": test and {outcome.ranking: test.observed, "count": len(test.shuffled), "p": test.p},
        "confounded_by": {
            key: {f"{outcome.ranking}_within_groups": None if score is None else score.to_dict()}
            for key, score in within.items()
        },
        "block_contributions": assessment.blocks.to_dict("index"),
        "sample_size": assessment.sample_size._asdict(),
        "settings": {
            "preset": settings.preset,
            "combat": settings.combat,
            **dataclasses.asdict(settings.design),
            "repeats": settings.design.n_repeats,
        },
    }


def summarise_cohort(results: CohortResults, outcome: Outcome, threshold: float | None) -> dict[str, Any]:
    dataset = results.dataset
    return {
        "format_version": FORMAT_VERSION,
        "model": results.name,
        "label": dataset.schema.label,
        "outcome": outcome.name,
        "classes": dataset.classes,
        "positive": dataset.positive,
        "threshold": threshold,
        "rows": len(dataset.y),
        **_scores(results, outcome),
        "blocks": {block: len(columns) for block, columns in dataset.blocks.items()},
        "flow": dataset.flow,
    }


def _scores(results: CohortResults, outcome: Outcome) -> dict[str, Any]:
    if results.scored is None:
        return dict.fromkeys(outcome.labels) | {"intervals": {}, "per_class": {}, "models": {}}
    scores, main = results.scored.scores, outcome.main
    classes = results.dataset.classes if outcome.name == "classes" else ()
    return {
        **{metric: results.scored.score(metric) for metric in outcome.labels},
        "intervals": {metric: list(scores.loc[metric, ["low", "high"]]) for metric in outcome.labels},
        "per_class": {
            label: {metric: scores.loc[f"{metric}/{code}"].to_dict() for metric in PER_CLASS}
            for code, label in enumerate(classes)
        },
        "models": {
            name: {metric: scored.score(metric) for metric in outcome.labels}
            | {f"{main}_interval": list(scored.scores.loc[main, ["low", "high"]])}
            | {f"{main}_gain_of_delivered": results.gains[name]._asdict()}
            | ({"threshold": scored.threshold.value} if len(classes) == 2 else {})
            for name, scored in results.models.items()
        },
    }


def as_json(value: Any) -> Any:
    """Plain Python values, with null for a number that is undefined."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
