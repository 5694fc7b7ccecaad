"""From a scan to a mask with lungfeat's own ResU-Net."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from lungfeat.device import CPU, Turn
from lungfeat.errors import WeightsError
from lungfeat.scan import Mask, Scan, bounding_box
from lungfeat.segmenter.body import body_window, without_padding
from lungfeat.segmenter.cleanup import clean_lungs, keep_main_pieces
from lungfeat.segmenter.inference import CONTEXT_MM, FRAME_SHAPE, classify, sharpened
from lungfeat.segmenter.network import Convention, Segmentation, SegmentingNetwork, State
from lungfeat.segmenter.planes import nearest, resized
from lungfeat.segmenter.resunet import CHANNELS, TOP_UP, FoldedResUNet, TrainableResUNet

FORMAT_VERSION = 1
SPECK_SHARE = 0.01  # of a lung; deciding the boundary voxel by voxel leaves such specks


@dataclass(frozen=True, eq=False)
class ResUNet(SegmentingNetwork):
    channels: tuple[int, ...] = CHANNELS

    frame_shape = FRAME_SHAPE
    context_mm = CONTEXT_MM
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
            FoldedResUNet(state, CPU, torch.float32)(torch.zeros(1, 3, 32, 32))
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
    def segment(self, scan: Scan, turn: Turn) -> Segmentation:
        with turn() as hu:
            coarse = classify(self.state, self.convention, hu, scan.spacing_zyx_mm)
            del hu
        clean = coarse.classes
        if self.convention.scheme != "region":
            clean = clean_lungs(clean, coarse.frames, coarse.spacing_mm, fill=self.convention.solid)
        labels = np.zeros(scan.hu.shape, np.uint8)
        if clean.any():
            rows, columns = coarse.window
            along_z = bounding_box(clean)[0]
            with turn() as hu:
                sharp = sharpened(
                    hu[along_z, rows, columns], coarse.odds[along_z], clean[along_z], self.convention
                )
                del hu
            if self.convention.scheme != "region":
                sharp = keep_main_pieces(sharp, SPECK_SHARE, fill=False)
            labels[along_z, rows, columns] = sharp
        # Clean-up overrules the network where it drops a piece, so only what is left can still be wrong.
        error = coarse.errors[clean.any(axis=(1, 2))].sum() + np.count_nonzero(
            (clean > 0) & (clean != coarse.classes)
        )
        uncertainty = float(error) / max(int(np.count_nonzero(clean)), 1)
        return Segmentation(Mask(labels, self.convention.scheme), uncertainty, coarse.turned_over)
