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
        counts = [
            (true, false) for true, false in counts if true[-1] and false[-1]
        ]  # positives, at each cut-off
        if counts:
            curves = [np.interp(GRID, false / false[-1], true / true[-1]) for true, false in counts]
            by_class.append(
                np.average(curves, axis=0, weights=[true[-1] * false[-1] for true, false in counts])
            )
    return np.mean(by_class, axis=0) if by_class else np.full(len(GRID), np.nan)


def pr_curve(scored: Scored) -> NDArray[np.float64]:
    """Precision at each sensitivity of GRID, averaged over repeats and classes as the PR area is."""
    curves = []
    for code in scored_classes(scored.n_classes):
        for repeat in scored.repeats:
            true, false = curve_counts(scored.y[repeat.rows] == code, repeat.probability[:, code])
            if true[-1]:
                at = np.searchsorted(true / true[-1], np.maximum(GRID, 1e-9))
                curves.append(true[at] / (true + false)[at])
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
    true_positives, false_positives = (
        len(p) - np.searchsorted(np.sort(p), RISKS) for p in (probability[truth], probability[~truth])
    )
    odds = RISKS / (1 - RISKS)
    everyone = truth.mean() - (1 - truth.mean()) * odds
    return pd.DataFrame(
        {
            "threshold": RISKS,
            "model": (true_positives - false_positives * odds) / len(truth),
            "everyone": everyone,
        }
    )
