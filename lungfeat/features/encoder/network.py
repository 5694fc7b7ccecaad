"""Med3D's ResNet10 up to its last block, in plain torch and in the layout of the published checkpoints.

Layers 3 and 4 dilate where other ResNets stride. MONAI's ResNet strides there: it loads the same weights
without complaint, and computes something else.
"""

import math
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lungfeat.features.encoder.identity import PUBLISHED, UNTRAINED
from lungfeat.io.weights import fetch, load_checkpoint, load_strictly

WITHOUT_ENCODER = "To go on without Med3D, give --features radiomics,density."


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
        self.bn1 = nn.BatchNorm3d(outputs)
        self.conv2 = nn.Conv3d(outputs, outputs, 3, 1, dilation, dilation, bias=False)
        self.bn2 = nn.BatchNorm3d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend(
                [nn.Conv3d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm3d(outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(y)).add_(self.downsample(x)).relu_()


class Med3DResNet10(nn.Sequential):
    """(1, 1, A, B, C) to (1, 512, A/8, B/8, C/8), rounded up."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(1, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm3d(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool3d(3, stride=2, padding=1)
        self.layer1 = nn.Sequential(Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, stride=2))
        self.layer3 = nn.Sequential(Block(128, 256, dilation=2))
        self.layer4 = nn.Sequential(Block(256, 512, dilation=4))


def load_network(encoder: str | os.PathLike) -> Med3DResNet10:
    """The network with the weights that a name or a checkpoint file stands for."""
    network = Med3DResNet10()
    if encoder == UNTRAINED:
        _draw_weights(network)
    else:
        path = fetch(str(encoder), WITHOUT_ENCODER) if encoder in PUBLISHED else Path(encoder)
        load_strictly(network, load_checkpoint(path), path)
    return network.eval().requires_grad_(False)


def trained_like(volume: Tensor | None = None) -> Med3DResNet10:
    """Random weights whose batch norms normalise `volume`, or noise, and have biases, as after training.

    Rounding hurts these far more than the untrained weights, whose biases are all 0.
    """
    network, generator = load_network(UNTRAINED), torch.Generator().manual_seed(0)
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm3d)):
        norm.momentum = 1.0
        norm.weight.uniform_(0.5, 1.5, generator=generator)
        norm.bias.normal_(0, 0.2, generator=generator)
    network.train()(torch.randn(1, 1, 48, 48, 48, generator=generator) if volume is None else volume)
    return network.eval()


def _draw_weights(network: nn.Module) -> None:
    """He's initialisation, from the one random stream that NumPy promises never to change."""
    stream = np.random.RandomState(0)
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d):
            drawn = stream.standard_normal(layer.weight.shape) * math.sqrt(2 / layer.weight[0].numel())
            layer.weight.data = torch.from_numpy(drawn).float()
