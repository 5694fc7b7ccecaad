"""A stored model applied to new rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.learn.metrics import decide, scored_classes
from lungfeat.model.explain import contributions, describe
from lungfeat.model.store import Model
from lungfeat.progress import track
from lungfeat.tables.schema import NewRows

UNTRAINED = "The CNN features come from an untrained encoder, which is for demonstrations and tests only."
CELLS_AT_ONCE = 2**23
EXPLAINED_AT_ONCE = 64  # rows


def predict_rows(model: Model, rows: NewRows, *, explain: bool = False) -> pd.DataFrame:
    """One row of results for each of `rows`, in order. A row with a problem has no prediction."""
    ok = np.flatnonzero(rows.problems == "")
    X, classes = model.inputs(rows)[ok], np.array(model.schema.classes, dtype=object)
    pieces = np.array_split(X, 1 + len(X) * max(X.shape[1], 256) // CELLS_AT_ONCE) if len(X) else []
    probability = np.concatenate(
        [np.empty((0, len(classes))), *(model.form.apply(piece) for piece in pieces)]
    )
    predicted = decide(probability, model.threshold)
    results = {"prediction": classes[predicted], **probability_columns(probability, model.schema.classes)}
    results |= model.form.extras(X) if len(X) else {}
    frame = pd.DataFrame(results, index=ok).reindex(range(len(rows.ids)))
    frame["status"] = np.where(rows.problems == "", "ok", "failed")
    frame["message"] = rows.problems
    frame["warning"] = np.where(rows.problems == "", _warnings(model, rows), "")
    if explain:
        frame["drivers"] = pd.Series(_drivers(model, X, predicted), index=ok, dtype=object)
    if model.untrained_encoder:
        frame["encoder"] = "untrained"
    frame.insert(0, "id" if rows.id_column in frame else rows.id_column, rows.ids)
    return frame


def probability_columns(probability: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
    suffixes = [""] * 2 if len(classes) == 2 else [f"_{name}" for name in classes]
    return {f"probability{suffixes[code]}": probability[:, code] for code in scored_classes(len(classes))}


def _warnings(model: Model, rows: NewRows) -> list[str]:
    unusual = model.profile.remarks(rows) if model.profile else [[] for _ in rows.ids]
    flags = [""] * len(rows.ids) if rows.cases is None else rows.cases["flags"].fillna("")
    return [
        "; ".join(filter(None, [own, *remarks, flag and f"scan flags: {flag.replace(';', ', ')}"]))
        for own, remarks, flag in zip(rows.warnings, unusual, flags, strict=True)
    ]


def _drivers(model: Model, X: NDArray, predicted: NDArray) -> list[str]:
    """Pushes towards the positive class or, of three classes or more, towards the predicted one."""
    if model.profile is None:
        raise LungfeatError(
            "This model has no training data to compare a patient with, so --explain cannot be used."
        )
    median, names = model.profile.median, model.schema.features
    targets = predicted if model.schema.positive is None else np.ones_like(predicted)
    drivers = []
    for start in track(range(0, len(X), EXPLAINED_AT_ONCE), "Explaining"):
        part = slice(start, start + EXPLAINED_AT_ONCE)
        references = X[part].copy()
        references[:, : len(median)] = median
        pushes = contributions(model.form, X[part], references, targets[part])
        drivers += [describe(row[: len(names)], names) for row in pushes]
    return drivers
