"""Compare every stage on a GPU with the CPU's result, and time it. No file-format library is needed."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch

from lungfeat.card import Card
from lungfeat.cohort.trials import STAGES, USUAL_SHAPE, Comparison, Trials
from lungfeat.cohort.trust import remember
from lungfeat.device import choose_devices
from lungfeat.errors import LungfeatError
from lungfeat.features.density import density_features
from lungfeat.features.encoder.identity import PAPER_BOX, parse_box
from lungfeat.features.radiomics.engine import radiomics_features
from lungfeat.machine import cores


@dataclass(frozen=True)
class GpuCheck:
    """The result of `check_gpu`."""

    device: str
    comparisons: list[Comparison]
    seconds: dict[str, float]  # for one scan, after a warm-up
    peak_gib: float | None  # of the device's memory, for one scan at a time

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.comparisons)


def check_gpu(
    device: str = "cuda",
    *,
    size: str = "600x512x512",
    encoder_box: str = "x".join(map(str, PAPER_BOX)),
    batch: int = 6,
) -> GpuCheck:
    """Run a phantom through every stage on a GPU and on the CPU, compare the results, and time both.

    At a realistic size, the result replaces what `extract` remembers of this GPU.

    Parameters
    ----------
    device
        "cuda" or "cuda:N". With "cpu", the code for GPUs runs on CPU tensors.
    size
        The phantom's slices, rows and columns.
    encoder_box
        The size that its lungs are resized to.
    batch
        How many scans the timed batch has.

    Returns
    -------
    GpuCheck
        `passed` says whether every stage agrees.
    """
    if batch < 1:
        raise LungfeatError(f"--batch is {batch}, but must be 1 or more.")
    shape, box = parse_box(size, "--size"), parse_box(encoder_box)
    card = Card(choose_devices(device)[0])
    trials = Trials(card, shape, box)
    held = [trials.hold(stage) for stage in STAGES]
    peak_gib = torch.cuda.max_memory_allocated(card.device) / 2**30 if card.is_gpu else None
    seconds = {}
    for trial in held:
        stage = trial.comparisons[0].stage
        seconds |= {stage: trial.gpu_s, f"{stage} on all CPU cores": trial.cpu_s}
        if card.is_gpu and math.prod(shape) >= math.prod(USUAL_SHAPE) and box == PAPER_BOX:
            remember(card.device, trial)
    seconds[f"each scan of a batch of {batch}"] = _batch_seconds(trials, batch) / batch
    name = torch.cuda.get_device_name(card.device) if card.is_gpu else "CPU tensors"
    return GpuCheck(name, [row for trial in held for row in trial.comparisons], seconds, peak_gib)


def _batch_seconds(trials: Trials, batch: int) -> float:
    scan, mask = trials.scan, trials.mask

    def one_scan(_: int) -> None:
        turn = trials.card.turns_for(scan.hu)
        trials.segment(turn)
        radiomics_features(scan, mask, turn=turn)
        trials.encoder.features(scan, mask, turn)
        density_features(scan, mask)

    start = time.perf_counter()
    with ThreadPoolExecutor(cores()) as lanes:
        list(lanes.map(one_scan, range(batch)))
    return time.perf_counter() - start
