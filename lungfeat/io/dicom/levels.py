"""From the slices that a structure was drawn on to a scan's planes, which differ where gaps were filled."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lungfeat.io.grids import ORIGIN_TOLERANCE_VOXELS, DicomGrid, source_layout
from lungfeat.scan import Scan, bounding_box

Plane = NDArray[np.bool_]


class SliceLevels:
    """The places along a scan's axis at which a structure can be drawn, in voxels of its source grid."""

    def __init__(self, scan: Scan) -> None:
        self.layout = source_layout(scan)
        self.grid = grid = self.layout.source
        self.axis = 0 if isinstance(grid, DicomGrid) else self.layout.order[0]
        self.shape = tuple(np.delete(grid.shape, self.axis))
        self._planes = np.arange(grid.shape[self.axis], dtype=np.float64)
        self.acquired = grid.acquired if isinstance(grid, DicomGrid) else self._planes
        self._has_filled_gaps = isinstance(grid, DicomGrid) and grid.has_filled_gaps

    def nearest(self, places: NDArray[np.float64]) -> float | None:
        """The level at which all these places lie: an acquired slice or else a filled one; None if neither."""
        for levels in (self.acquired, self._planes) if self._has_filled_gaps else (self.acquired,):
            level = levels[np.abs(levels - places[0]).argmin()]
            if np.abs(places - level).max() <= ORIGIN_TOLERANCE_VOXELS:
                return float(level)
        return None

    def skips_slices(self, drawn: dict[float, Plane]) -> bool:
        """Whether one object goes on across acquired slices that were mostly left out."""
        levels = sorted(drawn)
        if len(levels) <= 2:
            return False
        steps = np.diff(np.searchsorted(self.acquired, levels))
        across_gaps = [(drawn[low] & drawn[high]).any() for low, high in pairwise(levels)] & (steps > 1)
        return bool(across_gaps.mean() > 0.5)

    def to_scan(self, drawn: dict[float, Plane]) -> NDArray[np.bool_]:
        inside = self.layout.allocate(np.bool_)
        inside[...] = False
        planes = np.moveaxis(inside, self.axis, 0)
        if self._has_filled_gaps:
            self._fill(planes, drawn)
        else:
            for level, plane in drawn.items():
                planes[np.searchsorted(self.acquired, level)] = plane
        return self.layout.to_scan(inside)

    def _fill(self, planes: NDArray[np.bool_], drawn: dict[float, Plane]) -> None:
        known = np.union1d(self.acquired, list(drawn))
        for index, plane in enumerate(planes):
            above = int(np.clip(np.searchsorted(known, index), 1, len(known) - 1))
            low, high = known[above - 1], known[above]
            weight = np.interp(index, [low, high], [0, 1])
            if low in drawn and high in drawn and 0.1 < weight < 0.9:
                plane[...] = _between(drawn[low], drawn[high], weight)
            else:
                plane[...] = drawn.get(low if weight <= 0.5 else high, False)


def _between(low: Plane, high: Plane, weight: float) -> Plane:
    """Shape-based interpolation: a blend of the two outlines' signed distances."""
    from scipy.ndimage import distance_transform_edt

    between = np.zeros_like(low)
    if not (low.any() and high.any()):
        return low if weight <= 0.5 else high
    box = bounding_box((low | high)[None])[1:]
    depths = [
        distance_transform_edt(padded) - distance_transform_edt(~padded)
        for padded in (np.pad(plane[box], 1) for plane in (low, high))
    ]
    blend = ((1 - weight) * depths[0] + weight * depths[1])[1:-1, 1:-1]
    between[box] = blend >= 0
    return between


def extent(points: NDArray[np.float64], what: str) -> str:
    """Where contours or frames lie, for the message that they do not fit."""
    count = len(np.unique(points[:, 2].round(2)))
    return f"{what} at {count} levels from z = {points[:, 2].min():g} to {points[:, 2].max():g} mm"
