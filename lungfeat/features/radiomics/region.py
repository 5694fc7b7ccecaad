"""The voxels that features are measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lungfeat.scan import Box, bounding_box

# Half of the 26 neighbours, as (z, y, x) steps. Each leads to a later voxel in memory.
DIRECTIONS: NDArray[np.int64] = np.array([step for step in np.ndindex(3, 3, 3) if step > (1, 1, 1)][::-1]) - 1

kernel = njit(cache=True, nogil=True, error_model="numpy")


@dataclass(frozen=True, eq=False)
class FramedRegion:
    """A mask cut to its tight `box`, then framed by one empty voxel so that every neighbour exists.

    A region's values travel as one flat array, in the order in which its voxels lie in memory.
    """

    box: Box
    framed: NDArray[np.bool_]
    _starts_among: dict["FramedRegion", NDArray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, mask: NDArray) -> "FramedRegion":
        box = bounding_box(mask)
        return cls(box, np.pad(mask[box] != 0, 1))

    @classmethod
    def union(cls, regions: Sequence["FramedRegion"]) -> "FramedRegion":
        """Of regions of one image. It is the largest of them itself, if that holds the others."""
        largest = max(regions, key=lambda region: region.size)
        if len(regions) == 1:
            return largest
        covered = np.zeros(np.max([[side.stop for side in region.box] for region in regions], axis=0), bool)
        for region in regions:
            covered[region.box] |= region.inside
        return largest if np.count_nonzero(covered) == largest.size else cls.of(covered)

    def sliced(self, axis: int) -> "FramedRegion":
        """The same voxels in the same order, with an empty plane between any two along `axis`, for 2-D textures."""
        shape = [2 * side - 1 if n == axis else side for n, side in enumerate(self.inside.shape)]
        spread = np.zeros(shape, bool)
        spread.swapaxes(0, axis)[::2] = self.inside.swapaxes(0, axis)
        return FramedRegion.of(spread)

    @property
    def inside(self) -> NDArray[np.bool_]:
        return self.framed[1:-1, 1:-1, 1:-1]

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.framed))

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """How far each of `DIRECTIONS` leads in the flattened frame."""
        return DIRECTIONS @ np.array(self.framed.strides)

    @cached_property
    def stretches(self) -> NDArray[np.int64]:
        """Unbroken stretches along x, as rows of (z, y, x, length) in the box."""
        flat = self.framed.ravel()
        starts, stops = (np.flatnonzero(flat[1:] != flat[:-1]) + 1).reshape(-1, 2).T
        return np.column_stack(
            [*(axis - 1 for axis in np.unravel_index(starts, self.framed.shape)), stops - starts]
        )

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each stretch starts in the flattened frame."""
        return np.ravel_multi_index(tuple(self.stretches[:, :3].T + 1), self.framed.shape)

    def starts_among(self, whole: "FramedRegion") -> NDArray[np.int64]:
        """Where each stretch starts among the values of a region that holds this one."""
        if whole is self:
            return np.cumsum(self.stretches[:, 3]) - self.stretches[:, 3]
        if whole not in self._starts_among:
            shift = [mine.start - its.start + 1 for mine, its in zip(self.box, whole.box, strict=True)]
            places = np.ravel_multi_index(tuple((self.stretches[:, :3] + shift).T), whole.framed.shape)
            holder, lengths = np.searchsorted(whole.starts, places, side="right") - 1, whole.stretches[:, 3]
            self._starts_among[whole] = (np.cumsum(lengths) - lengths - whole.starts)[holder] + places
        return self._starts_among[whole]

    def has_line(self, direction: int) -> bool:
        """Whether some line along a direction holds two of the region's voxels, adjacent or not."""
        step, points = DIRECTIONS[direction], np.argwhere(self.framed)
        feet = points - np.outer(points[:, np.flatnonzero(step)[0]], step)
        return len(np.unique(feet, axis=0)) < len(feet)

    def values(self, image: NDArray, corner: tuple[int, ...] = (0, 0, 0)) -> NDArray:
        """The region's voxels of `image`, in which the box starts at `corner`."""
        values = np.empty(self.size, image.dtype)
        _gather(image, corner, self.stretches, values)
        return values

    def values_among(self, values: NDArray, whole: "FramedRegion") -> NDArray:
        """This region's values, from those of a region that holds it."""
        stretches, mine = self.stretches * [0, 0, 0, 1], np.empty(self.size, values.dtype)
        stretches[:, 2] = self.starts_among(whole)
        _gather(values[None, None], (0, 0, 0), stretches, mine)
        return mine

    def around(self, shape: tuple[int, ...], margins: tuple[int, ...]) -> tuple[slice, ...]:
        """The box widened by `margins`, as far as an image of `shape` goes."""
        return tuple(
            slice(max(side.start - margin, 0), min(side.stop + margin, length))
            for side, margin, length in zip(self.box, margins, shape, strict=True)
        )


@kernel
def _gather(image: NDArray, corner: tuple[int, ...], stretches: NDArray, values: NDArray) -> None:
    done = 0
    for s in range(len(stretches)):
        z, y, x, length = stretches[s]
        row, out = image[z + corner[0], y + corner[1], x + corner[2] :], values[done:]
        for k in range(length):
            out[k] = row[k]
        done += length
