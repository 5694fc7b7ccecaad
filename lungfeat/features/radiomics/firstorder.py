"""Grey levels and first-order statistics, both read off a region's sorted values."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.features.radiomics.backend import Array, Backend
from lungfeat.features.radiomics.counts import Bins
from lungfeat.features.radiomics.glcm import entropy
from lungfeat.features.radiomics.settings import ImageSettings

MAX_LEVELS = 60_000
MAX_LEVELS_IN_USE = 4096


def find_bins(backend: Backend, ordered: Array, image: ImageSettings) -> Bins:
    """PyRadiomics's bins: multiples of the width, or a fixed number across the region's range."""
    low, high = backend.pick(ordered, np.array([0, len(ordered) - 1])).tolist()
    _limit(image, image.bin_count or (high - low) / image.bin_width, MAX_LEVELS, "span")
    if image.bin_count:
        edges = np.histogram_bin_edges([low, high], image.bin_count)
        edges[-1] += 1
    else:
        edges = np.arange(low - low % image.bin_width, high + 2 * image.bin_width, image.bin_width)
    voxels = np.diff(backend.count_below(ordered, edges[1:]), prepend=0)
    used = np.flatnonzero(voxels)
    _limit(image, len(used), MAX_LEVELS_IN_USE, "use")
    return Bins(edges, used + 1, voxels[used])


def _limit(image: ImageSettings, levels: float, most: int, verb: str) -> None:
    if not levels <= most:
        raise ScanError(
            f"The region's values in the {image.name} image {verb} {levels:,.0f} grey levels, and the limit "
            f"is {most:,}. Set a wider binWidth, or a binCount, in --params."
        )


def first_order_features(
    backend: Backend, ordered: Array, bins: Bins, shift: float, voxel_mm3: float
) -> dict[str, float]:
    count = len(ordered)
    low, p10, p25, median, p75, p90, high = _quantiles(backend, ordered, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
    mean, *sums = backend.central_sums(ordered) if low < high else (low, 0, 0, 0, 0)
    deviation, variance, third, fourth = (total / count for total in sums)
    start, stop = backend.count_below(ordered, np.array([p10, np.nextafter(p90, np.inf)])).tolist()
    mean_square, p = variance + (mean + shift) ** 2, bins.voxels / count
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": mean_square * count,
        "Entropy": float(entropy(p)),
        "InterquartileRange": p75 - p25,
        "Kurtosis": fourth / variance**2 if variance else 0.0,
        "Maximum": high,
        "MeanAbsoluteDeviation": deviation,
        "Mean": mean,
        "Median": median,
        "Minimum": low,
        "Range": high - low,
        "RobustMeanAbsoluteDeviation": backend.central_sums(ordered[start:stop])[1] / (stop - start),
        "RootMeanSquared": mean_square**0.5,
        "Skewness": third / variance**1.5 if variance else 0.0,
        "StandardDeviation": variance**0.5,
        "TotalEnergy": mean_square * count * voxel_mm3,
        "Uniformity": p @ p,
        "Variance": variance,
    }


def _quantiles(backend: Backend, ordered: Array, shares: list[float]) -> NDArray[np.float64]:
    position = np.array(shares) * (len(ordered) - 1)
    below, above = backend.pick(ordered, np.array([np.floor(position), np.ceil(position)], int))
    return below + (above - below) * (position % 1)
