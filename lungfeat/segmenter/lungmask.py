"""lungmask's checkpoints, with the steps that lungmask 0.2.22 takes before and after its network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from lungfeat.device import Turn, network_dtype
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.io.weights import load_checkpoint, load_strictly
from lungfeat.scan import AIR_HU, LOBES, Mask, Scan
from lungfeat.segmenter.cleanup import keep_main_pieces, merge_strays
from lungfeat.segmenter.network import Convention, Segmentation, SegmentingNetwork, doubt, in_batches
from lungfeat.segmenter.planes import Window
from lungfeat.segmenter.unet import HIGHEST_HU, UNet

BODY_GRID = 128
UNASSIGNED = len(LOBES) + 1


@dataclass(frozen=True, eq=False)
class LungmaskUNet(SegmentingNetwork):
    frame_shape = (256, 256)
    context_mm = 0.0
    tells_upside_down = False
    includes_effusion = True

    @classmethod
    def read(cls, path: Path) -> Self:
        state = load_checkpoint(path)
        if "last.bias" not in state or not 2 <= state["last.bias"].numel() <= 255:
            raise WeightsError(
                f"{path} is not a segmenter: it lacks the last layer of lungmask's U-Net. "
                "Use a file that `lungfeat finetune` wrote, or a lungmask checkpoint."
            )
        state = {key: value.float() if value.is_floating_point() else value for key, value in state.items()}
        network = cls(state, _convention(state["last.bias"].numel() - 1))
        network._module(path)
        return network

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            torch.save({key: value.contiguous() for key, value in self._module().state_dict().items()}, file)

    def trainable(self) -> nn.Module:
        return self.with_state(self.state)._module()

    def adapted(self, convention: Convention) -> Self:
        implied = _convention(len(convention.labels))
        if not convention.names_the_same(implied):
            raise LungfeatError(
                f"A lungmask checkpoint records only how many labels it has, so {convention.labels} would "
                f"come back as {implied.scheme} {implied.labels}. Fine-tune the shipped ResU-Net instead."
            )
        state = self.state
        if convention.labels != self.convention.labels:
            weight = state["last.weight"].new_zeros(
                len(convention.labels) + 1, *state["last.weight"].shape[1:]
            )
            state = state | {"last.weight": weight, "last.bias": torch.zeros(len(weight))}
        return type(self)(state, convention)

    def frames(self, scan: Scan, labels: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
        windows = [body_box(plane) for plane in scan.hu]
        framed = [_zoomed(plane[box], shape) for plane, box in zip(labels.numpy(), windows, strict=True)]
        return _frames(torch.from_numpy(scan.hu), windows, shape), torch.from_numpy(np.stack(framed))

    @torch.inference_mode()
    def segment(self, scan: Scan, turn: Turn) -> Segmentation:
        windows = [body_box(plane) for plane in scan.hu]
        with turn() as hu:
            raw, uncertainty = self._classify(_frames(hu, windows, self.frame_shape))
            del hu
        labels = np.zeros(scan.hu.shape, np.uint8)
        for plane, box, classes in zip(labels, windows, keep_main_pieces(merge_strays(raw)), strict=True):
            plane[box] = _zoomed(classes, plane[box].shape)
        return Segmentation(Mask(labels, self.convention.scheme), uncertainty)

    def _classify(self, frames: Tensor) -> tuple[NDArray[np.uint8], float]:
        device = frames.device
        module = self._module().eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        classes, totals = torch.empty_like(frames, dtype=torch.uint8), frames.new_empty(2, len(frames))

        def step(part: slice) -> None:
            logits = module(frames[part, None]).float().contiguous()
            classes[part] = logits.max(1).indices
            outside = logits.softmax(1)[:, 0]
            totals[:, part] = torch.stack([doubt(outside), 1 - outside]).sum((2, 3))

        with torch.autocast(device.type, torch.bfloat16, enabled=network_dtype(device) == torch.bfloat16):
            in_batches(step, len(frames), device, cpu_batch=1)
        error, volume = totals.sum(1).tolist()
        return classes.cpu().numpy(), error / max(volume, 1)

    def _module(self, source: object = "The checkpoint") -> UNet:
        """A module over the tensors of `state` themselves."""
        with torch.device("meta"):
            module = UNet(len(self.convention.labels) + 1)
        load_strictly(module, self.state, source)
        return module


def fuse(lobes: Segmentation, lungs: Segmentation) -> Segmentation:
    """The lobes, cut to the lungs and grown into the lung tissue that they missed."""
    labels = np.where(lobes.mask.labels > 0, lobes.mask.labels, np.uint8(UNASSIGNED)) * (
        lungs.mask.labels > 0
    )
    return Segmentation(Mask(keep_main_pieces(merge_strays(labels, UNASSIGNED)), "lobes"), lungs.uncertainty)


def body_box(plane: NDArray[np.float32]) -> Window:
    """The box of the largest solid piece of tissue in one slice, or the whole slice."""
    solid = ndimage.binary_closing(_zoomed(plane, (BODY_GRID, BODY_GRID)) > -500)
    gaps, _ = ndimage.label(np.pad(~solid, 1, constant_values=True), np.ones((3, 3)))
    pieces, count = ndimage.label(ndimage.binary_erosion(gaps[1:-1, 1:-1] != 1, iterations=2))
    if count:
        body = ndimage.binary_dilation(pieces == np.bincount(pieces[pieces > 0]).argmax(), iterations=2)
        if boxes := ndimage.find_objects(ndimage.label(_zoomed(body, plane.shape), np.ones((3, 3)))[0], 1)[0]:
            return boxes
    return slice(0, plane.shape[0]), slice(0, plane.shape[1])


def _convention(count: int) -> Convention:
    labels = tuple(range(1, count + 1))
    return Convention("sides" if count == 2 else "lobes" if count == len(LOBES) else "region", labels)


def _frames(hu: Tensor, windows: list[Window], shape: tuple[int, int]) -> Tensor:
    frames = hu.new_empty(len(hu), *shape)
    for frame, plane, box in zip(frames, hu, windows, strict=True):
        body = plane[box].clamp(AIR_HU, HIGHEST_HU)[None, None]
        frame[:] = functional.interpolate(body, shape, mode="bilinear", align_corners=True)[0, 0]
    return frames.round_()  # as lungmask does with a scan stored as integers


def _zoomed(plane: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Nearest-neighbour resizing by SciPy's rule, in which the corner pixels' centres stay in place."""
    rows, columns = (
        np.floor(np.arange(new) * ((old - 1) / max(new - 1, 1)) + 0.5).astype(np.intp)
        for old, new in zip(plane.shape, shape, strict=True)
    )
    return plane[rows][:, columns]
