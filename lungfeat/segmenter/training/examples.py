"""Labelled scans as training examples."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lungfeat.scan import Scan
from lungfeat.segmenter.network import SegmentingNetwork

UNKNOWN = 255  # a label that the loss ignores
OVERSAMPLING = 1.5  # frames are kept finer than the network's, since augmentation resamples them
FINEST_STEP_MM = 2.5  # closer slices add time and little else


@dataclass(frozen=True, eq=False)
class Example:
    """One scan's frames. `classes` counts from 1 in the order of the convention's labels.

    `weight` is how often the scan is drawn, against the others.
    """

    hu: NDArray[np.int16]
    classes: NDArray[np.uint8]
    step_mm: float
    weight: float = 1.0

    @classmethod
    def from_scan(
        cls, scan: Scan, labels: NDArray[np.uint8], network: SegmentingNetwork, weight: float = 1.0
    ) -> "Example":
        step_mm = float(scan.spacing_zyx_mm[0])
        every = max(1, int(FINEST_STEP_MM / step_mm + 0.01))
        classes = np.zeros(256, np.uint8)
        classes[UNKNOWN] = UNKNOWN
        classes[list(network.convention.labels)] = 1 + np.arange(len(network.convention.labels))
        height, width = (round(OVERSAMPLING * length) for length in network.frame_shape)
        hu, framed = network.frames(scan, torch.from_numpy(classes[labels]), (height, width))
        return cls(
            hu[::every].round().short().numpy(), framed[::every].numpy().copy(), step_mm * every, weight
        )

    def on_disk(self, stem: Path) -> "Example":
        """The same example, paged in from files, so that a cohort need not fit in memory."""
        paths = [stem.with_name(f"{stem.name}-{part}.npy") for part in ("hu", "classes")]
        np.save(paths[0], self.hu)
        np.save(paths[1], self.classes)
        return replace(self, hu=np.load(paths[0], mmap_mode="r"), classes=np.load(paths[1], mmap_mode="r"))

    def stack(self, index: int, context_mm: float) -> tuple[Tensor, Tensor]:
        """A slice between its neighbours at about `context_mm`: Hounsfield units and classes."""
        reach = max(1, round(context_mm / self.step_mm)) if context_mm else 0
        indices = np.clip([index - reach, index, index + reach], 0, len(self.hu) - 1)
        return torch.from_numpy(self.hu[indices]).float(), torch.from_numpy(self.classes[indices])

    def slice_odds(self) -> NDArray[np.float64]:
        """How often to draw each slice: less far from any label, and more at the base, beside the gut."""
        labelled = np.flatnonzero(self.classes.any(axis=(1, 2)))
        if len(labelled) == 0:
            return np.full(len(self.hu), 1 / len(self.hu))
        heights = np.arange(len(self.hu))
        distance_mm = np.abs(heights[:, None] - labelled).min(axis=1) * self.step_mm
        odds = np.select([distance_mm == 0, distance_mm <= 20], [1.0, 0.6], 0.4)
        odds[(heights <= np.percentile(labelled, 30)) & (distance_mm <= 20)] *= 1.5
        return odds / odds.sum()
