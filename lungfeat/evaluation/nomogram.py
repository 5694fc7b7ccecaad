"""The nomogram as plain data: its scales, the rad-scores, and formulas for a spreadsheet."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.request import outcome_of
from lungfeat.evaluation.spreadsheet import Worksheet, predictions_from, round_values
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.nomogram import Formula, Nomogram
from lungfeat.options.training import Settings
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.predictors import DEFAULT_BLOCK
from lungfeat.tables.schema import Schema, Variable

NOMOGRAM = "Nomogram"
TOTAL = "Total points"
MOST_CLINICAL, MOST_NAMED = 60, 15  # columns, beyond which the table's own block, or a named one, is scored
PROBABILITIES = np.array([0.001, 0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99, 0.999])


class Scale(NamedTuple):
    """One line of the nomogram: its marks, and where each lies."""

    title: str
    marks: list[str]
    points: NDArray[np.float64]
    missing: float | None = None  # the points for a missing value, if training rows had any


@dataclass(frozen=True, eq=False)
class Chart:
    predictors: list[Scale]  # in points; empty if the Lasso kept nothing
    predictions: list[Scale]  # in total points
    paths: dict[str, LassoSelector]
    coefficients: pd.DataFrame  # of the rad-scores
    sheet: Worksheet  # the training rows, worked through


def nomogram_entry(dataset: Dataset, settings: Settings) -> dict[str, Nomogram]:
    """Nothing where no chart could be read by hand: after ComBat, or with three unordered classes or more."""
    if settings.combat or (dataset.outcome == "classes" and len(dataset.classes) > 2):
        return {}
    schema, position = dataset.schema, dataset.X.columns.get_indexer
    blocks = {
        name: at
        for name, at in block_positions(dataset).items()
        if name in schema.run_blocks or len(at) > (MOST_CLINICAL if name == DEFAULT_BLOCK else MOST_NAMED)
    }
    variables = {each.name: position(each.features) for each in schema.variables if each.block not in blocks}
    return {NOMOGRAM: Nomogram(outcome_of(dataset, settings), blocks, variables, settings.seed)}


def fit_chart(model: Nomogram, experiment: Experiment) -> Chart:
    """Fit the nomogram on all rows. Its longest scale runs from 0 to 100 points, and each starts at 0."""
    dataset, X = experiment.dataset, experiment.problem.X
    with threadpool_limits(1):
        model.fit(X, experiment.problem.y, dataset.groups)
    schema, sheet = dataset.schema, Worksheet(dataset.ids)
    formulas = (*model.rad_scores_.values(), *model.terms_.values())
    for column in (column for formula in formulas for column in formula.columns):
        sheet.add(schema.features[column], X[:, column])
    scales, parts = [], []
    for block, formula in model.rad_scores_.items():
        title, values = f"Rad-score: {block}", formula.form().apply(X)[:, 0]
        sheet.add(title, values, sheet.linear(_terms(formula, schema), formula.constant))
        marks = round_values(values)
        scales.append(Scale(title, [f"{mark:g}" for mark in marks], marks * model.weights_[block]))
        parts.append((title, model.weights_[block], 0.0))
    variables = {variable.name: variable for variable in schema.variables}
    for name, term in model.terms_.items():
        scales.append(_scale(variables[name], term, X, schema))
        parts += _terms(term, schema)
    if not scales:
        return Chart([], [], model.selectors_, _coefficients(model, schema), sheet)
    unit = max(np.ptp(scale.points) for scale in scales) / 100  # of the model's score, for each point
    lowest = sum(scale.points.min() for scale in scales)
    origin = model.intercept_ + sum(term.constant for term in model.terms_.values()) + lowest
    in_points = [(name, weight / unit, fill) for name, weight, fill in parts]
    totals = sheet.evaluate(in_points, -lowest / unit)
    sheet.add(TOTAL, totals, sheet.linear(in_points, -lowest / unit))
    score = sheet.linear([(TOTAL, unit, 0.0)], origin)
    predictors = [_in_points(scale, unit) for scale in scales]
    grid = np.linspace(0, sum(scale.points.max() for scale in predictors), 2001)
    predictions = []
    for title, predict, template in predictions_from(model.head_, schema):
        sheet.add(title, predict(origin + unit * totals), template.format(score=score))
        predictions.append(_prediction_scale(title, predict(origin + unit * grid), grid, schema))
    return Chart(predictors, predictions, model.selectors_, _coefficients(model, schema), sheet)


def _terms(formula: Formula, schema: Schema) -> list[tuple[str, float, float]]:
    names = [schema.features[column] for column in formula.columns]
    return list(zip(names, formula.weights, formula.fill, strict=True))


def _scale(variable: Variable, term: Formula, X: NDArray, schema: Schema) -> Scale:
    """In units of the model's score, without the term's constant."""
    values = X[:, term.columns]
    missing = float(term.fill @ term.weights) if np.isnan(values).any() else None
    if variable.level_names:
        own = [variable.features.index(schema.features[column]) for column in term.columns]
        rows = variable.encode(np.arange(len(variable.level_names), dtype=np.float64))[own].T
        return Scale(variable.title, list(variable.level_names), rows @ term.weights, missing)
    marks = round_values(values[:, 0])
    return Scale(variable.caption, [f"{mark:g}" for mark in marks], marks * term.weights[0], missing)


def _in_points(scale: Scale, unit: float) -> Scale:
    least = scale.points.min()
    missing = None if scale.missing is None else (scale.missing - least) / unit
    return scale._replace(points=(scale.points - least) / unit, missing=missing)


def _prediction_scale(title: str, values: NDArray, totals: NDArray, schema: Schema) -> Scale:
    def within(marks: NDArray) -> NDArray:
        return marks[(values.min() <= marks) & (marks <= values.max())]

    marks = within(PROBABILITIES)
    if schema.outcome == "continuous" or len(marks) < 4:
        marks = within(round_values(values))
    order = np.argsort(values)
    return Scale(title, [f"{mark:g}" for mark in marks], np.interp(marks, values[order], totals[order]))


def _coefficients(model: Nomogram, schema: Schema) -> pd.DataFrame:
    rows = [
        (block, *term)
        for block, formula in model.rad_scores_.items()
        for term in [("(constant)", formula.constant, np.nan), *_terms(formula, schema)]
    ]
    return pd.DataFrame(rows, columns=["Block", "Feature", "Coefficient", "If missing"])
