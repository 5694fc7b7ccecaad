"""ITK's recursive Laplacian of Gaussian, normalised across scales.

Along each axis, Deriche's fourth-order filters give a smoothing S and a second derivative D. How one pass is
done is left to the device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.features.radiomics.region import FramedRegion

# Each filter's response at n >= 0 voxels is the real part of sum(weight * exp(exponent * n / sigma)).
EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
SMOOTHING = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
CURVATURE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
REACH_SIGMAS = 15  # further out, the response is below float32's rounding
# Another order of passes moves about one voxel in ten million to the next grey level. In real lungs of this size
# that changed no feature by over 2e-4, but one voxel is too many in a nodule.
LARGE_REGION_VOXELS = 300_000
NEAR_SIGMAS = 4  # further out, the response is too small for a line's own rounding to show


@dataclass(frozen=True)
class Axis:
    number: int
    spacing_mm: float
    sigma_voxels: float
    read: slice  # the part of the image that can reach the region
    keep: slice  # the region's box within that part

    @property
    def near(self) -> slice:
        margin = int(NEAR_SIGMAS * self.sigma_voxels) + 2
        return slice(max(self.keep.start - margin, 0), self.keep.stop + margin)

    @cached_property
    def responses(self) -> NDArray[np.float64]:
        """The symmetric responses of S and D at 0, 1, 2... voxels, until nothing is left of them."""
        n = np.arange(int(2 * REACH_SIGMAS * self.sigma_voxels) + 6)
        waves = np.exp(np.outer(EXPONENTS, n / self.sigma_voxels))
        (smooth, curve), both_sides = (np.stack([SMOOTHING, CURVATURE]) @ waves).real, np.where(n == 0, 1, 2)
        smooth /= both_sides @ smooth
        curve -= smooth * (both_sides @ curve)  # a flat image gives 0
        curve *= (self.sigma_voxels * self.spacing_mm) ** 2 / (n**2 @ curve)  # and n² gives 2 sigma², in mm²
        return np.stack([smooth, curve])

    @cached_property
    def matrices(self) -> NDArray[np.float64]:
        """S and D as (2, kept voxels, read voxels). The two end voxels take the weight of all beyond them."""
        length = self.read.stop - self.read.start
        responses = np.pad(self.responses, ((0, 0), (0, length)))
        distance = np.abs(np.arange(length)[self.keep, None] - np.arange(length))
        matrices, tails = responses.take(distance, axis=1), responses[:, ::-1].cumsum(axis=1)[:, ::-1]
        for end in (0, -1):
            matrices[:, :, end] += tails[:, distance[:, end] + 1]
        return matrices

    @cached_property
    def recursions(self) -> NDArray[np.float64]:
        """For S and D: four weights each of the forward pass, of the backward pass and of the feedback."""
        poles = np.exp(EXPONENTS / self.sigma_voxels)
        feedback = np.poly([*poles, *poles.conj()]).real
        halves = [
            [np.convolve(h[first : first + 4], feedback)[:4] for first in (0, 1)] for h in self.responses
        ]
        return np.array([[*pair, feedback[1:]] for pair in halves])


def laplacian_axes(
    shape: tuple[int, ...], region: FramedRegion, spacing_zyx_mm: NDArray, sigma_mm: float
) -> list[Axis]:
    sigmas = sigma_mm / spacing_zyx_mm
    reads = region.around(shape, tuple(int(REACH_SIGMAS * sigma) + 2 for sigma in sigmas))
    return [
        Axis(
            n,
            float(spacing_zyx_mm[n]),
            sigmas[n],
            read,
            slice(side.start - read.start, side.stop - read.start),
        )
        for n, (read, side) in enumerate(zip(reads, region.box, strict=True))
    ]


def is_small(region: FramedRegion) -> bool:
    """A small region takes ITK's nine passes, and a large one seven: Sz (Dx Sy + Sx Dy) + Dz (Sx Sy)."""
    return region.size < LARGE_REGION_VOXELS


def seven_pass_weights(axes: list[Axis]) -> NDArray[np.float64]:
    """Each axis's `recursions`, with D in millimetres."""
    weights = np.array([axis.recursions for axis in axes])
    weights[:, 1, :2] /= np.array([axis.spacing_mm for axis in axes])[:, None, None] ** 2
    return weights


def typical_level(image: NDArray, region: FramedRegion) -> float:
    """About the region's mean. Dz ignores it, and Sx Sy keeps more digits in float32 without it."""
    return float(image[region.box][::4, ::4, ::4][region.inside[::4, ::4, ::4]].sum()) * 4**3 / region.size


def in_itk_order(
    image: Any,
    axes: list[Axis],
    one_pass: Callable[[Any, Axis, bool], Any],
    values: Callable[[Any], Any],
    xp: ModuleType,
) -> Any:
    """Nine passes that round to float32 wherever ITK's do. `one_pass` applies S, or D, and crops its axis."""
    total = 0
    for first in reversed(axes):
        block = one_pass(image[tuple(axis.read for axis in axes)], first, True)
        for axis in reversed(axes):
            if axis is not first:
                block = one_pass(block, axis, False)
        term = xp.asarray(values(block), dtype=xp.float64) * (1 / first.spacing_mm**2)
        total = xp.asarray(total + term, dtype=xp.float32)
    return total
