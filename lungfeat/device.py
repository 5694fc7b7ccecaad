"""The choice of device and of arithmetic."""

import logging
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch
from numpy.typing import NDArray
from torch.nn import functional

from lungfeat.errors import LungfeatError

logger = logging.getLogger(__name__)

T = TypeVar("T")
CPU = torch.device("cpu")

# `with turn() as hu:` waits for a device, and gives a scan's float32 voxels on it. Other scans wait meanwhile,
# so work on the host belongs outside, and only what is on the host may be kept from one turn to the next.
Turn = Callable[[], AbstractContextManager[torch.Tensor]]


def unshared(hu: NDArray, device: torch.device) -> Turn:
    """Turns on a device that nothing else is waiting for."""
    return lambda: nullcontext(torch.from_numpy(hu).to(device))


def choose_devices(name: str = "auto") -> list[torch.device]:
    """The devices that `name` stands for: "cuda" means every GPU, and "auto" every one that works, or the CPU."""
    working = []
    for gpu in named_gpus(name):
        if fault := start_fault(gpu):
            refuse_gpu(name, f"{gpu} cannot be used: {fault}")
        else:
            working.append(gpu)
    return working or [CPU]


def named_gpus(name: str) -> list[torch.device]:
    """The GPUs that the driver lists under `name`. None is started, and this build of torch may not run on them."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)
    if match is None:
        raise LungfeatError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    count = 0 if name == "cpu" else torch.cuda.device_count()
    indices = [int(match[1])] if match[1] else list(range(count))
    if name.startswith("cuda") and (not indices or indices[-1] >= count):
        raise LungfeatError(
            f"Device {name} was asked for, but torch {torch.__version__} sees {count} GPUs. "
            "Use --device cpu, or install a CUDA build of torch."
        )
    return [torch.device("cuda", index) for index in indices]


def start_fault(device: torch.device) -> str:
    """Why a small computation with torch's own kernels, cuBLAS and cuDNN fails on `device`, or "" if it works."""
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        total = functional.conv2d(ones @ ones, ones).item()
    except Exception as error:  # a driver's faults come as several kinds of error
        return describe_fault(error)
    return "" if total == 64 else f"a sum that is 64 came out as {total}"


def refuse_gpu(name: str, problem: str) -> None:
    """With "auto", say why a GPU is left out. A GPU that was asked for by name is an error."""
    advice = "Update the driver, or install a build of torch for this card"
    if name != "auto":
        raise LungfeatError(f"{problem}. {advice}, or use --device cpu.")
    logger.warning("%s. Going on without it. %s.", problem, advice)


def describe_fault(error: BaseException) -> str:
    """The first line of an error. CUDA's further lines are advice on debugging."""
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return first_line or type(error).__name__


def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, else float32: emulated bfloat16 is the slower of the two."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = has_onednn() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def has_onednn() -> bool:
    """torch for Apple silicon lacks this library of CPU kernels."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def in_pieces(work: Callable[[int], T], size: int) -> T:
    """Call `work(size)`, and halve `size` for as long as the GPU runs out of memory."""
    while True:
        try:
            return work(size)
        except torch.OutOfMemoryError:
            if size == 1:
                raise
        size //= 2
        torch.cuda.empty_cache()  # outside the handler, whose traceback keeps the tensors alive
