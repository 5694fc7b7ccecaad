"""The points of ROC, precision-recall, calibration and decision curves, from held-out predictions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.evaluation.intervals import wilson
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.metrics import curve_counts, scored_classes

GRID = np.linspace(0, 1, 201)
RISKS = np.linspace(0.01, 0.99, 99)


def roc_curve(scored: Scored) -> NDArray[np.float64]:
    """Sensitivity at each false-positive rate of GRID, averaged over folds and classes as the AUC is."""
    by_class = []
    for code in scored_classes(scored.n_classes):
        counts = [curve_counts(scored.y[f.split.test] == code, f.probability[:, code]) for f in scored.folds]
        counts = [(hits, alarms) for hits, alarms in counts if hits[-1] and alarms[-1]]
        if counts:
            curves = [np.interp(GRID, alarms / alarms[-1], hits / hits[-1]) for hits, alarms in counts]
            by_class.append(
                np.average(curves, axis=0, weights=[hits[-1] * alarms[-1] for hits, alarms in counts])
            )
    return np.mean(by_class, axis=0) if by_class else np.full(len(GRID), np.nan)


def pr_curve(scored: Scored) -> NDArray[np.float64]:
    """Precision at each sensitivity of GRID, averaged over repeats and classes as the PR area is."""
    curves = []
    for code in scored_classes(scored.n_classes):
        for repeat in scored.repeats:
            hits, alarms = (
                c[1:] for c in curve_counts(scored.y[repeat.rows] == code, repeat.probability[:, code])
            )
            if hits[-1]:
                curves.append(
                    (hits / (hits + alarms))[np.searchsorted(hits / hits[-1], np.maximum(GRID, 1e-9))]
                )
    return np.mean(curves, axis=0) if curves else np.full(len(GRID), np.nan)


def calibration_curve(scored: Scored, code: int) -> pd.DataFrame:
    """Predicted and observed shares in up to ten bins of equal size. Repeats do not narrow the intervals."""
    rows, probability = scored.pooled.rows, scored.pooled.probability[:, code]
    distinct = len(np.unique(rows))
    edges = np.quantile(probability, np.linspace(0, 1, int(np.clip(distinct // 25, 2, 10)) + 1)[1:-1])
    frame = pd.DataFrame({"predicted": probability, "observed": scored.y[rows] == code})
    bins = frame.groupby(np.searchsorted(edges, probability))
    curve = bins.mean().assign(rows=bins.size() * distinct / len(rows))
    curve["low"], curve["high"] = wilson(curve["observed"], curve["rows"])
    return curve


def decision_curve(scored: Scored, code: int) -> pd.DataFrame:
    """Vickers and Elkin's net benefit of acting on everyone whose risk reaches each threshold."""
    truth, probability = scored.y[scored.pooled.rows] == code, scored.pooled.probability[:, code]
    hits, alarms = (
        len(p) - np.searchsorted(np.sort(p), RISKS) for p in (probability[truth], probability[~truth])
    )
    odds = RISKS / (1 - RISKS)
    everyone = truth.mean() - (1 - truth.mean()) * odds
    return pd.DataFrame(
        {"threshold": RISKS, "model": (hits - alarms * odds) / len(truth), "everyone": everyone}
    )
