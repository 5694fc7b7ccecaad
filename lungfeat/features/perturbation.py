"""Copies of a scan that differ as its repeats would: in position, in noise, and in where the mask was drawn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lungfeat.features.kernel import noise_hu
from lungfeat.features.survey import Survey
from lungfeat.scan import Box, Mask, Scan, bounding_box

MASK_CHANGES = (0, 1, 0, -1, 0, 1, 0, -1)  # in pixels, for each perturbation
MOST_DEGREES = 5
MARGIN_MM = 30  # around the mask; the filters hardly see beyond it
USUAL_NOISE_HU = 15  # for a scan that has no even tissue


def perturbations(scan: Scan, masks: Sequence[Mask], seed: int) -> Iterator[tuple[Scan, list[Mask]]]:
    """Each is turned and shifted within its slices, and gets as much noise again as the scan has.

    Slices are not blended, since that would thicken them. All `masks` move with the scan, and the first
    is also grown or shrunk.
    """
    rng, box = np.random.default_rng(seed), _around(masks[0], scan)
    noise = noise_hu(Survey(scan))
    noise = USUAL_NOISE_HU if math.isnan(noise) else noise
    shape = scan.hu[box].shape
    columns = np.ascontiguousarray(scan.hu[box].reshape(shape[0], -1).T)  # a row for each pixel
    for change in MASK_CHANGES:
        sources = _sources(shape[1:], scan.spacing_zyx_mm[1:], rng)
        moved = (_cubic_weights(sources, shape[1:]) @ columns).T.reshape(shape)
        hu = scan.hu.copy()
        for plane, values in zip(hu[box], moved, strict=True):
            plane[:] = np.rint(values + np.float32(noise) * rng.standard_normal(shape[1:], np.float32))
        nearest = np.ravel_multi_index(tuple(np.rint(sources).astype(np.intp)), shape[1:], mode="clip")
        followers = []
        for mask, pixels in zip(masks, (change, *[0] * len(masks)), strict=False):
            labels = np.zeros_like(mask.labels)
            labels[box] = _resized(
                mask.labels[box].reshape(shape[0], -1).take(nearest, 1).reshape(shape), pixels
            )
            followers.append(replace(mask, labels=labels))
        yield replace(scan, hu=hu), followers


def _around(mask: Mask, scan: Scan) -> Box:
    margins = np.ceil(MARGIN_MM / scan.spacing_zyx_mm).astype(int).tolist()
    z, y, x = (
        slice(max(side.start - margin, 0), side.stop + margin)
        for side, margin in zip(bounding_box(mask.labels), margins, strict=True)
    )
    return z, y, x


def _sources(shape: tuple[int, ...], pixel_mm: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
    """The row and column that each pixel comes from, of shape (2, pixels)."""
    angle, shift = np.radians(rng.uniform(-MOST_DEGREES, MOST_DEGREES)), rng.uniform(-0.5, 0.5, (2, 1))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre, mm = (np.array(shape)[:, None] - 1) / 2, pixel_mm[:, None]
    return turn @ ((np.indices(shape).reshape(2, -1) - centre) * mm) / mm + centre + shift


def _cubic_weights(sources: NDArray[np.float64], shape: tuple[int, ...]) -> sparse.csr_array:
    """Catmull-Rom interpolation as a matrix, which serves every slice. It smooths far less than linear does."""
    taps = np.floor(sources)[..., None] + np.arange(-1, 3)
    gap = np.abs(taps - sources[..., None]).astype(np.float32)
    down, across = np.where(gap < 1, (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2)
    rows, columns = (axis.clip(0, side - 1).astype(np.int32) for axis, side in zip(taps, shape, strict=True))
    weights, places = down[:, :, None] * across[:, None], rows[:, :, None] * shape[1] + columns[:, None]
    starts = np.arange(0, weights.size + 1, 16, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), places.ravel(), starts), shape=(len(weights),) * 2)


def _resized(labels: NDArray[np.uint8], pixels: int) -> NDArray[np.uint8]:
    """Grown or shrunk by a pixel in each slice, unless that would take more than half of it."""
    if not pixels:
        return labels
    padded = np.pad(labels, ((0, 0), (1, 1), (1, 1)))
    beside = [padded[:, :-2, 1:-1], padded[:, 2:, 1:-1], padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]]
    if pixels > 0:
        return np.where(labels != 0, labels, np.maximum.reduce(beside))
    shrunk = labels * (np.minimum.reduce(beside) != 0)
    return shrunk if 2 * np.count_nonzero(shrunk) >= np.count_nonzero(labels) else labels
