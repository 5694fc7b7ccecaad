"""Segmenters by name or by file. Only loading one imports torch."""

import hashlib
import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lungfeat.atomic import atomic_file
from lungfeat.errors import ScanError, WeightsError
from lungfeat.io import weights
from lungfeat.io.objects import ScanLike, as_scan
from lungfeat.io.sides import by_position
from lungfeat.scan import Scheme

if TYPE_CHECKING:
    import torch

    from lungfeat.device import Turn
    from lungfeat.segmenter.network import Segmentation, SegmentingNetwork

SHIPPED_NAME = "resunet"
LUNGMASK_NAMES = ("R231", "R231CovidWeb", "LTRCLobes")
FUSED_NAME = "LTRCLobes_R231"
FUSION_FORMAT_VERSION = 1
SMALLEST_LUNG_SECTION = 0.004  # of a slice, about 5 cm²; anything smaller is a pocket of gas

Source = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Segmenter:
    """A network that is ready to use. With `filler`, its lobes are fused with that network's lungs."""

    name: str
    sha256: str
    files: tuple[Path, ...]
    network: "SegmentingNetwork"
    filler: "SegmentingNetwork | None" = None

    @property
    def scheme(self) -> Scheme:
        return self.network.convention.scheme

    def segment(
        self, scan: ScanLike, device: "str | torch.device" = "auto", turn: "Turn | None" = None
    ) -> "Segmentation":
        """Find the lungs, or whatever this segmenter was taught.

        Parameters
        ----------
        scan
            A `Scan`, a path, or an image of SimpleITK, nibabel or MONAI.
        device
            "auto", "cpu", "cuda", "cuda:N" or a torch device.
        turn
            For a device that scans share: it waits for the device, and gives the scan on it.

        Examples
        --------
        >>> from lungfeat import chest_phantom
        >>> scan, _ = chest_phantom((12, 64, 64))
        >>> np.unique(load_segmenter().segment(scan).mask.labels).tolist()
        [0, 1, 2]
        """
        from lungfeat.device import choose_devices, unshared
        from lungfeat.segmenter.lungmask import fuse

        scan = as_scan(scan)
        turn = turn or unshared(scan.hu, choose_devices(device)[0] if isinstance(device, str) else device)
        found = self.network.segment(scan, turn)
        if self.filler:
            found = fuse(found, self.filler.segment(scan, turn))
        widest = max(map(np.count_nonzero, found.mask.labels)) / scan.hu[0].size
        if widest <= (0 if self.scheme == "region" else SMALLEST_LUNG_SECTION):
            raise ScanError(
                f"The segmenter {self.name} found {'nothing' if self.scheme == 'region' else 'no lungs'}. "
                "Check that this is a CT of the chest, or give its mask in a manifest."
            )
        mask = by_position(found.mask)
        return found if mask is found.mask else replace(found, mask=mask, sides_swapped=True)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Copy the weights into `folder`, and return the file there that `load_segmenter` opens."""
        suffix = ".safetensors" if _is_safetensors(self.files[0]) else ".pth"
        names = ["segmenter-lobes.pth", "segmenter-lungs.pth"] if self.filler else [f"segmenter{suffix}"]
        if _digest(self.files) != self.sha256:
            raise WeightsError(f"The weights of {self.name} changed after they were loaded. Run this again.")
        for source, name in zip(self.files, names, strict=True):
            with atomic_file(Path(folder, name)) as scratch:
                shutil.copyfile(source, scratch)
        if not self.filler:
            return Path(folder, names[0])
        fusion = {"format_version": FUSION_FORMAT_VERSION, "lobes": names[0], "lungs": names[1]}
        with atomic_file(Path(folder, "segmenter.json")) as scratch:
            scratch.write_text(json.dumps(fusion))
        return Path(folder, "segmenter.json")


def describe_segmenter(name_or_file: Source = None) -> tuple[str, str]:
    """The name and the hash that `load_segmenter` would give."""
    name, files = _locate(name_or_file)
    return name, _digest(files)


def load_segmenter(name_or_file: Source = None) -> Segmenter:
    """Load a segmenter.

    Parameters
    ----------
    name_or_file
        "resunet" (the default), one of lungmask's models such as "R231", or a weights file of either kind.
    """
    name, files = _locate(name_or_file)
    networks = [read_network(path) for path in files]
    if len(files) == 2 and [network.convention.scheme for network in networks] != ["lobes", "sides"]:
        raise WeightsError(f'{name} needs a model of five lobes as "lobes" and one of two lungs as "lungs".')
    return Segmenter(name, _digest(files), files, *networks)


def read_network(path: Path) -> "SegmentingNetwork":
    from lungfeat.segmenter.lungmask import LungmaskUNet
    from lungfeat.segmenter.native import ResUNet

    return ResUNet.read(path) if _is_safetensors(path) else LungmaskUNet.read(path)


def _locate(name_or_file: Source) -> tuple[str, tuple[Path, ...]]:
    known = {name.lower(): name for name in (SHIPPED_NAME, *LUNGMASK_NAMES, FUSED_NAME)}
    name = SHIPPED_NAME if name_or_file is None else known.get(os.fspath(name_or_file).lower())
    if name == SHIPPED_NAME:
        return name, (weights.SHIPPED / "resunet.safetensors",)
    if name:
        return name, tuple(weights.fetch(part) for part in name.split("_"))
    path = Path(name_or_file or "").absolute()
    if not path.is_file():
        raise WeightsError(
            f"The segmenter {name_or_file} is neither a file nor a known name. "
            f"Use a weights file, or one of {', '.join(known.values())}."
        )
    return path.name, _fused_files(path) if path.suffix == ".json" else (path,)


def _fused_files(path: Path) -> tuple[Path, ...]:
    try:
        fusion = json.loads(path.read_bytes())
        if fusion["format_version"] > FUSION_FORMAT_VERSION:
            raise WeightsError(f"{path} was written by a newer lungfeat. Upgrade lungfeat to use it.")
        files = path.parent / fusion["lobes"], path.parent / fusion["lungs"]
    except (ValueError, KeyError, TypeError) as error:
        raise WeightsError(
            f'{path} must be a JSON object with "format_version", "lobes" and "lungs".'
        ) from error
    for file in files:
        if not file.is_file():
            raise WeightsError(f"{path} names {file.name}, which is missing. Put it back beside that file.")
    return files


def _digest(files: tuple[Path, ...]) -> str:
    hashes = [weights.sha256(path) for path in files]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(" ".join(hashes).encode()).hexdigest()


def _is_safetensors(path: Path) -> bool:
    """Such a file starts with the eight-byte length of its JSON header."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"
