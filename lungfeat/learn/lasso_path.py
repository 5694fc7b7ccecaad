"""The Lasso's path on several subsets of the rows at once.

The objective is scikit-learn's: ``|Y - XW - b|² / 2n + alpha * sum_j |W_j|``, where ``|W_j|`` is the
length of column j's coefficients over the targets. Each subset is solved by coordinate descent on the
Gram matrix of the few columns that matter. One matrix product then checks every other column, for all
the subsets together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4  # on the duality gap, relative to the targets' variance, as in scikit-learn
MAX_SWEEPS = 1000
NEW_COLUMNS = 32  # the most that join a working set at a time


class Step(NamedTuple):
    """The solutions at one penalty."""

    columns: NDArray[np.intp]  # those that any subset uses
    weights: NDArray[np.float64]  # (columns, subsets, targets)
    predictions: NDArray[np.float64]  # (rows, subsets, targets), for every row


def penalties(X: NDArray, Y: NDArray, count: int = 100, ratio: float = 1e-3) -> NDArray[np.float64]:
    """From the least penalty that selects nothing down to `ratio` times that."""
    largest = np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1).max() / len(X)
    return max(largest, 1e-12) * np.geomspace(1, ratio, count)


def lasso_paths(X: NDArray, Y: NDArray, subsets: NDArray[np.bool_], alphas: NDArray) -> Iterator[Step]:
    """Yield the solutions at each of `alphas`. `subsets` is (rows, subsets), true where a row is fitted."""
    by_column = np.ascontiguousarray((X - X.mean(axis=0)).T)
    screen = by_column.astype(np.float32)  # half the memory to stream at each check
    problems = [_WorkingSet(by_column, Y, rows) for rows in subsets.T]
    share = (subsets / subsets.sum(axis=0))[:, :, None]
    step = _gather(by_column, problems)
    norms = _gradient_norms(screen, (Y[:, None] - step.predictions) * share)
    for alpha in alphas:
        pending = [True] * len(problems)
        for problem, own in zip(problems, norms, strict=True):
            problem.prune(own)
            problem.admit(own, 0.95 * alpha)  # those about to enter, which saves most second rounds
        while any(pending):
            for index in np.flatnonzero(pending):
                problems[index].solve(alpha)
            step = _gather(by_column, problems)
            if all(len(problem.columns) == len(by_column) for problem in problems):
                break
            norms = _gradient_norms(screen, (Y[:, None] - step.predictions) * share)
            # A column whose gradient is no larger than one inside the set leaves the duality gap as it is.
            pending = [
                problem.admit(own, own[problem.columns].max(initial=alpha))
                for problem, own in zip(problems, norms, strict=True)
            ]
        yield step


class _WorkingSet:
    """One subset's working set, with its centred Gram matrix and present weights."""

    def __init__(self, by_column: NDArray, Y: NDArray, rows: NDArray[np.bool_]) -> None:
        self.by_column, self.rows = by_column, rows
        self.target_mean = Y[rows].mean(axis=0)
        self.target = (Y - self.target_mean) * rows[:, None]
        self.variance = float((self.target**2).sum() / rows.sum())
        self.columns = np.empty(0, dtype=np.intp)
        self.means = np.empty(0)
        self.gram = np.empty((0, 0))
        self.moment = np.empty((0, Y.shape[1]))
        self.weights = np.empty((0, Y.shape[1]))

    def prune(self, norms: NDArray) -> None:
        """Keep the set small: once idle columns abound, only those with the largest gradients stay."""
        idle = np.flatnonzero(~self.weights.any(axis=1))
        if len(idle) > 3 * NEW_COLUMNS:
            weakest = idle[np.argsort(norms[self.columns[idle]], kind="stable")[:-NEW_COLUMNS]]
            kept = np.delete(np.arange(len(self.columns)), weakest)
            self.columns, self.means, self.gram = (
                self.columns[kept],
                self.means[kept],
                self.gram[np.ix_(kept, kept)],
            )
            self.moment, self.weights = self.moment[kept], self.weights[kept]

    def admit(self, norms: NDArray, limit: float) -> bool:
        """Add the columns whose gradient exceeds `limit`, and say if there were any."""
        outside = norms > limit
        outside[self.columns] = False
        new = np.flatnonzero(outside)
        if len(new):
            self._extend(new[np.argsort(-norms[new], kind="stable")[:NEW_COLUMNS]])
        return bool(len(new))

    def _extend(self, new: NDArray[np.intp]) -> None:
        count, old = self.rows.sum(), len(self.columns)
        means = self.by_column[new] @ self.rows / count
        centred = (self.by_column[new] - means[:, None]) * self.rows / count
        self.columns = np.concatenate([self.columns, new])
        gram = np.empty((len(self.columns),) * 2)
        gram[:old, :old] = self.gram
        gram[old:] = centred @ self.by_column[self.columns].T
        gram[:old, old:] = gram[old:, :old].T
        self.gram = gram
        self.means = np.concatenate([self.means, means])
        self.moment = np.concatenate([self.moment, centred @ self.target])
        self.weights = np.concatenate([self.weights, np.zeros((len(new), self.target.shape[1]))])

    def solve(self, alpha: float) -> None:
        if len(self.columns):
            gradient = np.ascontiguousarray((self.moment - self.gram @ self.weights).T)
            _descend(self.gram, self.moment, self.weights, gradient, alpha, self.variance)


