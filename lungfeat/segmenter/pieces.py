"""Connected pieces of a volume, found from its runs along x.

Lungs are a few long runs in each row, so this is several times faster than labelling voxel by voxel.
"""

from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from lungfeat.scan import Box

Contact = Literal["in plane", "faces", "corners"]
Indices = NDArray[np.intp]

# The steps in (z, y) to the later rows that a row can touch.
_NEIGHBOURS = {"in plane": [(0, 1)], "faces": [(0, 1), (1, 0)], "corners": [(0, 1), (1, -1), (1, 0), (1, 1)]}


class ConnectedPieces:
    """The pieces of equal, non-zero value, counted from 0 in the order of their first voxels."""

    def __init__(self, volume: NDArray[np.uint8] | NDArray[np.bool_], contact: Contact = "faces") -> None:
        self.shape = volume.shape
        flat = np.ascontiguousarray(volume).view(np.uint8).ravel()
        changes = np.empty(len(flat), bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:])
        changes[:: self.shape[2]] = True
        self._starts = np.flatnonzero(changes)
        self._lengths = np.diff(self._starts, append=len(flat))
        self._held = np.flatnonzero(flat[self._starts])  # the runs that are not background
        rows, self._x = np.divmod(self._starts[self._held], self.shape[2])
        self._z, self._y = np.divmod(rows, self.shape[1])
        values = flat[self._starts[self._held]]
        self.count, self._piece = csgraph.connected_components(self._contacts(values, contact), False)
        self.sizes = self._totals(self._lengths[self._held]).astype(np.intp)
        self.values = np.zeros(self.count, np.uint8)
        self.values[self._piece] = values

    def painted(self, values: NDArray) -> NDArray:
        """A volume in which each piece has its entry of `values`, and the background 0."""
        of_runs = np.zeros(len(self._starts), values.dtype)
        of_runs[self._held] = values[self._piece]
        return np.repeat(of_runs, self._lengths).reshape(self.shape)

    def sums(self, volume: NDArray) -> NDArray[np.float64]:
        """The sum of `volume` over each piece."""
        return self._totals(np.add.reduceat(volume.ravel(), self._starts, dtype=np.float32)[self._held])

    @cached_property
    def bounds(self) -> tuple[Indices, Indices]:
        """Where each piece starts and stops, each of shape (pieces, 3)."""
        starts, stops = np.full((3, self.count), max(self.shape)), np.zeros((3, self.count), np.intp)
        extents = (self._z, 1), (self._y, 1), (self._x, self._lengths[self._held])
        for axis, (first, length) in enumerate(extents):
            np.minimum.at(starts[axis], self._piece, first)
            np.maximum.at(stops[axis], self._piece, first + length)
        return starts.T, stops.T

    def box(self, index: int) -> Box:
        z, y, x = map(slice, *(ends[index].tolist() for ends in self.bounds))
        return z, y, x

    def reach_edge(self, axes: tuple[int, ...] = (0, 1, 2)) -> NDArray[np.bool_]:
        """Whether each piece touches the volume's border along any of `axes`."""
        starts, stops = self.bounds
        return ((starts == 0) | (stops == self.shape))[:, axes].any(axis=1)

    def largest_of_each_value(self, weights: NDArray | None = None) -> NDArray[np.float64]:
        """For each piece, the greatest size, or weight, among the pieces of its value."""
        largest = np.zeros(256)
        np.maximum.at(largest, self.values, self.sizes if weights is None else weights)
        return largest[self.values]

    def _totals(self, of_runs: NDArray) -> NDArray[np.float64]:
        return np.bincount(self._piece, of_runs, self.count).astype(np.float64)

    def _contacts(self, values: NDArray[np.uint8], contact: Contact) -> coo_array:
        """The graph of the runs that touch."""
        # Positions are counted on a grid with a spare row and column, so that no contact wraps around.
        height, width = self.shape[1] + 1, self.shape[2] + 1
        starts = (self._z * height + self._y) * width + self._x
        stops, slack = starts + self._lengths[self._held], int(contact == "corners")
        pairs = []
        for step_z, step_y in _NEIGHBOURS[contact]:
            offset = (step_z * height + step_y) * width
            first = np.searchsorted(stops, starts + offset - slack, "right")
            counts = np.searchsorted(starts, stops + offset + slack) - first
            runs = np.repeat(np.arange(len(starts)), counts)
            pairs.append([runs, np.arange(len(runs)) + (first + counts - counts.cumsum())[runs]])
        runs, others = np.concatenate(pairs, axis=1)
        alike = values[runs] == values[others]
        return coo_array((np.ones(alike.sum()), (runs[alike], others[alike])), (len(starts),) * 2)
