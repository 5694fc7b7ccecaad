"""From a scan to a mask with lungfeat's own ResU-Net."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lungfeat.device import network_dtype
from lungfeat.errors import WeightsError
from lungfeat.scan import LEFT, RIGHT, Mask, Scan, bounding_box
from lungfeat.segmenter.body import body_window, without_padding
from lungfeat.segmenter.cleanup import keep_main_pieces, merge_strays
from lungfeat.segmenter.network import Convention, Network, Segmentation, State, doubt, in_batches
from lungfeat.segmenter.planes import dilated, nearest, resized
from lungfeat.segmenter.resunet import (
    CHANNELS,
    EDGE_LOGIT,
    TOP_UP,
    FoldedResUNet,
    TrainableResUNet,
    edge_logit,
)

FORMAT_VERSION = 1
MAIN_PIECE_SHARE = 0.1  # a tumour can cut a lung in two, so more than its largest piece is kept
SMALLEST_LUNG_SHARE = 0.005  # of both lungs; less than this is what remains after a pneumonectomy
UPSIDE_DOWN_MARGIN = 1.5  # logits
TURNED_SLICES = 12


@dataclass
class _Coarse:
    """The network's answer on its own grid."""

    odds: Tensor  # log odds against the background, without `edge_logit`
    classes: Tensor
    volume: Tensor  # for each slice: the expected volume, the expected error, and votes for upside down
    error: Tensor
    upside_down: Tensor

    def upside_down_logit(self, slices: Tensor | slice) -> float:
        return float(self.upside_down[slices].sum() / self.volume[slices].sum().clamp(min=1))


