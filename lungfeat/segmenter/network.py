"""What inference and training need from a network, whatever its architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from lungfeat.device import Turn, in_pieces
from lungfeat.scan import LEFT, RIGHT, Mask, Scan, Scheme

State = dict[str, Tensor]


@dataclass(frozen=True)
class Convention:
    """What a network's classes mean. Class 0 is the background."""

    scheme: Scheme = "sides"
    labels: tuple[int, ...] = (RIGHT, LEFT)  # the mask's value for class 1, 2, ...
    solid: bool = True  # vessels and lesions belong to the lung around them

    def names_the_same(self, other: "Convention") -> bool:
        return (self.scheme, self.labels) == (other.scheme, other.labels)


@dataclass(frozen=True)
class Segmentation:
    """A segmenter's answer.

    Attributes
    ----------
    mask
        Labels on the scan's grid. Sides follow the scan's header.
    uncertainty
        About the share of the mask's volume that the network expects to be wrong.
    sides_swapped
        Whether the anatomy contradicts the header, as when a prone scan is recorded as supine.
    """

    mask: Mask
    uncertainty: float
    sides_swapped: bool = False


@dataclass(frozen=True, eq=False)
class SegmentingNetwork(ABC):
    """Weights, with the way from a scan to their input and from their output to a mask."""

    state: State
    convention: Convention

    frame_shape: ClassVar[tuple[int, int]]
    context_mm: ClassVar[float]  # the network also sees the slices this far below and above; 0 for none
    tells_upside_down: ClassVar[bool]  # it has one more output than classes, for that
    includes_effusion: ClassVar[bool]  # its masks count pleural fluid as lung

    @abstractmethod
    def segment(self, scan: Scan, turn: Turn) -> Segmentation:
        """The cleaned mask, which is empty if there are no lungs. Clean-up runs between turns on the device."""

    @abstractmethod
    def frames(self, scan: Scan, labels: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Each slice and its labels, cut out as `segment` does it and resized to `shape`."""

    @abstractmethod
    def trainable(self) -> nn.Module:
        """A module that holds a copy of `state` and maps frames in Hounsfield units to logits."""

    @abstractmethod
    def adapted(self, convention: Convention) -> Self:
        """This network for another convention, with a new last layer if the classes differ."""

    @abstractmethod
    def write(self, path: Path) -> None:
        """Save a file that `load_segmenter` opens."""

    def with_state(self, state: State) -> Self:
        return replace(self, state={key: value.detach().cpu().clone() for key, value in state.items()})


def in_batches(step: Callable[[slice], None], count: int, device: torch.device, cpu_batch: int = 8) -> None:
    """Call `step` on runs of slices that cover `count`, halving them when the GPU's memory runs out."""

    def work(size: int) -> None:
        for start in range(0, count, size):
            step(slice(start, min(start + size, count)))

    in_pieces(work, cpu_batch * (16 if device.type == "cuda" else 1))


def doubt(probability: Tensor) -> Tensor:
    """The odds of being wrong, where they are over 10%: smaller ones would add up over the background."""
    return nn.functional.threshold(torch.minimum(probability, 1 - probability), 0.1, 0.0)


def fold_batch_norm(state: State, norm: str) -> tuple[Tensor, Tensor]:
    """A batch norm in evaluation mode as a scale and a shift for each channel."""
    scale = state[f"{norm}.weight"] / torch.sqrt(state[f"{norm}.running_var"] + 1e-5)
    return scale, state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale
