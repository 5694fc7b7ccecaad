"""Classes, and grades, which are classes in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from lungfeat.learn import metrics
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Network, class_probabilities
from lungfeat.learn.forms.heads import GradeProbabilities
from lungfeat.learn.outcomes.base import Loss, Outcome
from lungfeat.learn.scores import (
    CORRELATION,
    NON_NEGATIVE,
    Score,
    average,
    calibration_scores,
    concordance,
    mean_of,
)

TINY = 1e-15


@dataclass(frozen=True)
class Classes(Outcome):
    """Cross-entropy. Two classes have one score, the log-odds of the second."""

    name = "classes"
    main = ranking = "auc"
    categorical = True
    curvature = 0.25

    @property
    def labels(self) -> dict[str, str]:
        return metrics.LABELS

    def read(self, y: Any) -> NDArray:
        return np.unique(y, return_inverse=True)[1]

    def width(self, y: NDArray) -> int:
        return len(metrics.scored_classes(y.max() + 1))

    def null_offsets(self, y: NDArray) -> NDArray[np.float64]:
        shares = np.bincount(y) / len(y)
        return np.log(shares[1:] / shares[0] if len(shares) == 2 else shares)

    def loss(self, y: NDArray, scores: NDArray, offsets: NDArray, weights: NDArray) -> Loss:
        probability = class_probabilities(scores + offsets.astype(scores.dtype))
        value = -(weights * np.log(probability[:, np.arange(len(y)), y] + TINY)).sum()
        error = probability - np.eye(probability.shape[2], dtype=scores.dtype)[y]
        gradient = error[..., -len(offsets) :] * weights[..., None]
        return Loss(float(value), gradient, gradient.sum(axis=(0, 1)))

    def head(self, y: NDArray, held_out: NDArray, offsets: NDArray) -> Form:
        return Network((np.eye(len(offsets)),), (offsets,))

    def decide(self, outputs: NDArray, threshold: float | None = None) -> NDArray:
        return metrics.decide(outputs, 0.5 if threshold is None else threshold)

    def explained(self, outputs: NDArray, predicted: Any) -> NDArray[np.float64]:
        """The log-odds of the positive class or, of three classes or more, of the predicted one."""
        return logit(outputs[:, 1 if outputs.shape[1] == 2 else predicted].clip(1e-12, 1 - 1e-12))

    def score(self, y: NDArray, outputs: NDArray, predicted: NDArray, cell: NDArray) -> dict[str, Score]:
        return metrics.class_scores(y, outputs, predicted, cell)

    def columns(self, outputs: NDArray, predicted: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        names = (
            {1: "probability"} if len(classes) == 2 else dict(enumerate(f"probability_{c}" for c in classes))
        )
        shown = {name: outputs[:, code] for code, name in names.items()}
        return {"prediction": np.array(classes, dtype=object)[predicted], **shown}


@dataclass(frozen=True)
class Grades(Classes):
    """Proportional odds. The offsets are the first cut-point, then the log of each step to the next."""

    name = "ordinal"
    main, ranking = "kappa", "c_index"
    curvature = 0.35

    @property
    def labels(self) -> dict[str, str]:
        shared = ("accuracy", "brier", "log_loss", "calibration_slope")
        return {
            "kappa": "Weighted kappa (quadratic)",
            "c_index": "Concordance (C-index)",
            "mae": "Mean absolute error, in grades",
            "within_one": "Within one grade",
        } | {key: metrics.LABELS[key] for key in shared}

    def width(self, y: NDArray) -> int:
        return 1

    def null_offsets(self, y: NDArray) -> NDArray[np.float64]:
        cutpoints = logit(np.bincount(y).cumsum()[:-1] / len(y))
        return np.append(cutpoints[0], np.log(np.diff(cutpoints)))

    def loss(self, y: NDArray, scores: NDArray, offsets: NDArray, weights: NDArray) -> Loss:
        edges = np.concatenate([[-np.inf], _cutpoints(offsets), [np.inf]])
        lower, upper = edges[y] - scores[..., 0], edges[y + 1] - scores[..., 0]
        # The grade's probability is this product, which loses no digits in the tails.
        below, above, gap = expit(upper), expit(-lower), -np.expm1(-np.diff(edges)).clip(max=-TINY)[y]
        value = -(weights * np.log(below * above * gap + 1e-300)).sum()
        in_upper, in_lower = weights * (below - 1 / gap), weights * (1 / gap - above)
        in_edges = sum(
            np.bincount(y + k, part.sum(axis=0), len(edges)) for k, part in enumerate((in_lower, in_upper))
        )
        in_offsets = np.cumsum(in_edges[-2:0:-1])[::-1] * np.append(1, np.exp(offsets[1:]))  # type: ignore[index]
        return Loss(float(value), (weights * (above - below))[..., None].astype(scores.dtype), in_offsets)

    def head(self, y: NDArray, held_out: NDArray, offsets: NDArray) -> Form:
        return GradeProbabilities(_cutpoints(offsets))

    def decide(self, outputs: NDArray, threshold: float | None = None) -> NDArray:
        """The median grade."""
        return (outputs.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1)

    def explained(self, outputs: NDArray, predicted: Any) -> NDArray[np.float64]:
        """The log-odds of a higher grade."""
        return -logit(outputs[:, 0].clip(1e-12, 1 - 1e-12))

    def score(self, y: NDArray, outputs: NDArray, predicted: NDArray, cell: NDArray) -> dict[str, Score]:
        count, error = outputs.shape[1], abs(y - predicted)
        slopes = [calibration_scores(y >= k, outputs[:, k:].sum(axis=1))[0] for k in range(1, count)]
        kappa = metrics.confusion_scores(_kappa, y, predicted, count)["kappa"]
        return {
            "kappa": kappa._replace(bounds=CORRELATION),
            "c_index": concordance(-y, outputs @ np.arange(count), cell),
            "mae": mean_of(error, NON_NEGATIVE),
            "within_one": mean_of(error <= 1),
            "accuracy": mean_of(error == 0),
            **metrics.probability_scores(y, outputs),
            "calibration_slope": average(slopes),
        }


def _cutpoints(offsets: NDArray) -> NDArray[np.float64]:
    return np.append(offsets[0], np.exp(offsets[1:])).cumsum()


def _kappa(matrix: NDArray) -> dict[str, float]:
    grades = np.arange(len(matrix))
    squares = (grades[:, None] - grades) ** 2
    by_chance = matrix.sum(axis=1) @ squares @ matrix.sum(axis=0) / matrix.sum()
    return {"kappa": float(1 - (matrix * squares).sum() / by_chance) if by_chance else np.nan}
