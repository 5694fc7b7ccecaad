"""The Laplacian's passes on the CPU: recursions in Numba, over strips of interleaved lines."""

from functools import partial

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lungfeat.features.radiomics.laplacian import (
    Axis,
    in_itk_order,
    is_small,
    laplacian_axes,
    seven_pass_weights,
    typical_level,
)
from lungfeat.features.radiomics.region import FramedRegion, kernel

LANES = 32  # lines that are filtered side by side
STRIPS = 4  # sets of lanes that are fetched together, since memory is slow to give short rows
PAD = 4 * LANES  # the filter's memory: four steps of every line
FEW_KEPT = 64  # for so few voxels of a line, a matrix product is less work than a recursion over all of it


def laplacian_of_gaussian(
    image: NDArray, region: FramedRegion, spacing_zyx_mm: NDArray, sigma_mm: float
) -> NDArray[np.float32]:
    """The filtered values in the region. Most of a large one's passes stay in the cache."""
    axes = laplacian_axes(image.shape, region, spacing_zyx_mm, sigma_mm)
    if is_small(region):
        return in_itk_order(image, axes, partial(_one_pass, axes), region.values, np)
    bounds = np.array([[axis.read.start, axis.read.stop] for axis in axes])
    keep = np.array([[axis.keep.start, axis.keep.stop] for axis in axes])
    weights, level = seven_pass_weights(axes), typical_level(image, region)
    curved, smooth = np.empty((2, bounds[0, 1] - bounds[0, 0], *region.inside.shape[1:]), np.float32)
    _in_plane(image, bounds, keep, weights, level, curved, smooth)
    _through_plane(curved, smooth, weights[0], keep[0])
    return region.values(curved, (axes[0].keep.start, 0, 0))


def _one_pass(axes: list[Axis], block: NDArray, axis: Axis, curved: bool) -> NDArray[np.float32]:
    source, kept = np.moveaxis(block, axis.number, 1), axis.keep.stop - axis.keep.start
    result = np.empty((len(source), kept, source.shape[2]), np.float32)
    if kept > FEW_KEPT:
        _along_rows(source, axis.recursions[int(curved)], np.array([axis.keep.start, axis.keep.stop]), result)
    elif curved:  # the first pass and by far the largest: only lines near the region need float64
        planes, columns = (other.near for other in axes if other is not axis)
        np.matmul(axis.matrices[1].astype(np.float32), source, out=result)
        _multiply_exactly(axis.matrices[1], source[planes, :, columns], result[planes, :, columns])
    else:
        _multiply_exactly(axis.matrices[0], source, result)
    return np.moveaxis(result, 1, axis.number)


