"""Synthetic chests for the demo, the GPU check and tests.

Lengths are in millimetres from the middle of the volume: x to the patient's left, y to the back, z up.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lungfeat.scan import AIR_HU, LEFT, RIGHT, Mask, Scan

EXTENT_MM = (300.0, 360.0, 360.0)
NOISE_HU = 14
TISSUE_HU = {
    "fat": -90,
    "muscle": 45,
    "organ": 50,
    "bone": 420,
    "lung": -860,
    "emphysema": -985,
    "air": -1000,
}

Plane = NDArray[np.float32]
Binary = NDArray[np.bool_]


def chest_phantom(
    shape: tuple[int, int, int] = (48, 96, 96), emphysema: float = 0.0, seed: int = 0
) -> tuple[Scan, Mask]:
    """A chest of adult size on a grid of `shape`, with its true mask.

    `emphysema` is about the share of the lungs that lies below -950 HU. `seed` varies the chest's size,
    its vessels, the patches of emphysema and the noise.

    Examples
    --------
    >>> scan, mask = chest_phantom((24, 48, 48), emphysema=0.2)
    >>> scan.hu.shape, mask.scheme
    ((24, 48, 48), 'sides')
    """
    rng = np.random.default_rng(seed)
    spacing = EXTENT_MM[0] / shape[0], EXTENT_MM[1] / shape[1], EXTENT_MM[2] / shape[2]
    heights, y, x = (
        ((np.arange(count) - (count - 1) / 2) * step / rng.uniform(0.9, 1.02)).astype(np.float32)
        for count, step in zip(shape, spacing, strict=True)
    )
    chest = _Chest(y[:, None], x[None, :])
    patches, vessels = _Field.draw(rng, y, x, cell_mm=16), _Field.draw(rng, y, x, cell_mm=4.5)
    damage_level = _damage_level(chest, patches, emphysema)
    noise = NOISE_HU * rng.standard_normal(2 * shape[1] * shape[2], np.float32)
    hu, labels = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    for plane, label, z in zip(hu, labels, heights.tolist(), strict=True):
        label[:] = chest.lungs(z)
        plane[:] = chest.tissues(z)
        parenchyma = np.where(patches.at(z, upper_bias=True) > damage_level, *_hu("emphysema", "lung"))
        np.copyto(
            plane, np.minimum(parenchyma + 1500 * np.maximum(vessels.at(z) - 1.15, 0), 40), where=label > 0
        )
        plane += noise[rng.integers(plane.size) :][: plane.size].reshape(plane.shape)
        np.maximum(plane.round(), AIR_HU, out=plane)
    return Scan.from_array(hu, spacing), Mask(labels, "sides")


class _Chest:
    """The anatomy of one slice at a time."""

    def __init__(self, y: Plane, x: Plane) -> None:
        self.y, self.x = y, x
        self.cage = (np.abs(x / 138) ** 2.4 + np.abs(y / 98) ** 2.4) ** (1 / 2.4)  # 1 on the inner wall
        self.domes = np.where(x < 0, -54, -62) - ((np.abs(x) - 55) / 11) ** 2 - ((y + 20) / 14.5) ** 2
        self.wall = np.select(
            [self.cage < 1, self.cage < 1.12, self.cage < 1.23], _hu("fat", "muscle", "fat"), TISSUE_HU["air"]
        ).astype(np.float32)
        self.spine = self._within(0, 60, 19, 17) | self._within(0, 88, 24, 8) | self._within(0, 100, 4, 14)
        self.ribs = np.abs(self.cage - 1.055) < 0.033
        self.table = (np.abs(y - 142 + x**2 / 2500) < 1.5) & (np.abs(x) < 165)

    def lungs(self, z: float) -> NDArray[np.uint8]:
        size = max(1 - (max(z + 10, 0) / 136) ** 2.6, 1e-6) ** 0.5  # the cage narrows to the apices
        across = np.abs(np.abs(self.x) - 50 * (1 - size)) / (138 * size)
        deep = np.abs(self.y - 18 * (1 - size)) / (98 * size)
        inner_edge = np.where(self.x < 0, 15, 21) + 30 * (1.05 - size) * deep**2
        inside = (across**2.4 + deep**2.4 < 1) & (np.abs(self.x) > inner_edge) & (z > self.domes)
        inside &= (z > -125) & ~(self._heart(z) | self._aorta(z, margin=2) | self._within(0, 72, 27, 34))
        return inside * np.where(self.x < 0, np.uint8(RIGHT), np.uint8(LEFT))

    def tissues(self, z: float) -> Plane:
        hu = self.wall.copy()
        hu[(self.cage < 1) & ((z <= self.domes) | (self.cage > 0.4))] = TISSUE_HU["organ"]
        hu[self._heart(z) | self._aorta(z)] = TISSUE_HU["organ"]
        ribs = self.ribs & ((0.45 * self.y - z) % 26 < 9)
        hu[ribs | self.spine | self._within(0, -103, 14, 5)] = TISSUE_HU["bone"]
        hu[self._within(0, 80, 7, 6)] = TISSUE_HU["muscle"]
        hu[self.table] = 0
        if z > 50:
            hu[self._within(0, 8, 8.5, 9.5)] = TISSUE_HU["air"]
        elif z > 35:
            hu[self._within((50 - z) * 0.65, 10, 6, 6, x=np.abs(self.x))] = TISSUE_HU["air"]
        return hu

    def _heart(self, z: float) -> Binary:
        return self._within(22, -36, 62, 54, scale=np.sqrt(max(1 - ((z + 45) / 85) ** 2, 0)))

    def _aorta(self, z: float, margin: float = 0) -> Binary:
        return self._within(19, 34, 12 + margin, 12 + margin, scale=float(z < 70))

    def _within(
        self, at_x: float, at_y: float, half_x: float, half_y: float, x: Plane | None = None, scale: float = 1
    ) -> Binary:
        x = self.x if x is None else x
        return ((x - at_x) / half_x) ** 2 < scale**2 - ((self.y - at_y) / half_y) ** 2


@dataclass
class _Field:
    """Smooth noise: random values on a lattice, interpolated between its points."""

    lattice: Plane
    rows: Plane
    columns: Plane
    cell_mm: float

    @classmethod
    def draw(cls, rng: np.random.Generator, y: Plane, x: Plane, cell_mm: float) -> "_Field":
        count = int(420 / cell_mm)
        points = (np.arange(count, dtype=np.float32) - count / 2) * cell_mm
        rows, columns = (np.maximum(1 - np.abs(axis[:, None] - points) / cell_mm, 0) for axis in (y, x))
        return cls(rng.standard_normal((count // 2, count, count), np.float32), rows, columns.T, cell_mm)

    def at(self, z: float, upper_bias: bool = False) -> Plane:
        below, part = divmod(z / (2 * self.cell_mm) + len(self.lattice) / 2, 1)
        layer = (1 - part) * self.lattice[int(below)] + part * self.lattice[int(below) + 1]
        bias = z / 250 if upper_bias else 0.0
        return self.rows @ (layer + bias) @ self.columns


def _damage_level(chest: _Chest, patches: _Field, share: float) -> float:
    """The level of `patches` above which lies `share` of the lungs."""
    if share <= 0:
        return np.inf
    values = [patches.at(z, upper_bias=True)[chest.lungs(z) > 0] for z in range(-120, 130, 12)]
    return float(np.quantile(np.concatenate(values), 1 - min(share, 1)))


def _hu(*tissues: str) -> list[np.float32]:
    return [np.float32(TISSUE_HU[tissue]) for tissue in tissues]
