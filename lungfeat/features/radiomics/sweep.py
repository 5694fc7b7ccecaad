"""All five texture matrices in one sweep over a region, in Numba.

The sweep takes the region stretch by stretch. Short loops without branches, which vectorise, work out where each
voxel belongs in every matrix; one scalar loop then counts. Unsigned indices spare the checks for negative ones.

Kernels that call each other must share a file: Numba's cache notices no change in any other.
"""

from typing import NamedTuple

import numpy as np
from numba import int32, uint16, uint32, uint64
from numpy.typing import NDArray

from lungfeat.features.radiomics.counts import NEIGHBOURS, Bins, TextureCounts
from lungfeat.features.radiomics.region import DIRECTIONS, FramedRegion, kernel
from lungfeat.features.radiomics.zones import ALONG_X, GROUPS, Pieces

BLOCK = 32  # the vector loops run on whole blocks, past a stretch's end, so that they need no scalar tail
STRETCH = 256  # longer stretches are cut, so that the scratch rows' length is known when compiling


class FlatFrame(NamedTuple):
    """A region's frame as flat arrays. The tables are indexed by `ranks`, and 0 is outside."""

    levels: NDArray[np.uint16]
    ranks: NDArray[np.uint16]
    shape: tuple[int, ...]
    offsets: NDArray[np.int64]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]


class CountTables(NamedTuple):
    """In `steps` a voxel costs one count per direction, which serves both pairs and runs.

    One that differs from the voxel before it is counted under that one's rank. Any other is counted past
    the ranks, under its position in its run.
    """

    steps: NDArray[np.uint32]  # (rank, direction, ranks + positions)
    dependence: NDArray[np.int64]
    deviation: NDArray[np.int64]


def count_textures(values: NDArray, region: FramedRegion, bins: Bins) -> TextureCounts:
    """Count the matrices of a region whose voxels hold `values`."""
    starts = region.starts
    lengths, levels = region.stretches[:, 3].copy(), np.zeros(region.framed.size + BLOCK, np.uint16)
    _bin(values, bins.edges, starts, lengths, levels)
    ranks, rows = levels, bins.levels
    if rows[-1] > max(2 * len(rows), 256):  # around metal, unused levels would make the tables large
        ranks, rows = bins.ranks.astype(np.uint16)[levels], np.arange(1, len(rows) + 1)
    top, pieces = rows[-1] + 1, Pieces.of(region)
    steps = np.zeros((top, len(DIRECTIONS), top + max(region.inside.shape)), np.uint32)
    tables = CountTables(steps, *np.zeros((2, top, NEIGHBOURS + 1), np.int64))
    count = _sweep(
        FlatFrame(levels, ranks, region.framed.shape, region.offsets, starts, lengths), tables, pieces
    )
    zones = pieces.zones(count, top)
    zones[:, 0] = np.searchsorted(rows, zones[:, 0])
    pairs, runs = _pairs_and_runs(steps.transpose(1, 0, 2), rows, bins.voxels)
    return TextureCounts(pairs, runs, zones, tables.dependence[rows], tables.deviation[rows])


def _pairs_and_runs(steps: NDArray, rows: NDArray, voxels: NDArray) -> tuple[NDArray, NDArray]:
    """As many runs reach a length as there are voxels at that position in a run."""
    pairs, reaching = steps[:, rows[:, None], rows], steps[:, rows, steps.shape[1] :].astype(np.int64)
    repeats = reaching.sum(axis=2)
    pairs[:, np.arange(len(rows)), np.arange(len(rows))] = repeats
    reaching[:, :, 0] = voxels - repeats
    return pairs, -np.diff(reaching, append=0)


@kernel
def _bin(values: NDArray, edges: NDArray, starts: NDArray, lengths: NDArray, levels: NDArray) -> None:
    """Divide to find each value's nearest edge, then compare with it: division alone may round across one."""
    low, last = edges[0], len(edges) - 1.0
    scale = 1 / (edges[1] - low)
    done = uint64(0)
    for s in range(len(starts)):
        for k in range(uint64(lengths[s])):
            value = values[done + k]
            nearest = np.uint32(min((value - low) * scale + 0.5, last))
            levels[uint64(starts[s]) + k] = min(nearest + (value >= edges[nearest]), np.uint32(last))
        done += uint64(lengths[s])


@kernel
def _sweep(volume: FlatFrame, tables: CountTables, pieces: Pieces) -> int:
    """Fill the tables, and return the number of pieces."""
    depth, height, width = volume.shape
    plane, count = height * width, 0
    # By direction and line: the position in its run of the latest voxel.
    positions = np.zeros((ALONG_X, plane + 2 * depth * (width + 1) + BLOCK), np.uint16)
    codes, blocks = np.zeros(ALONG_X * STRETCH, np.uint16), np.zeros(3 * STRETCH, np.uint32)
    words, doubts = np.zeros(STRETCH, np.uint16), np.zeros(STRETCH + 1, np.uint64)
    for s in range(len(volume.starts)):
        run, stop = 0, volume.starts[s] + volume.lengths[s]
        for start in range(volume.starts[s], stop, STRETCH):
            length = min(STRETCH, stop - start)
            _classify(volume, start, length, len(tables.steps), positions, codes, words)
            _surround(volume, start, length, blocks)
            run = _count(volume.ranks, start, length, run, codes, blocks, words, tables)
            parity = start // plane % 2
            here = parity * plane + start % plane
            count = _label(pieces, count, volume.ranks[start : start + length], words, parity, here, doubts)
    return count


