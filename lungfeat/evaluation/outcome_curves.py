"""Agreement with grades and measurements, and survival curves, from held-out predictions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from lungfeat.evaluation.intervals import NORMAL_QUANTILE
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.metrics import confusion
from lungfeat.learn.outcomes.base import quantile_codes

RISK_GROUPS = ("Low", "Middle", "High")
EVENTS_IN_BIN = 20


class Agreement(NamedTuple):
    """Bland and Altman's analysis of predicted minus observed."""

    observed: NDArray[np.float64]
    predicted: NDArray[np.float64]
    bias: float
    low: float  # the limits of agreement
    high: float


class RiskGroups(NamedTuple):
    curves: dict[str, pd.DataFrame]  # as `survival_curve` gives them
    times: dict[str, NDArray[np.float64]]  # each patient's follow-up, sorted
    p: float  # of the log-rank test

    def at_risk(self, times: NDArray) -> pd.DataFrame:
        counts = {name: len(own) - np.searchsorted(own, times) for name, own in self.times.items()}
        return pd.DataFrame(counts, index=times).T


def confusion_matrix(scored: Scored) -> NDArray[np.float64]:
    """Rows by true and predicted class, in the average repeat."""
    return confusion(scored.y[scored.pooled.rows], scored.pooled.predicted, scored.n_classes) / len(
        scored.repeats
    )


def agreement(scored: Scored) -> Agreement:
    """Of the first repeat, so that each row is one point."""
    first = scored.repeats[0]
    errors = first.predicted - scored.y[first.rows]
    bias, reach = float(errors.mean()), NORMAL_QUANTILE * float(errors.std(ddof=1))
    return Agreement(scored.y[first.rows], first.predicted, bias, bias - reach, bias + reach)


def risk_groups(scored: Scored, counted: NDArray[np.intp]) -> RiskGroups:
    """Thirds of the first repeat's predictions within each fold, for the `counted` rows: one a patient."""
    first = scored.repeats[0]
    kept = np.isin(first.rows, counted)
    ranks = pd.Series(first.predicted[kept]).groupby(first.fold[kept])
    group = ((ranks.rank() - 0.5) / ranks.transform("size") * len(RISK_GROUPS)).to_numpy(np.intp)
    time, event = scored.y[first.rows[kept]].T
    members = {RISK_GROUPS[code]: group == code for code in np.unique(group)}
    return RiskGroups(
        {name: survival_curve(time[rows], event[rows]) for name, rows in members.items()},
        {name: np.sort(time[rows]) for name, rows in members.items()},
        log_rank(time, event, group),
    )


def survival_calibration(scored: Scored, index: int, horizon: float) -> pd.DataFrame:
    """Predicted risk and Kaplan-Meier's at the `index`-th horizon, in up to five bins of the first repeat."""
    first = scored.repeats[0]
    (time, event), risk = scored.y[first.rows].T, 1 - first.outputs[:, 1 + index]
    bins = quantile_codes(risk, int(np.clip(event[time <= horizon].sum() // EVENTS_IN_BIN, 2, 5)))
    points = []
    for rows in (bins == code for code in np.unique(bins)):
        at = survival_curve(time[rows], event[rows]).query("time <= @horizon").iloc[-1]
        points.append((risk[rows].mean(), 1 - at["survival"], 1 - at["high"], 1 - at["low"]))
    return pd.DataFrame(points, columns=["predicted", "observed", "low", "high"])


def survival_curve(time: NDArray, event: NDArray) -> pd.DataFrame:
    """Kaplan and Meier's estimate from time 0, with Greenwood's 95% interval on the log-log scale."""
    times, at = np.unique(np.append(time, 0), return_inverse=True)
    events, at_risk = np.bincount(at[:-1], event, len(times)), _at_risk(at[:-1], len(times))
    survival = np.cumprod(1 - events / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.cumsum(events / (at_risk * (at_risk - events))) ** 0.5 / -np.log(survival)
    power = np.exp(NORMAL_QUANTILE * np.where(np.isfinite(spread), spread, 0))
    return pd.DataFrame(
        {"time": times, "survival": survival, "low": survival**power, "high": survival ** (1 / power)}
    )


def log_rank(time: NDArray, event: NDArray, group: NDArray[np.intp]) -> float:
    """The p of equal survival in all groups."""
    times, at = np.unique(time, return_inverse=True)
    members = [group == code for code in np.unique(group)]
    events = np.array([np.bincount(at[rows], event[rows], len(times)) for rows in members])
    at_risk = np.array([_at_risk(at[rows], len(times)) for rows in members])
    deaths, total = events.sum(axis=0), at_risk.sum(axis=0)
    share, weight = at_risk / total, deaths * (total - deaths) / np.maximum(total - 1, 1)
    excess = (events - share * deaths).sum(axis=1)
    covariance = np.diag(share @ weight) - (share * weight) @ share.T
    statistic = excess[1:] @ np.linalg.pinv(covariance[1:, 1:]) @ excess[1:]
    return float(stats.chi2.sf(statistic, len(members) - 1))


def _at_risk(at: NDArray[np.intp], count: int) -> NDArray[np.int64]:
    return np.bincount(at, minlength=count)[::-1].cumsum()[::-1]
