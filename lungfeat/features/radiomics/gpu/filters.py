"""One pass of a wavelet filter or of the recursive Laplacian, over a volume of any strides."""

import math

import torch
import triton.language as tl
from torch import Tensor

from lungfeat.features.radiomics.gpu.launch import kernel, launch, my_items


def convolve(volume: Tensor, taps: Tensor, axis: int) -> Tensor:
    """Filter along one axis in float64, as far as all taps lie inside the volume."""
    shape = [side - (len(taps) - 1 if n == axis else 0) for n, side in enumerate(volume.shape)]
    result = volume.new_empty(shape, dtype=torch.float64)
    layout = (*shape[1:], *volume.stride(), volume.stride(axis))
    launch(_convolve, math.prod(shape), result, volume, taps, None, *layout, TAPS=len(taps))
    return result


def convolve_at(
    volume: Tensor, taps: Tensor, places: Tensor, frame: tuple[int, ...], dtype: torch.dtype
) -> Tensor:
    """Filter along z at a region's `places` in its `frame`. The region's box starts at the volume's corner."""
    result = volume.new_empty(len(places), dtype=dtype)
    layout = (*frame[1:], *volume.stride(), volume.stride(0))
    launch(_convolve, len(places), result, volume, taps, places, *layout, TAPS=len(taps))
    return result


def recurse(volume: Tensor, axis: int, weights: Tensor, keep: slice, onto: Tensor | None = None) -> Tensor:
    """Filter along one axis in float64 and keep a part of it, or add that `onto` an earlier result of this axis.

    Neighbouring lanes take neighbouring lines, so the filtered axis is the slowest in the result's memory.
    """
    lines = volume.movedim(axis, 0)
    if onto is None:
        result = lines.new_empty(keep.stop - keep.start, *lines.shape[1:], dtype=torch.float64)
    else:
        result = onto.movedim(axis, 0)
    layout = (len(lines), keep.start, keep.stop, lines.shape[2], *lines.stride())
    launch(_recurse, result[0].numel(), result, lines, weights, *layout, ADD=onto is not None, fuse=True)
    return result.movedim(0, axis)


@kernel
def _convolve(
    result: tl.tensor,
    volume: tl.tensor,
    taps: tl.tensor,
    places: tl.tensor,
    height: int,
    width: int,
    stride_z: int,
    stride_y: int,
    stride_x: int,
    step: int,
    count: int,
    TAPS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """The products are added in the CPU's order and never fused, so the result has the CPU's very bits."""
    item, live = my_items(count, LANES)
    place = item
    if places is not None:
        place = tl.load(places + item) - (height + 1) * width - 1
    row = place // width
    z, y, x = (row // height).to(tl.int64), (row % height).to(tl.int64), (place % width).to(tl.int64)
    source = volume + z * stride_z + y * stride_y + x * stride_x + tl.cast(step, tl.int64) * (TAPS - 1)
    total = tl.zeros([LANES], tl.float64)
    for tap in tl.static_range(TAPS):
        total += tl.load(taps + tap) * tl.load(source).to(tl.float64)
        source -= step
    tl.store(result + item, total, mask=live)


@kernel
def _recurse(
    result: tl.tensor,
    lines: tl.tensor,
    weights: tl.tensor,
    length: int,
    start: int,
    stop: int,
    width: int,
    step: int,
    stride_row: int,
    stride_column: int,
    count: int,
    ADD: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each lane walks one line forwards and then backwards. The line's ends repeat for ever, as in ITK."""
    line, live = my_items(count, LANES)
    source = lines + (line // width).to(tl.int64) * stride_row + (line % width).to(tl.int64) * stride_column
    d1, d2, d3, d4 = tl.load(weights + 8), tl.load(weights + 9), tl.load(weights + 10), tl.load(weights + 11)
    gain = 1 / (1 + d1 + d2 + d3 + d4)

    f0, f1, f2, f3 = tl.load(weights), tl.load(weights + 1), tl.load(weights + 2), tl.load(weights + 3)
    x1 = tl.load(source).to(tl.float64)
    y1 = x1 * (f0 + f1 + f2 + f3) * gain
    x2, x3, y2, y3, y4 = x1, x1, y1, y1, y1
    n = tl.zeros([], tl.int64)
    while n < stop:
        x0 = tl.load(source + n * step).to(tl.float64)
        y0 = f0 * x0 + f1 * x1 + f2 * x2 + f3 * x3 - d4 * y4 - d3 * y3 - d2 * y2 - d1 * y1
        x1, x2, x3, y1, y2, y3, y4 = x0, x1, x2, y0, y1, y2, y3
        target, kept = result + (n - start) * count + line, live & (n >= start)
        if ADD:
            y0 += tl.load(target, mask=kept, other=0)
        tl.store(target, y0, mask=kept)
        n += 1
    tl.debug_barrier()  # the compiler may give a line to another thread in the second loop

    b1, b2, b3, b4 = tl.load(weights + 4), tl.load(weights + 5), tl.load(weights + 6), tl.load(weights + 7)
    n = tl.cast(length, tl.int64) - 1
    x1 = tl.load(source + n * step).to(tl.float64)
    y1 = x1 * (b1 + b2 + b3 + b4) * gain
    x2, x3, x4, y2, y3, y4 = x1, x1, x1, y1, y1, y1
    while n >= start:
        x0 = tl.load(source + n * step).to(tl.float64)
        y0 = b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 - d4 * y4 - d3 * y3 - d2 * y2 - d1 * y1
        x1, x2, x3, x4, y1, y2, y3, y4 = x0, x1, x2, x3, y0, y1, y2, y3
        target, kept = result + (n - start) * count + line, live & (n < stop)
        tl.store(target, tl.load(target, mask=kept, other=0) + y0, mask=kept)
        n -= 1
