"""The last step of a model of grades, a measurement or survival: from one score to the prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lungfeat.learn.forms.base import Form, stored


@stored("grades")
@dataclass(frozen=True, eq=False)
class GradeProbabilities(Form):
    """Proportional odds: the log-odds of passing each grade is the score minus that grade's cut-point."""

    cutpoints: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        return np.diff(expit(self.cutpoints - X), axis=1, prepend=0, append=1)


@stored("estimate")
@dataclass(frozen=True, eq=False)
class Estimate(Form):
    """The estimate, and the ends of its 95% prediction interval, whose width may grow with the score."""

    centre: float
    scale: float
    errors: NDArray[np.float64]  # the two ends, in units of the score, where the score is 0
    growth: float  # of the log of the width, for each unit of the score
    limits: NDArray[np.float64]  # of the score, beyond which the width stays as it is

    def apply(self, X: NDArray) -> NDArray:
        width = np.exp(self.growth * X.clip(*self.limits))
        return self.centre + self.scale * (X + width * np.append(0, self.errors))


@stored("survival")
@dataclass(frozen=True, eq=False)
class SurvivalAt(Form):
    """The log hazard ratio, then the chance of being free of the event at each horizon."""

    horizons: tuple[float, ...]
    hazards: NDArray[np.float64]  # cumulative, for a score of 0

    def apply(self, X: NDArray) -> NDArray:
        return np.hstack([X, np.exp(-self.hazards * np.exp(X.clip(max=100)))])
