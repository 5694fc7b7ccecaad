"""What PyRadiomics does before it filters: normalising, resampling, cropping and resegmenting."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.features.radiomics.region import FramedRegion
from lungfeat.features.radiomics.resample import resample
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.scan import Scan


@dataclass(frozen=True)
class PreparedRegion:
    image: NDArray
    spacing_zyx_mm: NDArray[np.float64]
    region: FramedRegion
    counted: FramedRegion  # for textures: `region`, or in 2-D its slices set apart
    is_scan: bool  # whether `image` is the scan as it came
    outline: FramedRegion  # for shape features, which resegmentation changes only on request


def fill_outside(scan: Scan, labels: NDArray, hu: float | None) -> Scan:
    return scan if hu is None else replace(scan, hu=np.where(labels, scan.hu, np.float32(hu)))


def cuts_fractions(scan: Scan, settings: RadiomicsSettings) -> bool:
    """Whether the scan is resampled as integers, as its middle slice tells."""
    if not settings["resampledPixelSpacing"] or settings["normalize"]:
        return False
    target, middle = np.array(settings["resampledPixelSpacing"][::-1], float), scan.hu[len(scan.hu) // 2]
    moves = not np.allclose(scan.spacing_zyx_mm[target > 0], target[target > 0])
    return moves and settings["interpolator"] != "sitkNearestNeighbor" and bool((middle % 1 == 0).all())


def prepare(scan: Scan, labels: NDArray, settings: RadiomicsSettings) -> PreparedRegion:
    image: NDArray = fill_outside(scan, labels, settings["fillOutside"]).hu
    spacing, region = scan.spacing_zyx_mm, FramedRegion.of(labels)
    if settings["normalize"]:
        image = _normalise(image, settings["normalizeScale"], settings["removeOutliers"])
    target = spacing
    if settings["resampledPixelSpacing"]:
        target = np.array(settings["resampledPixelSpacing"][::-1], float)
        target = np.where((target == 0) | (np.array(region.inside.shape) == 1), spacing, target)
    if not np.allclose(spacing, target):
        image, labels = resample(image, labels, scan.affine_lps, region.box, target, settings)
        spacing, region = target, _checked(labels, "After resampling, the region")
    elif settings["resampledPixelSpacing"] or settings["preCrop"]:
        crop = region.around(image.shape, (settings["padDistance"],) * 3)
        image, region = np.ascontiguousarray(image[crop]), FramedRegion.of(labels[crop])
    outline = region
    if settings["resegmentRange"]:
        region = _resegment(image, region, sorted(settings["resegmentRange"]), settings["resegmentMode"])
        # PyRadiomics measures the shape of the original mask only as far as the resegmented one's box goes.
        cut = np.zeros(image.shape, bool)
        cut[outline.box] = outline.inside
        outline = FramedRegion.of(cut[region.box])
    _check_size(region, settings)
    across = settings.neighbourhood.across
    return PreparedRegion(
        np.ascontiguousarray(image),
        spacing,
        region,
        counted=region if across is None else region.sliced(across),
        is_scan=image is scan.hu,
        outline=region if settings["resegmentShape"] else outline,
    )


def _normalise(image: NDArray, scale: float, outliers: float | None) -> NDArray[np.float64]:
    """To mean 0 and sample standard deviation `scale`, over the whole image."""
    centred = image - image.mean(dtype=np.float64)
    centred *= 1 / np.sqrt(np.vdot(centred, centred) / (image.size - 1))
    if outliers is not None:
        centred.clip(-outliers, outliers, out=centred)
    centred *= scale
    return centred


def _resegment(image: NDArray, region: FramedRegion, limits: list[float], mode: str) -> FramedRegion:
    values, bounds = image[region.box][region.inside].astype(np.float64), np.array(limits, float)
    if mode == "relative":
        bounds *= values.max()
    elif mode == "sigma":
        bounds = values.mean() + values.std() * bounds
    kept = np.zeros(image.shape, bool)
    lowest, highest = bounds if len(bounds) == 2 else (bounds[0], np.inf)
    kept[region.box][region.inside] = (values >= lowest) & (values <= highest)
    return _checked(kept, f"Within resegmentRange {limits}, the region")


def _checked(labels: NDArray, subject: str) -> FramedRegion:
    if not labels.any():
        raise MaskError(f"{subject} has no voxels left. Change that setting, or draw a larger region.")
    return FramedRegion.of(labels)


def _check_size(region: FramedRegion, settings: RadiomicsSettings) -> None:
    axes, least = sum(side > 1 for side in region.inside.shape), settings["minimumROISize"] or 2
    if axes < settings["minimumROIDimensions"] or region.size <= least:
        raise MaskError(
            f"The region has {region.size} voxels and extends along {axes} axes. Radiomics needs more than "
            f"{least} voxels and {settings['minimumROIDimensions']} axes. Draw a larger region."
        )
