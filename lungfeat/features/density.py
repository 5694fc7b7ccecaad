"""Densitometry, on unfiltered Hounsfield units."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.io.objects import MaskLike, ScanLike, scan_and_mask
from lungfeat.scan import bounding_box

MEASURES = ("volume_ml", "mass_g", "mean_hu", "laa950_pct", "laa910_pct", "perc15_hu", "haa_pct")


def density_features(scan: ScanLike, mask: MaskLike) -> dict[str, float]:
    """Seven measures of the whole mask, of each side and of each lobe, named like `right_laa950_pct`.

    A part that the mask lacks has no volume and no mass, and its other measures are NaN.
    """
    scan, mask = scan_and_mask(scan, mask)
    box = bounding_box(mask.labels)
    inside = mask.labels[box] != 0
    hu, labels = scan.hu[box][inside], mask.labels[box][inside]
    voxel_ml = abs(np.linalg.det(scan.affine_lps)) / 1000
    parts = {name: hu[np.isin(labels, members, kind="sort")] for name, members in mask.regions().items()}
    return {
        f"{part}_{measure}": float(value)
        for part, values in {"region" if mask.scheme == "region" else "lungs": hu, **parts}.items()
        for measure, value in zip(MEASURES, _measure(values, voxel_ml), strict=True)
    }


def _measure(hu: NDArray, voxel_ml: float) -> tuple[float, ...]:
    if not hu.size:
        return (0, 0, *[np.nan] * 5)
    volume_ml, mean = hu.size * voxel_ml, hu.mean(dtype=np.float64)
    laa950, laa910, haa = (
        100 * np.count_nonzero(chosen) / hu.size
        for chosen in (hu < -950, hu < -910, (hu >= -600) & (hu <= -250))
    )
    return (
        volume_ml,
        volume_ml * (mean + 1000) / 1000,
        mean,
        laa950,
        laa910,
        np.percentile(hu, np.float64(15)),
        haa,
    )