@kernel
def _classify(
    volume: FlatFrame, start: int, length: int, top: int, positions: NDArray, codes: NDArray, words: NDArray
) -> None:
    """For each direction but x, each voxel's column of `CountTables.steps`, and a bit if it repeats its neighbour."""
    (depth, height, width), ranks = volume.shape, volume.ranks
    plane, padded = height * width, uint64((length + BLOCK - 1) // BLOCK * BLOCK)
    z, within = divmod(start, plane)
    y, x = divmod(within, width)
    words[:] = 0
    for d in range(ALONG_X):
        offset, bit, row = volume.offsets[d], uint16(1 << d), uint64(d * STRETCH)
        across = within + depth * (width + 1) - z * (offset - plane)  # where the line would cross plane 0
        line = uint64(across if offset > width + 1 else x + height - y * (offset - width))
        for k in range(padded):
            before, old = ranks[uint64(start - offset) + k], positions[d, line + k]
            same = ranks[uint64(start) + k] == before
            position = uint16(old + uint16(1)) if same else uint16(0)
            positions[d, line + k] = position if uint16(k) < uint16(length) else old
            codes[row + k] = uint16(uint16(top) + position) if same else before
            words[k] |= bit if same else uint16(0)


@kernel
def _surround(volume: FlatFrame, start: int, length: int, blocks: NDArray) -> None:
    """From the 3 x 3 x 3 block around each voxel: its equal neighbours, all of them, and its distance from them."""
    (_, height, width), levels = volume.shape, volume.levels
    for k in range(uint64((length + BLOCK - 1) // BLOCK * BLOCK)):
        level = levels[uint64(start) + k]
        equal, present, total = uint16(0), uint16(0), uint32(0)
        for z in range(-1, 2):
            for y in range(-1, 2):
                for x in range(-1, 2):
                    other = levels[uint64(start + (z * height + y) * width + x) + k]
                    equal = uint16(equal + (other == level))
                    present = uint16(present + (other != 0))
                    total = uint32(total + other)
        blocks[k], blocks[uint64(STRETCH) + k] = equal - 1, present - 1
        blocks[uint64(2 * STRETCH) + k] = abs(int32(uint32(level * present) - total))


@kernel
def _count(
    ranks: NDArray,
    start: int,
    length: int,
    run: int,
    codes: NDArray,
    blocks: NDArray,
    words: NDArray,
    tables: CountTables,
) -> int:
    """Count a stretch's voxels, and do the direction x on the way. `run` is the position along it so far."""
    steps, dependence, deviation = tables
    top = len(steps)
    for k in range(uint64(length)):
        rank, before = ranks[uint64(start) + k], ranks[uint64(start - 1) + k]
        for d in range(ALONG_X):
            steps[rank, d, codes[uint64(d * STRETCH) + k]] += uint32(1)
        same = int(rank == before)
        run = (run + 1) * same
        steps[rank, ALONG_X, uint64(before + same * (top + run - before))] += uint32(1)
        words[k] |= uint16(same << ALONG_X)
        dependence[rank, blocks[k]] += 1
        deviation[rank, blocks[uint64(STRETCH) + k]] += blocks[uint64(2 * STRETCH) + k]
    return run


@kernel
def _label(
    pieces: Pieces, count: int, ranks: NDArray, words: NDArray, parity: int, here: int, doubts: NDArray
) -> int:
    """Give each voxel of a stretch, which starts at `here` in the labels, its piece. Returns the new count.

    Which voxels join two zones is hard for a processor to predict, so two loops without branches first
    narrow them down into `doubts`.
    """
    parent, size, rank, labels, back, links = pieces
    length, found, label = uint64(len(ranks)), uint64(0), labels[here - 1]
    for piece in range(uint64(count), uint64(count) + length):
        parent[piece], size[piece] = piece, 0
    for k in range(length):
        word, at = words[k], uint64(here) + k
        first = links[word, 0]
        # Reading what this loop has just written would stall it, so without an earlier row it reads entry 0.
        inherited = parent[labels[(at + uint64(back[parity, first])) * uint64(first < ALONG_X)]]
        label = uint32(count) if word == 0 else label if first == ALONG_X else inherited
        labels[at], rank[uint64(count)], doubts[found] = label, ranks[k], k
        count += word == 0
        found += uint64(links[word, 1] <= ALONG_X)
    for k in range(length):
        size[labels[uint64(here) + k]] += uint32(1)
    left = uint64(0)
    for n in range(found):
        k = doubts[n]
        at, apart = uint64(here) + k, False
        for group in range(1, GROUPS):
            apart |= parent[labels[at + uint64(back[parity, links[words[k], group]])]] != parent[labels[at]]
        doubts[left] = k
        left += uint64(apart)
    for n in range(left):
        k = doubts[n]
        one = _root(parent, labels[uint64(here) + k])
        for group in range(1, GROUPS):
            other = _root(parent, labels[uint64(here) + k + uint64(back[parity, links[words[k], group]])])
            one, higher = min(one, other), max(one, other)
            parent[higher] = one
            if group + 1 < GROUPS and links[words[k], group + 1] > ALONG_X:
                break
    return count


@kernel
def _root(parent: NDArray, piece: int) -> int:
    root = parent[parent[piece]]
    while parent[root] != root:
        parent[root] = parent[parent[root]]
        root = parent[root]
    parent[piece] = root
    return root
