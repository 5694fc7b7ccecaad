"""The work on voxels that each device does in its own way, and how the CPU does it."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lungfeat.features.radiomics.counts import Bins, TextureCounts
from lungfeat.features.radiomics.recursive import laplacian_of_gaussian
from lungfeat.features.radiomics.region import FramedRegion
from lungfeat.features.radiomics.sweep import count_textures
from lungfeat.features.radiomics.wavelet import wavelet_band

Array = Any  # an array of the backend's `library`


class Backend(Protocol):
    """An image and a region on one device. Values are flat arrays, as `FramedRegion` describes."""

    library: ModuleType
    image: Array
    region: FramedRegion

    def values(self, image: Array, corner: Sequence[int]) -> Array:
        """The region's voxels of `image`, in which its box starts at `corner`."""

    def wavelet(self, wavelet: str, band: str) -> Array: ...

    def laplacian(self, spacing_zyx_mm: NDArray, sigma_mm: float) -> Array: ...

    def select(self, values: Array, part: FramedRegion) -> Array:
        """From the region's values, those of a part of it."""

    def sort(self, values: Array) -> Array: ...

    def pick(self, values: Array, indices: NDArray) -> NDArray[np.float64]:
        """A few of the values, on the host."""

    def count_below(self, ordered: Array, limits: NDArray) -> NDArray[np.int64]:
        """How many of the sorted values lie below each limit, compared exactly."""

    def central_sums(self, values: Array) -> tuple[float, ...]:
        """The mean, and the sums of the deviations' absolute values, squares, cubes and fourth powers."""

    def count(self, values: Array, bins: Bins, region: FramedRegion) -> TextureCounts:
        """The texture matrices of any `region` whose voxels hold `values`."""


def round_up(limits: NDArray, itemsize: int) -> NDArray:
    """The least floats of a size that are not below `limits`. Values of that size compare with both alike."""
    near = limits.astype(f"f{itemsize}")
    return np.where(near < limits, np.nextafter(near, np.inf), near)


class NumbaBackend:
    library: ModuleType = np

    def __init__(self, image: NDArray, region: FramedRegion) -> None:
        self.image, self.region = image, region

    def values(self, image: NDArray, corner: Sequence[int]) -> NDArray:
        return self.region.values(image, tuple(corner))

    def wavelet(self, wavelet: str, band: str) -> NDArray:
        return wavelet_band(self.image, self.region, wavelet, band)

    def laplacian(self, spacing_zyx_mm: NDArray, sigma_mm: float) -> NDArray:
        return laplacian_of_gaussian(self.image, self.region, spacing_zyx_mm, sigma_mm)

    def select(self, values: NDArray, part: FramedRegion) -> NDArray:
        return part.values_among(values, self.region)

    def sort(self, values: NDArray) -> NDArray:
        return np.sort(values)

    def pick(self, values: NDArray, indices: NDArray) -> NDArray[np.float64]:
        return values[indices].astype(np.float64)

    def count_below(self, ordered: NDArray, limits: NDArray) -> NDArray[np.int64]:
        return np.searchsorted(ordered, round_up(limits, ordered.itemsize))

    def central_sums(self, values: NDArray) -> tuple[float, ...]:
        return _central_sums(values)

    def count(self, values: NDArray, bins: Bins, region: FramedRegion) -> TextureCounts:
        return count_textures(values, region, bins)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
def _central_sums(values: NDArray) -> tuple[float, ...]:
    mean = absolute = squares = cubes = fourths = 0.0
    for n in range(len(values)):
        mean += values[n]
    mean /= len(values)
    for n in range(len(values)):
        deviation = values[n] - mean
        square = deviation * deviation
        absolute, squares = absolute + abs(deviation), squares + square
        cubes, fourths = cubes + square * deviation, fourths + square * square
    return mean, absolute, squares, cubes, fourths
