"""The plain model of each kind of outcome: logistic, ordered logistic, linear or Cox regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from lungfeat.learn.estimator import OutcomeEstimator
from lungfeat.learn.folds import fold_masks, inner_folds
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Layers
from lungfeat.learn.outcomes import Outcome
from lungfeat.learn.outcomes.base import Loss

PENALTIES = (1e5, 1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
PATIENCE = 2  # penalties past the best


class RidgeModel(OutcomeEstimator):
    """A linear model on the outcome's own loss, with a ridge penalty chosen by cross-validation.

    Parameters
    ----------
    outcome : "classes", "ordinal", "continuous", "survival" or Outcome
    penalties : sequence of float
        Each is 1 / C of scikit-learn's logistic regression. Scale the columns first.
    cv : int or splitter

    Attributes
    ----------
    penalty_ : float
    coef_ : ndarray of shape (columns, scores)
    head_ : Form
        From the scores to the outputs.
    """

    def __init__(
        self,
        outcome: str | Outcome = "classes",
        penalties: Sequence[float] = PENALTIES,
        cv: Any = 3,
        random_state: int | None = 0,
    ) -> None:
        self.outcome = outcome
        self.penalties = penalties
        self.cv = cv
        self.random_state = random_state

    def _fit(
        self, outcome: Outcome, X: NDArray, y: NDArray, groups: ArrayLike | None
    ) -> tuple[Form, NDArray]:
        training, testing = fold_masks(
            inner_folds(self.cv, outcome.strata(y), groups, self.random_state), len(y)
        )
        mean, trials = X.mean(axis=0), []
        centred = X - mean
        for penalty in sorted(self.penalties, reverse=True):
            coefficients, offsets = fit_ridge(outcome, centred, y, training, penalty)
            held_out = held_out_scores(centred @ coefficients, testing)
            trials.append((held_out_loss(outcome, y, held_out, offsets).value, penalty, held_out))
            best = min(range(len(trials)), key=lambda index: trials[index][0])
            if len(trials) > best + PATIENCE:
                break
        _, self.penalty_, held_out = trials[best]
        (self.coef_,), offsets = fit_ridge(outcome, centred, y, np.ones((1, len(y))), self.penalty_)
        head = self.head_ = outcome.head(y, held_out, offsets)
        return Chain((Layers((self.coef_,), (-mean @ self.coef_,)), head)), head.apply(held_out)


def fit_ridge(
    outcome: Outcome, X: NDArray, y: NDArray, weights: NDArray, penalty: float
) -> tuple[NDArray, NDArray]:
    """Coefficients, as (models, columns, scores), for each row of `weights`; and the offsets that they share."""
    start, shape = outcome.null_offsets(y), (len(weights), X.shape[1], outcome.width(y))
    # In these units the loss curves about equally in every parameter, so that L-BFGS needs few steps.
    curvature = np.broadcast_to((outcome.curvature * weights @ X**2 + penalty)[..., None], shape)
    unit = np.append(curvature, np.full(len(start), outcome.curvature * weights.sum())) ** -0.5

    def unpack(parameters: NDArray) -> tuple[NDArray, NDArray]:
        coefficients, shifts = np.split(parameters * unit, [curvature.size])
        return coefficients.reshape(shape), start + shifts

    def objective(parameters: NDArray) -> tuple[float, NDArray]:
        coefficients, offsets = unpack(parameters)
        loss = outcome.loss(y, X @ coefficients, offsets, weights)
        gradient = np.append(X.T @ loss.scores + penalty * coefficients, loss.offsets)
        return loss.value + penalty * (coefficients**2).sum() / 2, gradient * unit

    return unpack(
        minimize(objective, np.zeros(len(unit)), jac=True, method="L-BFGS-B", options={"gtol": 1e-3}).x
    )


def held_out_scores(scores: NDArray, testing: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each row's mean score from the models that test it, or NaN. `scores` is (models, rows, width)."""
    count = testing.sum(axis=0)
    return (scores * testing[..., None]).sum(axis=0) / np.where(count, count, np.nan)[:, None]


def held_out_loss(outcome: Outcome, y: NDArray, held_out: NDArray, offsets: NDArray) -> Loss:
    """Summed over the rows that have a held-out score."""
    return outcome.loss(y, np.nan_to_num(held_out)[None], offsets, ~np.isnan(held_out.T[:1]) * 1.0)