def _gather(by_column: NDArray, problems: list[_WorkingSet]) -> Step:
    used = [problem.weights.any(axis=1) for problem in problems]
    columns = np.unique(np.concatenate([p.columns[mask] for p, mask in zip(problems, used, strict=True)]))
    intercepts = np.array([p.target_mean - p.means @ p.weights for p in problems])
    weights = np.zeros((len(columns), *intercepts.shape))
    for index, (problem, mask) in enumerate(zip(problems, used, strict=True)):
        weights[np.searchsorted(columns, problem.columns[mask]), index] = problem.weights[mask]
    return Step(columns, weights, np.tensordot(by_column[columns].T, weights, 1) + intercepts)


def _gradient_norms(screen: NDArray[np.float32], residuals: NDArray) -> NDArray[np.float32]:
    """The length of each column's gradient, as (subsets, columns)."""
    gradient = np.tensordot(screen, residuals.astype(np.float32), 1)
    return np.sqrt(np.einsum("cst,cst->sc", gradient, gradient, order="C"))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _descend(
    gram: NDArray, moment: NDArray, weights: NDArray, gradient: NDArray, alpha: float, variance: float
) -> None:
    """Update `weights` and the negative `gradient`, which is (targets, columns), to convergence."""
    size, targets = weights.shape
    for sweep in range(MAX_SWEEPS):
        if sweep % 5 == 0 and _gap(moment, weights, gradient, alpha, variance) <= TOLERANCE * variance / 2:
            return
        for j in range(size):
            length = 0.0
            for t in range(targets):
                length += (gradient[t, j] + gram[j, j] * weights[j, t]) ** 2
            shrink = (1 - alpha / np.sqrt(length)) / gram[j, j] if length > alpha * alpha else 0.0
            for t in range(targets):
                change = shrink * (gradient[t, j] + gram[j, j] * weights[j, t]) - weights[j, t]
                if change != 0:
                    weights[j, t] += change
                    for k in range(size):
                        gradient[t, k] -= change * gram[j, k]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _gap(moment: NDArray, weights: NDArray, gradient: NDArray, alpha: float, variance: float) -> float:
    """The duality gap, with the rescaled residual as the dual point."""
    penalty = strongest = explained = along = 0.0
    for j in range(weights.shape[0]):
        length = strength = 0.0
        for t in range(weights.shape[1]):
            length += weights[j, t] ** 2
            strength += gradient[t, j] ** 2
            explained += weights[j, t] * moment[j, t]
            along += weights[j, t] * gradient[t, j]
        penalty += np.sqrt(length)
        strongest = max(strongest, strength)
    scale = alpha / max(alpha, np.sqrt(strongest))
    residual = variance - explained - along
    return 0.5 * residual * (1 + scale * scale) + alpha * penalty - scale * (variance - explained)