def _multiply_exactly(matrix: NDArray, source: NDArray, result: NDArray) -> None:
    step = max(1, 2**16 // source[0].size)  # what is widened to float64 stays in the cache
    for start in range(0, len(source), step):
        result[start : start + step] = matrix @ source[start : start + step].astype(float)


@kernel
def _scratch(count: int, steps: int) -> NDArray[np.float64]:
    """Buffers for LANES interleaved lines. They start on a cache line, or every vector would straddle two."""
    size = steps * LANES + 2 * PAD
    flat = np.zeros(count * size + 8)
    start = -np.int64(flat.ctypes.data) % 64 // 8
    return flat[start : start + count * size].reshape(count, size)


@kernel
def _along_rows(source: NDArray, weights: NDArray, keep: NDArray, result: NDArray) -> None:
    strips, (scratch, filtered) = _scratch(STRIPS, source.shape[1]), _scratch(2, source.shape[1])
    for plane in range(len(source)):
        for column in range(0, source.shape[2], LANES):
            strip = column // LANES % STRIPS
            if strip == 0:
                _load(source[plane], 0, column, source.shape[2], strips)
            _recurse(strips[strip], weights, keep, scratch, filtered, False)
            _store(filtered[PAD + keep[0] * LANES :], result[plane], column)


@kernel
def _in_plane(
    image: NDArray,
    bounds: NDArray,
    keep: NDArray,
    weights: NDArray,
    level: float,
    curved: NDArray,
    smooth: NDArray,
) -> None:
    """Fill `curved` with Dx Sy + Sx Dy of the image, and `smooth` with Sx Sy less `level`, which spares digits."""
    (z0, z1), (y0, y1), (x0, x1) = bounds
    height = curved.shape[1]
    columns, along_y, along_x = _scratch(STRIPS, y1 - y0), _scratch(2, y1 - y0), _scratch(2, x1 - x0)
    # Sy and Dy of a slice, as strips of LANES rows that are ready to be filtered along x.
    count = -(-height // LANES)
    strips = _scratch(2 * count, x1 - x0).reshape(2, count, -1)
    for z in range(z0, z1):
        for x in range(x0, x1, LANES):
            lanes = min(LANES, x1 - x)
            if (x - x0) // LANES % STRIPS == 0:
                _load(image[z], y0, x, x1, columns)
            for order in range(2):
                _recurse(
                    columns[(x - x0) // LANES % STRIPS],
                    weights[1, order],
                    keep[1],
                    along_y[0],
                    along_y[1],
                    False,
                )
                _turn(along_y[1, PAD + keep[1, 0] * LANES :], height, strips[order], x - x0, lanes)
        for strip in range(strips.shape[1]):
            y, result = strip * LANES, along_x[1, PAD + keep[2, 0] * LANES :]
            lanes = min(LANES, height - y)
            _recurse(strips[0, strip], weights[2, 0], keep[2], along_x[0], along_x[1], False)
            _store_turned(result, level, smooth[z - z0], y, lanes)
            _recurse(strips[0, strip], weights[2, 1], keep[2], along_x[0], along_x[1], False)
            _recurse(strips[1, strip], weights[2, 0], keep[2], along_x[0], along_x[1], True)
            _store_turned(result, 0.0, curved[z - z0], y, lanes)


@kernel
def _through_plane(curved: NDArray, smooth: NDArray, weights: NDArray, keep: NDArray) -> None:
    """Replace `curved` by Sz of it plus Dz of `smooth`."""
    first, second = curved.reshape(len(curved), -1), smooth.reshape(len(curved), -1)
    firsts, seconds, (scratch, result) = (
        _scratch(STRIPS, len(first)),
        _scratch(STRIPS, len(first)),
        _scratch(2, len(first)),
    )
    for column in range(0, first.shape[1], LANES):
        strip = column // LANES % STRIPS
        if strip == 0:
            _load(first, 0, column, first.shape[1], firsts)
            _load(second, 0, column, first.shape[1], seconds)
        _recurse(firsts[strip], weights[0], keep, scratch, result, False)
        _recurse(seconds[strip], weights[1], keep, scratch, result, True)
        _store(result[PAD + keep[0] * LANES :], first[keep[0] : keep[1]], column)


@kernel
def _load(plane: NDArray, row: int, start: int, stop: int, strips: NDArray) -> None:
    """Fill the strips with the plane's columns from `start`, going through its memory in order."""
    steps, columns = (strips.shape[1] - 2 * PAD) // LANES, min(STRIPS * LANES, stop - start)
    if plane.strides[0] < plane.strides[1]:
        for column in range(columns):
            for step in range(np.uint64(steps)):
                strips[column // LANES, np.uint64(PAD + column % LANES) + step * np.uint64(LANES)] = plane[
                    np.uint64(row) + step, start + column
                ]
        return
    for step in range(steps):
        for strip in range(-(-columns // LANES)):
            for lane in range(np.uint64(min(LANES, columns - strip * LANES))):
                strips[strip, np.uint64(PAD + step * LANES) + lane] = plane[
                    row + step, np.uint64(start + strip * LANES) + lane
                ]


@kernel
def _store(lines: NDArray, plane: NDArray, column: int) -> None:
    for step in range(len(plane)):
        for lane in range(np.uint64(min(LANES, plane.shape[1] - column))):
            plane[step, np.uint64(column) + lane] = lines[np.uint64(step * LANES) + lane]


@kernel
def _turn(lines: NDArray, height: int, strips: NDArray, x: int, lanes: int) -> None:
    """Transpose lines along y into strips of lines along x."""
    for strip in range(len(strips)):
        rows = np.uint64(min(LANES, height - strip * LANES))
        for lane in range(lanes):
            source, target = np.uint64(strip * LANES * LANES + lane), np.uint64(PAD + (x + lane) * LANES)
            for row in range(rows):
                strips[strip, target + row] = lines[source + row * np.uint64(LANES)]


@kernel
def _store_turned(lines: NDArray, level: float, plane: NDArray, y: int, lanes: int) -> None:
    for lane in range(lanes):
        for x in range(np.uint64(plane.shape[1])):
            plane[y + lane, x] = lines[x * np.uint64(LANES) + np.uint64(lane)] - level


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _recurse(
    lines: NDArray, weights: NDArray, keep: NDArray, state: NDArray, out: NDArray, add: bool
) -> None:
    """Filter LANES interleaved lines into the steps `keep` of `out`, or add to them. The ends repeat, as in ITK.

    The feedback reaches back by whole steps of LANES entries, so each flat loop vectorises.
    """
    (f0, f1, f2, f3), (b1, b2, b3, b4), (d1, d2, d3, d4) = weights
    end, gain = len(lines) - PAD, 1 / (1 + d1 + d2 + d3 + d4)
    one, two, three, four = np.uint64(LANES), np.uint64(2 * LANES), np.uint64(3 * LANES), np.uint64(PAD)
    for k in range(PAD):
        lines[k], lines[end + k] = lines[PAD + k % LANES], lines[end - LANES + k % LANES]
        state[k] = lines[k] * (f0 + f1 + f2 + f3) * gain
        state[end + k] = lines[end + k] * (b1 + b2 + b3 + b4) * gain
    for k in range(four, np.uint64(PAD + keep[1] * LANES)):
        fed = f0 * lines[k] + f1 * lines[k - one] + f2 * lines[k - two] + f3 * lines[k - three]
        value = fed - d4 * state[k - four] - d3 * state[k - three] - d2 * state[k - two] - d1 * state[k - one]
        state[k] = value
        out[k] = out[k] + value if add else value
    for back in range(np.uint64(end - PAD - keep[0] * LANES)):
        n = np.uint64(end - 1) - back
        fed = b1 * lines[n + one] + b2 * lines[n + two] + b3 * lines[n + three] + b4 * lines[n + four]
        value = fed - d4 * state[n + four] - d3 * state[n + three] - d2 * state[n + two] - d1 * state[n + one]
        state[n] = value
        out[n] += value
