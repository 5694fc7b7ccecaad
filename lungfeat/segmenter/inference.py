"""The two steps of the ResU-Net that run on the device. Each hands its result back on the host."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lungfeat.device import network_dtype
from lungfeat.segmenter.body import body_window, without_padding
from lungfeat.segmenter.network import Convention, State, doubt, in_batches
from lungfeat.segmenter.planes import Window, dilated, nearest, resized
from lungfeat.segmenter.resunet import EDGE_LOGIT, FoldedResUNet, edge_logit

FRAME_SHAPE = (160, 224)
CONTEXT_MM = 5.0
UPSIDE_DOWN_MARGIN = 1.5  # logits
TURNED_SLICES = 12
STEADYING_MM = 2.5
SOLID_ABOVE_HU = -150
SURE_LOGIT = 3.0
MAJORITY_LOGIT = 8.0


@dataclass(frozen=True, eq=False)
class CoarseMask:
    """The network's answer on its own grid: the frames, which cover `window` of each slice."""

    window: Window
    spacing_mm: NDArray[np.float64]
    frames: NDArray[np.float32]
    odds: Tensor  # log odds against the background, without `edge_logit`
    classes: NDArray[np.uint8]
    errors: NDArray[np.float32]  # the expected number of wrong pixels in each slice
    turned_over: bool  # the patient lies face down, and the header says face up


@dataclass(frozen=True, eq=False)
class _Outputs:
    odds: Tensor
    likeliest: Tensor  # of the classes other than the background
    volumes: Tensor  # for each slice: the expected volume, the expected error, and votes for upside down
    errors: Tensor
    votes: Tensor

    def upside_down_logit(self, slices: Tensor | slice) -> float:
        return float(self.votes[slices].sum() / self.volumes[slices].sum().clamp(min=1))


def classify(state: State, convention: Convention, hu: Tensor, spacing_mm: NDArray[np.float64]) -> CoarseMask:
    """Run the network on every slice of the body."""
    hu = without_padding(hu)
    rows, columns = body_window(hu)
    body = hu[:, rows, columns]
    frames = resized(body, FRAME_SHAPE)
    network = FoldedResUNet(state, hu.device, network_dtype(hu.device))
    stacks = _neighbours(frames, CONTEXT_MM / spacing_mm[0])
    outputs = _outputs(network, convention, frames, stacks)
    odds, classes = _steadied(outputs, convention, frames, _neighbours(frames, STEADYING_MM / spacing_mm[0]))
    return CoarseMask(
        (rows, columns),
        spacing_mm * body.shape / frames.shape,
        frames.cpu().numpy(),
        odds.cpu(),
        classes.cpu().numpy(),
        outputs.errors.cpu().numpy(),
        convention.scheme == "sides" and _is_upside_down(network, convention, frames, stacks, outputs),
    )


def sharpened(
    hu: Tensor, odds: Tensor, clean: NDArray[np.uint8], convention: Convention
) -> NDArray[np.uint8]:
    """The clean classes as labels on the grid of `hu`, with their outer boundary decided there."""
    shape = hu.shape[1], hu.shape[2]
    odds, classes = odds.to(hu.device), torch.from_numpy(clean).to(hu.device)
    table = torch.tensor([0, *convention.labels], dtype=torch.uint8, device=hu.device)
    labels = torch.empty(hu.shape, dtype=torch.uint8, device=hu.device)

    def step(part: slice) -> None:
        inside = classes[part] > 0
        near = torch.where(inside, classes[part], dilated(classes[part]))
        fine = odds[part]
        if convention.solid:
            fine = torch.where(dilated(~inside), fine, fine.clamp(min=2 * EDGE_LOGIT))
        fine = functional.interpolate(fine[:, None], shape, mode="bilinear")[:, 0]
        fine += edge_logit(hu[part], convention)
        labels[part] = nearest(table[near.int()], shape) * (fine > 0)

    in_batches(step, len(hu), hu.device, cpu_batch=2)
    return labels.cpu().numpy()


