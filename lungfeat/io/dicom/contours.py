"""Filling an RTSTRUCT's contours."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.io.dicom.levels import Plane, SliceLevels, extent
from lungfeat.io.grids import mismatch
from lungfeat.io.limits import MAX_AXIS_VOXELS
from lungfeat.scan import Scan

ON_CENTRE_VOXELS = 0.15  # allows for coordinates rounded to 0.1 mm


def draw_contours(contours: list[NDArray[np.float64]], scan: Scan, name: str) -> NDArray[np.bool_]:
    """The voxels inside closed contours, each given as points in patient space."""

    def misfit(cause: str) -> MaskError:
        return mismatch(name, extent(np.concatenate(contours), "contours"), scan, cause)

    levels = SliceLevels(scan)
    to_index = np.linalg.inv(levels.grid.affine_lps)
    polygons: dict[float, list[NDArray[np.float64]]] = {}
    for points in contours:
        indices = points @ to_index[:3, :3].T + to_index[:3, 3]
        within = np.delete(indices, levels.axis, axis=1)
        in_view = ((within.max(axis=0) > -1) & (within.min(axis=0) < levels.shape)).all()
        level = levels.nearest(indices[:, levels.axis])
        if level is None or not in_view or np.abs(within).max() > MAX_AXIS_VOXELS:
            raise misfit("does not lie on its scan's slices")
        polygons.setdefault(level, []).append(within)
    through_centres = all(
        np.abs(polygon - polygon.round()).max() <= ON_CENTRE_VOXELS
        for each in polygons.values()
        for polygon in each
    )
    drawn = {level: _fill_slice(each, levels.shape, through_centres) for level, each in polygons.items()}
    if levels.skips_slices(drawn):
        raise misfit("skips slices: it was drawn on thicker slices, or its contours were never interpolated")
    return levels.to_scan(drawn)


def fill_polygon(points_yx: NDArray[np.float64], shape: tuple[int, ...]) -> Plane:
    """The pixels whose centres lie inside a polygon, by counting the edges to the left of each."""
    (y0, x0), (y1, x1) = points_yx.T, np.roll(points_yx, -1, axis=0).T
    first, stop = np.ceil([np.minimum(y0, y1), np.maximum(y0, y1)]).clip(0, shape[0]).astype(int)
    edge, step = _counted(stop - first)
    rows = first[edge] + step
    x = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, np.ceil(x).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _fill_slice(polygons: list[NDArray[np.float64]], shape: tuple[int, ...], through_centres: bool) -> Plane:
    """A contour inside another is a hole.

    Writers that trace a mask through its outermost voxels, as rt-utils does, mean those to be inside.
    """
    inside = np.zeros(shape, bool)
    for polygon in polygons:
        inside ^= fill_polygon(polygon.round() if through_centres else polygon, shape)
    if through_centres:
        rim = np.concatenate([_pixels_on_edges(polygon.round().astype(int)) for polygon in polygons])
        inside[tuple(rim[((rim >= 0) & (rim < shape)).all(axis=1)].T)] = True
    return inside


def _pixels_on_edges(corners: NDArray[np.intp]) -> NDArray[np.intp]:
    """An edge (dy, dx) between two pixel centres passes through gcd(dy, dx) of them."""
    edges = np.roll(corners, -1, axis=0) - corners
    counts = np.maximum(np.gcd(*edges.T), 1)
    edge, step = _counted(counts)
    return corners[edge] + step[:, None] * (edges // counts[:, None])[edge]


def _counted(counts: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """All pairs (i, j) with j under `counts[i]`."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
