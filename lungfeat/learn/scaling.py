"""Imputing, scaling and principal components, fitted into stored forms."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigh

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Impute, Projection, Rescale, Squash

SCALINGS = ("minmax", "standard", "robust", "adaptive", "none")
NORMAL_IQR = 1.349  # in standard deviations
SQUASH_WIDTH = 2.0  # in standard deviations: values inside it stay nearly linear
LINEAR_WIDTH = 3.0  # in training ranges, for a column whose outliers carry signal


def quantiles(X: NDArray, shares: Sequence[float]) -> NDArray[np.float64]:
    """As ``np.nanquantile(X, shares, axis=0)``, which takes seconds on 15,000 columns."""
    ordered = X.T.copy()
    ordered.sort(axis=1)
    place = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)[:, None] * np.asarray(shares)
    below, above = (np.take_along_axis(ordered, f(place).astype(np.intp), 1) for f in (np.floor, np.ceil))
    return (below + (above - below) * (place % 1)).T


def varying(X: NDArray) -> NDArray[np.bool_]:
    """The columns that hold two values or more, apart from rounding."""
    low, high = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    return high - low > 1e-12 * np.maximum(abs(low), abs(high))


def fit_scaling(X: NDArray, scaling: str, y: ArrayLike | None = None) -> tuple[Form, NDArray[np.float64]]:
    """The step that fills gaps with medians and scales, and its result on `X`, whose columns all vary."""
    low, lower, median, upper, high = quantiles(X, (0, 0.25, 0.5, 0.75, 1))
    steps: list[Form] = [Impute(median)]
    X = steps[0].apply(X)
    if scaling in ("robust", "adaptive"):
        spread = (upper - lower) / NORMAL_IQR
        flat = spread <= 1e-12 * abs(median)
        spread[flat] = _deviation(X[:, flat], (high - low)[flat])
        width = SQUASH_WIDTH * spread
        if scaling == "adaptive":
            width = np.where(_is_linear(X - median, width, np.asarray(y)), LINEAR_WIDTH * (high - low), width)
        steps += [Rescale(median, width), Squash()]
        X = Chain(tuple(steps[1:])).apply(X)
        steps.append(Rescale(X.mean(axis=0), X.std(axis=0)))
    elif scaling == "standard":
        steps.append(Rescale(X.mean(axis=0), _deviation(X, high - low)))
    elif scaling == "minmax":
        steps.append(Rescale(low, high - low))
    return Chain(tuple(steps)), X if scaling == "none" else steps[-1].apply(X)


def _is_linear(centred: NDArray, width: NDArray, y: NDArray) -> NDArray[np.bool_]:
    """Whether a line in each column fits `y` clearly better than one in its tanh, by the likelihood ratio."""
    scaled, target = centred / width, (y - y.mean()) / y.std()
    straight, squashed = (
        1 + 1e-9 - (target @ X / len(y) / X.std(axis=0)) ** 2 for X in (scaled, np.tanh(scaled))
    )
    return len(y) * np.log(squashed / straight) > np.log(centred.shape[1])


def _deviation(X: NDArray, span: NDArray) -> NDArray[np.float64]:
    """The standard deviation, taken in units of `span` so that no square overflows."""
    return (X / span).std(axis=0) * span


def fit_components(X: NDArray, share: float) -> Projection:
    """The fewest principal components that hold `share` of the variance, as ``PCA(share)`` finds them.

    A `share` above 1 is their greatest number. They come from the smaller Gram matrix, which on a wide block
    is many times faster than an SVD.
    """
    mean = X.mean(axis=0)
    centred = X - mean
    wide = X.shape[1] > len(X)
    variances, vectors = eigh(centred @ centred.T if wide else centred.T @ centred, driver="evd")
    variances, vectors = variances[::-1], vectors[:, ::-1]
    rank = int((variances > 1e-12 * variances[0]).sum())
    held = np.cumsum(variances) / variances.sum()
    count = min(rank, int(share if share > 1 else np.searchsorted(held, share, side="right") + 1))
    axes = (vectors[:, :count] / np.sqrt(variances[:count])).T @ centred if wide else vectors[:, :count].T
    axes = axes.astype(np.float32)  # these are most of a saved model's size
    axes *= np.sign(axes[np.arange(count), abs(axes).argmax(axis=1)])[:, None]
    return Projection(mean, axes.T)
