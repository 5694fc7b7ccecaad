"""The stored form of ComBat, which can also measure a batch that training did not have."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form, stored

NO_BATCH = -1  # the code of rows whose batch is not known
FEWEST_NEW = 20  # rows, to adapt to a new batch
ITERATIONS = 30


@stored("harmonise")
@dataclass(frozen=True, eq=False)
class Harmonise(Form):
    """Rescale `columns` by the row's batch, whose code is the last column and is dropped.

    A row of any other batch is left as it is.
    """

    columns: NDArray[np.intp]
    batches: NDArray[np.float64]
    gain: NDArray[np.float64]  # (batches, columns)
    offset: NDArray[np.float64]
    centre: NDArray[np.float64] | None = None  # that every batch is brought to; without it, none can be added
    spread: NDArray[np.float64] | None = None
    protected: Form | None = None  # gives the covariates' part of `columns`, which is not rescaled

    def apply(self, X: NDArray) -> NDArray:
        adjusted = X[:, :-1].copy()
        for batch, gain, offset in zip(self.batches, self.gain, self.offset, strict=True):
            rows = X[:, -1] == batch
            cells = np.ix_(rows, self.columns)
            kept = self._kept(X[rows])
            adjusted[cells] = (adjusted[cells] - kept) * gain + offset + kept
        return adjusted

    def adapted(self, X: NDArray, fewest: int = FEWEST_NEW) -> Self:
        """With each new batch that has `fewest` rows in `X`."""
        codes, sizes = np.unique(X[:, -1], return_counts=True)
        new = codes[(sizes >= fewest) & (codes != NO_BATCH) & ~np.isin(codes, self.batches)]
        if self.centre is None or self.spread is None or not len(new):
            return self
        batches = [X[X[:, -1] == code] for code in new]
        standardised = [
            (rows[:, self.columns] - self._kept(rows) - self.centre) / self.spread for rows in batches
        ]
        shift, variance = np.swapaxes([_batch_effect(rows) for rows in standardised], 0, 1)
        gain = variance**-0.5
        offset = self.centre - gain * (self.centre + shift * self.spread)
        return replace(
            self,
            batches=np.append(self.batches, new),
            gain=np.vstack([self.gain, gain]),
            offset=np.vstack([self.offset, offset]),
        )

    def _kept(self, X: NDArray) -> NDArray | float:
        return 0.0 if self.protected is None else self.protected.apply(X)


def _batch_effect(X: NDArray) -> tuple[NDArray, NDArray]:
    """Each column's shift and variance. One that does not vary in this batch is left as it is."""
    shift, variance = np.zeros(X.shape[1]), np.ones(X.shape[1])
    usable = np.fmax.reduce(X, axis=0) - np.fmin.reduce(X, axis=0) > 1e-9
    X = X[:, usable]
    shift[usable], variance[usable] = _shrink(
        np.nanmean(X, axis=0), np.nanvar(X, axis=0), (~np.isnan(X)).sum(axis=0)
    )
    return shift, variance


def _shrink(shifts: NDArray, variances: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
    """Posterior means under a normal and an inverse-gamma prior, each fitted across the columns."""
    variance = variances * counts / (counts - 1)
    if len(shifts) < 2:
        return shifts, variance
    typical_shift, shift_spread, typical = shifts.mean(), shifts.var(ddof=1), variance.mean()
    shape = 2 + typical**2 / max(variance.var(ddof=1), 1e-12)
    for _ in range(ITERATIONS):
        shift = (counts * shift_spread * shifts + variance * typical_shift) / (
            counts * shift_spread + variance
        )
        squares = counts * (variances + (shifts - shift) ** 2)
        variance = (typical * (shape - 1) + squares / 2) / (counts / 2 + shape - 1)
    return shift, variance
