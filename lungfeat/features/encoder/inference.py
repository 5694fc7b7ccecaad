"""The encoder as it is run: batch norm folded away, channels last, and the stem fused with its pooling."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lungfeat.device import Turn, choose_devices, has_onednn, in_pieces, network_dtype, unshared
from lungfeat.features.encoder.folding import Folded, fold, round_carrying
from lungfeat.features.encoder.identity import PAPER_BOX, parse_box
from lungfeat.features.encoder.inputs import encoder_input, noise_field
from lungfeat.features.encoder.network import Med3DResNet10, load_network
from lungfeat.features.encoder.winograd import WinogradConv
from lungfeat.io.objects import MaskLike, ScanLike, scan_and_mask
from lungfeat.scan import bounding_box

Layer = Callable[[Tensor], Tensor]

# In a smaller box, pooling averages too few voxels for bfloat16's rounding to cancel, and there is little to save.
LARGE_BOX_VOXELS = 4_000_000
STEM_VOXELS = {"cpu": 120_000, "cuda": 4_000_000}  # of the stem's output at once; it has 64 channels
UNFOLDED_NUMBERS = 2**25  # at once, without oneDNN


def load_encoder(
    encoder: str | os.PathLike = "med3d", box: str | Sequence[int] = PAPER_BOX, device: str = "auto"
) -> "Encoder":
    """Med3D's ResNet10, ready to turn scans into features.

    Parameters
    ----------
    encoder
        "med3d", "med3d-23", "untrained" or a checkpoint file.
    box
        The size that the lungs are resized to: anterior to posterior, right to left, inferior to superior.
    device
        "auto", "cpu", "cuda" or "cuda:N".

    Examples
    --------
    >>> import lungfeat
    >>> lungfeat.load_encoder("untrained", "16x16x16", "cpu").features(*lungfeat.chest_phantom()).shape
    (13824,)
    """
    return Encoder(load_network(encoder), parse_box(box), choose_devices(device)[0])


class Encoder:
    """Turns a scan into 13,824 features, within 0.5% of what the plain float32 network gives."""

    def __init__(
        self,
        network: Med3DResNet10,
        box: tuple[int, int, int],
        device: torch.device,
        dtype: torch.dtype | None = None,
        winograd: bool | None = None,
    ) -> None:
        large = math.prod(box) >= LARGE_BOX_VOXELS
        self.device, self.dtype = device, dtype or (network_dtype(device) if large else torch.float32)
        self.winograd = (large and device.type == "cpu") if winograd is None else winograd
        self.noise = noise_field(box, self.dtype).to(device)
        stem, blocks, scale = fold(network, self.dtype)
        self.stem, self.scale = self._stem(stem), scale.to(device)
        self.blocks = [[self._conv(conv) if conv else nn.Identity() for conv in block] for block in blocks]
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()  # other streams will read these weights

    def features(self, scan: ScanLike, mask: MaskLike, turn: Turn | None = None) -> NDArray[np.float32]:
        """The map's 3 x 3 x 3 averages, channel by channel.

        Parameters
        ----------
        scan, mask
            The scan, and the region on it: a `Scan` and a `Mask`, paths, or SimpleITK, nibabel or MONAI images.
        turn
            For a batch whose scans share a GPU.

        Returns
        -------
        ndarray of shape (13824,)
        """
        scan, mask = scan_and_mask(scan, mask, parts=False)
        box = bounding_box(mask.labels)
        inside = torch.from_numpy(mask.labels[box] != 0)
        with (turn or unshared(scan.hu, self.device))() as hu:
            x = self.feature_map(encoder_input(hu[box], inside.to(self.device), self.noise))
            pooled = _pool(x[0].permute(1, 2, 3, 0)) / self.scale
            return pooled.permute(3, 0, 1, 2).flatten().cpu().numpy()

    def feature_map(self, volume: Tensor) -> Tensor:
        """(A, B, C) to (1, 512, A/8, B/8, C/8), rounded up. The channels come multiplied by `scale`."""
        a, b, c = volume.shape
        cells = _cells(functional.pad(volume, (3, 3 + c % 2, 3, 3 + b % 2, 3, 3 + a % 2))[None])
        del volume
        x = in_pieces(
            partial(self._stem_and_pool, cells), max(1, STEM_VOXELS[self.device.type] * 2 // (b * c))
        )
        del cells
        for first, second, shortcut in self.blocks:
            x = second(first(x).relu_()).add_(shortcut(x)).relu_()
        return x

    def _stem(self, conv: Folded) -> Layer:
        """One input channel starves the kernels, so each 2 x 2 x 2 cell becomes 8 channels, and 7 taps become 4."""
        return self._direct(_cells(functional.pad(conv.weight[:, 0], (0, 1) * 3)), conv.bias)

    def _conv(self, conv: Folded) -> Layer:
        layer = conv.layer
        if self.winograd and layer.dilation[0] > 1:
            return WinogradConv(conv.weight, conv.bias, layer.dilation[0], self.dtype)
        taps = math.prod(layer.kernel_size)
        weight = round_carrying(conv.weight, taps if taps > 1 else layer.in_channels, self.dtype)
        direct = partial(self._direct(weight, conv.bias), stride=layer.stride, dilation=layer.dilation)
        if self.device.type == "cpu" and not has_onednn():
            return partial(_in_slabs, direct, layer)
        return partial(direct, padding=layer.padding)

    def _direct(self, weight: Tensor, bias: Tensor | None) -> Callable[..., Tensor]:
        weight = weight.to(self.device, self.dtype).contiguous(memory_format=torch.channels_last_3d)
        return partial(functional.conv3d, weight=weight, bias=None if bias is None else bias.to(weight))

    def _stem_and_pool(self, cells: Tensor, planes: int) -> Tensor:
        """Slab by slab, `planes` of the result at a time: whole, the stem's output would take a gigabyte."""
        result = cells.new_empty(*(math.ceil((side - 3) / 2) for side in cells.shape[2:]), 64)
        # As integers, floats of 0 or more keep their order and the others stay below them. That spares converting.
        integers = torch.int16 if self.dtype.itemsize == 2 else torch.int32
        previous = torch.zeros((), dtype=integers, device=self.device)
        for start in range(0, len(result), planes):
            x = (
                self.stem(cells[:, :, 2 * start : 2 * (start + planes) + 3])[0]
                .permute(1, 2, 3, 0)
                .view(integers)
            )
            pooled = _halve(x, 0)
            torch.maximum(pooled[0], previous, out=pooled[0])
            result[start : start + planes] = _halve(_halve(pooled, 1), 2).relu_().view(self.dtype)
            previous = x[-1]
        return result[None].permute(0, 4, 1, 2, 3)


