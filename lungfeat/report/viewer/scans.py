"""The scans that the viewer holds in memory, and their slices."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from werkzeug.exceptions import NotFound

from lungfeat.cohort.case import Case
from lungfeat.cohort.preview import COLOURS, EMPHYSEMA_HU, centre_of, view_of
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError
from lungfeat.scan import Mask, Scan, bounding_box

logger = logging.getLogger(__name__)

KEPT_BYTES = 2**29  # of scans besides the last two, which are the open one and the next
NOT_FOUND = (
    "The scan of this case was not found on this machine. "
    "Start the viewer with the scans' folder or manifest: lungfeat review RUN INPUT"
)
UNREADABLE = "The scan or the mask of this case cannot be read. The terminal says why."


@dataclass(frozen=True, eq=False)
class OpenScan:
    """A scan with its mask, which a failed case may lack."""

    scan: Scan
    mask: Mask | None

    def geometry(self) -> dict[str, Any]:
        """All that the page needs to place slices and to colour labels."""
        shape, mask = self.scan.hu.shape, self.mask
        colours = COLOURS[mask.scheme if mask and mask.scheme else "region"]
        parts = (mask.regions() or {"region": (1,)}) if mask else {}
        z, y, x = bounding_box(mask.labels) if mask else (slice(0, length) for length in shape)
        return {
            "shape": shape,
            "spacing": self.scan.spacing_zyx_mm.tolist(),
            "affine": self.scan.affine_lps.tolist(),
            "centre": _inside(mask) if mask and mask.scheme == "region" else centre_of((z, y, x)),
            "mask_box": [(span.start, span.stop) for span in (z, y, x)],
            "emphysema_hu": EMPHYSEMA_HU,
            "colours": colours,
            "legend": [
                (name.replace("_", " "), colours[labels[0] - 1])
                for name, labels in parts.items()
                if len(labels) == 1
            ],
        }

    def slice_bytes(self, axis: int, index: int) -> bytes:
        """Hounsfield units as little-endian int16, then labels as uint8, row by row from the top left."""
        hu = np.floor(view_of(self.scan.hu, axis, index))  # so that "below -950" picks the same voxels
        labels = view_of(self.mask.labels, axis, index).tobytes() if self.mask else bytes(hu.size)
        return hu.clip(-32768, 32767).astype("<i2").tobytes() + labels


class ScanCache:
    """Reads each scan once, in the background. A mask that was edited meanwhile is read again."""

    def __init__(self, run: Run, sources: Mapping[str, Case]) -> None:
        self._run, self._sources = run, sources
        self._readers = ThreadPoolExecutor(2)  # a jump to another case need not wait for a prefetch
        self._lock = threading.Lock()
        self._held: dict[tuple[str, int], Future[OpenScan]] = {}  # the most recently used comes last

    def request(self, case_id: str) -> Future[OpenScan]:
        """Start reading a case, in place of any that has not been started."""
        file = self._run.mask_file(case_id)
        key = case_id, file.stat().st_mtime_ns if file.exists() else 0
        with self._lock:
            future = self._held.pop(key, None)
            if future is None or _has_failed(future):
                for waiting in self._held.values():
                    waiting.cancel()
                future = self._readers.submit(self._read, case_id)
            self._held[key] = future
            self._make_room()
        return future

    def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._held = {}

    def _make_room(self) -> None:
        room = KEPT_BYTES
        for key, future in reversed(list(self._held.items())[:-2]):
            if not future.done():
                continue
            if _has_failed(future) or (room := room - future.result().scan.hu.nbytes) < 0:
                del self._held[key]

    def _read(self, case_id: str) -> OpenScan:
        if case_id not in self._sources:
            raise NotFound(NOT_FOUND)
        try:
            return OpenScan(*self._run.read_case(self._sources[case_id]))
        except (LungfeatError, OSError) as error:  # it may name a file, and so a patient
            logger.warning("%s: %s", case_id, error.message if isinstance(error, LungfeatError) else error)
            raise NotFound(UNREADABLE) from None


def _inside(mask: Mask) -> list[int]:
    """A voxel near the middle of a region's largest slice. The middle of its box may lie between its pieces."""
    z = int(np.argmax([np.count_nonzero(plane) for plane in mask.labels]))
    pixels = np.argwhere(mask.labels[z])
    return [z, *pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()].tolist()]


def _has_failed(future: Future[OpenScan]) -> bool:
    return future.done() and (future.cancelled() or future.exception() is not None)
