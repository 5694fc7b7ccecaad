"""A GPU gets a stage only after a trial against the CPU. The result is remembered for that card and software."""

import json
import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import torch

from lungfeat import __version__
from lungfeat.atomic import atomic_file
from lungfeat.card import Card
from lungfeat.cohort.placement import GpuVerdict
from lungfeat.cohort.recipe import digest
from lungfeat.cohort.trials import Comparison, Trial, Trials, missing_for
from lungfeat.device import describe_fault, start_fault
from lungfeat.io.weights import cache_folder
from lungfeat.machine import cores


def judge_gpus(names: Sequence[str], stages: Sequence[str], only_if_faster: bool) -> list[GpuVerdict]:
    """Start each GPU, and decide which of `stages` it gets."""
    return [_judge(torch.device(name), stages, only_if_faster) for name in names]


def remember(device: torch.device, trial: Trial) -> None:
    """Where the cache cannot be written, the trial is held again next time."""
    with suppress(OSError), atomic_file(_memory_file(device, trial.stage)) as scratch:
        scratch.write_text(json.dumps(asdict(trial), indent=2))


def _judge(device: torch.device, stages: Sequence[str], only_if_faster: bool) -> GpuVerdict:
    if fault := start_fault(device):
        return GpuVerdict(str(device), fault)
    trials = cache(partial(_trials, device))
    objections = {stage: _objection(device, stage, trials, only_if_faster) for stage in stages}
    return GpuVerdict(
        str(device),
        stages=tuple(stage for stage, objection in objections.items() if not objection),
        notices=tuple(
            f"the CPU does the {stage} stage, because {objection}."
            for stage, objection in objections.items()
            if objection
        ),
    )


def _trials(device: torch.device) -> Trials:
    return Trials(Card(device))


def _objection(device: torch.device, stage: str, trials: Callable[[], Trials], only_if_faster: bool) -> str:
    """Why the stage should stay on the CPU, or "". A trial that breaks off is not remembered: the cause may pass."""
    if lack := missing_for(stage, device):
        return lack
    if (trial := _recall(device, stage)) is None:
        try:
            trial = trials().hold(stage)
        except Exception as error:
            return f"it does not run on this GPU: {describe_fault(error)}"
        remember(device, trial)
    if failed := [comparison for comparison in trial.comparisons if not comparison.passed]:
        return (
            f"this GPU's result differs from the CPU's ({failed[0].measure}: {failed[0].difference:.2g}, "
            f"and the limit is {failed[0].limit:g}). `lungfeat check-gpu` tries it again"
        )
    if only_if_faster and trial.gpu_s >= trial.cpu_s:
        return f"this GPU is no faster ({trial.gpu_s:.2g} s a scan, against {trial.cpu_s:.2g} s on all cores)"
    return ""


def _recall(device: torch.device, stage: str) -> Trial | None:
    try:
        stored = json.loads(_memory_file(device, stage).read_bytes())
        return Trial(**stored | {"comparisons": [Comparison(**row) for row in stored["comparisons"]]})
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _memory_file(device: torch.device, stage: str) -> Path:
    """Its name changes with all that could change a trial's result."""
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    key = digest(card, _software(), cores())
    return cache_folder() / "gpu" / f"{stage}-{key[:16]}.json"


@cache
def _software() -> list[object]:
    triton = [package.version for package in metadata.distributions(name="triton")]
    interpreted = os.environ.get("TRITON_INTERPRET")
    return [__version__, torch.__version__, torch.backends.cudnn.version(), triton, interpreted, _driver()]


def _driver() -> str:
    """torch does not tell the driver's version."""
    try:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=60).stdout.partition("\n")[0]
    except (OSError, subprocess.TimeoutExpired):
        return ""
