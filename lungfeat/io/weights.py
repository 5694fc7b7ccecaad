"""Weight files: finding, downloading, checking and loading them. Only loading imports torch."""

import hashlib
import json
import logging
import os
import shutil
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lungfeat.atomic import atomic_file
from lungfeat.errors import WeightsError

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel holds the weights inside the package, and a checkout holds them beside it.
SHIPPED = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
TIMEOUT_S = 10


@dataclass(frozen=True)
class Download:
    """A published file, on the Hugging Face hub (`repo`) or under a `release` URL."""

    file: str
    sha256: str  # whole, or its first digits where the publisher gives no more
    repo: str = ""
    release: str = ""

    @property
    def url(self) -> str:
        return f"{self.release or f'https://huggingface.co/{self.repo}/resolve/main'}/{self.file}"


DOWNLOADS = {
    name: Download(**entry) for name, entry in json.loads((SHIPPED / "downloads.json").read_bytes()).items()
}


def cache_folder() -> Path:
    """Where downloads are kept. LUNGFEAT_CACHE moves it."""
    return Path(os.environ.get("LUNGFEAT_CACHE") or Path.home() / ".cache" / "lungfeat")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch(name: str, otherwise: str = "") -> Path:
    """The published weights called `name`, downloaded if need be, with their hash checked."""
    download = DOWNLOADS[name]
    target = cache_folder() / download.file
    torch_home = Path(os.environ.get("TORCH_HOME") or Path.home() / ".cache" / "torch")
    for path in (target, torch_home / "hub" / "checkpoints" / download.file):  # lungmask's own cache
        if path.is_file():
            _check_hash(path, download, f"{path} is damaged or is another file. Delete it and try again")
            return path
    logger.info("Downloading %s from %s", name, download.url)
    with atomic_file(target) as scratch:
        try:
            _download(download, scratch)
        except Exception as error:  # each of the HTTP libraries underneath has its own errors
            raise WeightsError(
                f"The {name} weights could not be downloaded ({type(error).__name__}). On a machine with "
                f"internet access get {download.url}, and put it at {target}. {otherwise}".rstrip()
            ) from error
        _check_hash(scratch, download, f"The download of {download.url} is damaged. Try again")
    return target


def _download(download: Download, target: Path) -> None:
    if download.repo:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(download.repo, download.file, etag_timeout=TIMEOUT_S), target)
    else:
        with urllib.request.urlopen(download.url, timeout=TIMEOUT_S) as reply, target.open("wb") as file:
            shutil.copyfileobj(reply, file)


def _check_hash(path: Path, download: Download, advice: str) -> None:
    found = sha256(path)
    if not found.startswith(download.sha256):
        raise WeightsError(f"{advice}: its SHA-256 is {found}, and should be {download.sha256}.")


def load_checkpoint(path: Path) -> "dict[str, torch.Tensor]":
    """The tensors of a PyTorch checkpoint, by name and in order. No code in the file is run."""
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise WeightsError(
            f"{path} is not a PyTorch checkpoint of plain tensors ({type(error).__name__}). It may be cut "
            "short, or hold code, which is never run. Download it again, or save its state_dict alone."
        ) from error
    if isinstance(state, Mapping):
        state = state.get("state_dict", state)
    if not isinstance(state, Mapping) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise WeightsError(
            f"{path} holds no state_dict. Save one with torch.save(network.state_dict(), file)."
        )
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def load_strictly(module: "torch.nn.Module", state: "Mapping[str, torch.Tensor]", source: object) -> None:
    """Fill every tensor of `module` from `state`, which must hold nothing else."""
    wanted = module.state_dict()
    shared = [key for key in wanted if key in state]
    faults = {
        "missing": [key for key in wanted if key not in state],
        "unexpected": [key for key in state if key not in wanted],
        "of another shape": [key for key in shared if state[key].shape != wanted[key].shape],
        "not finite": [key for key in shared if not state[key].isfinite().all()],
    }
    if found := [f"{len(keys)} {fault} (first {keys[0]})" for fault, keys in faults.items() if keys]:
        raise WeightsError(
            f"{source} does not fit {type(module).__name__}. Its tensors: {'; '.join(found)}. "
            "Pass weights of that architecture."
        )
    module.load_state_dict(state, assign=any(tensor.is_meta for tensor in wanted.values()))
