"""Support vectors, nearest neighbours and a convolution as arrays."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form, stored
from lungfeat.learn.forms.basic import Chain, Projection, Rescale
from lungfeat.learn.forms.trees import ballot

_BATCH = 2_000_000  # pairs of a row and a support vector


@stored("gaussian_kernel")
@dataclass(frozen=True, eq=False)
class GaussianKernel(Form):
    """An SVM's margin for each pair of classes."""

    vectors: NDArray[np.float64]
    coefficients: NDArray[np.float64]  # (vectors, pairs)
    intercepts: NDArray[np.float64]
    gamma: float

    def apply(self, X: NDArray) -> NDArray:
        batches = np.array_split(X, len(X) * len(self.vectors) // _BATCH + 1)
        return (
            np.concatenate([self._kernel(batch) @ self.coefficients for batch in batches]) + self.intercepts
        )

    def _kernel(self, X: NDArray) -> NDArray:
        squares = (X**2).sum(axis=1)[:, None] + (self.vectors**2).sum(axis=1) - 2 * X @ self.vectors.T
        return np.exp(-self.gamma * np.maximum(squares, 0))


@stored("nearest_rows")
@dataclass(frozen=True, eq=False)
class NearestRows(Form):
    rows: NDArray[np.float64]
    labels: NDArray[np.int16]
    k: int

    def apply(self, X: NDArray) -> NDArray:
        from sklearn.neighbors import NearestNeighbors  # only a search, and slow to import

        search = NearestNeighbors(n_neighbors=self.k, algorithm="brute").fit(self.rows)
        found = self.labels[search.kneighbors(X, return_distance=False)]
        return np.column_stack([(found == code).mean(axis=1) for code in range(self.labels.max() + 1)])


@stored("convolution")
@dataclass(frozen=True, eq=False)
class Convolution(Form):
    """A zero-padded convolution along the row, ReLU and the maximum of each two places; filter by filter."""

    kernels: NDArray[np.float64]  # (filters, odd width)
    biases: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        width = self.kernels.shape[1]
        windows = sliding_window_view(np.pad(X, ((0, 0), (width // 2, width // 2))), width, axis=1)
        active = np.maximum(windows @ self.kernels.T + self.biases, 0)
        pooled = np.maximum.reduceat(active, np.arange(0, X.shape[1], 2), axis=1)
        return pooled.transpose(0, 2, 1).reshape(len(X), -1)


def margins(fitted: Any) -> Form:
    """The scores that a classifier decides by."""
    if hasattr(fitted, "ballot_"):
        return fitted.ballot_
    if hasattr(fitted, "estimator_weights_"):
        return ballot(fitted)
    if hasattr(fitted, "coef_"):
        linear = Projection(np.zeros(fitted.n_features_in_), fitted.coef_.T)
        return Chain((linear, Rescale(-fitted.intercept_, np.ones_like(fitted.intercept_))))
    if getattr(fitted, "kernel", None) != "rbf":
        raise ValueError("Only a linear model, AdaBoost or an SVM with a Gaussian kernel can be calibrated.")
    # libsvm keeps, for each vector of class i, a coefficient against each other class j.
    owner = np.repeat(np.arange(len(fitted.classes_)), fitted.n_support_)
    pairs = [
        fitted.dual_coef_[j - 1] * (owner == i) + fitted.dual_coef_[i] * (owner == j)
        for i, j in combinations(range(len(fitted.classes_)), 2)
    ]
    return GaussianKernel(
        fitted.support_vectors_, np.column_stack(pairs), fitted.intercept_, float(fitted.gamma)
    )
