"""A stored model applied to new rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.harmonise import FEWEST_NEW, Harmonise
from lungfeat.learn.forms.heads import SurvivalAt
from lungfeat.learn.outcomes import Outcome, as_outcome
from lungfeat.model.explain import contributions, describe, flatten
from lungfeat.model.store import Model
from lungfeat.progress import track
from lungfeat.tables.schema import NewRows

UNTRAINED = "The CNN features come from an untrained encoder, which is for demonstrations and tests only."
CELLS_AT_ONCE = 2**23
EXPLAINED_AT_ONCE = 64  # rows


def predict_rows(model: Model, rows: NewRows, *, explain: bool = False) -> pd.DataFrame:
    """One row of results for each of `rows`, in order. A row with a problem has no prediction."""
    ok = np.flatnonzero(rows.problems == "")
    X, outcome = model.inputs(rows)[ok], outcome_of(model)
    form = model.form.adapted(X)
    values = _in_pieces(form, X if len(X) else np.zeros((1, X.shape[1])))[: len(X)]
    results = outcome.columns(values, outcome.decide(values, model.threshold), model.schema.classes)
    results |= form.extras(X) if len(X) else {}
    frame = pd.DataFrame(results, index=ok).reindex(range(len(rows.ids)))
    frame["status"] = np.where(rows.problems == "", "ok", "failed")
    frame["message"] = rows.problems
    frame["warning"] = np.where(rows.problems == "", _warnings(model, form, rows), "")
    if explain:
        frame["drivers"] = pd.Series(_drivers(model, form, X), index=ok, dtype=object)
    if model.untrained_encoder:
        frame["encoder"] = "untrained"
    frame.insert(0, "id" if rows.id_column in frame else rows.id_column, rows.ids)
    return frame


def outcome_of(model: Model) -> Outcome:
    head = flatten(model.form)[-1]
    return as_outcome(model.schema.outcome, head.horizons if isinstance(head, SurvivalAt) else ())


def outputs(model: Model, X: NDArray) -> NDArray[np.float64]:
    """For `model.inputs` of some rows. ComBat adapts to the new sites among them."""
    return _in_pieces(model.form.adapted(X), X)


def _in_pieces(form: Form, X: NDArray) -> NDArray[np.float64]:
    pieces = np.array_split(X, 1 + len(X) * max(X.shape[1], 256) // CELLS_AT_ONCE)
    return np.concatenate([form.apply(piece) for piece in pieces])


def _warnings(model: Model, form: Form, rows: NewRows) -> list[str]:
    unusual = model.profile.remarks(rows) if model.profile else [[] for _ in rows.ids]
    flags = [""] * len(rows.ids) if rows.cases is None else rows.cases["flags"].fillna("")
    return [
        "; ".join(filter(None, [own, *remarks, batch, flag and f"mask flags: {flag.replace(';', ', ')}"]))
        for own, remarks, batch, flag in zip(
            rows.warnings, unusual, _batch_remarks(model, form, rows), flags, strict=True
        )
    ]


def _batch_remarks(model: Model, form: Form, rows: NewRows) -> list[str]:
    """What ComBat did with the rows of batches that it was not fitted on."""
    combat = flatten(form)[0]
    if model.batches is None or not isinstance(combat, Harmonise) or combat.centre is None:
        return [""] * len(rows.ids)
    codes, by = model.inputs(rows)[:, -1], model.batches.by
    remarks = np.where(codes < 0, f"harmonised on this table's rows from that {by}", "").astype(object)
    remarks[~np.isin(codes, combat.batches)] = (
        f"not harmonised, which takes {FEWEST_NEW} rows from a named {by}"
    )
    return list(remarks)


def _drivers(model: Model, form: Form, X: NDArray) -> list[str]:
    if model.profile is None:
        raise LungfeatError(
            "This model has no training data to compare a patient with, so --explain cannot be used."
        )
    drivers = []
    for start in track(range(0, len(X), EXPLAINED_AT_ONCE), "Explaining"):
        rows = X[start : start + EXPLAINED_AT_ONCE]
        found = contributions(form, rows, model.profile.median, outcome_of(model))
        drivers += [describe(*pair, model.schema) for pair in zip(found, rows, strict=True)]
    return drivers
