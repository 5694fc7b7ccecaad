"""Zones, the 26-connected parts of one level: the union-find state that the sweep fills, and its tally."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.features.radiomics.region import DIRECTIONS, FramedRegion, kernel

ALONG_X = len(DIRECTIONS) - 1
GROUPS = 4  # a voxel's earlier neighbours fall into at most this many groups that do not touch
SMALL_ZONE = 64  # zones below this size are tallied in a table, and the few others are listed


class Pieces(NamedTuple):
    """Parts of zones, numbered as they are met. A piece's parent is itself or an earlier piece of its zone."""

    parent: NDArray[np.uint32]
    size: NDArray[np.uint32]
    rank: NDArray[np.uint16]
    labels: NDArray[np.uint32]  # the piece of each voxel of the two latest planes, even planes first
    back: NDArray[np.int64]  # from a voxel of an even or an odd plane to its earlier neighbours in `labels`
    links: NDArray[np.uint8]

    @classmethod
    def of(cls, region: FramedRegion) -> "Pieces":
        plane, most = region.framed[0].size, region.size + 1
        steps = np.append(-region.offsets, 0)
        back = np.stack([steps + np.append(DIRECTIONS[:, 0], 0) * 2 * plane, steps])
        parent, size = np.empty((2, most), np.uint32)
        return cls(
            parent, size, np.empty(most, np.uint16), np.zeros(2 * plane, np.uint32), back, neighbour_links()
        )

    def zones(self, count: int, top: int) -> NDArray[np.int64]:
        """Sorted rows of (rank, size, number of zones), from the first `count` pieces."""
        return zone_rows(*_tally(self.parent[:count], self.size, self.rank, top))


def zone_rows(small: NDArray, large: NDArray) -> NDArray[np.int64]:
    """From a table by rank and size, and a list of rank << 32 | size: sorted rows of (rank, size, number of zones)."""
    keys, numbers = np.unique(large, return_counts=True)
    listed = np.column_stack([keys >> 32, keys & 0xFFFFFFFF, numbers])
    found = np.vstack([np.column_stack([*np.nonzero(small), small[small > 0]]), listed])
    return found[np.argsort(found[:, 0], kind="stable")]


@cache
def neighbour_links() -> NDArray[np.uint8]:
    """For each set of equal earlier neighbours, as a 13-bit word, the directions that a voxel must be joined along.

    Neighbours that touch are in one zone already, so one of each touching group is enough. Unused places
    hold 13, which leads to the voxel itself.
    """
    return _group_neighbours(np.abs(DIRECTIONS[:, None] - DIRECTIONS).max(axis=2) <= 1)


@kernel
def _group_neighbours(touch: NDArray) -> NDArray[np.uint8]:
    directions = len(touch)
    reaches = np.array([np.sum(touch[one] << np.arange(directions)) for one in range(directions)])
    links = np.full((1 << directions, GROUPS), directions, np.uint8)
    for word in range(len(links)):
        left, groups = word, 0
        for first in range(directions):
            if left >> first & 1:
                links[word, groups], group = first, 1 << first
                groups += 1
                while left & group:
                    left &= ~group
                    for one in range(directions):
                        group |= (group >> one & 1) * reaches[one] & left
    return links


@kernel
def _tally(parent: NDArray, size: NDArray, rank: NDArray, top: int) -> tuple[NDArray, NDArray]:
    """Add up each zone's pieces. Parents come before their children, so one backward pass is enough."""
    small, large, listed = np.zeros((top, SMALL_ZONE), np.int64), np.empty(len(parent), np.int64), 0
    for piece in range(len(parent) - 1, -1, -1):
        if parent[piece] != piece:
            size[parent[piece]] += size[piece]
        elif size[piece] < SMALL_ZONE:
            small[rank[piece], size[piece]] += 1
        else:
            large[listed] = np.int64(rank[piece]) << 32 | size[piece]
            listed += 1
    return small, large[:listed]
