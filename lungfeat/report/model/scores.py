"""Scores and thresholds in words."""

import numpy as np
import pandas as pd

from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.learn.thresholds import Threshold

SHORT_NAMES = {"auc": "AUC", "c_index": "C-index", "kappa": "Kappa", "r2": "R²"}
MEANINGS = {
    "auc": "How often a positive outranks a negative. Chance is 0.5",
    "pr_auc": "Precision, averaged over thresholds. Chance is the prevalence",
    "sensitivity": "The share of positive patients who are found",
    "specificity": "The share of negative patients who are cleared",
    "precision": "The share of positive calls that are right (PPV)",
    "npv": "The share of negative calls that are right",
    "brier": "The mean squared error of the probabilities. Lower is better",
    "calibration_slope": "1 is ideal. Below 1, predictions are too extreme",
    "calibration_intercept": "0 is ideal. Below 0, risks are too high on average",
    "c_index": "How often two patients are put in the right order. Chance is 0.5",
    "uno_c": "The same, allowing for censoring",
    "kappa": "Agreement beyond chance, with far misses counting most",
    "r2": "The share of the variance that is explained",
    "coverage": "0.95 is ideal",
    "observed_expected": "1 is ideal. Below 1, risks are too high on average",
}
# The ideal value of each score of calibration, and what predictions are where it is lower, and higher.
_CALIBRATION = {
    "calibration_slope": (1, "extreme", "cautious"),
    "calibration_intercept": (0, "high", "low"),
    "bias": (0, "low", "high"),
    "observed_expected": (1, "gloomy", "hopeful"),
}
_THRESHOLDS = {
    "youden": "chosen by Youden's index on held-out predictions within the training rows",
    "sensitivity": "chosen for a sensitivity of {target:.0%} on held-out predictions within the training rows",
    "specificity": "chosen for a specificity of {target:.0%} on held-out predictions within the training rows",
    "prevalence": "the share of positive training rows",
    "own": "the model's own cut-off",
    "given": "set in advance",
    "half": "set in advance",
}


def short_name(metric: str) -> str:
    return SHORT_NAMES[metric]


def with_interval(values: pd.Series | Difference, sign: str = "") -> str:
    """Such as "0.812 (0.751 to 0.860)"."""
    if np.isnan(values.estimate):
        return "undefined"
    ends = "" if np.isnan(values.low) else f" ({values.low:{sign}.3f} to {values.high:{sign}.3f})"
    return f"{values.estimate:{sign}.3f}{ends}"


def threshold_phrase(threshold: Threshold, by_fold: bool = False) -> str:
    median = " in the median fold" if by_fold and threshold.method not in ("given", "half") else ""
    how = _THRESHOLDS[threshold.method].format(target=threshold.target)
    return f"predicted from a probability of {threshold.value:.3g}{median} ({how})"


def calibration_verdict(scored: Scored) -> str:
    example = (
        "patients who are predicted one value have it on average"
        if scored.outcome.name == "continuous"
        else "20 of 100 patients with a risk of 0.2 have the outcome"
    )
    sentences = [f"Calibration is whether predictions can be taken at face value, as when {example}."]
    for key, title in scored.outcome.labels.items():
        if (rule := _CALIBRATION.get(key.partition("/")[0])) and not np.isnan(scored.scores.loc[key, "low"]):
            (ideal, below, above), score = rule, scored.scores.loc[key]
            finding = below if score.high < ideal else above if score.low > ideal else None
            verdict = f"so predictions are too {finding}" if finding else f"not shown to differ from {ideal}"
            sentences.append(f"{title}: {with_interval(score)}, {verdict}.")
    return " ".join(sentences)
