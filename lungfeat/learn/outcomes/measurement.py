"""A measurement, such as FEV1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.heads import Estimate
from lungfeat.learn.outcomes.base import Loss, Outcome, quantile_codes
from lungfeat.learn.scores import NON_NEGATIVE, UNBOUNDED, Score, concordance, mean_of, undefined

STRATA = 4
PRIOR_ROWS = 100  # of no trend in the errors' size, so that a small cohort gets intervals of one width


@dataclass(frozen=True)
class Measurement(Outcome):
    """Squared error. Scores are in standard deviations of the measurement."""

    name = "continuous"
    main = "r2"
    scaling, start_spread = (
        "adaptive",
        0.15,
    )  # a probability levels off at the extremes, but a measurement need not
    curvature = 1.0

    @property
    def labels(self) -> dict[str, str]:
        return {
            "r2": "R²",
            "mae": "Mean absolute error",
            "rmse": "Root mean squared error",
            "c_index": "Concordance (C-index)",
            "bias": "Bias (predicted minus observed)",
            "calibration_slope": "Calibration slope",
            "coverage": "Within the 95% prediction interval",
        }

    def read(self, y: Any) -> NDArray:
        return np.asarray(y, dtype=np.float64)

    def strata(self, y: NDArray) -> NDArray[np.intp]:
        return quantile_codes(y, STRATA)

    def null_offsets(self, y: NDArray) -> NDArray[np.float64]:
        return np.zeros(1)

    def loss(self, y: NDArray, scores: NDArray, offsets: NDArray, weights: NDArray) -> Loss:
        error = scores[..., 0] + (offsets - _standardised(y)).astype(scores.dtype)
        gradient = (weights * error)[..., None]
        return Loss(float((weights * error**2).sum() / 2), gradient, gradient.sum(axis=(0, 1)))

    def head(self, y: NDArray, held_out: NDArray, offsets: NDArray) -> Form:
        """The interval is conformal: quantiles of the held-out errors, after allowing for a trend in their size."""
        known = ~np.isnan(held_out[:, 0])
        score = held_out[known, 0]
        error = _standardised(y)[known] - score - offsets[0]
        size = abs(error) / max(abs(error).mean(), 1e-12)
        centred = score - score.mean()
        growth = float(centred @ size / (centred @ centred + PRIOR_ROWS))
        errors = np.quantile(error / np.exp(growth * score), [0.025, 0.975], method="weibull")
        limits = np.array([score.min(), score.max()])
        return Estimate(float(y.mean() + y.std() * offsets[0]), float(y.std()), errors, growth, limits)

    def score(self, y: NDArray, outputs: NDArray, predicted: NDArray, cell: NDArray) -> dict[str, Score]:
        error, (low, high) = predicted - y, outputs[:, 1:].T
        squared, variance = mean_of(error**2), mean_of((y - y.mean()) ** 2)
        root = squared.value**0.5
        r2 = undefined(len(y), UNBOUNDED)
        if variance.value:
            unexplained = squared.value / variance.value
            influence = (unexplained * variance.influence - squared.influence) / variance.value
            r2 = Score(1 - unexplained, influence, (-np.inf, 1.0))
        return {
            "r2": r2,
            "mae": mean_of(abs(error), NON_NEGATIVE),
            "rmse": Score(root, squared.influence / max(2 * root, 1e-300), NON_NEGATIVE),
            "c_index": concordance(-y, predicted, cell),
            "bias": mean_of(error, UNBOUNDED),
            "calibration_slope": _slope(predicted - predicted.mean(), y - y.mean()),
            "coverage": undefined(len(y)) if np.isnan(low).any() else mean_of((low <= y) & (y <= high)),
        }

    def columns(self, outputs: NDArray, predicted: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        return dict(zip(("prediction", "prediction_low", "prediction_high"), outputs.T, strict=True))


def _standardised(y: NDArray) -> NDArray[np.float64]:
    return (y - y.mean()) / (y.std() or 1.0)


def _slope(x: NDArray, y: NDArray) -> Score:
    if not np.ptp(x):
        return undefined(len(y), UNBOUNDED)
    slope = float(x @ y / (x @ x))
    return Score(slope, x * (y - slope * x) / (x @ x), UNBOUNDED)
