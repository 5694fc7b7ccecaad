"""One GPU, which the scans in flight take turns on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import LifoQueue

import numpy as np
import torch
from numpy.typing import NDArray

from lungfeat.device import Turn

BYTES_PER_SCAN = 8 * 2**30
MOST_SCANS_AT_ONCE = 3  # one scan's kernels fill the gaps in which another waits for the host


class Card:
    """As many scans compute at once as the free memory has room for, each on a stream of its own.

    The streams belong to the card and not to the scans, because torch keeps a pool of memory for each stream.
    The CPU can stand in for a GPU, with one scan at a time.
    """

    def __init__(self, device: torch.device) -> None:
        self.device, self.is_gpu = device, device.type == "cuda"
        self.held_s = 0.0  # the length of all turns so far
        self._streams = LifoQueue[torch.cuda.Stream | None]()
        room = torch.cuda.mem_get_info(device)[0] // BYTES_PER_SCAN if self.is_gpu else 1
        for _ in range(min(max(room, 1), MOST_SCANS_AT_ONCE)):
            self._streams.put(torch.cuda.Stream(device) if self.is_gpu else None)

    def turns_for(self, hu: NDArray[np.float32]) -> Turn:
        """A scan waits in pinned memory and is sent anew for each turn, so it takes no room on the card between."""
        pinned = self._pin(hu)

        @contextmanager
        def turn() -> Iterator[torch.Tensor]:
            with self.held():
                yield pinned.to(self.device, non_blocking=True).float()

        return turn

    @contextmanager
    def held(self) -> Iterator[None]:
        """Wait for a free stream and work on it. That work is finished before the next scan gets the stream."""
        stream = self._streams.get()
        start = time.perf_counter()
        try:
            if stream is None:
                yield
            else:
                with torch.cuda.device(self.device), torch.cuda.stream(stream):
                    yield
                    stream.synchronize()
        finally:
            self.held_s += time.perf_counter() - start
            self._streams.put(stream)

    def _pin(self, hu: NDArray[np.float32]) -> torch.Tensor:
        """Whole Hounsfield units travel as 16 bits."""
        pinned = torch.empty(hu.shape, dtype=torch.int16, pin_memory=self.is_gpu)
        with np.errstate(invalid="ignore"):
            for narrow, plane in zip(pinned.numpy(), hu, strict=True):
                narrow[:] = plane
                if not np.array_equal(narrow, plane):
                    return torch.empty(hu.shape, pin_memory=self.is_gpu).copy_(torch.from_numpy(hu))
        return pinned


def recover(device: torch.device) -> bool:
    """Free what a failed stage left behind. False if it killed the CUDA context, which only a new process mends."""
    try:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
            torch.cuda.empty_cache()
    except Exception:  # as when it is started, a driver's faults come as several kinds of error
        return False
    return True
