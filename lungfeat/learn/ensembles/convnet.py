"""The risk-score paper's one-dimensional convolutional network."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lungfeat.learn.coded import StoredClassifier
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Network, Rescale
from lungfeat.learn.forms.kernels import Convolution

KERNEL, WEIGHT_DECAY = 3, 3e-3


class ConvNet(StoredClassifier):
    """Convolution, ReLU, max pooling and two dense layers, trained by RMSprop on cross-entropy.

    It reads a row as a sequence, so the order of the columns matters, although a table's has no meaning.
    """

    def __init__(
        self,
        filters: int = 16,
        hidden: int = 16,
        steps: int = 200,
        batch_size: int = 128,
        learning_rate: float = 0.005,
        random_state: int | None = 0,
    ) -> None:
        self.filters = filters
        self.hidden = hidden
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _form(self, X: NDArray, y: NDArray) -> Form:
        rng, truth = np.random.default_rng(self.random_state), np.eye(y.max() + 1)[y]
        scaling = Rescale(X.mean(axis=0), np.where(X.std(axis=0) > 0, X.std(axis=0), 1))
        X, pooled = scaling.apply(X), self.filters * ((X.shape[1] + 1) // 2)
        layers = [(KERNEL, self.filters), (pooled, self.hidden), (self.hidden, truth.shape[1])]
        weights = [rng.uniform(-1, 1, size) / np.sqrt(each[0]) for each in layers for size in (each, each[1])]
        squares = [np.zeros_like(weight) for weight in weights]
        for step in range(self.steps):
            batch, rate = (
                rng.integers(len(y), size=self.batch_size),
                self.learning_rate * (1 - step / self.steps),
            )
            for weight, square, gradient in zip(
                weights, squares, gradients(weights, X[batch], truth[batch]), strict=True
            ):
                gradient += WEIGHT_DECAY * weight
                square += 0.1 * (gradient**2 - square)
                weight -= rate * gradient / (np.sqrt(square) + 1e-8)
        return Chain((scaling, as_form(weights)))


def as_form(weights: list[NDArray]) -> Form:
    """`weights` has each layer's matrix and then its biases."""
    return Chain(
        (Convolution(weights[0].T, weights[1]), Network(tuple(weights[2::2]), tuple(weights[3::2]), "relu"))
    )


def gradients(weights: list[NDArray], X: NDArray, truth: NDArray) -> list[NDArray]:
    """Of the mean cross-entropy. The network is so small that torch would spend ten times longer around it."""
    kernels, offsets, first, first_biases, second, second_biases = weights
    places = np.minimum(
        np.arange(X.shape[1] + X.shape[1] % 2), X.shape[1] - 1
    )  # an odd last one is its own pair
    padded = np.zeros((X.shape[1] + KERNEL - 1, len(X)))
    padded[KERNEL // 2 : -(KERNEL // 2)] = X.T
    left, right = (
        padded[np.arange(KERNEL)[:, None] + places[side::2]].reshape(KERNEL, -1) for side in (0, 1)
    )
    at_left, at_right = kernels.T @ left, kernels.T @ right
    pooled = np.maximum(np.maximum(at_left, at_right) + offsets[:, None], 0).reshape(-1, len(X))
    hidden = np.maximum(pooled.T @ first + first_biases, 0)
    error = (softmax(hidden @ second + second_biases, axis=1) - truth) / len(X)
    hidden_error = (error @ second.T) * (hidden > 0)
    pooled_error = ((first @ hidden_error.T) * (pooled > 0)).reshape(at_left.shape)
    by_kernel = right @ pooled_error.T + (left - right) @ (pooled_error * (at_left >= at_right)).T
    dense = [pooled @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
    return [by_kernel, pooled_error.sum(axis=1), *dense]
