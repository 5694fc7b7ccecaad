"""The stages that a GPU can take. They take and give arrays, and fall back on the CPU by themselves."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lungfeat.cohort.placement import Placement
from lungfeat.cohort.recipe import Recipe
from lungfeat.errors import WeightsError
from lungfeat.features.encoder.identity import describe_encoder
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.scan import Mask, Scan
from lungfeat.segmenter.models import Segmenter, load_segmenter

if TYPE_CHECKING:
    import torch

    from lungfeat.card import Card
    from lungfeat.device import Turn
    from lungfeat.features.encoder import Encoder
    from lungfeat.segmenter.network import Segmentation

logger = logging.getLogger(__name__)

T = TypeVar("T")
LEAST_GPU_VOXELS = 300_000  # a GPU's trial was of whole lungs; for a nodule, one core is done as soon


@dataclass(eq=False)
class ScanInFlight:
    """A scan on its way through the stages, in one thread. It serves any number of masks."""

    scan: Scan
    name: str  # for notices
    devices: dict[str, str] = field(default_factory=dict)  # by stage: where it last ran, "cpu" or "cuda"
    turn: "Turn | None" = None  # made by the first stage that runs on a GPU


class Stages:
    """Several threads may call it. Networks load at their first use, so radiomics on the CPU never import torch.

    Attributes
    ----------
    needs_restart
        The GPU's context is dead, or the encoder did not load. The stages go on as well as they can, and a new
        process would do better.
    """

    def __init__(self, recipe: Recipe, folder: Path, placement: Placement) -> None:
        self.recipe, self.folder, self.placement = recipe, folder, placement
        self.needs_restart = False
        self._on_gpu = set(placement.gpu_stages)
        self._loading = threading.RLock()
        self._encoders: dict[bool, Future[Encoder]] = {}  # by whether it is on the GPU
        # A GPU's worker has cores for each of its scans. The CPU's has them for one, while the next is read.
        self._cpu: AbstractContextManager[Any] = nullcontext() if placement.gpu_stages else threading.Lock()

    def segment(self, flight: ScanInFlight) -> "Segmentation":
        """The cleaned mask, with the network's uncertainty."""
        segmenter = self._segmenter

        def work(turn: "Turn | None") -> "Segmentation":
            return segmenter.segment(flight.scan, self._device(on_gpu=bool(turn)), turn)

        return self._run("segmenter", flight, work)

    def radiomics(self, flight: ScanInFlight, mask: Mask) -> dict[str, float]:
        return self.radiomics_by_region(flight, {"": mask})[""]

    def radiomics_by_region(
        self, flight: ScanInFlight, masks: dict[str, Mask]
    ) -> dict[str, dict[str, float]]:
        """The features of each mask, by its name, with each filter run once."""
        from lungfeat.features.radiomics import radiomics_by_region

        settings, threads = RadiomicsSettings(**self.recipe.blocks["radiomics"]), self.placement.threads
        return self._run(
            "radiomics",
            flight,
            lambda turn: radiomics_by_region(flight.scan, masks, settings, threads=threads, turn=turn),
            worthwhile=lambda: any(
                np.count_nonzero(mask.labels) >= LEAST_GPU_VOXELS for mask in masks.values()
            ),
        )

    def cnn(self, flight: ScanInFlight, mask: Mask) -> bytes:
        """The encoder's features, as little-endian float32."""
        features = self._run(
            "cnn", flight, lambda turn: self._encoder(on_gpu=bool(turn)).features(flight.scan, mask, turn)
        )
        return features.astype("<f4").tobytes()

    def prepare_encoder(self) -> None:
        """Start loading it. Drawing its noise field takes a second, which other stages can use."""
        self._start_encoder("cnn" in self._on_gpu)

    def _run(
        self,
        stage: str,
        flight: ScanInFlight,
        work: Callable[["Turn | None"], T],
        worthwhile: Callable[[], bool] = lambda: True,
    ) -> T:
        """Whatever fails on the GPU is done again on the CPU, where an error of the scan's own comes up again."""
        fault = ""
        if stage in self._on_gpu and (self.placement.forced or worthwhile()):
            try:
                flight.turn = flight.turn or self._card().turns_for(flight.scan.hu)
                result = work(flight.turn)
            except Exception as error:  # cuBLAS and cuDNN report even a lack of memory as a plain error
                from lungfeat.device import describe_fault

                fault = describe_fault(error)
            else:
                flight.devices[stage] = "cuda"
                return result
            self._recover()
        with self._cpu:
            result = work(None)
        flight.devices[stage] = "cpu"
        if fault:
            logger.warning(
                "%s: the CPU did the %s stage, which failed on the GPU: %s.", flight.name, stage, fault
            )
        return result

    def _recover(self) -> None:
        from lungfeat.card import recover

        if not recover(self._device(on_gpu=True)):
            self._on_gpu.clear()
            self.needs_restart = True

    def _device(self, on_gpu: bool) -> "torch.device":
        import torch

        torch.set_num_threads(self.placement.threads)  # it holds for the calling thread
        return torch.device(self.placement.device if on_gpu else "cpu")

    def _card(self) -> "Card":
        with self._loading:
            return self._opened_card

    @cached_property
    def _opened_card(self) -> "Card":
        from lungfeat.card import Card

        return Card(self._device(on_gpu=True))

    @cached_property
    def _segmenter(self) -> Segmenter:
        if (file := self.recipe.segmenter_in(self.folder)) is None:
            raise WeightsError(
                "A worker cannot read the run folder's weights. All must see it at the same path."
            )
        return load_segmenter(file)

    def _encoder(self, on_gpu: bool) -> "Encoder":
        """A load that failed is forgotten, so that the next case tries again."""
        self._device(on_gpu)
        loading = self._start_encoder(on_gpu)
        if loading.exception():
            self._encoders.pop(on_gpu, None)
            self.needs_restart = True
        return loading.result()

    def _start_encoder(self, on_gpu: bool) -> "Future[Encoder]":
        with self._loading:
            if (loading := self._encoders.get(on_gpu)) is None:
                loader = ThreadPoolExecutor(1)
                loading = self._encoders[on_gpu] = loader.submit(self._load_encoder, on_gpu)
                loader.shutdown(wait=False)
            return loading

    def _load_encoder(self, on_gpu: bool) -> "Encoder":
        from lungfeat.features.encoder import Encoder
        from lungfeat.features.encoder.network import load_network

        settings = self.recipe.blocks["cnn"]
        if describe_encoder(settings["file"])[1] != settings["sha256"]:
            raise WeightsError(
                f"The encoder {settings['name']} has changed since the start. Run the command again."
            )
        return Encoder(load_network(settings["file"]), tuple(settings["box"]), self._device(on_gpu))


def device_facts(earlier: dict[str, Any], devices: dict[str, str]) -> dict[str, Any]:
    """The facts of a record on where its stages ran, from its `earlier` facts and a flight's `devices`.

    Examples
    --------
    >>> facts = device_facts({}, {"segmenter": "cuda", "radiomics": "cpu"})
    >>> facts["device"]
    'segmenter: cuda; radiomics: cpu'
    >>> device_facts(facts, {"radiomics": "cuda"})["device"]
    'cuda'
    """
    stages = earlier.get("stage_devices", {}) | devices
    used = set(stages.values()) or {earlier.get("device", "cpu")}
    summary = used.pop() if len(used) == 1 else "; ".join(f"{stage}: {on}" for stage, on in stages.items())
    return {"device": summary, "stage_devices": stages}
