"""Random changes of pose, disease and scanner for training slices."""

from dataclasses import dataclass

import numpy as np
import torch
from monai import transforms
from torch import Tensor
from torch.nn import functional

from lungfeat.scan import AIR_HU
from lungfeat.segmenter.network import SegmentingNetwork
from lungfeat.segmenter.training.disease import Painter
from lungfeat.segmenter.training.examples import UNKNOWN, Example
from lungfeat.segmenter.training.surroundings import SurroundingsPainter


@dataclass
class Sample:
    hu: Tensor  # (3 or 1, height, width)
    target: Tensor  # (classes with the background, height, width): shares, which sum to 0 where unknown
    upside_down: bool = False


def plain_sample(example: Example, index: int, network: SegmentingNetwork) -> Sample:
    """A slice as inference shows it to the network."""
    hu, _, target = _posed(*example.stack(index, network.context_mm), _grid(np.eye(2, 3), network), network)
    return Sample(hu if network.context_mm else hu[1:2], target)


class Augmenter:
    """Draws changed slices. `strength` scales the odds of the changes that make a slice hard."""

    def __init__(self, network: SegmentingNetwork, rng: np.random.Generator, strength: float = 1.0) -> None:
        self.network, self.rng, self.strength = network, rng, strength
        # Mirroring and turning need labels that a position alone decides, and the output that marks it.
        self.symmetric = network.convention.scheme == "sides" and network.tells_upside_down
        blur, fine = (0.4, 1.2), (0.5, 0.8)
        self.kernel = transforms.Compose(
            [
                transforms.RandGaussianSmooth(blur, blur, prob=0.2 * strength),
                transforms.RandGaussianSharpen(
                    (0.1, 0.2), (0.1, 0.2), sigma2_x=fine, sigma2_y=fine, alpha=(0.5, 2), prob=0.1 * strength
                ),
                transforms.RandGaussianNoise(prob=0.4 * strength, std=80),
            ]
        ).set_random_state(int(rng.integers(2**31)))

    def __call__(self, example: Example, index: int) -> Sample:
        context_mm = 0 if self._chance(0.03) else self.rng.uniform(0.5, 1.8) * self.network.context_mm
        mirrored = self.symmetric and self.rng.random() < 0.3
        upside_down = self.symmetric and self._chance(0.15)
        grid = _grid(self._pose(mirrored, upside_down), self.network)
        if self._chance(0.6):
            grid = grid + self._warp()
        hu, lung, target = _posed(*example.stack(index, context_mm), grid, self.network)
        if len(example.hu) == 1:  # a lone slice stands in for its neighbours, a little shifted
            hu, lung = self._shifted_neighbours(hu, lung)
        if mirrored != upside_down:
            target = target[[0, 2, 1]]
        if self.network.convention.scheme != "region":
            hu = self._surrounded(hu, lung)
            hu, target = self._diseased(hu, lung, target, upside_down)
        if self._chance(0.2):
            hu, target = self._padded(hu, target, SurroundingsPainter(lung, self.rng).padding_hu())
        hu = self._scanned(hu)
        return Sample(hu if self.network.context_mm else hu[1:2], target, upside_down)

    def _chance(self, odds: float) -> bool:
        return self.rng.random() < odds * self.strength

    def _pose(self, mirrored: bool, upside_down: bool) -> np.ndarray:
        """The affine map from the sample's coordinates, -1 to 1, to the frame's."""
        height, width = self.network.frame_shape
        spread = self.strength * (1.0 if self.rng.random() < 0.6 else 0.4)
        angle = self.rng.normal(0, 0.13 * spread) + np.pi * upside_down
        cos, sin = np.cos(angle), np.sin(angle)
        zoom = np.exp(spread * (self.rng.uniform(-0.25, 0.25) + self.rng.uniform(-0.15, 0.15, 2)))
        linear = np.array([[cos, -sin * height / width], [sin * width / height, cos]]) * zoom
        linear[:, 0] *= -1 if mirrored else 1
        return np.c_[linear, spread * self.rng.uniform(-0.13, 0.13, 2)]

    def _warp(self) -> Tensor:
        """Smooth shifts that give the chest another build, so that a few patients' outlines are not learnt."""
        knots = self.rng.normal(0, self.rng.uniform(0.02, 0.06), (1, 2, 5, 7))
        shifts = functional.interpolate(
            torch.from_numpy(knots).float(), self.network.frame_shape, mode="bicubic"
        )
        return shifts.permute(0, 2, 3, 1)

    def _shifted_neighbours(self, hu: Tensor, lung: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.stack([hu, lung], dim=1)
        for index in (0, 2):
            both[index] = both[index].roll(self.rng.integers(-1, 2, 2).tolist(), (1, 2))
        return both[:, 0], both[:, 1]

    def _surrounded(self, hu: Tensor, lung: Tensor) -> Tensor:
        paint, (below, share, above) = SurroundingsPainter(lung, self.rng), lung.mean((1, 2)).tolist()
        at_base = above > 1.12 * below and above > 0.005
        changes = [
            (0.35 if at_base else 0, paint.gas_under_diaphragm),
            (0.3 if share < 0.08 else 0, paint.bowel_gas),
            (0.12 if below + share + above == 0 else 0, paint.head),
            (0.12, paint.arms),
            (0.12, paint.couch),
            (0.08, paint.blanket),
        ]
        for odds, change in changes:
            hu = change(hu) if self._chance(odds) else hu
        return hu

    def _diseased(self, hu: Tensor, lung: Tensor, target: Tensor, upside_down: bool) -> tuple[Tensor, Tensor]:
        paint, share = Painter(lung, self.rng), float(lung[1].mean())
        if self._chance(0.25):
            hu = paint.fat_around_organs(hu)
        if share < 0.002:
            return hu, target
        solid = self.network.convention.solid
        intruders = [(0.12, paint.fat_pad)]
        if solid and share > 0.03:
            fluid_odds = 0 if upside_down or self.network.includes_effusion else 0.15
            intruders += [(0.2, paint.mediastinal_bulge), (fluid_odds, paint.effusion)]
        for odds, intrude in intruders:
            if self._chance(odds):
                hu, extent = intrude(hu)
                paint.lung, taken = paint.lung * (1 - extent), target[1:] * extent[1]
                target = target + torch.cat([taken.sum(0, keepdim=True), -taken])
        changes = [(0.03, paint.featureless), (0.4, paint.emphysema), (0.18, paint.bullae)]
        if solid:
            # A sliver of lung that is solid throughout looks like the slice beyond the lung.
            wide = share > 0.04
            changes += [(0.18, paint.ground_glass), (0.17, paint.fibrosis)]
            changes += [(0.35 if wide else 0.03, paint.consolidation)]
            changes += [(0.05 if wide and not upside_down else 0, paint.collapse)]
        for odds, change in changes:
            hu = change(hu) if self._chance(odds) else hu
        return hu, target

    def _padded(self, hu: Tensor, target: Tensor, padding_hu: float) -> tuple[Tensor, Tensor]:
        """Padding outside a reconstruction circle or a frame, which may cut through the lungs."""
        rows, columns = (
            (torch.linspace(-1, 1, length) + self.rng.uniform(-0.1, 0.1)) / self.rng.uniform(0.75, 1.35)
            for length in hu.shape[1:]
        )
        power = 2 if self.rng.random() < 0.65 else 40
        outside = rows[:, None] ** power + columns**power > 1
        target = target.masked_fill(outside, 0)
        target[0][outside] = 1
        return hu.masked_fill(outside, padding_hu), target

    def _scanned(self, hu: Tensor) -> Tensor:
        """Thick slices, coarse pixels, calibration, kernel and dose."""
        if self._chance(0.2):
            hu = hu.lerp(torch.stack([hu[1], (hu[0] + hu[2]) / 2, hu[1]]), self.rng.uniform(0.1, 0.55))
        if self._chance(0.05):
            coarse = functional.interpolate(
                hu[None], scale_factor=self.rng.uniform(0.2, 0.6), mode="bilinear"
            )
            hu = functional.interpolate(coarse, hu.shape[1:], mode="bilinear")[0]
        hu = hu * self.rng.uniform(0.96, 1.04) + self.rng.uniform(-20, 20)
        above_air = self.kernel(hu - AIR_HU)  # the filters pad with zeros
        return above_air.as_subclass(Tensor).clamp(min=0) + AIR_HU


def _grid(pose: np.ndarray, network: SegmentingNetwork) -> Tensor:
    """Where each pixel of the sample lies in the frame."""
    matrix = torch.from_numpy(pose[None]).float()
    return functional.affine_grid(matrix, [1, 1, *network.frame_shape], align_corners=False)


def _posed(
    hu: Tensor, classes: Tensor, grid: Tensor, network: SegmentingNetwork
) -> tuple[Tensor, Tensor, Tensor]:
    """Resample to the network's frame: Hounsfield units, the labelled share of each pixel, and the target."""
    numbers = torch.tensor([*range(1, len(network.convention.labels) + 1), UNKNOWN], dtype=torch.uint8)
    labelled = (classes > 0) & (classes != UNKNOWN)
    planes = torch.cat([hu - AIR_HU, labelled, classes[1] == numbers[:, None, None]])
    planes = functional.grid_sample(planes[None], grid, align_corners=False)[0]
    background = (1 - planes[6:].sum(0, keepdim=True)).clamp(min=0)
    return planes[:3] + AIR_HU, planes[3:6], torch.cat([background, planes[6:-1]])
