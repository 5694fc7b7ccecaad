"""What a model relies on: its blocks, its selected features, and which way each of them pushes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lungfeat.evaluation.experiment import Experiment
from lungfeat.learn.fitting import outputs_of

MOST_PROBED = 60  # features
PROBED_ROWS = 16
QUANTILES = (0.1, 0.5, 0.9)
LEAST_BEND = 0.2  # the smaller arm of a U, as a share of the larger


def block_contributions(experiment: Experiment) -> pd.DataFrame:
    """How far the held-out headline score falls when one block is shuffled among the test rows."""
    scored = experiment.delivered
    falls = (
        {} if scored is None else {b: scored.compare(scored.shuffled(b)) for b in experiment.problem.shuffle}
    )
    return pd.DataFrame(list(falls.values()), index=list(falls), columns=["estimate", "low", "high", "p"])


def selected_features(experiment: Experiment) -> pd.DataFrame | None:
    """By feature: block, share (of folds), delivered and direction. None for a model that does not select."""
    dataset, final = experiment.dataset, experiment.steps.get("selected")
    folds = experiment.delivered.findings if experiment.delivered else []
    shares = [found["selected"] for found in folds if "selected" in found] or [final]
    if any(share is None or len(share) != dataset.X.shape[1] for share in shares):
        return None
    block = {column: name for name, columns in dataset.blocks.items() for column in columns}
    table = pd.DataFrame(
        {
            "block": dataset.X.columns.map(block),
            "share": np.mean(shares, axis=0, dtype=np.float64).round(4),
            "delivered": True if final is None else final > 0,
        },
        index=dataset.X.columns,
    )
    bent = {dataset.X.columns[column] for term in experiment.steps.get("products", ()) for column in term}
    table["delivered"] |= table.index.isin(bent)
    table = table[(table["share"] > 0) | table.index.isin(bent)].sort_values(
        "share", ascending=False, kind="stable"
    )
    probed = list(dict.fromkeys([*table.index[:MOST_PROBED], *sorted(bent)]))
    with threadpool_limits(1):
        directions = {name: _direction(experiment, dataset.X.columns.get_loc(name)) for name in probed}
    return table.assign(direction=table.index.map(directions).fillna(""))


def _direction(experiment: Experiment, column: int) -> str:
    """From the delivered model's mean prediction, with the feature set low, middling and high in turn."""
    problem, outcome = experiment.problem, experiment.outcome
    rows = problem.X[np.linspace(0, len(problem.y) - 1, min(PROBED_ROWS, len(problem.y))).astype(int)]
    altered = np.repeat(rows[None], len(QUANTILES), axis=0)
    altered[..., column] = _settings(problem.X[:, column])[:, None]
    outputs = outputs_of(experiment.fitted, np.concatenate(altered), problem.n_classes)
    if outcome.name == "classes" and problem.n_classes > 2:
        low, _, high = outputs.reshape(len(QUANTILES), len(rows), -1).mean(axis=1)
        favoured = experiment.dataset.schema.class_names[(high - low).argmax()]
        return f"favours {favoured}" if (high != low).any() else "no effect"
    first, second = np.diff(outcome.explained(outputs, None).reshape(len(QUANTILES), -1).mean(axis=1))
    if first * second < 0 and min(abs(first), abs(second)) > LEAST_BEND * max(abs(first), abs(second)):
        return "lowers, then raises" if first < 0 else "raises, then lowers"
    return "raises" if first + second > 0 else "lowers" if first + second < 0 else "no effect"


def _settings(values: NDArray) -> NDArray[np.float64]:
    """A rare indicator's quantiles are all equal, so it is set to its extremes."""
    settings = np.nanquantile(values, QUANTILES, method="nearest")
    return settings if np.ptp(settings) else np.array([np.nanmin(values), settings[1], np.nanmax(values)])