def _in_slabs(convolve: Callable[..., Tensor], layer: nn.Conv3d, x: Tensor) -> Tensor:
    """Without oneDNN, torch copies its input once for each tap: whole, the first block's would take 7 GiB."""
    stride, margin = layer.stride[0], layer.dilation[0] * (layer.kernel_size[0] // 2)
    depth, height, width = (math.ceil(side / stride) for side in x.shape[2:])
    result = x.new_empty(1, depth, height, width, layer.out_channels).permute(0, 4, 1, 2, 3)
    planes = max(1, UNFOLDED_NUMBERS // (layer.weight[0].numel() * height * width))
    for start in range(0, depth, planes):
        first, stop = start * stride - margin, (min(start + planes, depth) - 1) * stride + margin + 1
        beyond = (max(-first, 0), max(stop - x.shape[2], 0))
        slab = functional.pad(x[:, :, max(first, 0) : stop], (0, 0, 0, 0, *beyond))
        result[:, :, start : start + planes] = convolve(slab, padding=(0, margin, margin))
    return result


def _cells(x: Tensor) -> Tensor:
    """(n, A, B, C) to (n, 8, A/2, B/2, C/2), with the channels last in memory."""
    pairs = x.view(torch.int32 if x.itemsize == 2 else torch.int64)  # two voxels along C move as one number
    cells = pairs.new_empty(len(x), *(side // 2 for side in x.shape[1:]), 4)
    for corner in range(4):
        cells[..., corner] = pairs[:, corner // 2 :: 2, corner % 2 :: 2]
    return cells.view(x.dtype).permute(0, 4, 1, 2, 3)


def _halve(x: Tensor, axis: int) -> Tensor:
    """Max pooling along one axis, with a window of 3, a stride of 2 and a padding of 1."""
    even, odd = x.movedim(axis, 0)[::2], x.movedim(axis, 0)[1::2]
    result = torch.empty_like(even)
    torch.maximum(even[: len(odd)], odd, out=result[: len(odd)])
    result[len(odd) :] = even[len(odd) :]
    torch.maximum(result[1:], odd[: len(result) - 1], out=result[1:])
    return result.movedim(0, axis)


def _pool(x: Tensor) -> Tensor:
    """Adaptive average pooling of (A, B, C, channels) to three cells an axis, summed in float32."""
    x = torch.stack(
        [functional.adaptive_avg_pool2d(plane.float().permute(2, 0, 1)[None], 3)[0] for plane in x]
    )
    return (
        functional.adaptive_avg_pool1d(x.permute(2, 3, 1, 0).flatten(0, 1), 3)
        .view(3, 3, -1, 3)
        .permute(3, 0, 1, 2)
    )
