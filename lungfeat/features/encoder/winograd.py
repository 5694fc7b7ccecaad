"""A dilated 3 x 3 x 3 convolution with under a third of the multiplications.

A dilated convolution is a dense one on each sub-grid. Along two axes the sub-grids are laid end to end, with
a zero between them, and cut into tiles for Winograd's F(4, 3), which gets 4 outputs from 6 products instead
of 12. The remaining axis is convolved directly.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lungfeat.features.encoder.folding import round_carrying

# Besides infinity. These points keep rounding small, and the data's transforms exact in bfloat16.
POINTS = np.array([0, 1, -1, 0.5, -2])
TILE, SPAN = 4, 6
# The product at the point 1 on both axes. It alone carries a level input, and reaches every output with weight 1.
LEVEL = SPAN + 1
VOXELS_AT_ONCE = 1400  # for each of the 36 products: enough to keep the convolution efficient


def _transforms() -> list[Tensor]:
    """Cook and Toom's matrices for the input, the weights and the output, on two axes at once."""
    basis = [np.poly(np.delete(POINTS, n)) for n in range(len(POINTS))]
    scale = np.array([np.polyval(polynomial, point) for polynomial, point in zip(basis, POINTS, strict=True)])
    inputs = np.array([np.pad(polynomial[::-1], (0, 1)) for polynomial in basis] + [np.poly(POINTS)[::-1]])
    weights = np.vstack([np.vander(POINTS, 3, increasing=True) / scale[:, None], np.eye(3)[-1]])
    outputs = np.vstack([np.vander(POINTS, TILE, increasing=True), np.eye(TILE)[-1]]).T
    return [torch.from_numpy(np.kron(matrix, matrix)).float() for matrix in (inputs, weights, outputs)]


def _tiles(length: int, dilation: int) -> Tensor:
    """(SPAN, tiles): the voxel of one axis that each tile reads at each place, or -1 for a zero."""
    line = [voxel for start in range(dilation) for voxel in (-1, *range(start, length, dilation))]
    zeros = -(len(line) - 1) % TILE + 1  # enough to fill the last tile
    return torch.tensor(line + [-1] * zeros).unfold(0, SPAN, TILE).T


class WinogradConv:
    """Takes and gives tensors (1, channels, A, B, C) with the channels, a multiple of 8, last in memory."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dilation: int, dtype: torch.dtype) -> None:
        inputs, weights, outputs = _transforms()
        self.into_tiles, self.from_tiles = inputs.to(dtype), outputs.to(dtype)
        taps = weight.permute(3, 4, 0, 2, 1).flatten(0, 1).contiguous()
        kernels = (torch.tensordot(row, taps, 1)[:, None].permute(0, 3, 1, 2) for row in weights)
        self.kernels = [
            (round_carrying(kernel, kernel[0].numel(), dtype) if n == LEVEL else kernel.to(dtype))
            for n, kernel in enumerate(kernels)
        ]
        self.kernels[LEVEL] = self.kernels[LEVEL].contiguous(memory_format=torch.channels_last)
        self.biases = [bias.to(dtype) if n == LEVEL and bias is not None else None for n in range(SPAN**2)]
        self.dilation = dilation

    def __call__(self, x: Tensor) -> Tensor:
        _, channels, depth, height, width = x.shape
        features, voxels = len(self.kernels[0]), depth * height * width
        source = x[0].permute(1, 2, 3, 0).reshape(voxels, channels)
        result = x.new_empty(voxels + 1, features)  # the last row takes what falls outside
        rows = _tiles(height, self.dilation)[:, None, :, None]
        columns = _tiles(width, self.dilation)[None, :, None]
        places = (rows * width + columns).flatten(2)[..., None] + torch.arange(depth) * height * width
        places[((rows < 0) | (columns < 0)).flatten(2)] = voxels
        chunks = places.split(max(1, VOXELS_AT_ONCE // depth), dim=2)
        first, second = x.new_empty(2, chunks[0].numel() * max(channels, features))
        for chunk in chunks:
            reads, writes, tiles = chunk.flatten(), chunk[1:-1, 1:-1].flatten(), chunk.shape[2]
            patches = torch.index_select(
                source, 0, reads.clamp(max=voxels - 1), out=_view(first, len(reads), channels)
            )
            patches.index_fill_(0, (reads == voxels).nonzero()[:, 0], 0)
            patches = patches.view(SPAN**2, -1)
            factors = torch.mm(self.into_tiles, patches, out=_view(second, *patches.shape))
            products = _view(first, SPAN**2, tiles * depth * features)
            for factor, kernel, bias, product in zip(
                factors, self.kernels, self.biases, products, strict=True
            ):
                lines = factor.view(1, tiles, depth, channels).permute(0, 3, 1, 2)
                lines = functional.conv2d(
                    lines, kernel, bias, padding=(0, self.dilation), dilation=(1, self.dilation)
                )
                product.view(1, tiles, depth, features).copy_(lines.permute(0, 2, 3, 1))
            outputs = torch.mm(self.from_tiles, products, out=_view(second, TILE**2, products.shape[1]))
            # This copies number by number, so it is given the widest numbers that there are.
            result.view(torch.complex128).index_copy_(
                0, writes, outputs.view(-1, features).view(torch.complex128)
            )
        return result[:voxels].view(1, depth, height, width, features).permute(0, 4, 1, 2, 3)


def _view(buffer: Tensor, rows: int, columns: int) -> Tensor:
    return buffer[: rows * columns].view(rows, columns)
