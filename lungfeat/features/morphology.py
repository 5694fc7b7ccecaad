"""Shrinking and growing a mask within its slices, by a disc. Eight slices share each byte, which makes it fast."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Slices:
    """A mask, packed along z. All beyond its edge is outside it.

    Examples
    --------
    >>> square = Slices.of(np.ones((2, 5, 5), bool), (1.0, 1.0))
    >>> int(square.shrunk(1).voxels().sum())
    18
    """

    bits: NDArray[np.uint8]
    count: int
    pixel_mm: tuple[float, float]

    @classmethod
    def of(cls, mask: NDArray[np.bool_], pixel_mm: NDArray | tuple[float, float]) -> "Slices":
        bits = np.zeros((-(-len(mask) // 8), *mask.shape[1:]), np.uint8)
        for bit in range(8):
            planes = mask[bit::8].view(np.uint8)
            bits[: len(planes)] |= planes * np.uint8(1 << bit)
        return cls(bits, len(mask), (float(pixel_mm[0]), float(pixel_mm[1])))

    def voxels(self) -> NDArray[np.bool_]:
        mask = np.empty((self.count, *self.bits.shape[1:]), bool)
        for bit in range(8):
            np.not_equal(self.bits[: len(mask[bit::8])] & np.uint8(1 << bit), 0, out=mask[bit::8])
        return mask

    def shrunk(self, radius_mm: float) -> "Slices":
        """The pixels that have no outside pixel within the radius."""
        return replace(self, bits=~_spread(~self.bits, radius_mm, self.pixel_mm, beyond=255))

    def grown(self, radius_mm: float) -> "Slices":
        return replace(self, bits=_spread(self.bits, radius_mm, self.pixel_mm, beyond=0))

    def closed(self, radius_mm: float) -> "Slices":
        """With the holes and clefts filled that the disc does not fit into."""
        margin = int(radius_mm / min(self.pixel_mm)) + 1
        roomy = replace(self, bits=np.pad(self.bits, ((0, 0), (margin, margin), (margin, margin))))
        return replace(
            self, bits=roomy.grown(radius_mm).shrunk(radius_mm).bits[:, margin:-margin, margin:-margin]
        )

    def __and__(self, other: "Slices") -> "Slices":
        return replace(self, bits=self.bits & other.bits)

    def __sub__(self, other: "Slices") -> "Slices":
        return replace(self, bits=self.bits & ~other.bits)


def _spread(
    bits: NDArray[np.uint8], radius_mm: float, pixel_mm: tuple[float, float], beyond: int
) -> NDArray[np.uint8]:
    """A disc is a stack of rows that widen towards its middle, so one image is widened step by step."""
    radius_mm += 1e-6
    down, across = (int(radius_mm / mm) for mm in pixel_mm)
    height, width = bits.shape[1:]
    padded = np.pad(bits, ((0, 0), (down, down), (across, across)), constant_values=beyond)
    widened, result, reach = padded[:, :, across : across + width].copy(), bits.copy(), 0
    for row in range(down, -1, -1):
        while reach < int(np.sqrt(radius_mm**2 - (row * pixel_mm[0]) ** 2) / pixel_mm[1]):
            reach += 1
            for start in (across - reach, across + reach):
                widened |= padded[:, :, start : start + width]
        for start in (down - row, down + row):
            result |= widened[:, start : start + height]
    return result
