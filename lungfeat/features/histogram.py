"""The values of a part of the lungs as a histogram, from which each measure takes microseconds."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Histogram:
    """Ascending values, and how many voxels have each. Nothing is lost to binning."""

    values: NDArray[np.float64]
    counts: NDArray[np.intp]

    @classmethod
    def of(cls, hu: NDArray) -> "Histogram":
        """16-bit integers are counted, and other values are sorted."""
        if hu.dtype != np.int16:
            values, counts = np.unique(hu, return_counts=True)
            return cls(values.astype(np.float64), counts)
        counts = np.zeros(2**16, np.intp)
        for start in range(0, len(hu), 2**18):  # a piece's indices stay in the cache
            counts += np.bincount(hu[start : start + 2**18].view(np.uint16), minlength=2**16)
        counts = np.roll(counts, 2**15)
        held = np.flatnonzero(counts)
        return cls(held.astype(np.float64) - 2**15, counts[held])

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def average(self, of_values: NDArray) -> float:
        return float((of_values * self.counts).sum() / self.size)

    def percent(self, chosen: NDArray[np.bool_]) -> float:
        return 100 * int(self.counts[chosen].sum()) / self.size

    def percentile(self, percent: float) -> float:
        """Interpolated linearly, as by NumPy."""
        rank, part = divmod(percent / 100 * (self.size - 1), 1)
        ranks = [rank, min(rank + 1, self.size - 1)]
        low, high = self.values[np.searchsorted(self.counts.cumsum(), ranks, "right")]
        return float(low + part * (high - low))

    def shape(self) -> tuple[float, float, float]:
        """The standard deviation, skewness and excess kurtosis. Equal values have neither of the last two."""
        centred = self.values - self.average(self.values)
        second, third, fourth = (self.average(centred**power) for power in (2, 3, 4))
        if len(self.values) == 1:
            return 0.0, np.nan, np.nan
        return second**0.5, third / second**1.5, fourth / second**2 - 3
