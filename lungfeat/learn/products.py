"""Finding the squares and interactions that a model has missed.

A network that stops early stays nearly linear. That suits most radiomics, and misses a U-shaped risk. So
its residuals are searched for products of columns, one at a time, by a score test with Bonferroni's
correction. Few false terms pass, however wide the table, and those that pass become inputs of the network.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.linalg import orth

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Products, Projection

Term = tuple[int, ...]  # the columns that are multiplied

LEVEL = 0.02  # the chance of a false square, and likewise of a cube and of an interaction
MOST_TERMS = 20
MOST_FACTORS = 3


def find_products(
    X: NDArray, residuals: NDArray, paired: NDArray[np.intp], rivals: NDArray, visits: float = 1.0
) -> dict[Term, float]:
    """The terms that explain `residuals`, each with its chi-square.

    `X` is standardised. Any column may be squared, and is then tested as one of its number of `rivals`.
    Only the `paired` columns are cubed or multiplied by each other. `visits` is the rows for each patient.
    """
    X, width = X.astype(np.float32, copy=False), residuals.shape[1]
    squares = _beyond(X * X, X)
    powers = np.hstack([squares, _beyond(_beyond(X[:, paired] ** 3, X[:, paired]), squares[:, paired])])
    counts, family = np.unique(np.append(rivals, rivals[paired]), return_inverse=True)
    limits = stats.chi2.isf(LEVEL / counts, width)[family]
    basis = orth(np.column_stack([np.ones(len(X)), X[:, paired]]), rcond=1e-5)
    found: dict[Term, float] = {}
    while len(found) < MOST_TERMS:
        left = (residuals - basis @ (basis.T @ residuals)).astype(np.float32)
        chi_squares = _chi_square(left.T @ powers, (left**2).T @ powers**2) / visits
        best = int((chi_squares - limits).argmax())
        power = (best,) * 2 if best < X.shape[1] else (int(paired[best - X.shape[1]]),) * 3
        candidates: list[tuple[float, float, Term]] = [
            (chi_squares[best] - limits[best], chi_squares[best], power)
        ]
        if len(paired):
            factors = [(column,) for column in paired.tolist()] + [t for t in found if len(t) < MOST_FACTORS]
            chi_squares = _interactions(Products(tuple(factors)).apply(X), X[:, paired], left) / visits
            first, second = np.unravel_index(chi_squares.argmax(), chi_squares.shape)
            excess = chi_squares.max() - stats.chi2.isf(2 * LEVEL / chi_squares.size, width)
            candidates.append((excess, chi_squares.max(), (*factors[first], int(paired[second]))))
        excess, chi_square, term = max(candidates)
        term = tuple(sorted(term))
        if excess < 0 or term in found:
            break
        found[term] = float(chi_square)
        new = np.column_stack([X[:, term].prod(axis=1), X[:, term]])
        new = new - basis @ (basis.T @ new)
        basis = np.hstack([basis, orth(new[:, new.std(axis=0) > 1e-4], rcond=1e-5)])
    return found


def _beyond(values: NDArray, centred: NDArray) -> NDArray:
    """What a line in the same column of `centred` leaves of each column of `values`."""
    slopes = np.einsum("rc,rc->c", values, centred) / (np.einsum("rc,rc->c", centred, centred) + 1e-3)
    return values - values.mean(axis=0) - centred * slopes


def _interactions(first: NDArray, second: NDArray, residuals: NDArray) -> NDArray:
    """The chi-square of each product of a column of `first` and one of `second`, without making them all."""
    first = first - first.mean(axis=0)
    mean = first.T @ second / len(first)
    sums, variances = [], []
    for residual in residuals.T[:, :, None]:
        weighted = first * residual
        sums.append(weighted.T @ second)
        crossed = (weighted * residual).T @ second
        variances.append((weighted**2).T @ second**2 - 2 * mean * crossed + mean**2 * (residual**2).sum())
    return _chi_square(np.array(sums), np.array(variances))


def _chi_square(sums: NDArray, variances: NDArray) -> NDArray:
    """A candidate that hardly varies, such as the square of an indicator, scores nothing."""
    return (sums**2 / np.maximum(variances, 1e-3 * variances.max(initial=0) + 1e-6)).sum(axis=0)


def fit_products(X: NDArray, terms: list[Term]) -> Form:
    """The step from `X` to each term, standardised after taking out what is linear in `X`."""
    both = Beside((Columns(np.arange(X.shape[1])), Products(tuple(terms))))
    values = both.apply(X)
    centred = values - values.mean(axis=0)
    linear = np.linalg.lstsq(centred[:, : X.shape[1]], centred[:, X.shape[1] :], rcond=1e-8)[0]
    axes = np.vstack([-linear, np.eye(len(terms))])
    return Chain(
        (both, Projection(values.mean(axis=0), axes / np.maximum((centred @ axes).std(axis=0), 1e-6)))
    )
