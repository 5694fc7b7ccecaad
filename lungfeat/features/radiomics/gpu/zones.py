"""Zones by union-find, in a fixed number of launches.

Every voxel has a parent: itself, or a voxel of its zone that lies earlier in the frame. A parent only ever moves
to an earlier place. So there are no cycles, every loop ends, and a value that is read late is still a voxel of the
same zone. A zone's root ends as its first voxel, in whatever order the lanes run.
"""

import torch
import triton.language as tl
from torch import Tensor

from lungfeat.features.radiomics.gpu.launch import kernel, launch, my_items, upload
from lungfeat.features.radiomics.zones import GROUPS, SMALL_ZONE, neighbour_links


def count_zones(
    small: Tensor, ranks: Tensor, words: Tensor, places: Tensor, offsets: Tensor, spread: tuple[int, ...]
) -> Tensor:
    """Tally the small zones in the copies of a table, and list the others as rank << 32 | size, among zeros."""
    count, links = len(places), upload(neighbour_links(), places.device)
    parents, sizes = places.new_empty(len(ranks)), places.new_empty(len(ranks))
    launch(_plant, count, parents, sizes, words, places, links, offsets, GROUPS=GROUPS)
    launch(_flatten, count, parents, places)
    launch(_unite, count, parents, words, places, links, offsets, GROUPS=GROUPS)
    launch(_flatten, count, parents, places)
    launch(_measure, count, sizes, parents, places)
    large, listed = places.new_zeros(count // SMALL_ZONE + 1, dtype=torch.int64), places.new_zeros(1)
    launch(_tally, count, small, large, listed, sizes, ranks, places, *spread, SMALL=SMALL_ZONE)
    return large


@kernel
def _plant(
    parents: tl.tensor,
    sizes: tl.tensor,
    words: tl.tensor,
    places: tl.tensor,
    links: tl.tensor,
    offsets: tl.tensor,
    count: int,
    GROUPS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each voxel joins its first group of equal earlier neighbours. Without one, its link leads to itself."""
    voxel, live = my_items(count, LANES)
    place, link = tl.load(places + voxel), tl.load(links + tl.load(words + voxel) * GROUPS).to(tl.int32)
    tl.store(parents + place, place - tl.load(offsets + link), mask=live)
    tl.store(sizes + place, 0, mask=live)


@kernel
def _flatten(parents: tl.tensor, places: tl.tensor, count: int, LANES: tl.constexpr) -> None:
    """Point every voxel at its root. A lane writes its own voxel's entry alone, and so no root changes."""
    voxel, live = my_items(count, LANES)
    own = parents + tl.load(places + voxel)
    parent = tl.load(own, volatile=True)
    while tl.max(live.to(tl.int32)) > 0:
        above = tl.load(parents + parent, volatile=True)
        live &= above != parent
        tl.store(own, above, mask=live)
        parent = above


@kernel
def _unite(
    parents: tl.tensor,
    words: tl.tensor,
    places: tl.tensor,
    links: tl.tensor,
    offsets: tl.tensor,
    count: int,
    GROUPS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Join each voxel with its further groups.

    The later of two voxels takes the earlier as its parent, unless it has an earlier one still. If it was no root,
    the lane goes on to join its old parent with the earlier voxel, so no link is ever lost.
    """
    voxel, live = my_items(count, LANES)
    place, row = tl.load(places + voxel), links + tl.load(words + voxel) * GROUPS
    for group in tl.static_range(1, GROUPS):
        offset = tl.load(offsets + tl.load(row + group).to(tl.int32))
        one = tl.load(parents + place, volatile=True)
        other = tl.load(parents + place - offset, volatile=True)
        apart = live & (offset != 0) & (one != other)
        while tl.max(apart.to(tl.int32)) > 0:
            later, other = tl.maximum(one, other), tl.minimum(one, other)
            one = tl.where(apart, tl.atomic_min(parents + later, other, mask=apart, sem="relaxed"), other)
            apart &= (one != later) & (one != other)


@kernel
def _measure(
    sizes: tl.tensor, parents: tl.tensor, places: tl.tensor, count: int, LANES: tl.constexpr
) -> None:
    """Count each root's voxels. Millions may share one, so a block adds up its earliest roots' before it writes."""
    voxel, live = my_items(count, LANES)
    root = tl.load(parents + tl.load(places + voxel))
    for _ in tl.static_range(3):
        earliest = tl.min(tl.where(live, root, 2**30))
        members = tl.sum((live & (root == earliest)).to(tl.int32))
        tl.atomic_add(sizes + earliest, members, mask=members > 0, sem="relaxed")
        live &= root != earliest
    tl.atomic_add(sizes + root, 1, mask=live, sem="relaxed")


@kernel
def _tally(
    small: tl.tensor,
    large: tl.tensor,
    listed: tl.tensor,
    sizes: tl.tensor,
    ranks: tl.tensor,
    places: tl.tensor,
    copies: int,
    cells: int,
    count: int,
    SMALL: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Only roots have a size. The list's order is left to chance, and the host sorts it."""
    voxel, live = my_items(count, LANES)
    place = tl.load(places + voxel)
    size, rank = tl.load(sizes + place), tl.load(ranks + place).to(tl.int64)
    cell = small + voxel % copies * cells + rank * SMALL + size
    tl.atomic_add(cell, 1, mask=live & (size > 0) & (size < SMALL), sem="relaxed")
    is_large = live & (size >= SMALL)
    slot = tl.atomic_add(listed + tl.zeros([LANES], tl.int32), 1, mask=is_large, sem="relaxed")
    tl.store(large + slot, (rank << 32) + size, mask=is_large)
