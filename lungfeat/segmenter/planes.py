"""Operations on stacks of axial slices, (slices, rows, columns), on any device."""

import torch
from torch import Tensor
from torch.nn import functional

from lungfeat.scan import AIR_HU
from lungfeat.segmenter.network import in_batches

Window = tuple[slice, slice]


def dilated(planes: Tensor) -> Tensor:
    """The maximum over 3 x 3 pixels."""
    padded = functional.pad(planes, (1, 1, 1, 1))
    rows = torch.maximum(torch.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return torch.maximum(torch.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])


def resized(hu: Tensor, shape: tuple[int, int]) -> Tensor:
    frames = torch.empty(len(hu), *shape, device=hu.device)

    def step(part: slice) -> None:
        planes = hu[part, None].clamp(AIR_HU, 1000)
        frames[part] = functional.interpolate(planes, shape, mode="bilinear", antialias=True)[:, 0]

    in_batches(step, len(hu), hu.device, cpu_batch=4)
    return frames


def nearest(labels: Tensor, shape: tuple[int, int]) -> Tensor:
    return functional.interpolate(labels[:, None], shape, mode="nearest-exact")[:, 0]
