"""Disease painted into training slices, for what the training scans lack.

Each painter takes Hounsfield units and the lung's share of each pixel, both (slices, height, width)
with pixels of about 1.6 mm, and returns new Hounsfield units. Those that paint something other than
lung in its place also return the share of each pixel that they took.
"""

import functools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lungfeat.segmenter.planes import dilated


class Painter:
    """Random disease for one stack of neighbouring slices."""

    def __init__(self, lung: Tensor, rng: np.random.Generator) -> None:
        self.lung, self.rng = lung, rng
        self.rows = torch.arange(lung.shape[1], dtype=torch.float32)[:, None]
        self.columns = torch.arange(lung.shape[2], dtype=torch.float32)

    def emphysema(self, hu: Tensor) -> Tensor:
        """Parenchyma fades towards air, evenly or in patches; vessels stay or fade with it."""
        extent = self.patches(self.rng.uniform(2, 30), self.rng.uniform(-2.5, 0.8)) * self.lung
        if self.rng.random() < 0.3:
            return (hu - self.rng.uniform(50, 250) * extent).clamp(min=self.rng.uniform(-1024, -990))
        aerated = ((self.rng.uniform(-500, 0) - hu) / 300).clamp(0, 1)
        return hu.lerp(self.texture(-1020, -960, 15), extent * aerated * self.rng.uniform(0.5, 1))

    def bullae(self, hu: Tensor) -> Tensor:
        """Air without vessels, with or without a thin wall."""
        for _ in range(self.rng.integers(1, 4)):
            depth = self.blob(self.lung, self.rng.uniform(4, 45))
            hu = hu.lerp(self.texture(-1015, -975, 12), depth.clamp(0, 1) * self.reach())
            if self.rng.random() < 0.4:
                hu = hu + (1 - depth.abs()).clamp(min=0) * self.lung * self.rng.uniform(100, 600)
        return hu

    def ground_glass(self, hu: Tensor) -> Tensor:
        """A veil over the parenchyma; at its widest, a breath out."""
        extent = self.patches(self.rng.uniform(6, 40), self.rng.uniform(-2.5, 0.8)) * self.lung
        return self._denser(hu, self.texture(0, 40, 30), extent * self.rng.uniform(0.1, 0.65))

    def fibrosis(self, hu: Tensor) -> Tensor:
        """A net of scars and cysts under the pleura."""
        cell = int(self.rng.integers(4, 20))
        depth = blurred(self.lung, cell)
        extent = ((1 - depth) * self.rng.uniform(3, 12)).clamp(0, 1) * self.reach()
        extent = extent * self.patches(self.rng.uniform(15, 50), self.rng.uniform(-2, 0.3))
        scars = self.noise(self.rng.uniform(1, 3), 0)
        scars = 0.6 - scars.abs() if self.rng.random() < 0.5 else scars
        pattern = (self.rng.uniform(-650, -150) + self.rng.uniform(60, 400) * scars).clamp(-950, 60)
        return self._denser(hu, pattern, extent)

    def consolidation(self, hu: Tensor) -> Tensor:
        """Tumours and pneumonia, most of them against the chest wall."""
        outer_pleura = self.pleura() * (1 - dilated(self.mediastinum()))
        for _ in range(self.rng.integers(1, 4)):
            centres = outer_pleura if self.rng.random() < 0.6 else self.lung
            depth = self.blob(centres, 3 + 30 * self.rng.random() ** 1.2)
            extent = (depth / self.rng.choice([1, 1, 3, 6])).clamp(0, 1)
            hu = self._denser(hu, self._solid_tissue(), extent * self.reach())
            if self.rng.random() < 0.35:  # cavities and wide bronchi, which must not pass for the gut
                cysts = 3 * (self.noise(self.rng.uniform(4, 12), 0.7) - self.rng.uniform(0, 0.9))
                hu = hu.lerp(
                    self.texture(-1010, -880, 15), torch.minimum(cysts, depth - 1).clamp(0, 1) * self.lung
                )
        return hu

    def collapse(self, hu: Tensor) -> Tensor:
        """The back of the lungs loses most of its air. What stays tells it from an effusion."""
        depth = self._depth_below_level() / self.rng.uniform(1, 8)
        air = self.rng.uniform(200, 700) * (self.noise(2.5, 0.5) - self.rng.uniform(-0.3, 0.8)).clamp(0, 1)
        extent = depth.clamp(0, 1) * self.patches(120, -0.3) * self.reach()
        return self._denser(hu, self.texture(-20, 70, 30) - air, extent)

    def effusion(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """Fluid at the back of one or both sides, with a level or a meniscus."""
        if self.rng.random() < 0.3:
            extent = self._depth_below_level().clamp(0, 1)
        else:
            lift = int(self.rng.integers(3, 30))
            lung_behind = self.lung.flip(1).cummax(1).values.flip(1)
            extent = 1 - functional.pad(lung_behind[:, lift:], (0, 0, 0, lift))
            middle = (self.rows * self.lung).sum() / self.lung.sum()
            extent = (blurred(extent, 4) - 0.5) * 4 + 0.5 - (middle - self.rows).clamp(min=0) / 5
        extent = extent.clamp(0, 1) * self.patches(150, -0.2)
        return self._denser(hu, self.texture(-5, 30, 15), extent * dilated(self.lung)), extent

    def mediastinal_bulge(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """A larger heart, aorta or hilum, with or without contrast."""
        centres = self.pleura() * dilated(self.mediastinum())
        extent = self.blob(centres, self.rng.uniform(6, 26)).clamp(0, 1)
        tissue = self.texture(20, 60 if self.rng.random() < 0.7 else 250, 25)
        return self._denser(hu, tissue, extent * dilated(self.lung)), extent

    def fat(self, hu: Tensor, extent: Tensor) -> Tensor:
        return hu.lerp(self.texture(-125, -75, 15), extent)

    def fat_around_organs(self, hu: Tensor) -> Tensor:
        """Wide pads of fat, which must not pass for solid lung."""
        tissue = (hu > -150) & (hu < 150) & (self.lung < 0.1)
        for _ in range(self.rng.integers(1, 4)):
            hu = self.fat(hu, self.blob(tissue.float(), self.rng.uniform(10, 35)).clamp(0, 1) * tissue)
        return hu

    def fat_pad(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """A bulge into the lung from its surface."""
        extent = self.blob(self.pleura(), self.rng.uniform(5, 22)).clamp(0, 1)
        return self.fat(hu, extent * (hu < -150) * (dilated(self.lung) > 0)), extent

    def featureless(self, hu: Tensor) -> Tensor:
        """Uniform lungs in a uniform body, as in a phantom."""
        body = self.texture(-40, 60, 10).lerp(hu, float(self.rng.choice([0, 0.5])))
        return torch.where(hu > -150, body, hu).lerp(self.texture(-980, -700, 40), self.lung)

    def pleura(self) -> Tensor:
        return self.lung * (1 - self.lung) * 4

    def mediastinum(self) -> Tensor:
        """What has lung to its right and to its left."""
        from_left = self.lung.flip(2).cummax(2).values.flip(2)
        return self.lung.cummax(2).values * from_left * (self.lung < 0.1)

    def noise(self, cell: float, likeness: float = 0.85) -> Tensor:
        """Smooth noise of about unit spread with features `cell` pixels wide, alike between slices."""
        count, height, width = self.lung.shape
        shape = count + 1, int(height / cell) + 2, int(width / cell) + 2
        draws = _normal_draws()[self.rng.integers(2**19) :][: math.prod(shape)].reshape(shape)
        coarse = torch.from_numpy(likeness * draws[:1] + (1 - likeness**2) ** 0.5 * draws[1:])
        return 1.4 * _stretched(coarse, self.lung.shape)

    def patches(self, cell: float, threshold: float) -> Tensor:
        return ((self.noise(cell, 0.95) - threshold) * self.rng.uniform(1, 6)).clamp(0, 1)

    def texture(self, low_hu: float, high_hu: float, spread_hu: float) -> Tensor:
        return self.rng.uniform(low_hu, high_hu) + self.rng.uniform(0, spread_hu) * self.noise(1.5, 0)

    def blob(self, centres: Tensor, radius: float) -> Tensor:
        """Depth in pixels inside a lumpy ellipsoid, centred where the middle slice of `centres` is high."""
        places = torch.nonzero(centres[len(centres) // 2] > 0.5)
        if len(places) == 0:
            return torch.full_like(self.lung, -2)
        row, column = places[self.rng.integers(len(places))]
        stretch = self.rng.uniform(0.7, 1.4)
        heights = 3 * (torch.arange(len(centres)) - len(centres) // 2) + self.rng.uniform(-0.6, 0.6) * radius
        squares = ((self.rows - row) * stretch) ** 2 + ((self.columns - column) / stretch) ** 2
        lumps = max(self.rng.uniform(-0.05, 0.25), 0) * radius * self.noise(max(radius * 0.7, 3), 0.95)
        return radius - (squares + heights[:, None, None] ** 2).sqrt() + lumps

    def reach(self) -> Tensor:
        """How far paint goes. It varies, so that the rim it leaves does not give the label away."""
        choice = self.rng.random()
        if choice < 0.5:
            return (self.lung * 3).clamp(max=1) if choice < 0.2 else dilated(self.lung)
        return self.lung if choice < 0.85 else 1 - dilated(1 - self.lung)

    def _depth_below_level(self) -> Tensor:
        """Pixels behind a wavy level near the back of the lungs."""
        back = (self.rows * (self.lung > 0.5)).max()
        return self.rows - back + self.rng.uniform(0, 22) - 6 * self.noise(60, 0.95)

    def _solid_tissue(self) -> Tensor:
        tissue = self.texture(-20, 70, 45) if self.rng.random() < 0.4 else self.texture(10, 55, 20)
        if self.rng.random() < 0.3:
            tissue = tissue - 700 * (self.noise(2.5, 0.5) - 1.5).clamp(0, 1)  # air bronchograms
        return tissue

    def _denser(self, hu: Tensor, tissue: Tensor, extent: Tensor) -> Tensor:
        """Replace the air in each pixel by `tissue`, so that the fat and muscle around stay as they are."""
        filled = torch.where(self.lung > 0.5, tissue, tissue.clamp(max=-30))
        return torch.maximum(hu, hu.lerp(filled, extent * ((hu < -120) | (self.lung > 0.5))))


@functools.cache
def _normal_draws() -> np.ndarray:
    """Taking a run of these is much cheaper than drawing anew."""
    return np.random.default_rng(0).standard_normal(2**20, np.float32)


def blurred(planes: Tensor, cell: int) -> Tensor:
    return _stretched(functional.avg_pool2d(planes, cell, ceil_mode=True), planes.shape)


def _stretched(planes: Tensor, shape: torch.Size) -> Tensor:
    return functional.interpolate(planes[:, None], shape[1:], mode="bilinear")[:, 0]
