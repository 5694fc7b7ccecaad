"""Scores of predicted classes.

They equal scikit-learn's. They are computed here because an interval needs each row's influence on them.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.scores import (
    CORRELATION,
    NON_NEGATIVE,
    Score,
    average,
    average_precision,
    calibration_scores,
    concordance,
    mean_of,
    roc_area,
)

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
LABELS = {
    "auc": "ROC area (AUC)",
    "pooled_auc": "ROC area, folds pooled",
    "pr_auc": "PR area (average precision)",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision (PPV)",
    "npv": "Negative predictive value",
    "f1": "F1",
    "macro_f1": "F1, macro",
    "weighted_f1": "F1, weighted",
    "weighted_precision": "Precision, weighted",
    "mcc": "Matthews correlation",
    "jaccard": "Jaccard, weighted",
    "hamming_loss": "Hamming loss",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
PER_CLASS = ("auc", "pr_auc", "sensitivity", "specificity", "precision", "npv", "f1")
LOSSES = ("hamming_loss", "brier", "log_loss")


def score_predictions(
    y: NDArray, probability: NDArray, predicted: NDArray, cell: NDArray | None = None
) -> dict[str, float]:
    """The values of `class_scores`."""
    return {name: score.value for name, score in class_scores(y, probability, predicted, cell).items()}


def class_scores(
    y: NDArray, probability: NDArray, predicted: NDArray, cell: NDArray | None = None
) -> dict[str, Score]:
    """Every score in LABELS, and each of PER_CLASS as "name/class code".

    Of two classes, class 1 is the positive one. For more, scores of one class are averaged over the classes.
    With `cell`, "auc" ranks a row only against rows of its own cell, such as its fold.
    """
    count = probability.shape[1]
    scored, against_rest = scored_classes(count), [(y == k, probability[:, k]) for k in range(count)]
    scores = _decision_scores(y, predicted, count)
    areas = {
        "auc": [roc_area(*pair, cell) for pair in against_rest],
        "pr_auc": [average_precision(*pair) for pair in against_rest],
    }
    for name, each in areas.items():
        scores[name] = average([each[k] for k in scored])
        scores |= {f"{name}/{code}": area for code, area in enumerate(each)}
    slopes, intercepts = zip(*(calibration_scores(*against_rest[k]) for k in scored), strict=True)
    return scores | {
        "pooled_auc": average([roc_area(*against_rest[k]) for k in scored]),
        **probability_scores(y, probability),
        "calibration_slope": average(slopes),
        "calibration_intercept": average(intercepts),
    }


def probability_scores(y: NDArray, probability: NDArray) -> dict[str, Score]:
    count = probability.shape[1]
    squares = ((probability - np.eye(count)[y]) ** 2).sum(axis=1)
    right = np.maximum(probability[np.arange(len(y)), y], LEAST_PROBABILITY)
    return {
        "brier": mean_of(squares / 2 if count == 2 else squares, NON_NEGATIVE),
        "log_loss": mean_of(-np.log(right), NON_NEGATIVE),
    }


def _decision_scores(y: NDArray, predicted: NDArray, count: int) -> dict[str, Score]:
    scores = confusion_scores(confusion_metrics, y, predicted, count)
    denominators = dict.fromkeys(("accuracy", "hamming_loss"), np.ones(len(y), dtype=bool))
    for code in range(count):
        own = {"sensitivity": y == code, "specificity": y != code}
        own |= {"precision": predicted == code, "npv": predicted != code}
        denominators |= {f"{name}/{code}": rows for name, rows in own.items()}
    if count == 2:
        denominators |= own
    scores["mcc"] = scores["mcc"]._replace(bounds=CORRELATION)
    return {name: score._replace(denominator=denominators.get(name)) for name, score in scores.items()}


def confusion_scores(
    metrics: Callable[[NDArray], dict[str, float]], y: NDArray, predicted: NDArray, count: int
) -> dict[str, Score]:
    """`metrics` of the confusion matrix. A row's influence is their derivative in its own entry."""
    matrix, step = confusion(y, predicted, count), 1e-5
    values = metrics(matrix)
    entries, entry = np.unique(y * count + predicted, return_inverse=True)
    nudged = [metrics(matrix + step * (np.arange(count**2) == at).reshape(count, count)) for at in entries]
    slopes = np.nan_to_num(
        [[(each[name] - value) / step for each in nudged] for name, value in values.items()]
    )
    return {name: Score(values[name], slope[entry]) for name, slope in zip(values, slopes, strict=True)}


def decide(probability: NDArray, threshold: float = 0.5) -> NDArray[np.intp]:
    """The positive class from `threshold` up, or the likeliest of three classes or more."""
    if probability.shape[1] == 2:
        return (probability[:, 1] >= threshold).astype(np.intp)
    return probability.argmax(axis=1)


def scored_classes(count: int) -> range:
    """The classes that are each set against the rest: only the positive one, of two."""
    return range(1 if count == 2 else 0, count)


def confusion(y: NDArray, predicted: NDArray, count: int) -> NDArray[np.int64]:
    """Rows are true classes and columns are predicted ones."""
    return np.bincount(y * count + predicted, minlength=count * count).reshape(count, count)


def confusion_metrics(matrix: NDArray) -> dict[str, float]:
    """The scores that need only decisions. A class that is never predicted has a precision of 0."""
    matrix = np.asarray(matrix, dtype=np.float64)
    right, actual, called, total = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0), matrix.sum()
    with np.errstate(invalid="ignore"):
        sensitivity, f1 = right / actual, 2 * right / (actual + called)
        true_negatives = total - actual - called + right
        specificity = true_negatives / (total - actual)
        npv = np.where(called < total, true_negatives / np.maximum(total - called, 1e-300), np.nan)
        precision = np.where(actual + called > 0, right / np.maximum(called, 1e-300), np.nan)
        jaccard = right / (actual + called - right)
    spread = np.sqrt((total**2 - called @ called) * (total**2 - actual @ actual))
    scores = {
        "accuracy": right.sum() / total,
        "balanced_accuracy": defined_mean(sensitivity),
        "macro_f1": defined_mean(f1),
        "weighted_f1": np.nansum(f1 * actual) / total,
        "weighted_precision": np.nansum(precision * actual) / total,
        "mcc": (right.sum() * total - actual @ called) / spread if spread else 0.0,
        "jaccard": np.nansum(jaccard * actual) / total,
        "hamming_loss": 1 - right.sum() / total,
    }
    named = {"sensitivity": sensitivity, "specificity": specificity, "precision": precision, "f1": f1}
    for name, values in (named | {"npv": npv}).items():
        scores |= _by_class(name, values)
    return {name: float(value) for name, value in scores.items()}


def _by_class(name: str, values: NDArray) -> dict[str, float]:
    overall = defined_mean(values[scored_classes(len(values))])
    return {name: overall} | {f"{name}/{code}": float(value) for code, value in enumerate(values)}


def defined_mean(values: NDArray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def curve_counts(truth: NDArray[np.bool_], score: NDArray) -> tuple[NDArray, NDArray]:
    """True and false positives at each distinct cut-off, from calling no row positive to calling all."""
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    true_positives = np.cumsum(truth[order])[ends]
    return np.append(0, true_positives), np.append(0, ends + 1 - true_positives)


def curve_areas(truth: NDArray[np.bool_], score: NDArray) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision."""
    return concordance(~truth, score).value, average_precision(truth, score).value


def calibration(truth: NDArray[np.bool_], probability: NDArray) -> tuple[float, float]:
    """The calibration slope and intercept."""
    slope, intercept = calibration_scores(truth, probability)
    return slope.value, intercept.value
