"""The input columns that drove one prediction.

Each of the classifier's own inputs is put back, in turn, to its value for the median patient, and the
change in log-odds is noted. Those changes are then traced back through scaling, selection and principal
components, so that a component's effect is shared out among its columns.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Columnwise, Projection

BATCH = 512  # altered copies of a row that are predicted at once


def contributions(form: Form, rows: NDArray, references: NDArray, targets: NDArray) -> NDArray[np.float64]:
    """Each column's push on the log-odds of each row's target class, against that row's reference.

    A missing value has none. For a linear model they add up to the difference between the two log-odds.
    """
    steps = _flatten(form)
    split = next(index for index, step in enumerate(steps) if not _traceable(step))
    front, classifier = Chain(steps[:split]), Chain(steps[split:])
    both = np.vstack([np.where(np.isnan(rows), references, rows), references])
    pairs = zip(*np.split(front.apply(both), 2), targets, strict=True)
    slopes = np.array([_slopes(classifier, *pair) for pair in pairs])
    return _trace(front, both, slopes) * _difference(both)


def describe(pushes: NDArray, names: Sequence[str], count: int = 5) -> str:
    strongest = np.argsort(-abs(pushes), kind="stable")[:count]
    return "; ".join(f"{names[column]} ({pushes[column]:+.3f})" for column in strongest if pushes[column])


def _flatten(form: Form) -> tuple[Form, ...]:
    return (
        tuple(part for step in form.steps for part in _flatten(step)) if isinstance(form, Chain) else (form,)
    )


def _traceable(form: Form) -> bool:
    if isinstance(form, Beside):
        return all(_traceable(step) for part in form.parts for step in _flatten(part))
    return isinstance(form, Columns | Columnwise | Projection)


def _slopes(classifier: Form, row: NDArray, reference: NDArray, target: int) -> NDArray:
    """The change in log-odds, per unit of each input, on the way from the reference to the row."""

    def odds(rows: NDArray) -> NDArray:
        return logit(np.clip(classifier.apply(rows)[:, target], 1e-12, 1 - 1e-12))

    moved = np.flatnonzero(row != reference)
    slopes, whole = np.zeros(len(row)), odds(row[None])
    for start in range(0, len(moved), BATCH):
        columns = moved[start : start + BATCH]
        altered = np.tile(row, (len(columns), 1))
        altered[np.arange(len(columns)), columns] = reference[columns]
        slopes[columns] = (whole - odds(altered)) / (row - reference)[columns]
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
