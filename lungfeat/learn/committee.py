"""A committee of small tanh networks, each blind to one fold of the rows.

The left-out folds say when to stop training and how to calibrate. Training is plain gradient descent
with momentum: unlike Adam it respects the features' weights, and stopping it early acts as a ridge
penalty. The members are trained in one array and merged into one network.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from lungfeat.learn.forms.basic import Layers
from lungfeat.learn.outcomes import Outcome
from lungfeat.learn.ridge import held_out_loss, held_out_scores

MAX_STEPS = 300
MAX_MOMENTUM = 0.95
STEP_SIZE = 0.25  # as a share of the inverse of the loss's curvature
TEMPERATURE_SPREAD = 0.5  # the prior standard deviation of the calibration's log slope


class Committee(NamedTuple):
    network: Layers  # gives the members' mean score
    offsets: NDArray[np.float64]
    held_out: NDArray[np.float64]  # each row's scores from the member that left it out, or NaN
    loss: float  # of those scores


def fit_committee(
    outcome: Outcome,
    features: NDArray,
    weights: NDArray,
    y: NDArray,
    folds: tuple[NDArray, NDArray],
    units: int,
    seed: int,
) -> Committee:
    """Member k weighs the features by ``weights[:, k]``. `folds` marks its training rows and its test rows."""
    training, testing = folds
    members = _Members(outcome, features, weights, y, training, units, np.random.default_rng(seed))
    least, best_step = np.inf, 0
    for step in range(1, MAX_STEPS + 1):
        members.advance(momentum=min(MAX_MOMENTUM, (step - 1) / (step + 2)))
        held_out = held_out_scores(members.scores, testing)
        loss = held_out_loss(outcome, y, held_out, members.offsets).value / testing.any(axis=0).sum()
        if loss < least - 1e-5:
            least, best_step = loss, step
            best = (held_out, members.first.copy(), members.second.copy(), members.offsets.copy())
        elif step > 1.5 * best_step + 10:
            break
    held_out, first, second, offsets = best
    slope, offsets, loss = _calibrate(outcome, y, held_out, offsets)
    output = second.reshape(-1, second.shape[2]).astype(np.float64) * slope / len(training)
    hidden = first.reshape(len(first), -1).astype(np.float64)
    network = Layers((hidden[:-1], output), (hidden[-1], np.zeros(output.shape[1])), "tanh")
    return Committee(network, offsets, held_out * slope, loss)


def _calibrate(
    outcome: Outcome, y: NDArray, held_out: NDArray, offsets: NDArray
) -> tuple[float, NDArray, float]:
    """The factor on the scores, and the offsets, that fit the left-out rows best. The ranking never turns over."""
    start = np.append(0, offsets)

    def objective(parameters: NDArray) -> tuple[float, NDArray]:
        scores = held_out * np.exp(parameters[0])
        loss, prior = (
            held_out_loss(outcome, y, scores, parameters[1:]),
            (parameters - start) / TEMPERATURE_SPREAD,
        )
        gradient = np.append(np.nansum(loss.scores[0] * scores), loss.offsets)
        return loss.value + prior @ prior / 2, gradient + prior / TEMPERATURE_SPREAD

    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(x - 3, x + 3) for x in start])
    return float(np.exp(best.x[0])), best.x[1:], float(best.fun)


class _Members:
    """`first` is (features and bias, members, units) and `second` is (members, units, outputs)."""

    def __init__(
        self,
        outcome: Outcome,
        features: NDArray,
        weights: NDArray,
        y: NDArray,
        training: NDArray[np.bool_],
        units: int,
        rng: np.random.Generator,
    ) -> None:
        members, outputs = len(training), outcome.width(y)
        self.outcome, self.y, self.offsets = outcome, y, outcome.null_offsets(y)
        self.row_share = (training / training.sum(axis=1, keepdims=True)).astype(np.float32)

        total = features.var(axis=0) @ weights
        weights = weights / np.where(total > 0, total, 1)
        curvature = max(_largest_variance(features * np.sqrt(weights.mean(axis=1))), 0.05)
        weights = np.vstack([weights, np.full(members, curvature)])[:, :, None]
        self.inputs = np.column_stack([features, np.ones(len(y))]).astype(np.float32)
        rate = STEP_SIZE / outcome.curvature
        self.rates = ((rate * weights / curvature).astype(np.float32), rate / units, rate / members / 2)

        # Units start as equal pairs of opposite sign, so that an untrained member says nothing.
        start = rng.normal(size=(len(weights), members, outputs, units // 2)) * outcome.start_spread
        self.first = (np.tile(start, 2).reshape(len(weights), members, -1) * weights**0.5).astype(np.float32)
        signs = np.kron(np.eye(outputs), np.repeat([[1], [-1]], units // 2, axis=0)) / np.sqrt(units)
        self.second = np.tile(signs, (members, 1, 1)).astype(np.float32)
        self.velocities = [np.zeros_like(part) for part in (self.first, self.second, self.offsets)]
        self._forward()

    def _forward(self) -> None:
        hidden = self.first.reshape(len(self.first), -1).T @ self.inputs.T
        self.hidden = np.tanh(hidden, out=hidden).reshape(*self.first.shape[1:], -1)  # (members, units, rows)
        self.scores = self.hidden.transpose(0, 2, 1) @ self.second  # (members, rows, outputs)

    def advance(self, momentum: float) -> None:
        """One step of Nesterov's method."""
        loss = self.outcome.loss(self.y, self.scores, self.offsets, self.row_share)
        back = np.einsum("muo,mro->mur", self.second, loss.scores)
        back *= 1 - self.hidden**2
        first = (back.reshape(-1, len(self.y)) @ self.inputs).T.reshape(self.first.shape)
        parts, gradients = (
            (self.first, self.second, self.offsets),
            (first, self.hidden @ loss.scores, loss.offsets),
        )
        for part, velocity, gradient, rate in zip(parts, self.velocities, gradients, self.rates, strict=True):
            change = -rate * gradient
            velocity *= momentum
            velocity += change
            part += momentum * velocity + change
        self._forward()


def _largest_variance(X: NDArray) -> float:
    gram = X @ X.T if X.shape[1] > len(X) else X.T @ X
    return float(np.linalg.eigvalsh(gram)[-1] / len(X))
