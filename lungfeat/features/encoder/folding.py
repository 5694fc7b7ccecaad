"""Folding batch norm into the convolutions, so that little is lost when they are rounded to bfloat16.

Pooling averages the activations' rounding away, but that of a weight or a bias shifts every voxel alike.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from lungfeat.features.encoder.network import Block, Med3DResNet10


@dataclass(frozen=True)
class Folded:
    """A convolution's geometry, with its new float32 weight and bias."""

    layer: nn.Conv3d
    weight: Tensor
    bias: Tensor | None

    @classmethod
    def of(cls, layer: nn.Conv3d, norm: nn.BatchNorm3d) -> "Folded":
        statistics = (norm.get_buffer("running_mean"), norm.get_buffer("running_var"))
        weight, bias = fuse_conv_bn_weights(layer.weight, None, *statistics, norm.eps, norm.weight, norm.bias)
        return cls(layer, weight.detach(), bias.detach())

    def scaled(self, inputs: Tensor, outputs: Tensor) -> "Folded":
        """For channels that come multiplied by `inputs`, and leave multiplied by `outputs`."""
        weight = self.weight * (outputs[:, None] / inputs)[..., None, None, None]
        return Folded(self.layer, weight, None if self.bias is None else self.bias * outputs)

    def exact_scale(self, dtype: torch.dtype) -> Tensor:
        """Factors near 1 that make the bias a number of `dtype`."""
        assert self.bias is not None
        rounded = self.bias.to(dtype).float()
        return torch.where(rounded == 0, 1, rounded / self.bias)


FoldedBlock = tuple[Folded, Folded, Folded | None]  # the first, the second and the shortcut's convolution


def fold(network: Med3DResNet10, dtype: torch.dtype) -> tuple[Folded, list[FoldedBlock], Tensor]:
    """The stem, the blocks, and the factors by which the output's channels come multiplied.

    A positive factor passes through ReLU and pooling. So each channel is scaled until its bias needs no
    rounding, and the next convolution takes the factor out again.
    """
    stem = Folded.of(network.conv1, network.bn1)
    scale, blocks = stem.exact_scale(dtype), list[FoldedBlock]()
    stem = stem.scaled(torch.ones(1), scale)
    for block in (module for module in network.modules() if isinstance(module, Block)):
        first, second = Folded.of(block.conv1, block.bn1), Folded.of(block.conv2, block.bn2)
        inner, outer, shortcut = first.exact_scale(dtype), scale, None
        if block.downsample:
            shortcut = Folded.of(*block.downsample)
            second = replace(second, bias=second.bias + shortcut.bias)  # type: ignore[operator]
            outer = second.exact_scale(dtype)
            shortcut = replace(shortcut, bias=None).scaled(scale, outer)
        blocks.append((first.scaled(scale, inner), second.scaled(inner, outer), shortcut))
        scale = outer
    return stem, blocks, scale


def round_carrying(weight: Tensor, length: int, dtype: torch.dtype) -> Tensor:
    """Round each run of `length` weights so that its sum stays right: each passes its error on to the next.

    The inputs that a run meets are alike and never negative, so the sum's error is most of the output's.
    """
    if dtype == weight.dtype:
        return weight
    steps = weight.reshape(-1, length).T.clone(memory_format=torch.contiguous_format)
    carried = torch.zeros(())
    for step in steps:
        wanted = step + carried
        carried = wanted - step.copy_(wanted.to(dtype))
    return steps.T.to(dtype).reshape(weight.shape)