def _neighbours(frames: Tensor, distance: float) -> Tensor:
    """Each slice's index between those about `distance` slices below and above, of shape (slices, 3).

    A slice stands in for a neighbour that is blank padding, which would pass for the end of the lung.
    """
    reach = max(1, round(distance))
    indices = torch.arange(len(frames))[:, None] + torch.tensor([-reach, 0, reach])
    indices = indices.clamp(0, len(frames) - 1).to(frames.device)
    is_blank = frames.amax((1, 2)) - frames.amin((1, 2)) < 1
    return torch.where(is_blank[indices], indices[:, 1:2], indices)


def _outputs(network: FoldedResUNet, convention: Convention, frames: Tensor, stacks: Tensor) -> _Outputs:
    odds = frames.new_empty(len(stacks), *FRAME_SHAPE)
    out = _Outputs(odds, torch.ones_like(odds, dtype=torch.uint8), *frames.new_empty(3, len(stacks)))

    def step(part: slice) -> None:
        hu = frames[stacks[part]]
        logits = network(hu).float().contiguous()
        best = logits[:, 1]
        for index in range(2, logits.shape[1] - 1):
            out.likeliest[part].masked_fill_(logits[:, index] > best, index)
            best = torch.maximum(best, logits[:, index])
        out.odds[part] = best - logits[:, 0]
        inside = (out.odds[part] + edge_logit(hu[:, 1], convention)).sigmoid_()
        out.volumes[part] = inside.sum((1, 2))
        out.errors[part] = doubt(inside).sum((1, 2))
        out.votes[part] = (inside * logits[:, -1]).sum((1, 2))

    in_batches(step, len(stacks), frames.device)
    return out


def _steadied(
    outputs: _Outputs, convention: Convention, frames: Tensor, stacks: Tensor
) -> tuple[Tensor, Tensor]:
    """The odds and the classes. In solid tissue an edge is a guess, which is ragged and jumps between slices.

    Where the network is unsure there, the odds become the median of three slices, and lean to the majority of
    the pixels around. Neither moves a smooth edge.
    """
    odds, classes = outputs.odds.clone(), torch.zeros_like(outputs.likeliest)

    def step(part: slice) -> None:
        logits = odds[part] + edge_logit(frames[part], convention)
        inside = logits > 0
        if convention.solid and convention.scheme != "region":
            unsure = torch.nonzero(
                (frames[part] > SOLID_ABOVE_HU) & (logits.abs() < SURE_LOGIT), as_tuple=True
            )
            slices, rows, columns = unsure
            below, own, above = outputs.odds[stacks[part][slices].T, rows, columns]
            change = own.clamp(torch.minimum(below, above), torch.maximum(below, above)) - own
            change += MAJORITY_LOGIT * functional.softshrink(_count_around(inside)[unsure] / 12.5 - 1, 0.2)
            odds[part][unsure] = own + change
            inside[unsure] = logits[unsure] + change > 0
        classes[part] = outputs.likeliest[part] * inside

    in_batches(step, len(odds), odds.device)
    return odds, classes


def _count_around(inside: Tensor) -> Tensor:
    """How many of the 5 x 5 pixels around each are inside. Beside a straight edge that is 10 or 15."""
    counts = functional.pad(inside.to(torch.uint8), (2, 2, 2, 2))
    for axis in (1, 2):
        counts = functools.reduce(
            torch.add, (counts.narrow(axis, first, inside.shape[axis]) for first in range(5))
        )
    return counts


def _is_upside_down(
    network: FoldedResUNet, convention: Convention, frames: Tensor, stacks: Tensor, outputs: _Outputs
) -> bool:
    """Whether the widest slices look clearly more upright once turned over. A symmetric phantom does not."""
    wide = torch.nonzero(outputs.volumes >= outputs.volumes.max() / 2)[:, 0]
    chosen = wide[:: math.ceil(len(wide) / TURNED_SLICES)]
    order = torch.arange(3 * len(chosen), device=frames.device).view(-1, 3)
    turned = _outputs(network, convention, frames[stacks[chosen].ravel()].flip(1, 2), order)
    return outputs.upside_down_logit(chosen) - turned.upside_down_logit(slice(None)) > UPSIDE_DOWN_MARGIN
