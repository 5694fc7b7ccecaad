"""Variables read as levels, and the point score that adds them up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form, stored
from lungfeat.learn.forms.basic import class_probabilities


@stored("factor")
@dataclass(frozen=True, eq=False)
class Factor(Form):
    """A value for each level of one variable.

    With `edges`, the variable is one column, and a level starts at its edge. Without, `columns` are the
    indicators of its levels. A row with no known level gets `unknown`, or NaN if that is None.
    """

    columns: tuple[int, ...]
    edges: NDArray[np.float64] | None
    values: NDArray[np.float64]
    unknown: float | None

    def apply(self, X: NDArray) -> NDArray:
        cells = X[:, list(self.columns)]
        if self.edges is None:
            known, level = (cells == 1).any(axis=1), cells.argmax(axis=1)
        else:
            known, level = ~np.isnan(cells[:, 0]), np.searchsorted(self.edges, cells[:, 0], side="right")
        return np.where(known, self.values[level], np.nan if self.unknown is None else self.unknown)[:, None]


@stored("levels")
@dataclass(frozen=True, eq=False)
class Levels(Form):
    factors: tuple[Factor, ...]

    def apply(self, X: NDArray) -> NDArray:
        return np.hstack([factor.apply(X) for factor in self.factors])


@stored("points")
@dataclass(frozen=True, eq=False)
class Points(Form):
    """A total of points, whose log-odds are ``intercept + slope * total``, plus `step` from `cutoff` up."""

    factors: tuple[Factor, ...]
    cutoff: float
    intercept: float
    slope: float
    step: float = 0.0

    @property
    def threshold(self) -> float:
        """The probability that parts the totals below the cut-off from the rest."""
        return float(self.risk(np.array([self.cutoff - 0.005]))[0, 1])

    def totals(self, X: NDArray) -> NDArray:
        """Points have two decimals at most, so rounding makes every order of adding agree."""
        return Levels(self.factors).apply(X).sum(axis=1).round(2)

    def risk(self, totals: NDArray) -> NDArray:
        logits = self.intercept + self.slope * totals + self.step * (totals >= self.cutoff)
        return class_probabilities(logits[:, None])

    def apply(self, X: NDArray) -> NDArray:
        return self.risk(self.totals(X))

    def extras(self, X: NDArray) -> dict[str, NDArray]:
        totals = self.totals(X)
        groups = np.select([totals >= self.cutoff, totals < self.cutoff], ["high", "low"], "")
        return {"points": totals, "points_group": groups.astype(object)}


@stored("with_points")
@dataclass(frozen=True, eq=False)
class WithPoints(Form):
    """A classifier, with a point score listed beside its probabilities."""

    model: Form
    score: Points

    def apply(self, X: NDArray) -> NDArray:
        return self.model.apply(X)

    def extras(self, X: NDArray) -> dict[str, NDArray]:
        return self.score.extras(X) | {"points_probability": self.score.apply(X)[:, 1]}
