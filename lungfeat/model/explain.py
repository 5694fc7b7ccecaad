"""The input columns that drove one prediction.

Each of the predictor's own inputs is put back, in turn, to its value for the median patient, and the
change in the prediction is noted. Those changes are then traced back through scaling, selection and principal
components, so that a component's effect is shared out among its columns.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Columnwise, Projection
from lungfeat.learn.forms.harmonise import Harmonise
from lungfeat.learn.outcomes import Outcome
from lungfeat.tables.schema import Schema
from lungfeat.tables.variables import OTHER

SHOWN = 5
BATCH = 512  # altered copies of a row that are predicted at once


def contributions(form: Form, rows: NDArray, reference: NDArray, outcome: Outcome) -> NDArray[np.float64]:
    """Each column's contribution to what `outcome` explains, such as the log-odds, against the reference.

    A missing value has none. For a linear model they add up to the difference from the reference.
    """
    steps, predicted = flatten(form), outcome.decide(form.apply(rows))
    if isinstance(steps[0], Harmonise):
        rows, steps = steps[0].apply(rows), steps[1:]
    split = next(index for index, step in enumerate(steps) if not _traceable(step))
    preprocessor, predictor = Chain(steps[:split]), Chain(steps[split:])
    both = np.vstack([np.where(np.isnan(rows), reference, rows), np.tile(reference, (len(rows), 1))])
    slopes = [
        _slopes(lambda X, own=own: outcome.explained(predictor.apply(X), own), row, typical)  # type: ignore[misc]
        for row, typical, own in zip(*np.split(preprocessor.apply(both), 2), predicted, strict=True)
    ]
    return _trace(preprocessor, both, np.array(slopes)) * _difference(both)


def describe(contribution: NDArray, row: NDArray, schema: Schema) -> str:
    """The strongest contributions. A category's indicators are summed, under the patient's own level."""
    names, sums, start = [], [], 0
    for variable in schema.variables:
        own = slice(start, start := start + len(variable.features))
        names.append(
            variable.name
            if variable.levels is None
            else f"{variable.name}={_level(variable.levels, row[own])}"
        )
        sums.append(contribution[own].sum())
    names, totals = names + schema.features[start:], np.append(sums, contribution[start:])
    strongest = np.argsort(-abs(totals), kind="stable")[:SHOWN]
    return "; ".join(f"{names[at]} ({totals[at]:+.3f})" for at in strongest if totals[at])


def _level(levels: tuple[str, ...], indicators: NDArray) -> str:
    """Two levels have one indicator, that of the second."""
    if len(levels) == 2:
        return levels[int(indicators[0] == 1)]
    return levels[indicators.argmax()] if (indicators == 1).any() else OTHER


def flatten(form: Form) -> tuple[Form, ...]:
    return (
        tuple(part for step in form.steps for part in flatten(step)) if isinstance(form, Chain) else (form,)
    )


def _traceable(form: Form) -> bool:
    if isinstance(form, Beside):
        return all(_traceable(step) for part in form.parts for step in flatten(part))
    return isinstance(form, Columns | Columnwise | Projection)


def _slopes(explained: Callable[[NDArray], NDArray], row: NDArray, reference: NDArray) -> NDArray:
    """The change, per unit of each input, on the way from the reference to the row."""
    moved = np.flatnonzero(row != reference)
    slopes, whole = np.zeros(len(row)), explained(row[None])
    for start in range(0, len(moved), BATCH):
        columns = moved[start : start + BATCH]
        altered = np.tile(row, (len(columns), 1))
        altered[np.arange(len(columns)), columns] = reference[columns]
        slopes[columns] = (whole - explained(altered)) / (row - reference)[columns]
    return slopes


def _trace(form: Form, both: NDArray, slopes: NDArray) -> NDArray:
    """Slopes on a form's outputs as slopes on its inputs. `both` holds the rows, then their references."""
    if isinstance(form, Chain):
        if len(form.steps) > 1:
            slopes = _trace(Chain(form.steps[1:]), form.steps[0].apply(both), slopes)
        return _trace(form.steps[0], both, slopes) if form.steps else slopes
    if isinstance(form, Beside):
        ends = np.cumsum([part.apply(both[:1]).shape[1] for part in form.parts])
        shares = zip(form.parts, np.split(slopes, ends[:-1], axis=1), strict=True)
        return np.sum([_trace(part, both, share) for part, share in shares], axis=0)
    if isinstance(form, Columns):
        return np.array([np.bincount(form.positions, row, both.shape[1]) for row in slopes])
    if isinstance(form, Projection):
        return slopes @ form.axes.T
    before, after = _difference(both), _difference(form.apply(both))
    return slopes * np.divide(after, before, out=np.zeros_like(after), where=before != 0)


def _difference(both: NDArray) -> NDArray:
    return np.subtract(*np.split(both, 2))
