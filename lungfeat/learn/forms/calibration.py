"""Recalibration of a classifier's probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from lungfeat.learn.forms.base import Form, stored

FLOOR = 0.003  # a forest's probability of 0 only says that no tree voted for the class
MIXING_SD = 0.2  # of the prior on each weight, apart from the slope that all classes share


@stored("dirichlet_calibration")
@dataclass(frozen=True, eq=False)
class DirichletCalibration(Form):
    """The softmax of ``log(probability + floor) @ weights + intercepts``, known as Dirichlet calibration.

    The weights mend over- and underconfidence. The intercepts restore the classes' shares after resampling.
    """

    weights: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    floor: float

    def apply(self, X: NDArray) -> NDArray:
        return softmax(np.log(X + self.floor) @ self.weights + self.intercepts, axis=1)

    @classmethod
    def fit(cls, held_out: NDArray, y: NDArray, floor: float = FLOOR) -> "DirichletCalibration":
        """Two classes get one positive slope, which keeps the ranking. Its log has a standard normal prior."""
        count = held_out.shape[1]
        logs, truth, spread = np.log(held_out + floor), np.eye(count)[y], MIXING_SD if count > 2 else 0.0

        def form(parameters: NDArray) -> DirichletCalibration:
            """From the log slope, the mixing weights in units of their prior, and the intercepts."""
            mixing = spread * parameters[1:-count].reshape(count, count)
            return cls(np.exp(parameters[0]) * np.eye(count) + mixing, parameters[-count:], floor)

        def loss(parameters: NDArray) -> tuple[float, NDArray]:
            trial, penalised = form(parameters), parameters[:-count]
            fitted = log_softmax(logs @ trial.weights + trial.intercepts, axis=1)
            errors = np.exp(fitted) - truth
            by_weight = logs.T @ errors
            gradient = np.append(np.exp(parameters[0]) * by_weight.trace(), spread * by_weight) + penalised
            return penalised @ penalised / 2 - (fitted * truth).sum(), np.append(gradient, errors.sum(axis=0))

        bounds = [(-8, 5), *[(None, None)] * (count + 1) * count]
        return form(minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x)
