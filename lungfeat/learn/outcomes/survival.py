"""The time to an event, where some patients' follow-up ends first. `y` has two columns: time, and event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.heads import SurvivalAt
from lungfeat.learn.outcomes.base import Loss, Outcome, quantile_codes
from lungfeat.learn.scores import NON_NEGATIVE, UNBOUNDED, Score, concordance, mean_of, undefined

AT_HORIZON = {"auc": "AUC", "brier": "Brier score", "observed_expected": "Observed over expected events"}


@dataclass(frozen=True)
class Survival(Outcome):
    """Cox's partial likelihood, with Breslow's rule for ties. A score is a log hazard ratio."""

    horizons: tuple[float, ...] = ()

    name = "survival"
    main = "c_index"
    curvature = 1.0

    @property
    def labels(self) -> dict[str, str]:
        overall = {"c_index": "Harrell's C", "uno_c": "Uno's C", "calibration_slope": "Calibration slope"}
        return overall | {
            f"{key}/{h:g}": f"{title} at {h:g}" for key, title in AT_HORIZON.items() for h in self.horizons
        }

    def read(self, y: Any) -> NDArray:
        y = np.asarray(y, dtype=np.float64)
        if y.shape[1:] != (2,) or not np.isin(y[:, 1], (0, 1)).all() or not (y[:, 0] >= 0).all():
            raise ValueError("For survival, y has two columns: times of 0 or more, and events as 0 or 1.")
        return y

    def strata(self, y: NDArray) -> NDArray[np.intp]:
        """The censored, the early events and the late ones."""
        time, event = y[:, 0], y[:, 1] > 0
        codes = np.zeros(len(y), dtype=np.intp)
        if event.any():
            codes[event] = 1 + quantile_codes(time[event], 2)
        return codes

    def varies(self, y: NDArray) -> bool:
        return len(y) > 1 and bool(y[:, 1].any())

    def loss(self, y: NDArray, scores: NDArray, offsets: NDArray, weights: NDArray) -> Loss:
        sets, events = RiskSets(y[:, 0]), weights * y[:, 1]
        score = scores[..., 0].astype(np.float64)
        score -= score.max(axis=1, keepdims=True)
        hazard = weights * np.exp(score)
        at_risk = np.maximum(sets.from_own_time(hazard), 1e-300)
        gradient = hazard * sets.until_own_time(events / at_risk) - events
        value = (events * (np.log(at_risk) - score)).sum()
        return Loss(float(value), gradient[..., None].astype(scores.dtype), np.zeros(0))

    def head(self, y: NDArray, held_out: NDArray, offsets: NDArray) -> Form:
        known = ~np.isnan(held_out[:, 0])
        time, event = y[known].T
        jumps = event / RiskSets(time).from_own_time(np.exp(held_out[known, 0].clip(-100, 100)))
        return SurvivalAt(
            self.horizons, np.array([jumps[time <= horizon].sum() for horizon in self.horizons])
        )

    def score(self, y: NDArray, outputs: NDArray, predicted: NDArray, cell: NDArray) -> dict[str, Score]:
        """Scores at a horizon weigh each known outcome by the inverse of its chance of not being censored."""
        time, event = y.T
        order = 2 * np.unique(time, return_inverse=True)[1] + (
            1 - event
        )  # an event precedes censoring on its day
        uncensored = kaplan_meier(order, 1 - event)
        known = event / np.maximum(uncensored, 1e-300)
        until = time <= max(self.horizons, default=np.inf)
        scores = {
            "c_index": concordance(order, predicted, cell, event),
            "uno_c": concordance(order, predicted, cell, (known * until) ** 2),
            "calibration_slope": _cox_slope(time, event, predicted - predicted.mean()),
        }
        for horizon, survival in zip(self.horizons, outputs[:, 1:].T, strict=True):
            ended, missing = time <= horizon, undefined(len(y), NON_NEGATIVE)
            brier = ratio = missing
            if not ended.all():
                weights = np.where(ended, known, 1 / uncensored[ended].min(initial=1))
                brier = mean_of(weights * (survival - ~ended) ** 2, NON_NEGATIVE)
                ratio = _observed_over_expected(weights, ended, 1 - survival)
            area = concordance(~ended, predicted, cell, known)
            scores |= {
                f"{key}/{horizon:g}": s for key, s in zip(AT_HORIZON, (area, brier, ratio), strict=True)
            }
        return scores

    def columns(self, outputs: NDArray, predicted: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        """The prediction is the hazard ratio against an average training patient."""
        survival = {
            f"survival_{h:g}": column for h, column in zip(self.horizons, outputs[:, 1:].T, strict=True)
        }
        return {"prediction": np.exp(predicted), **survival}

    def truth(self, y: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        return {"label": np.array(classes, dtype=object)[y[:, 1].astype(int)], "time": y[:, 0]}


class RiskSets:
    """Sums along the last axis, over the rows whose time is at least, or at most, each row's own."""

    def __init__(self, time: NDArray) -> None:
        self.order = np.argsort(time, kind="stable")
        ordered = time[self.order]
        self.first, self.last = np.searchsorted(ordered, time), np.searchsorted(ordered, time, "right") - 1

    def from_own_time(self, values: NDArray) -> NDArray[np.float64]:
        return values[..., self.order[::-1]].cumsum(axis=-1)[..., ::-1][..., self.first]

    def until_own_time(self, values: NDArray) -> NDArray[np.float64]:
        return values[..., self.order].cumsum(axis=-1)[..., self.last]


def kaplan_meier(time: NDArray, event: NDArray) -> NDArray[np.float64]:
    """The share that is still free of the event after each row's own time."""
    at = np.unique(time, return_inverse=True)[1]
    at_risk = np.bincount(at)[::-1].cumsum()[::-1]
    return np.cumprod(1 - np.bincount(at, event) / at_risk)[at]


def _observed_over_expected(weights: NDArray, ended: NDArray[np.bool_], risk: NDArray) -> Score:
    """The weighted share of events is the Kaplan-Meier estimate."""
    observed, expected = float(np.mean(weights * ended)), mean_of(risk)
    if not expected.value:
        return undefined(len(risk), NON_NEGATIVE)
    ratio = observed / expected.value
    influence = weights * (ended - observed) / len(risk) - ratio * expected.influence
    return Score(ratio, influence / expected.value, NON_NEGATIVE)


def _cox_slope(time: NDArray, event: NDArray, x: NDArray) -> Score:
    """The coefficient of `x` in a Cox model, by Newton's method, with Lin and Wei's influence."""
    sets, slope = RiskSets(time), 0.0
    for _ in range(50):
        hazard = np.exp(slope * x)
        at_risk, total, squares = sets.from_own_time(hazard * x ** np.arange(3)[:, None])
        mean = total / at_risk
        information = event @ (squares / at_risk - mean**2)
        if information < 1e-12:
            break
        step = event @ (x - mean) / information
        change = abs(step) * x.std()
        slope += step / max(1.0, change)
        if change < 1e-7:
            expected = x * sets.until_own_time(event / at_risk) - sets.until_own_time(event * mean / at_risk)
            return Score(float(slope), (event * (x - mean) - hazard * expected) / information, UNBOUNDED)
    return undefined(len(x), UNBOUNDED)
