"""What is not lung and yet holds air, painted into training slices: the gut, a head, and all around the body."""

import torch
from torch import Tensor

from lungfeat.scan import AIR_HU
from lungfeat.segmenter.planes import dilated
from lungfeat.segmenter.training.disease import Painter, blurred


class SurroundingsPainter(Painter):
    """Random gas and objects for one stack of neighbouring slices. The lungs stay as they are."""

    def bowel_gas(self, hu: Tensor) -> Tensor:
        """Loops of gut in the soft tissue, apart from the lungs."""
        centres = self._inner_tissue(hu)
        for _ in range(self.rng.integers(1, 5)):
            hu = self._gas(hu, centres, self.rng.uniform(3, 24))
        return hu

    def gas_under_diaphragm(self, hu: Tensor) -> Tensor:
        """The stomach or the colon, right under the lung of the slice above."""
        dome = (self.lung[2:] - self.lung[1:2]).clamp(min=0)
        centres = self._inner_tissue(hu) * (blurred(dome, 10) > 0.08)
        for _ in range(self.rng.integers(1, 3)):
            hu = self._gas(hu, centres, self.rng.uniform(7, 30))
        return hu

    def head(self, hu: Tensor) -> Tensor:
        """A skull with its sinuses, or a neck or a limb, in place of the slice."""
        radius = self.rng.uniform(22, 60)
        middle = torch.zeros_like(hu)
        middle[:, hu.shape[1] // 3 : -hu.shape[1] // 3, hu.shape[2] // 3 : -hu.shape[2] // 3] = 1
        depth = self.blob(middle, radius)
        hu = torch.full_like(hu, -1000).lerp(self.texture(-20, 50, 25), depth.clamp(0, 1))
        skull = (self.rng.uniform(1.5, 3) - (depth - self.rng.uniform(4, 7)).abs()).clamp(0, 1)
        hu = hu.lerp(self.texture(600, 1000, 100), skull * self.patches(20, self.rng.uniform(-3, 0)))
        for _ in range(self.rng.integers(0, 5)):
            sinus = self.blob((depth > 12).float(), self.rng.uniform(2, 12))
            hu = hu.lerp(self.texture(-1010, -950, 15), sinus.clamp(0, 1) * (depth > 5))
        holder = (1.2 - (depth + self.rng.uniform(4, 25)).abs()).clamp(0, 1) * self.patches(60, -0.5)
        return hu.lerp(self.texture(-500, 500, 30), holder)

    def arms(self, hu: Tensor) -> Tensor:
        """Limbs beside the body, which trap air between them and it."""
        room = self._room(hu)
        for _ in range(self.rng.integers(1, 4)):
            radius = self.rng.uniform(12, 32)
            depth = self.blob(room * (blurred(1 - room, 20) > 0.1), radius)
            arm = self.texture(-100, 50, 30) + 700 * (depth - 0.7 * radius).clamp(0, 1)
            hu = hu.lerp(arm, depth.clamp(0, 1) * room)
        return hu

    def couch(self, hu: Tensor) -> Tensor:
        """Curved shells, hollow or filled with foam about as dense as lung."""
        room = self._room(hu)
        for _ in range(self.rng.integers(1, 3)):
            depth = self.blob(room, self.rng.uniform(20, 110))
            if self.rng.random() < 0.5:
                hu = hu.lerp(self.texture(-970, -700, 70), depth.clamp(0, 1) * room)
            shell = (self.rng.uniform(0.8, 4) - depth.abs()).clamp(0, 1)
            hu = hu.lerp(self.texture(-400, 600, 30), shell * room)
        return hu

    def blanket(self, hu: Tensor) -> Tensor:
        folds = (1 - self.noise(self.rng.uniform(8, 30)).abs() * self.rng.uniform(3, 10)).clamp(min=0)
        return hu + self.rng.uniform(60, 500) * folds * self._room(hu) * self.patches(60, -0.5)

    def padding_hu(self) -> float:
        """Mostly air, else water, else anything."""
        return float(self.rng.choice([AIR_HU, 0, self.rng.uniform(AIR_HU, 600)], p=[0.5, 0.25, 0.25]))

    def _gas(self, hu: Tensor, centres: Tensor, radius: float) -> Tensor:
        """A pocket with a wall of tissue, and maybe a fluid level, folds or faeces."""
        pocket = self.blob(centres, radius).clamp(0, 1)
        if self.rng.random() < 0.4 and pocket.any():
            level = (self.rows * pocket).sum() / pocket.sum() + self.rng.uniform(-0.2, 0.6) * radius
            pocket = pocket * (level - self.rows).clamp(0, 1)
        if self.rng.random() < 0.3:
            pocket = pocket * (self.noise(self.rng.uniform(8, 20)).abs() * 8).clamp(0.2, 1)
        elif self.rng.random() < 0.2:
            pocket = pocket * (0.5 + 0.4 * self.noise(2, 0.3)).clamp(0, 1)
        wall = dilated(dilated(self.lung) if self.rng.random() < 0.5 else self.lung)
        room_for_gas = (1 - wall) * (1 - dilated((hu > 200).float())) * (blurred(self._room(hu), 10) < 0.1)
        return torch.minimum(hu, hu.lerp(self.texture(-1015, -930, 15), pocket * room_for_gas))

    def _inner_tissue(self, hu: Tensor) -> Tensor:
        return ((hu > -200) & (hu < 200) & (self.lung < 0.1) & (blurred(self._room(hu), 20) < 0.1)).float()

    def _room(self, hu: Tensor) -> Tensor:
        """Air that can be seen from the picture's edge, along a row or a column."""
        body = (~dilated(hu[1:2] < -500) | (self.lung.amax(0, keepdim=True) > 0)).to(torch.uint8)
        hidden = torch.ones_like(body)
        for axis in (1, 2):
            hidden &= body.cummax(axis).values & body.flip(axis).cummax(axis).values.flip(axis)
        return ((hidden == 0) & (hu < -400) & (dilated(dilated(self.lung)) == 0)).float()
