"""Each stage on a GPU against the same stage on the CPU, on a phantom. No file-format library is needed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TypeVar

import numpy as np
import torch

from lungfeat.card import Card
from lungfeat.device import CPU, Turn
from lungfeat.features.encoder.identity import PAPER_BOX
from lungfeat.features.encoder.inference import Encoder
from lungfeat.features.encoder.network import trained_like
from lungfeat.features.radiomics.engine import radiomics_features
from lungfeat.machine import cores
from lungfeat.phantom import chest_phantom
from lungfeat.scan import LEFT, RIGHT
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice

T = TypeVar("T")
STAGES = ("segmenter", "radiomics", "cnn")
USUAL_SHAPE = (300, 512, 512)
WARM_UP_SHAPE = (80, 200, 200)  # large enough for every kernel that whole lungs take


@dataclass(frozen=True)
class Comparison:
    stage: str
    measure: str
    difference: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.limit


@dataclass(frozen=True)
class Trial:
    """The seconds are what one scan of a batch costs: those in which it holds the GPU, or all of the cores."""

    stage: str
    comparisons: list[Comparison]
    gpu_s: float
    cpu_s: float


def missing_for(stage: str, device: torch.device) -> str:
    """What keeps a stage from being tried on `device` at all, or ""."""
    if stage != "radiomics":
        return ""
    if find_spec("triton") is None:
        return "Triton is not installed. It comes with torch's CUDA builds for Linux"
    if device.type == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        return "its kernels take CPU tensors only with TRITON_INTERPRET=1, which is slow"
    return ""


class Trials:
    def __init__(
        self, card: Card, shape: tuple[int, int, int] | None = None, box: tuple[int, int, int] | None = None
    ) -> None:
        self.card, self.box = card, box or PAPER_BOX
        self.scan, self.mask = chest_phantom(shape or USUAL_SHAPE, emphysema=0.15)
        self.turn = card.turns_for(self.scan.hu)
        self.segmenter = load_segmenter()

    def hold(self, stage: str) -> Trial:
        """The trial of one of `STAGES`."""
        return {"segmenter": self._segmenter, "radiomics": self._radiomics, "cnn": self._cnn}[stage]()

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(trained_like(), self.box, self.card.device, winograd=False)

    def segment(self, turn: Turn | None) -> np.ndarray:
        return self.segmenter.segment(self.scan, self.card.device if turn else CPU, turn).mask.labels

    def _segmenter(self) -> Trial:
        found, gpu_s = self._on_gpu(self.segment)
        expected, cpu_s = _on_cpu(lambda: self.segment(None))
        overlap = np.min([dice(found == side, expected == side) for side in (RIGHT, LEFT)])
        comparison = Comparison("segmentation", "1 - Dice of the worse side", float(1 - overlap), 2e-3)
        return Trial("segmenter", [comparison], gpu_s, cpu_s)

    def _radiomics(self) -> Trial:
        found, gpu_s = self._on_gpu(lambda turn: radiomics_features(self.scan, self.mask, turn=turn))
        if self.scan.hu.size > np.prod(WARM_UP_SHAPE):
            radiomics_features(*chest_phantom(WARM_UP_SHAPE))
        expected, cpu_s = _on_cpu(lambda: radiomics_features(self.scan, self.mask))
        ours, theirs = np.array([[found[name], value] for name, value in expected.items()]).T
        relative = np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1e-9)
        # These come from matrices that must be equal, so a single miscounted voxel shows.
        counted = [not name.startswith("log-") and "_firstorder_" not in name for name in expected]
        comparisons = [
            Comparison("radiomics", "largest relative difference", float(relative.max()), 1e-3),
            Comparison("radiomics", "features more than 1e-5 apart", int((relative > 1e-5).sum()), 66),
            Comparison("radiomics", "original and wavelet textures", float(relative[counted].max()), 1e-10),
        ]
        return Trial("radiomics", comparisons, gpu_s, cpu_s)

    def _cnn(self) -> Trial:
        encoder = self.encoder
        found, gpu_s = self._on_gpu(lambda turn: encoder.features(self.scan, self.mask, turn))
        usual = Encoder(trained_like(), self.box, CPU)
        expected, cpu_s = _on_cpu(lambda: usual.features(self.scan, self.mask))
        if usual.dtype != torch.float32:
            expected = Encoder(trained_like(), self.box, CPU, torch.float32).features(self.scan, self.mask)
        distance = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
        comparison = Comparison("encoder", "relative L2 distance from float32", distance, 5e-3)
        return Trial("cnn", [comparison], gpu_s, cpu_s)

    def _on_gpu(self, work: Callable[[Turn], T]) -> tuple[T, float]:
        if self.card.is_gpu:
            work(self.turn)  # compiles the kernels, and lets the libraries choose theirs
        before = self.card.held_s
        return work(self.turn), self.card.held_s - before


def _on_cpu(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), (time.process_time() - start) / cores()
