"""Compare every stage on a GPU with the CPU's result, and time it. No file-format library is needed."""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch

from lungfeat.card import Card, recover
from lungfeat.cohort.trials import STAGES, USUAL_SHAPE, Comparison, Trial, Trials, missing_for
from lungfeat.cohort.trust import remember
from lungfeat.device import choose_devices, describe_fault
from lungfeat.errors import LungfeatError
from lungfeat.features.density import density_features
from lungfeat.features.encoder.identity import PAPER_BOX, parse_box
from lungfeat.features.radiomics.engine import radiomics_features
from lungfeat.machine import cores

logger = logging.getLogger(__name__)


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
        "cuda" or "cuda:N". With "cpu", the code for GPUs runs on CPU tensors, and radiomics are included
        if TRITON_INTERPRET=1 is set.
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
    name = torch.cuda.get_device_name(card.device) if card.is_gpu else "CPU tensors"
    held = [trial for stage in STAGES if (trial := _hold(trials, stage))]
    peak_gib = (
        torch.cuda.max_memory_allocated(card.device) / 2**30 if card.is_gpu and recover(card.device) else None
    )
    seconds: dict[str, float] = {}
    for trial in (trial for trial in held if math.isfinite(trial.gpu_s)):
        stage = trial.comparisons[0].stage
        seconds |= {stage: trial.gpu_s, f"{stage} on all CPU cores": trial.cpu_s}
        if card.is_gpu and math.prod(shape) >= math.prod(USUAL_SHAPE) and box == PAPER_BOX:
            remember(card.device, trial)
    comparisons = [row for trial in held for row in trial.comparisons]
    if all(row.passed for row in comparisons):
        seconds[f"each scan of a batch of {batch}"] = _batch_seconds(trials, batch) / batch
    return GpuCheck(name, comparisons, seconds, peak_gib)


def _hold(trials: Trials, stage: str) -> Trial | None:
    if lack := missing_for(stage, trials.card.device):
        logger.warning("The %s stage is not checked and stays on the CPU, because %s.", stage, lack)
        return None
    try:
        return trials.hold(stage)
    except Exception as error:  # this command is for finding such faults
        logger.warning("The %s stage does not run: %s.", stage, describe_fault(error))
        return Trial(stage, [Comparison(stage, "errors", 1, 0)], math.nan, math.nan)


def _batch_seconds(trials: Trials, batch: int) -> float:
    scan, mask, card = trials.scan, trials.mask, trials.card
    has_kernels = card.is_gpu and not missing_for("radiomics", card.device)

    def one_scan(_: int) -> None:
        turn = card.turns_for(scan.hu)
        trials.segment(turn)
        radiomics_features(scan, mask, threads=1, turn=turn if has_kernels else None)
        trials.encoder.features(scan, mask, turn)
        density_features(scan, mask)

    start = time.perf_counter()
    with ThreadPoolExecutor(cores()) as lanes:
        list(lanes.map(one_scan, range(batch)))
    return time.perf_counter() - start
