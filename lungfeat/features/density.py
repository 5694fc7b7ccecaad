"""Densitometry, on unfiltered Hounsfield units."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.features.calibration import Calibration
from lungfeat.features.density_names import adjusted_to_tlc, checked_thresholds, checked_tlc
from lungfeat.features.histogram import Histogram
from lungfeat.features.morphology import Slices
from lungfeat.features.parts import core, thirds
from lungfeat.features.survey import IN_PLANE, Survey
from lungfeat.io.objects import MaskLike, ScanLike, scan_and_mask
from lungfeat.scan import Mask, Scan, bounding_box

THRESHOLDS = (-950, -910, -856)
CLUSTER_SLICES_APART_MM = 5
LEAST_CLUSTER_SIZES = 5
VESSEL_ABOVE_HU = -500
PLEURA_MM, WIDEST_VESSEL_MM = 2, 12

Binary = NDArray[np.bool_]


def density_features(
    scan: ScanLike, mask: MaskLike, *, laa: Iterable[float] = (), tlc_l: float | None = None
) -> dict[str, float]:
    """Measures of the whole mask, of each side, lobe and third, and of the core and the rind.

    A part that the mask lacks has no volume and no mass, and its other measures are NaN.

    Parameters
    ----------
    scan, mask
        The scan, and the lungs or another region on it.
    laa
        Thresholds in HU for low-attenuation areas, beside -950, -910 and -856.
    tlc_l
        The patient's total lung capacity in litres, measured or predicted, to which Perc15 is then adjusted.

    Returns
    -------
    dict
        Each measure, by a name such as "right_laa950_pct".

    Examples
    --------
    >>> import lungfeat
    >>> found = density_features(*lungfeat.chest_phantom((24, 48, 48), emphysema=0.3), laa=[-960])
    >>> found["upper_third_laa960_pct"] > found["lower_third_laa960_pct"]
    True
    """
    scan, mask = scan_and_mask(scan, mask)
    found = measure_density(scan, mask, Calibration.measure(Survey(scan)), checked_thresholds(laa))
    return found if tlc_l is None else found | adjusted_to_tlc(found, checked_tlc(tlc_l, "`tlc_l`"))


def measure_density(
    scan: Scan, mask: Mask, calibration: Calibration, thresholds: Iterable[int] = ()
) -> dict[str, float]:
    """`density_features` of a mask whose scheme is known, with a calibration that is at hand."""
    box = bounding_box(mask.labels)
    hu, labels, spacing = _as_integers_if_whole(scan.hu[box]), mask.labels[box], scan.spacing_zyx_mm
    inside, voxel_ml = labels != 0, abs(np.linalg.det(scan.affine_lps)) / 1000
    measures = _Measures(voxel_ml, tuple(dict.fromkeys((*THRESHOLDS, *thresholds))), calibration)
    if mask.scheme == "region":
        return measures.of("region", hu[inside])
    lungs = Slices.of(inside, spacing[1:])
    found: dict[str, float] = {}
    for part, values in _parts(hu, labels, mask, lungs):
        found |= measures.of(part, values)
    upper, lower = (found[f"{part}_third_laa950_pct"] for part in ("upper", "lower"))
    sampled = slice(None, None, max(1, round(CLUSTER_SLICES_APART_MM / spacing[0])))
    return found | {
        "lungs_laa950_upper_lower_ratio": upper / lower if lower else math.nan,
        "lungs_laa950_cluster_slope": _cluster_slope(inside[sampled] & (hu[sampled] < -950)),
        "lungs_vessel_volume_ml": float(np.count_nonzero(_vessels(hu, lungs)) * voxel_ml),
    }


def _parts(hu: NDArray, labels: NDArray, mask: Mask, lungs: Slices) -> Iterator[tuple[str, NDArray]]:
    inside = labels != 0
    values, members, deep = hu[inside], labels[inside], core(lungs).voxels()[inside]
    yield "lungs", values
    for name, held in mask.regions().items():
        yield name, values[np.isin(members, held, kind="sort")]
    starts = np.cumsum([0, *map(np.count_nonzero, inside)])
    for name, slices in thirds(inside).items():
        yield name, values[starts[slices.start] : starts[slices.stop]]
    yield "core", values[deep]
    yield "rind", values[~deep]


@dataclass(frozen=True)
class _Measures:
    voxel_ml: float
    thresholds: tuple[int, ...]
    calibration: Calibration

    def of(self, part: str, hu: NDArray) -> dict[str, float]:
        histogram = Histogram.of(hu) if hu.size else Histogram(np.array([np.nan]), np.ones(1, np.intp))
        raw = self._attenuation(histogram)
        corrected = self._attenuation(replace(histogram, values=self.calibration.corrected(histogram.values)))
        volume_ml = hu.size * self.voxel_ml
        found = {
            "volume_ml": volume_ml,
            "mass_g": hu.size and volume_ml * (raw["mean_hu"] + 1000) / 1000,
            **raw,
        }
        found |= zip(
            ("sd_hu", "skewness", "kurtosis"), histogram.shape() if hu.size else [np.nan] * 3, strict=True
        )
        found |= {name.replace("_", "_corrected_"): value for name, value in corrected.items()}
        return {f"{part}_{name}": float(value) for name, value in found.items()}

    def _attenuation(self, histogram: Histogram) -> dict[str, float]:
        hu = histogram.values
        found = {
            "mean_hu": histogram.average(hu),
            **{f"laa{-threshold}_pct": histogram.percent(hu < threshold) for threshold in self.thresholds},
            "perc15_hu": histogram.percentile(15),
            "haa_pct": histogram.percent((hu >= -600) & (hu <= -250)),
        }
        return dict.fromkeys(found, math.nan) if np.isnan(hu[0]) else found


def _as_integers_if_whole(hu: NDArray[np.float32]) -> NDArray:
    with np.errstate(invalid="ignore"):
        whole = hu.astype(np.int16)
    return whole if all(map(np.array_equal, whole, hu)) else hu


def _cluster_slope(low: Binary) -> float:
    """Mishima's D: how steeply the count of in-slice clusters of at least a size falls with that size."""
    sizes, counts = np.unique(np.bincount(ndimage.label(low, IN_PLANE)[0][low])[1:], return_counts=True)
    if len(sizes) < LEAST_CLUSTER_SIZES:
        return math.nan
    return -float(np.polyfit(np.log(sizes), np.log(counts[::-1].cumsum()[::-1]), 1)[0])


def _vessels(hu: NDArray, lungs: Slices) -> Binary:
    """Dense structures under the pleura that are too narrow to be a mass or a consolidation."""
    dense = Slices.of(hu > VESSEL_ABOVE_HU, lungs.pixel_mm)
    bulky = dense.shrunk(WIDEST_VESSEL_MM / 2).grown(WIDEST_VESSEL_MM / 2 + PLEURA_MM)
    return ((dense & lungs.shrunk(PLEURA_MM)) - bulky).voxels()
