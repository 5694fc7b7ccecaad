"""One band of a one-level undecimated wavelet transform, equal to PyWavelets' `swtn`."""

import numpy as np
import pywt
from numpy.typing import NDArray

from lungfeat.features.radiomics.region import FramedRegion, kernel


def band_taps(wavelet: str, band: str) -> list[tuple[float, ...]]:
    """The filters along z, y and x. The band's letters are for x, y and z, and "-" leaves an axis as it is."""
    bank = pywt.Wavelet(wavelet)
    identity = [float(tap == bank.dec_len // 2) for tap in range(bank.dec_len)]
    return [tuple({"L": bank.dec_lo, "H": bank.dec_hi, "-": identity}[letter]) for letter in reversed(band)]


def wrapped_indices(side: slice, length: int, taps: int) -> NDArray[np.int64]:
    """The voxels of one axis that `side` reads: output n is the sum of tap k times entry n + taps - 1 - k.

    The axis is periodic, after an odd one has gained a copy of its first voxel.
    """
    return np.arange(side.start - taps // 2 + 1, side.stop + taps // 2) % (length + length % 2) % length


def wavelet_band(image: NDArray, region: FramedRegion, wavelet: str, band: str) -> NDArray[np.float64]:
    """The band's values in the region."""
    taps = band_taps(wavelet, band)
    reads = [wrapped_indices(side, n, len(taps[0])) for side, n in zip(region.box, image.shape, strict=True)]
    values = np.empty(region.size)
    _filter(image, reads[0], reads[1], reads[2], taps[0], taps[1], taps[2], region.stretches, values)
    return values


@kernel
def _filter(
    image: NDArray,
    read_z: NDArray,
    read_y: NDArray,
    read_x: NDArray,
    taps_z: tuple[float, ...],
    taps_y: tuple[float, ...],
    taps_x: tuple[float, ...],
    stretches: NDArray,
    values: NDArray,
) -> None:
    """Filter slice by slice into a ring of planes, and along z only where the region is."""
    taps, width = len(taps_z), len(read_x)
    reach = taps - 1
    row, rows = np.zeros(width + reach), np.zeros(len(read_y) * width)
    ring = np.empty((taps, (len(read_y) - reach) * width))
    plane_size, planes = ring.shape[1], ring.ravel()
    steps = np.empty(taps, np.uint64)
    breaks = np.append(np.flatnonzero(read_x[1:] != read_x[:-1] + 1) + 1, width)
    stretch = done = 0
    for z in range(len(read_z)):
        for k in range(taps):
            steps[k] = reach - k
        for y in range(len(read_y)):
            start = 0
            for stop in breaks:
                _copy(image[read_z[z], read_y[y], read_x[start] :], row[start:stop])
                start = stop
            _weigh(row, steps, taps_x, rows[y * width : (y + 1) * width])
        for k in range(taps):
            steps[k] = (reach - k) * width
        _weigh(rows, steps, taps_y, ring[z % taps])
        for k in range(taps):
            steps[k] = (z - k) % taps * plane_size
        while stretch < len(stretches) and stretches[stretch, 0] == z - reach:
            _, y, x, length = stretches[stretch]
            _weigh(planes[y * width + x :], steps, taps_z, values[done : done + length])
            stretch, done = stretch + 1, done + length


@kernel
def _copy(source: NDArray, out: NDArray) -> None:
    for n in range(len(out)):
        out[n] = source[n]


@kernel
def _weigh(source: NDArray, steps: NDArray, taps: tuple[float, ...], out: NDArray) -> None:
    """The tuple's length is known when compiling, so the inner loop unrolls and the outer one vectorises."""
    for n in range(np.uint64(len(out))):
        total = 0.0
        for k in range(len(taps)):
            total += taps[k] * source[n + steps[k]]
        out[n] = total
