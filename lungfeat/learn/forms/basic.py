"""The forms that the fusion stage, linear models and networks are built from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from lungfeat.learn.forms.base import Form, stored

ACTIVATIONS = {"identity": np.asarray, "logistic": expit, "relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}


@stored("chain")
@dataclass(frozen=True, eq=False)
class Chain(Form):
    """Steps, one after another."""

    steps: tuple[Form, ...]

    def apply(self, X: NDArray) -> NDArray:
        for step in self.steps:
            X = step.apply(X)
        return X

    def extras(self, X: NDArray) -> dict[str, NDArray]:
        found: dict[str, NDArray] = {}
        for index, step in enumerate(self.steps):
            X = self.steps[index - 1].apply(X) if index else X
            found |= step.extras(X)
        return found

    def adapted(self, X: NDArray) -> Form:
        return Chain((self.steps[0].adapted(X), *self.steps[1:])) if self.steps else self


@stored("beside")
@dataclass(frozen=True, eq=False)
class Beside(Form):
    """Parts that read the same columns, with their results side by side."""

    parts: tuple[Form, ...]

    def apply(self, X: NDArray) -> NDArray:
        return np.hstack([np.empty((len(X), 0)), *(part.apply(X) for part in self.parts)])


@stored("columns")
@dataclass(frozen=True, eq=False)
class Columns(Form):
    positions: NDArray[np.intp]

    def apply(self, X: NDArray) -> NDArray:
        return X.take(self.positions, axis=1)


class Columnwise(Form):
    """A step whose every output column depends on the input column in the same place alone."""


@stored("impute")
@dataclass(frozen=True, eq=False)
class Impute(Columnwise):
    fill: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        missing = np.isnan(X)
        return np.where(missing, self.fill, X) if missing.any() else X


@stored("rescale")
@dataclass(frozen=True, eq=False)
class Rescale(Columnwise):
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        shifted = X - self.centre
        shifted /= self.spread
        return shifted


@stored("squash")
@dataclass(frozen=True, eq=False)
class Squash(Columnwise):
    """The hyperbolic tangent, which bounds outliers and keeps their order."""

    def apply(self, X: NDArray) -> NDArray:
        return np.tanh(X)


@stored("projection")
@dataclass(frozen=True, eq=False)
class Projection(Form):
    mean: NDArray[np.float64]
    axes: NDArray[np.floating]  # (columns, components)

    def apply(self, X: NDArray) -> NDArray:
        return (X - self.mean) @ self.axes.astype(np.float64)


@stored("products")
@dataclass(frozen=True, eq=False)
class Products(Form):
    """For each term, the product of the columns that it lists."""

    terms: tuple[tuple[int, ...], ...]

    def apply(self, X: NDArray) -> NDArray:
        return np.column_stack([X[:, list(term)].prod(axis=1) for term in self.terms])


@stored("layers")
@dataclass(frozen=True, eq=False)
class Layers(Form):
    """A multi-layer perceptron whose last layer is linear."""

    weights: tuple[NDArray, ...]  # each (inputs, outputs)
    biases: tuple[NDArray, ...]
    activation: str = "identity"

    def apply(self, X: NDArray) -> NDArray:
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            X = ACTIVATIONS[self.activation](X @ weight + bias)
        return X @ self.weights[-1] + self.biases[-1]


@stored("network")
@dataclass(frozen=True, eq=False)
class Network(Layers):
    """Layers that end in class probabilities. With one layer it is a logistic regression."""

    def apply(self, X: NDArray) -> NDArray:
        return class_probabilities(super().apply(X))


@stored("average")
@dataclass(frozen=True, eq=False)
class Average(Form):
    """The weighted mean of several classifiers' probabilities."""

    members: tuple[Form, ...]
    weights: NDArray[np.float64] | None = None

    def apply(self, X: NDArray) -> NDArray:
        return np.average([member.apply(X) for member in self.members], axis=0, weights=self.weights)


def class_probabilities(logits: NDArray) -> NDArray:
    """Along the last axis, where a lone logit is that of the second of two classes."""
    if logits.shape[-1] == 1:
        return np.concatenate([expit(-logits), expit(logits)], axis=-1)
    return softmax(logits, axis=-1)