@dataclass(frozen=True, eq=False)
class ResUNet(Network):
    channels: tuple[int, ...] = CHANNELS

    frame_shape = (160, 224)
    context_mm = 5.0
    tells_upside_down = True
    includes_effusion = False

    @classmethod
    def untrained(cls, convention: Convention, channels: tuple[int, ...] = CHANNELS, seed: int = 0) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return cls(TrainableResUNet(convention, channels).state_dict(), convention, channels)

    @classmethod
    def read(cls, path: Path) -> Self:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["lungfeat"])
                state = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if header["format_version"] > FORMAT_VERSION:
                raise WeightsError(f"{path} was written by a newer lungfeat. Upgrade lungfeat to use it.")
            state = {
                key: value.float() if value.is_floating_point() else value for key, value in state.items()
            }
            convention = Convention(header["scheme"], tuple(header["labels"]), header["solid"])
            network = cls(state, convention, tuple(header["channels"]))
            FoldedResUNet(state, torch.device("cpu"), torch.float32)(torch.zeros(1, 3, 32, 32))
        except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise WeightsError(
                f"{path} is damaged, or is not a lungfeat segmenter ({error!r}). "
                "Use a file that `lungfeat finetune` wrote, or a lungmask checkpoint."
            ) from error
        return network

    def write(self, path: Path) -> None:
        from safetensors.torch import save

        header = {"format_version": FORMAT_VERSION, "channels": self.channels, **asdict(self.convention)}
        tensors = {key: (value.half() if value.ndim == 4 else value) for key, value in self.state.items()}
        tensors = {key: value.contiguous() for key, value in tensors.items()}
        path.write_bytes(save(tensors, {"lungfeat": json.dumps(header)}))

    def trainable(self) -> nn.Module:
        module = TrainableResUNet(self.convention, self.channels)
        module.load_state_dict(self.state)
        return module

    def adapted(self, convention: Convention) -> Self:
        state: State = self.state
        if not convention.names_the_same(self.convention):
            fresh = self.untrained(convention, self.channels).state
            state = state | {key: value for key, value in fresh.items() if key.startswith(TOP_UP)}
        return type(self)(state, convention, self.channels)

    def frames(self, scan: Scan, labels: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
        hu = without_padding(torch.from_numpy(scan.hu))
        rows, columns = body_window(hu)
        return resized(hu[:, rows, columns], shape), nearest(labels[:, rows, columns], shape)

    @torch.inference_mode()
    def segment(self, scan: Scan, hu: Tensor) -> Segmentation:
        hu = without_padding(hu)
        rows, columns = body_window(hu)
        body = hu[:, rows, columns]
        network = FoldedResUNet(self.state, hu.device, network_dtype(hu.device))
        frames = resized(body, self.frame_shape)
        reach = max(1, round(self.context_mm / scan.spacing_zyx_mm[0]))
        stacks = (torch.arange(len(hu))[:, None] + torch.tensor([-reach, 0, reach])).to(hu.device)
        stacks = stacks.clamp(0, len(hu) - 1)
        coarse = self._classify(network, frames, stacks)
        raw = coarse.classes.cpu().numpy()
        clean = self._cleaned(raw)
        labels = np.zeros(scan.hu.shape, np.uint8)
        if clean.any():
            # The network tells sides by position, so they change places in a patient who lies upside down.
            turned = self._is_upside_down(network, frames, stacks, coarse)
            values = (LEFT, RIGHT) if turned else self.convention.labels
            labels[:, rows, columns] = self._sharpened(body, coarse.odds, clean, values)
        error = float(coarse.error.sum()) + np.count_nonzero(raw != clean)
        return Segmentation(Mask(labels, self.convention.scheme), error / max(float(coarse.volume.sum()), 1))

    def _classify(self, network: FoldedResUNet, frames: Tensor, stacks: Tensor) -> _Coarse:
        """Each row of `stacks` holds the indices of one input's three frames."""
        odds = frames.new_empty(len(stacks), *self.frame_shape)
        out = _Coarse(odds, torch.empty_like(odds, dtype=torch.uint8), *frames.new_empty(3, len(stacks)))

        def step(part: slice) -> None:
            hu = frames[stacks[part]]
            logits = network(hu)
            logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
            best, classes = logits[:, 1], torch.ones_like(out.classes[part])
            for index in range(2, logits.shape[1] - 1):
                classes.masked_fill_(logits[:, index] > best, index)
                best = torch.maximum(best, logits[:, index])
            out.odds[part] = best - logits[:, 0]
            inside = (out.odds[part] + edge_logit(hu[:, 1], self.convention)).sigmoid_()
            out.classes[part] = classes * (inside > 0.5)
            out.volume[part] = inside.sum((1, 2))
            out.error[part] = doubt(inside).sum((1, 2))
            out.upside_down[part] = (inside * logits[:, -1]).sum((1, 2))

        in_batches(step, len(stacks), frames.device)
        return out

    def _cleaned(self, classes: np.ndarray) -> np.ndarray:
        if self.convention.scheme == "region":
            return classes
        clean = keep_main_pieces(merge_strays(classes), MAIN_PIECE_SHARE, fill=self.convention.solid)
        total = np.count_nonzero(clean)
        for index in range(1, len(self.convention.labels) + 1):
            if np.count_nonzero(clean == index) < SMALLEST_LUNG_SHARE * total:
                clean[clean == index] = 0
        return clean

    def _sharpened(
        self, body: Tensor, odds: Tensor, clean: np.ndarray, values: tuple[int, ...]
    ) -> np.ndarray:
        """The clean classes as labels on the scan's grid, with their outer boundary decided there."""
        device, shape = body.device, (body.shape[1], body.shape[2])
        along_z = bounding_box(clean)[0]
        hu, odds, classes = body[along_z], odds[along_z], torch.from_numpy(clean[along_z]).to(device)
        table = torch.tensor([0, *values], dtype=torch.uint8, device=device)
        labels = torch.zeros_like(body, dtype=torch.uint8)

        def step(part: slice) -> None:
            inside = classes[part] > 0
            near = torch.where(inside, classes[part], dilated(classes[part]))
            fine = odds[part]
            if self.convention.solid:
                fine = torch.where(dilated(~inside), fine, fine.clamp(min=2 * EDGE_LOGIT))
            fine = functional.interpolate(fine[:, None], shape, mode="bilinear")[:, 0]
            fine += edge_logit(hu[part], self.convention)
            labels[along_z][part] = nearest(table[near.int()], shape) * (fine > 0)

        in_batches(step, len(hu), device, cpu_batch=2)
        sharp = labels.cpu().numpy()
        return sharp if self.convention.scheme == "region" else keep_main_pieces(sharp, 0.01, fill=False)

    def _is_upside_down(
        self, network: FoldedResUNet, frames: Tensor, stacks: Tensor, coarse: _Coarse
    ) -> bool:
        """Whether the widest slices look clearly more upright once turned over. A symmetric phantom does not."""
        if self.convention.scheme != "sides":
            return False
        wide = torch.nonzero(coarse.volume >= coarse.volume.max() / 2)[:, 0]
        chosen = wide[:: math.ceil(len(wide) / TURNED_SLICES)]
        order = torch.arange(3 * len(chosen), device=frames.device).view(-1, 3)
        turned = self._classify(network, frames[stacks[chosen].ravel()].flip(1, 2), order)
        return coarse.upside_down_logit(chosen) - turned.upside_down_logit(slice(None)) > UPSIDE_DOWN_MARGIN
