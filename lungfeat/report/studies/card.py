"""The point score as a card to print and as a calculator that needs no network."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.points import Factor, Points
from lungfeat.report.page import render_page
from lungfeat.tables.categories import TRUTH, level_key
from lungfeat.tables.dataset import Dataset

RISK_ROWS = 11


@dataclass(frozen=True)
class Entry:
    """One variable's line of the card."""

    name: str
    levels: list[tuple[str, float]]
    unknown: float | None


def describe(factor: Factor, dataset: Dataset) -> tuple[str, list[str]]:
    """A factor's name, and the name of each of its levels."""
    feature = dataset.X.columns[factor.columns[0]]
    variable = next((v for v in dataset.schema.variables if v.levels and feature in v.features), None)
    if variable is None or variable.levels is None:
        return feature, _ranges(factor.edges, dataset.X[feature].dropna().to_numpy())
    return variable.name, list(variable.levels) if len(factor.values) > 1 else ["any"]


def _ranges(edges: Any, values: NDArray) -> list[str]:
    if not len(edges):
        return ["any"]
    distinct = np.unique(values)
    if list(distinct) == [0, 1] and len(edges) == 1 and 0 < edges[0] <= 1:
        return ["no (0)", "yes (1)"]
    if np.array_equal(distinct[1:], edges) and np.all(distinct % 1 == 0):
        return [*map(_number, distinct)]
    ends = [*map(_number, edges)]
    between = [f"{low} to under {high}" for low, high in pairwise(ends)]
    return [f"under {ends[0]}", *between, f"{ends[-1]} or more"]


def _number(value: float) -> str:
    return f"{value:.12g}"


def entries(points: Points, dataset: Dataset) -> list[Entry]:
    described = [describe(factor, dataset) for factor in points.factors]
    return [
        Entry(name, list(zip(labels, factor.values.tolist(), strict=True)), factor.unknown)
        for factor, (name, labels) in zip(points.factors, described, strict=True)
    ]


def pages(points: Points, dataset: Dataset, evidence: str, caution: str = "") -> dict[str, str]:
    """card.html and calculator.html. `evidence` says how well the score did."""
    most = round(sum(float(factor.values.max()) for factor in points.factors), 2)
    totals = np.unique(np.linspace(0, most, RISK_ROWS).round())
    context = {
        "label": (label := dataset.schema.label),
        "outcome": label if TRUTH.get(level_key(dataset.positive)) else f"{label}: {dataset.positive}",
        "entries": entries(points, dataset),
        "most": most,
        "score": {"cutoff": points.cutoff, "intercept": points.intercept, "slope": points.slope},
        "risks": list(zip(totals.tolist(), points.risk(totals)[:, 1].tolist(), strict=True)),
        "population": f"Made from {len(dataset.y):,} rows, of which {dataset.y.mean():.0%} were positive.",
        "evidence": evidence,
        "caution": caution,
    }
    return {name: render_page(name, **context) for name in ("card.html", "calculator.html")}
