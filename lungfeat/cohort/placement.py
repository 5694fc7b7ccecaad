"""Which worker runs which stage on which device. Placing workers on the CPU does not import torch."""

import logging
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace

import loky

from lungfeat.cohort.recipe import Recipe
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.machine import cores, free_bytes

logger = logging.getLogger(__name__)

SCAN_BYTES = 4 * 2**30  # of the host's memory, for computing on a 512 x 512 x 600 scan with the next one read
LEAST_LANES = 2  # one scan computes while another is read or written
MOST_LANES = 16  # for one GPU; more threads of one process would mostly wait for Python's lock


@dataclass(frozen=True)
class Placement:
    """A worker's share of the machine."""

    device: str = "cpu"
    gpu_stages: tuple[str, ...] = ()  # those that run on `device`; the CPU does the others
    threads: int = 1  # for one scan
    lanes: int = LEAST_LANES  # the scans in flight
    forced: bool = False  # the GPU was asked for by name, so it also gets work that the CPU would do sooner


@dataclass(frozen=True)
class GpuVerdict:
    """What a GPU is trusted with."""

    device: str
    fault: str = ""  # why it does not start
    stages: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()  # why other stages stay on the CPU


def possible_stages(recipe: Recipe, segments: bool) -> list[str]:
    """The stages of a command that a GPU could take. `segments` says whether any case needs the segmenter."""
    needed = {
        "segmenter": segments,
        "radiomics": "radiomics" in recipe.blocks
        and RadiomicsSettings(**recipe.blocks["radiomics"]).suit_a_gpu,
        "cnn": "cnn" in recipe.blocks,
    }
    return [stage for stage, is_needed in needed.items() if is_needed]


def place_workers(device: str, stages: Sequence[str], jobs: int | None, cases: int) -> list[Placement]:
    """This machine's workers. `jobs` scans compute at once: by default, as many as cores and memory allow."""
    gpus = _trusted_gpus(device, stages, apart=True)
    if jobs is None:
        wanted = min(max(cores(), LEAST_LANES * len(gpus)), MOST_LANES * len(gpus)) if gpus else cores()
        jobs = min(wanted, max(1, free_bytes() // SCAN_BYTES))
    jobs = min(jobs, cases)
    threads, gpus = max(1, cores() // jobs), gpus[:jobs]
    # A GPU's scans share one process, since each further one would take a context's memory from the card.
    return [
        replace(gpu, threads=threads, lanes=len(range(number, jobs, len(gpus))))
        for number, gpu in enumerate(gpus)
    ] or [Placement(threads=threads)] * jobs


def place_this_process(device: str, stages: Sequence[str], threads: int) -> Placement:
    """For a cluster's worker, which is given `threads` scans at once."""
    gpus = _trusted_gpus(device, stages, apart=False)
    return replace(gpus[0], lanes=threads) if gpus else Placement(threads=threads)


def _trusted_gpus(device: str, stages: Sequence[str], apart: bool) -> list[Placement]:
    if device == "cpu":
        return []
    from lungfeat.cohort.trust import judge_gpus
    from lungfeat.device import named_gpus, refuse_gpu

    if not (gpus := [str(gpu) for gpu in named_gpus(device)]):
        return []
    verdicts = (_judge_apart if apart else judge_gpus)(gpus, stages, device == "auto")
    for verdict in verdicts:
        if verdict.fault:
            refuse_gpu(device, f"{verdict.device} cannot be used: {verdict.fault}")
        for notice in verdict.notices:
            logger.warning("%s: %s", verdict.device, notice)
    return [
        Placement(verdict.device, verdict.stages, forced=device != "auto")
        for verdict in verdicts
        if verdict.stages
    ]


def _judge_apart(gpus: list[str], stages: Sequence[str], only_if_faster: bool) -> list[GpuVerdict]:
    """In a process that then ends: a driver may crash it, and a context left here could lock the workers out."""
    from lungfeat.cohort.trust import judge_gpus

    logger.info("Checking the GPU. At its first use, that takes a few minutes.")
    try:
        with loky.ProcessPoolExecutor(1) as child:
            return child.submit(judge_gpus, gpus, stages, only_if_faster).result()
    except BrokenExecutor:
        return [GpuVerdict(gpu, "the process that tried it crashed") for gpu in gpus]
