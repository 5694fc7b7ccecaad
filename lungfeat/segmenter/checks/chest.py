"""A scan and its mask on a coarse grid, with the regions that several checks share."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lungfeat.scan import LEFT, RIGHT, Mask, Scan
from lungfeat.segmenter.gas import foreign_air
from lungfeat.segmenter.pieces import ConnectedPieces

GRID_MM = 3.5
AIR_BELOW_HU = -500

Binary = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class CheckResult:
    """A check's value. `marked` shows its cause on the chest's grid, and `ml` is the volume of that."""

    value: float
    marked: Binary | None = None
    ml: float = 0.0
    slice_index: int | None = None  # of the scan, where the cause is a single slice


class Chest:
    """Every few slices, averaged over blocks of pixels against noise, with air in place of any padding."""

    def __init__(self, scan: Scan, mask: Mask) -> None:
        import torch

        from lungfeat.segmenter.body import without_padding

        self.scan, self.mask = scan, mask
        self.steps = np.clip(np.round(GRID_MM / scan.spacing_zyx_mm).astype(int), 1, scan.hu.shape)
        if not self.sampled(mask.labels).any():
            self.steps[:] = 1
        planes = without_padding(torch.from_numpy(scan.hu)[self.steps[0] // 2 :: self.steps[0]])
        labels = self.sampled(mask.labels)
        self.hu = _block_means(planes.numpy()[: len(labels)], *self.steps[1:])
        self.spacing_mm = scan.spacing_zyx_mm * self.steps
        self.voxel_ml = float(self.spacing_mm.prod() / 1000)
        self.labels, self.lungs, self.air = labels, labels > 0, self.hu < AIR_BELOW_HU
        self.right, self.left = (np.isin(labels, mask.regions()[side]) for side in ("right", "left"))

    def sampled(self, volume: NDArray) -> NDArray:
        """The middle voxel of each whole block."""
        blocks = zip(volume.shape, self.steps, strict=True)
        return volume[tuple(slice(step // 2, size // step * step, step) for size, step in blocks)].copy()

    def ml(self, region: Binary) -> float:
        return np.count_nonzero(region) * self.voxel_ml

    def share_of_mask(self, marked: Binary) -> CheckResult:
        return CheckResult(100 * self.ml(marked) / self.ml(self.lungs), marked, self.ml(marked))

    def wall_cm2(self, outline: Binary | float) -> float:
        """The area of so many voxels of an outline, which runs along z."""
        return float(np.sum(outline) * self.spacing_mm[0] * self.spacing_mm[1:].mean() / 100)

    def opened(self, region: Binary, width_mm: float) -> Binary:
        """The parts of `region` that are at least `width_mm` across, and two pixels."""
        size = np.maximum(np.round(width_mm / self.spacing_mm), (1, 2, 2)).astype(int)
        core = np.pad(region, [(length - 1, length - 1) for length in size], mode="edge")
        for combine in (np.logical_and, np.logical_or):  # an erosion and a dilation, one axis at a time
            for axis, length in enumerate(size):
                windows = np.moveaxis(sliding_window_view(core, length, axis=axis), -1, 0)
                core = reduce(combine, windows)
        return core

    @cached_property
    def open_air(self) -> Binary:
        """Air that reaches the edge of its slice: the room's, and that of a lung which the picture cuts."""
        pieces = ConnectedPieces(self.air, "in plane")
        return pieces.painted(pieces.reach_edge((1, 2)))

    @cached_property
    def foreign(self) -> Binary:
        """The air in the mask that is not the lungs', with its blurred rim."""
        sides = np.uint8(RIGHT) * self.right + np.uint8(LEFT) * self.left
        return grown(foreign_air(self.hu, sides, self.voxel_ml)) & self.lungs

    @cached_property
    def aerated(self) -> Binary:
        """The air in the mask that is the lungs'."""
        return self.lungs & self.air & ~self.foreign


def grown(region: Binary, axes: tuple[int, ...] = (1, 2)) -> Binary:
    """`region` and the voxels that share a face with it along `axes`."""
    result = region.copy()
    for axis in axes:
        source, target = np.moveaxis(region, axis, 0), np.moveaxis(result, axis, 0)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return result


def _block_means(planes: NDArray[np.float32], height: int, width: int) -> NDArray[np.float32]:
    rows, columns = planes.shape[1] // height * height, planes.shape[2] // width * width
    strips = reduce(np.add, (planes[:, first:rows:height] for first in range(height)))
    return reduce(np.add, (strips[:, :, first:columns:width] for first in range(width))) / np.float32(
        height * width
    )


def centre(region: Binary) -> NDArray[np.float64]:
    profiles = (region.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return np.array([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])
