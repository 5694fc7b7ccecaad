"""Binning, and the matrices of pairs, runs, dependences and neighbourhood differences.

The region's frame is one flat array of ranks, with 0 outside, in which a direction is a fixed offset. Counts are
atomic sums of integers, so the order in which lanes run cannot change them. Neighbouring lanes add into different
copies of the tables, which keeps them from queueing at a few common cells.
"""

import math

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from lungfeat.features.radiomics.counts import NEIGHBOURS, Bins, TextureCounts
from lungfeat.features.radiomics.gpu.launch import MOST_ITEMS, kernel, launch, my_items, upload
from lungfeat.features.radiomics.gpu.zones import count_zones
from lungfeat.features.radiomics.region import DIRECTIONS, FramedRegion
from lungfeat.features.radiomics.zones import SMALL_ZONE, zone_rows

MOST_LEVELS = 1024  # the host holds the tables of all images until the scan's turn is over
MOST_COPIES, CELLS_OF_ALL_COPIES, VOXELS_PER_COPY = 32, 2**23, 1024


def count_textures(values: Tensor, places: Tensor, region: FramedRegion, bins: Bins) -> TextureCounts:
    """Count the matrices of a region whose voxels hold `values`, and lie at `places` in its frame."""
    if len(bins.levels) > MOST_LEVELS or region.framed.size > MOST_ITEMS:
        raise OverflowError(f"its kernels take {MOST_LEVELS:,} grey levels and {MOST_ITEMS:,} voxels at most")
    device, top, longest = places.device, len(bins.levels) + 1, max(region.inside.shape)
    shapes = [
        (len(DIRECTIONS), top, top),
        (len(DIRECTIONS), top, longest),
        (top, NEIGHBOURS + 1),
        (top, SMALL_ZONE),
    ]
    sizes = [math.prod(shape) for shape in shapes]
    copies = max(1, min(MOST_COPIES, CELLS_OF_ALL_COPIES // sum(sizes), region.size // VOXELS_PER_COPY))
    # A count cannot exceed the number of voxels, so only the sums of deviations need 64 bits.
    tables = places.new_zeros(copies, sum(sizes), dtype=torch.int32)
    deviation = places.new_zeros(copies, top, NEIGHBOURS + 1, dtype=torch.int64)
    (pairs, runs, dependence, small), spread = tables[0].split(sizes), tuple(tables.shape)

    ranks, lines = _ranks(values, places, region, bins), _lines(region)
    launch(_walk, int(lines[0, -1]), pairs, runs, ranks, *upload(lines, device), top, longest, *spread)
    words, level_of = torch.empty_like(places), upload(np.append(0, bins.levels).astype(np.int32), device)
    offsets = upload(np.append(region.offsets, 0).astype(np.int32), device)
    launch(
        _surround, region.size, dependence, deviation, words, ranks, places, offsets, level_of, top, *spread
    )
    large = count_zones(small, ranks, words, places, offsets, spread)

    counted = np.split(tables.sum(0, dtype=torch.int32).cpu().numpy(), np.cumsum(sizes)[:-1])
    on_host = [table.reshape(shape) for table, shape in zip(counted, shapes, strict=True)]
    sums, listed = np.split(
        torch.cat([deviation.sum(0).flatten(), large]).cpu().numpy(), [deviation[0].numel()]
    )
    return _checked(*on_host, sums.reshape(top, -1), listed, voxels=bins.voxels)


def _ranks(values: Tensor, places: Tensor, region: FramedRegion, bins: Bins) -> Tensor:
    ranks = places.new_zeros(region.framed.size, dtype=torch.int16)
    edges, rank_of = upload(bins.edges, places.device), upload(bins.ranks.astype(np.int16), places.device)
    launch(_bin, region.size, ranks, values, places, edges, rank_of, len(edges) - 1)
    return ranks


def _lines(region: FramedRegion) -> NDArray[np.int64]:
    """For each direction: where its lanes end, its offset, and the span that holds its lines whole.

    That span is the frame, a plane or a row. Cut into rows of `offset` voxels, it has lines as its columns, and
    the frame's zeros part those that share one.
    """
    spans = np.array([region.framed.size, *region.framed.strides[:2]])[(DIRECTIONS != 0).argmax(axis=1)]
    return np.array([np.cumsum(region.framed.size // spans * region.offsets), region.offsets, spans])


def _checked(*tables: NDArray, voxels: NDArray) -> TextureCounts:
    """Every matrix must account for every voxel of each level, of which the sorted values gave the number."""
    pairs, runs, dependence, small, deviation, large = tables
    zones, dependence = zone_rows(small[1:], large[large > 0] - (1 << 32)), dependence[1:]
    totals = {
        "GLCM": pairs[:, 1:].sum(axis=2),  # with the voxels that come after one outside
        "GLRLM": np.einsum("dgn,n->dg", runs[:, 1:], np.arange(1, runs.shape[2] + 1, dtype=runs.dtype)),
        "GLSZM": np.bincount(zones[:, 0], zones[:, 1] * zones[:, 2], len(voxels)),
        "GLDM": dependence.sum(axis=1),
    }
    if wrong := [name for name, total in totals.items() if (total != voxels).any()]:
        raise ArithmeticError(f"the totals of its {wrong[0]} are wrong")
    if (dependence @ np.arange(NEIGHBOURS + 1) != 2 * np.einsum("dii->i", pairs)[1:]).any():
        raise ArithmeticError("its GLDM and its GLCM disagree")
    return TextureCounts(pairs[:, 1:, 1:], runs[:, 1:], zones, dependence, deviation[1:])


@kernel
def _bin(
    ranks: tl.tensor,
    values: tl.tensor,
    places: tl.tensor,
    edges: tl.tensor,
    rank_of: tl.tensor,
    last: int,
    count: int,
    LANES: tl.constexpr,
) -> None:
    """Divide to find each value's nearest edge, then compare with it: division alone may round across one."""
    voxel, live = my_items(count, LANES)
    value, low = tl.load(values + voxel).to(tl.float64), tl.load(edges)
    nearest = ((value - low) * (1 / (tl.load(edges + 1) - low)) + 0.5).to(tl.int32)
    nearest = tl.minimum(tl.maximum(nearest, 0), last)
    level = tl.minimum(nearest + (value >= tl.load(edges + nearest)).to(tl.int32), last)
    tl.store(ranks + tl.load(places + voxel), tl.load(rank_of + level), mask=live)


@kernel
def _walk(
    pairs: tl.tensor,
    runs: tl.tensor,
    ranks: tl.tensor,
    ends: tl.tensor,
    offsets: tl.tensor,
    spans: tl.tensor,
    top: int,
    longest: int,
    copies: int,
    cells: int,
    count: int,
    LANES: tl.constexpr,
) -> None:
    """Each lane walks one column of a span. A zero of the frame follows every run, and ends it."""
    lane, live = my_items(count, LANES)
    direction, column = tl.zeros([LANES], tl.int32), lane
    for earlier in tl.static_range(12):
        end = tl.load(ends + earlier).to(tl.int32)
        direction, column = (
            tl.where(lane >= end, earlier + 1, direction),
            tl.where(lane >= end, lane - end, column),
        )
    offset, span = tl.load(offsets + direction).to(tl.int32), tl.load(spans + direction).to(tl.int32)
    place = column // offset * span + column % offset
    stop = tl.where(live, (column // offset + 1) * span, 0)
    own_pairs = pairs + lane % copies * cells + direction * top * top
    own_runs = runs + lane % copies * cells + direction * top * longest - 1
    before, length = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.int32)
    steps = tl.max(tl.cdiv(span, offset))
    while steps > 0:
        rank = tl.load(ranks + place, mask=place < stop, other=0).to(tl.int32)
        tl.atomic_add(own_pairs + rank * top + before, 1, mask=rank != 0, sem="relaxed")
        tl.atomic_add(
            own_runs + before * longest + length, 1, mask=(rank != before) & (before != 0), sem="relaxed"
        )
        before, length = rank, tl.where(rank == before, length + 1, 1)
        place = tl.minimum(place + offset, stop)
        steps -= 1


@kernel
def _surround(
    dependence: tl.tensor,
    deviation: tl.tensor,
    words: tl.tensor,
    ranks: tl.tensor,
    places: tl.tensor,
    offsets: tl.tensor,
    level_of: tl.tensor,
    top: int,
    copies: int,
    cells: int,
    count: int,
    LANES: tl.constexpr,
) -> None:
    """Count what each voxel's 26 neighbours say. Its word gets a bit for each earlier one of the same level."""
    voxel, live = my_items(count, LANES)
    centre = ranks + tl.load(places + voxel)
    rank = tl.load(centre).to(tl.int32)
    word = tl.zeros([LANES], tl.int32)
    equal, present, total = word, word, word
    for direction in tl.static_range(13):
        offset = tl.load(offsets + direction)
        before, after = tl.load(centre - offset).to(tl.int32), tl.load(centre + offset).to(tl.int32)
        word |= (before == rank).to(tl.int32) << direction
        equal += (before == rank).to(tl.int32) + (after == rank).to(tl.int32)
        present += (before != 0).to(tl.int32) + (after != 0).to(tl.int32)
        total += tl.load(level_of + before) + tl.load(level_of + after)
    copy, distance = voxel % copies, tl.abs(tl.load(level_of + rank) * present - total).to(tl.int64)
    tl.atomic_add(dependence + copy * cells + rank * 27 + equal, 1, mask=live, sem="relaxed")
    tl.atomic_add(deviation + (copy * top + rank) * 27 + present, distance, mask=live, sem="relaxed")
    tl.store(words + voxel, word, mask=live)
