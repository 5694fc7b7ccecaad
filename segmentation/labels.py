"""Rule-made lung labels for scans that have none.

A lung is everything inside the visceral pleura, without the trachea and the main bronchi.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from lungfeat.scan import LEFT, RIGHT, Scan, bounding_box

PLEURA_HU = -400  # halfway between aerated lung and the chest wall
SMOOTHING_MM = 0.7
CORE_DEPTH_MM = 12  # deeper than the radius of any bronchus
CLOSING_MM = 7  # takes in vessels and pleural nodules up to twice this width
AIRWAY_WALL_MM = 2
LARGEST_LUMEN_MM3 = 70_000
AIRWAY = 3

Binary = NDArray[np.bool_]


def label_lungs(scan: Scan) -> NDArray[np.uint8]:
    """`RIGHT` and `LEFT` on the scan's grid."""
    step_mm, pixel_mm, _ = scan.spacing_zyx_mm
    hu = ndimage.gaussian_filter(scan.hu, SMOOTHING_MM / pixel_mm, axes=(1, 2))
    air = np.stack([_enclosed(plane < PLEURA_HU) for plane in hu])
    box = bounding_box(air)
    hu, air = hu[box], air[box]
    depth_mm = (
        np.stack([ndimage.distance_transform_edt(fill_small_holes(a, pixel_mm)) for a in air]) * pixel_mm
    )
    markers = _lung_cores(depth_mm > CORE_DEPTH_MM)
    lumen = _airways(hu, air, markers, step_mm, pixel_mm)
    lumen &= markers == 0  # bronchi deep in a lung are part of it
    markers[lumen] = AIRWAY
    # Flooding from the markers meets on the brightest ridge: a bronchial wall, or the junction of the lungs.
    parts = watershed(hu, markers, mask=air)
    near_lumen = ndimage.maximum_filter1d(np.stack([grown(p, 4 / pixel_mm) for p in lumen]), 3, axis=0)
    airways = np.stack([grown(p, AIRWAY_WALL_MM / pixel_mm) for p in (parts == AIRWAY) & near_lumen])
    labels = np.zeros(scan.hu.shape, np.uint8)
    for side in (RIGHT, LEFT):
        aerated = np.stack([_without_specks(plane, pixel_mm) for plane in parts == side])
        lung = solid(aerated, pixel_mm) & ~airways & (parts != RIGHT + LEFT - side)
        lung = np.stack([_without_specks(fill_small_holes(p, pixel_mm), pixel_mm) for p in lung])
        labels[box][_largest(lung)] = side
    return labels


def _enclosed(air: Binary) -> Binary:
    """The air of one slice that the body surrounds."""
    body = ndimage.binary_fill_holes(_largest(~air))
    return air & body


def _largest(mask: Binary) -> Binary:
    pieces, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return pieces == np.bincount(pieces[mask]).argmax() if count else mask


def fill_small_holes(plane: Binary, pixel_mm: float) -> Binary:
    return ~_without_specks(~plane, pixel_mm, area_mm2=150)


def _without_specks(plane: Binary, pixel_mm: float, area_mm2: float = 25) -> Binary:
    pieces, _ = ndimage.label(plane)
    return plane & (np.bincount(pieces.ravel()) * pixel_mm**2 >= area_mm2)[pieces]


def grown(plane: Binary, radius: float) -> Binary:
    return ndimage.distance_transform_edt(~plane) <= radius if plane.any() else plane


def _lung_cores(deep: Binary) -> NDArray[np.uint8]:
    """The two largest deep pieces of air, labelled by side."""
    pieces, _ = ndimage.label(deep)
    largest = np.argsort(np.bincount(pieces[deep]))[-2:]
    right, left = sorted(largest, key=lambda piece: np.nonzero(pieces == piece)[2].mean())
    return (RIGHT * (pieces == right) + LEFT * (pieces == left)).astype(np.uint8)


def _airways(hu: NDArray, air: Binary, cores: NDArray, step_mm: float, pixel_mm: float) -> Binary:
    """The trachea and main bronchi: the lumen grown from a seed to the last threshold before it leaks."""
    seed = _trachea_seed(air, cores, step_mm, pixel_mm)
    disc = ndimage.iterate_structure(ndimage.generate_binary_structure(2, 1), round(2 / pixel_mm))[None]
    best = seed
    for threshold in range(-960, -700, 20):
        lumen = ndimage.binary_opening(air & (hu < threshold), disc)
        pieces, _ = ndimage.label(lumen | seed)
        joined = pieces == pieces[seed][0]
        if joined.sum() * step_mm * pixel_mm**2 > LARGEST_LUMEN_MM3:
            break
        best = joined
    return best


def _trachea_seed(air: Binary, cores: NDArray, step_mm: float, pixel_mm: float) -> Binary:
    """The piece of air between the lungs, a little below their apices."""
    z = max(i for i, plane in enumerate(cores) if (plane == RIGHT).any() and (plane == LEFT).any())
    z -= round(15 / step_mm)
    middle = np.mean([np.argwhere(cores[z] == side).mean(axis=0) for side in (RIGHT, LEFT)], axis=0)
    pieces, count = ndimage.label(air[z])
    candidates = [pieces == piece for piece in range(1, count + 1)]
    candidates = [piece for piece in candidates if 60 < piece.sum() * pixel_mm**2 < 700]
    seed = np.zeros_like(air)
    seed[z] = min(candidates, key=lambda piece: np.linalg.norm(np.argwhere(piece).mean(axis=0) - middle))
    return seed


def solid(lung: Binary, pixel_mm: float, closing_mm: float = CLOSING_MM) -> Binary:
    """Take in vessels and lesions, but not the dome of the diaphragm."""
    radius = closing_mm / pixel_mm
    margin = int(radius) + 2
    box = bounding_box(lung)
    padded = np.pad(lung[box], ((0, 0), (margin, margin), (margin, margin)))
    closed = np.stack([~grown(~grown(plane, radius), radius) | plane for plane in padded])
    lung_below = np.maximum.accumulate(closed, axis=0)
    for plane, below in zip(closed, lung_below, strict=True):
        holes, count = ndimage.label(ndimage.binary_fill_holes(plane) & ~plane)
        shares = ndimage.mean(below, holes, np.arange(1, count + 1))
        plane |= np.isin(holes, 1 + np.flatnonzero(shares > 0.5))
    whole = np.zeros_like(lung)
    whole[box] = closed[:, margin:-margin, margin:-margin]
    return whole
