"""metrics.json: the report's numbers, for scripts."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.metrics import LABELS, PER_CLASS
from lungfeat.report.model.features import block_contributions
from lungfeat.report.model.scanners import groupings, within

FORMAT_VERSION = 1


def summarise(experiment: Experiment) -> dict[str, Any]:
    dataset, settings, test = experiment.dataset, experiment.settings, experiment.permutation
    name, groups = experiment.name, groupings(experiment)
    return {
        "format_version": FORMAT_VERSION,
        "model": name,
        "label": dataset.schema.label,
        "classes": dataset.classes,
        "positive": dataset.positive,
        "threshold": None if dataset.positive is None else experiment.threshold,
        "rows": len(dataset.y),
        **_scores(experiment.scored, name, dataset.classes),
        "external": _scores(experiment.external, name, dataset.classes) if experiment.external else None,
        "permutation": test and {"auc": test.observed, "count": len(test.shuffled), "p": test.p},
        "confounded_by": {
            key: {"auc_within_groups": within(experiment.scored[name], groups[key]).to_dict()}
            for key in experiment.confounders
        },
        "blocks": {block: len(columns) for block, columns in dataset.blocks.items()},
        "block_contributions": block_contributions(experiment).to_dict("index"),
        "flow": dataset.flow,
        "settings": {
            "preset": settings.preset,
            "combat": settings.combat,
            **dataclasses.asdict(settings.design),
        },
    }


def _scores(models: Mapping[str, Scored], name: str, classes: Sequence[str]) -> dict[str, Any]:
    if name not in models:
        return dict.fromkeys(LABELS) | {"intervals": {}, "per_class": {}, "models": {}}
    scores = models[name].scores
    return {
        **_overall(models[name]),
        "intervals": {metric: list(scores.loc[metric, ["low", "high"]]) for metric in LABELS},
        "per_class": {
            label: {metric: scores.loc[f"{metric}/{code}"].to_dict() for metric in PER_CLASS}
            for code, label in enumerate(classes)
        },
        "models": {
            key: _overall(each)
            | {"auc_interval": list(each.scores.loc["auc", ["low", "high"]])}
            | {"auc_gain_of_delivered": models[name].compare(each)._asdict()}
            for key, each in models.items()
        },
    }


def _overall(scored: Scored) -> dict[str, Any]:
    return {metric: scored.score(metric) for metric in LABELS}


def as_json(value: Any) -> Any:
    """Plain Python values, with null for a number that is undefined."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
