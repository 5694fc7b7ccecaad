"""Formulas on the run, zone, dependence and neighbourhood matrices."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.features.radiomics.counts import Bins, TextureCounts
from lungfeat.features.radiomics.glcm import entropy, glcm_features
from lungfeat.features.radiomics.neighbourhood import Neighbourhood
from lungfeat.features.radiomics.preprocess import PreparedRegion
from lungfeat.features.radiomics.region import DIRECTIONS

TEXTURES = ("glcm", "gldm", "glrlm", "glszm", "ngtdm")


def texture_features(
    family: str, counts: TextureCounts, bins: Bins, part: PreparedRegion, near: Neighbourhood
) -> dict[str, float]:
    """The features of one of `TEXTURES`."""
    if not counts.pairs.any():
        raise MaskError(
            "No two voxels of the region are neighbours, so it has no texture. Draw a solid region"
            + ("." if near == Neighbourhood() else ", or change force2D or distances in --params.")
        )
    if family == "glcm":
        return glcm_features(near.merge_pairs(counts.pairs, counts.steps, part.spacing_zyx_mm), bins.levels)
    if family == "ngtdm":
        return _ngtdm(counts.deviation, bins)
    if family == "gldm":
        found = _by_size(counts.dependence[None], np.arange(counts.dependence.shape[1]) + 1, bins)
        return _name(found, "SmallDependence", "LargeDependence", "Dependence", "Dependence", level_unit="")
    if family == "glrlm":
        found = _by_size(*_runs(counts.runs, part, near), bins)
        return _name(found, "ShortRun", "LongRun", "RunLength", "Run", "Run")
    sizes, column = np.unique(counts.zones[:, 1], return_inverse=True)
    zones = np.zeros((1, len(bins.levels), len(sizes)))
    zones[0, counts.zones[:, 0], column] = counts.zones[:, 2]
    return _name(_by_size(zones, sizes, bins), "SmallArea", "LargeArea", "SizeZone", "Zone", "Zone")


def _runs(runs: NDArray, part: PreparedRegion, near: Neighbourhood) -> tuple[NDArray, NDArray]:
    """The matrices of the directions along which two voxels lie, and the lengths that occur in them."""
    allowed = np.flatnonzero(near.allows(DIRECTIONS)).tolist()
    kept = [d for d in allowed if runs[d, :, 1:].any() or part.region.has_line(d)]
    used = np.flatnonzero(runs.any(axis=(0, 1)))
    return near.merge_runs(runs[:, :, used][kept], DIRECTIONS[kept], part.spacing_zyx_mm), used + 1


def _name(
    found: dict[str, float], small: str, large: str, size: str, unit: str, level_unit: str
) -> dict[str, float]:
    words = {"small": small, "large": large, "size": size, "unit": unit, "level_unit": level_unit}
    return {name.format_map(words): value for name, value in found.items()}


def _by_size(matrices: NDArray, sizes: NDArray, bins: Bins) -> dict[str, float]:
    """What runs, zones and dependences share: the mean over matrices (n, G, sizes) of each formula."""
    total = matrices.sum(axis=(1, 2))
    p = matrices / total[:, None, None]
    by_level, by_size = p.sum(axis=2), p.sum(axis=1)
    levels, sizes = bins.levels.astype(float), sizes.astype(float)
    high, low, large, small = levels**2, 1 / levels**2, p @ sizes**2, p @ (1 / sizes**2)
    level_uniformity, size_uniformity = (by_level**2).sum(axis=1), (by_size**2).sum(axis=1)
    found = {
        "GrayLevelNonUniformity": level_uniformity * total,
        "GrayLevelNonUniformityNormalized": level_uniformity,
        "GrayLevelVariance": _variance(by_level, levels),
        "HighGrayLevel{level_unit}Emphasis": by_level @ high,
        "LowGrayLevel{level_unit}Emphasis": by_level @ low,
        "{small}Emphasis": small.sum(axis=1),
        "{small}HighGrayLevelEmphasis": small @ high,
        "{small}LowGrayLevelEmphasis": small @ low,
        "{large}Emphasis": large.sum(axis=1),
        "{large}HighGrayLevelEmphasis": large @ high,
        "{large}LowGrayLevelEmphasis": large @ low,
        "{size}NonUniformity": size_uniformity * total,
        "{size}NonUniformityNormalized": size_uniformity,
        "{unit}Entropy": entropy(p, (1, 2)),
        "{unit}Percentage": total / (matrices.sum(axis=1) @ sizes),
        "{unit}Variance": _variance(by_size, sizes),
    }
    return dict(zip(found, np.mean(list(found.values()), axis=1), strict=True))


def _variance(p: NDArray, values: NDArray) -> NDArray[np.float64]:
    return (p * (values - (p @ values)[:, None]) ** 2).sum(axis=1)


def _ngtdm(deviation: NDArray, bins: Bins) -> dict[str, float]:
    voxels, count = bins.voxels.sum(), len(bins.levels)
    p, s = bins.voxels / voxels, deviation[:, 1:] @ (1 / np.arange(1, deviation.shape[1]))
    gap, both = np.abs(bins.levels[:, None] - bins.levels), p[:, None] + p
    weighted, spread = p * s, np.abs((bins.levels * p)[:, None] - bins.levels * p).sum()
    return {
        "Busyness": weighted.sum() / spread if spread else 0.0,
        "Coarseness": 1 / weighted.sum() if weighted.any() else 1e6,
        "Complexity": (gap * (weighted[:, None] + weighted) / both).sum() / voxels,
        "Contrast": p @ gap**2 @ p * s.sum() / voxels / (count * (count - 1)) if count > 1 else 0.0,
        "Strength": (both * gap**2).sum() / s.sum() if s.any() else 0.0,
    }
