"""A table of patients whose computed columns also exist as spreadsheet formulas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Network
from lungfeat.learn.forms.heads import Estimate, GradeProbabilities, SurvivalAt
from lungfeat.tables.schema import Schema

Terms = Sequence[tuple[str, float, float]]  # a column, its weight, and what stands for an empty cell

MOST_STEPS = 8  # between a scale's marks


class Worksheet:
    """The IDs are column A, and the first patient is row 2. Formulas hold cells and numbers, and no user's text."""

    def __init__(self, ids: NDArray) -> None:
        self.ids = ids
        self.columns: dict[str, NDArray] = {}
        self.formulas: dict[str, str] = {}

    def add(self, name: str, values: NDArray, formula: str | None = None) -> None:
        self.columns[name] = values
        if formula is not None:
            self.formulas[name] = f"={formula}"

    def cell(self, name: str) -> str:
        number, letters = list(self.columns).index(name) + 2, ""
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}2"

    def linear(self, terms: Terms, constant: float) -> str:
        text = f"{constant:.10g}"
        for name, weight, fill in terms:
            cell = self.cell(name)
            if np.isnan(self.columns[name]).any():
                cell = f'IF({cell}="",{fill:.10g},{cell})'
            text += f" {'-' if weight < 0 else '+'} {abs(weight):.10g}*{cell}"
        return text

    def evaluate(self, terms: Terms, constant: float) -> NDArray[np.float64]:
        """What `linear` gives for each row."""
        return constant + np.sum(
            [w * np.nan_to_num(self.columns[name], nan=fill) for name, w, fill in terms], axis=0
        )

    def frame(self) -> pd.DataFrame:
        return pd.concat([pd.Series(self.ids, name="id"), pd.DataFrame(self.columns)], axis=1)


class Prediction(NamedTuple):
    title: str
    of_score: Callable[[NDArray], NDArray]
    formula: str  # with a place for the score


def predictions_from(head: Form, schema: Schema) -> list[Prediction]:
    """What a model's last step makes of its one score."""

    def total(columns: slice) -> Callable[[NDArray], NDArray]:
        return lambda score: head.apply(score[:, None])[:, columns].sum(axis=1)

    label, names = schema.label_title, schema.class_names
    if isinstance(head, Estimate):
        unit = f" ({schema.label_unit})" if schema.label_unit else ""
        formula = f"{head.centre:.10g} + {head.scale:.10g}*({{score}})"
        return [Prediction(f"Predicted {label}{unit}", total(slice(1)), formula)]
    if isinstance(head, SurvivalAt):
        return [
            Prediction(
                f"Survival at {horizon:g} {schema.time_unit}".strip(),
                total(slice(k, k + 1)),
                f"EXP(-{hazard:.10g}*EXP({{score}}))",
            )
            for k, (horizon, hazard) in enumerate(zip(head.horizons, head.hazards, strict=True), 1)
        ]
    assert isinstance(head, GradeProbabilities | Network)
    cutpoints = head.cutpoints if isinstance(head, GradeProbabilities) else -head.biases[0]
    return [
        Prediction(
            f"Probability of {label}: {names[k]}{' or above' if k < len(cutpoints) else ''}",
            total(slice(k, None)),
            f"1/(1 + EXP({cutpoint:.10g} - ({{score}})))",
        )
        for k, cutpoint in enumerate(cutpoints, 1)
    ]


def round_values(values: NDArray) -> NDArray[np.float64]:
    """Evenly spaced round numbers that span `values`, and whole ones if those are whole."""
    low, high = np.nanmin(values), np.nanmax(values)
    least = max((high - low) / MOST_STEPS, 1e-300)
    if (np.nan_to_num(values) % 1 == 0).all():
        least = max(least, 1)
    power = 10 ** np.floor(np.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step + 0.0
