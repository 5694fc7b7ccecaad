"""From a scan and its masks to radiomics features."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungfeat.errors import MaskError
from lungfeat.features.radiomics.measure import ImageMeasurement
from lungfeat.features.radiomics.preprocess import PreparedRegion, cuts_fractions, fill_outside, prepare
from lungfeat.features.radiomics.settings import RadiomicsSettings, read_params
from lungfeat.io.objects import MaskLike, ScanLike, scan_and_mask
from lungfeat.machine import cores
from lungfeat.scan import Mask, Scan

if TYPE_CHECKING:
    from lungfeat.device import Turn

logger = logging.getLogger(__name__)

Params = RadiomicsSettings | str | os.PathLike | Mapping[str, Any] | None
# A smaller region is filtered alone. That is cheap, and it keeps ITK's own rounding, where one voxel would matter.
SHARING_VOXELS = 30_000


def radiomics_features(
    scan: ScanLike,
    mask: MaskLike,
    params: Params = None,
    *,
    threads: int | None = None,
    turn: "Turn | None" = None,
) -> dict[str, float]:
    """PyRadiomics's features of the mask's non-zero voxels, under its names.

    Parameters
    ----------
    scan, mask
        The scan, and the region on it: a `Scan` and a `Mask`, paths, or SimpleITK, nibabel or MONAI images.
    params
        A PyRadiomics parameter file, or its contents. The default gives the paper's 1,316 features.
    threads
        How many filtered images are worked on at once. The default is one per core, up to five.
    turn
        For a batch whose scans share a GPU, on which the work on voxels is then done.

    Returns
    -------
    dict
        Each feature's value, by a name such as "wavelet-LLH_glcm_Contrast".

    Examples
    --------
    >>> import lungfeat
    >>> scan, mask = lungfeat.chest_phantom((12, 24, 24))
    >>> lungfeat.radiomics_features(scan, mask, {"featureClass": {"firstorder": ["Maximum"]}}).keys()
    dict_keys(['original_firstorder_Maximum'])
    """
    scan, mask = scan_and_mask(scan, mask, parts=False)
    return radiomics_by_region(scan, {"": mask}, params, threads=threads, turn=turn)[""]


def radiomics_by_region(
    scan: Scan,
    masks: Mapping[str, MaskLike],
    params: Params = None,
    *,
    threads: int | None = None,
    turn: "Turn | None" = None,
) -> dict[str, dict[str, float]]:
    """What `radiomics_features` gives for each of several masks, which may overlap, with each filter run once.

    Resampling, cropping, normalising and filling make an image for each mask, which is then filtered by itself.

    Parameters
    ----------
    scan, masks
        The scan, and the regions on it by name.
    params, threads, turn
        As for `radiomics_features`.

    Returns
    -------
    dict
        The features of each region, by its name.
    """
    settings = params if isinstance(params, RadiomicsSettings) else _load_settings(params)
    threads = threads or cores()
    if scan.stored_as_float and cuts_fractions(scan, settings):
        _warn_of_floats()
    found, sharing = {}, dict[str, PreparedRegion]()
    for name, given in masks.items():
        with _naming(name):
            _, mask = scan_and_mask(scan, given, parts=False)
            if settings.engine == "pyradiomics":
                found[name] = _by_pyradiomics(scan, mask, settings)
            elif (
                part := prepare(scan, mask.labels, settings)
            ).is_scan and part.region.size >= SHARING_VOXELS:
                sharing[name] = part
            else:
                (found[name],) = ImageMeasurement([part], settings).features(threads, turn)
    if sharing:
        found |= zip(
            sharing, ImageMeasurement(list(sharing.values()), settings).features(threads, turn), strict=True
        )
    return {name: found[name] for name in masks}


def _by_pyradiomics(scan: Scan, mask: Mask, settings: RadiomicsSettings) -> dict[str, float]:
    from lungfeat.features.radiomics.reference import pyradiomics_features

    return pyradiomics_features(fill_outside(scan, mask.labels, settings["fillOutside"]), mask, settings)


@cache
def _warn_of_floats() -> None:
    """Once for a cohort, whose files are all alike."""
    logger.warning(
        "A scan holds whole Hounsfield units in a floating-point file. It is resampled as integers, so that its "
        "features equal those of the same scan as DICOM. PyRadiomics keeps the fractions for such a file, and its "
        "values will differ. To compare the two, give PyRadiomics the scan as 16-bit integers."
    )


@contextmanager
def _naming(region: str) -> Iterator[None]:
    try:
        yield
    except MaskError as error:
        if not region:
            raise
        raise MaskError(f"Region {region}: {error.message}") from error


def _load_settings(params: str | os.PathLike | Mapping[str, Any] | None) -> RadiomicsSettings:
    settings = RadiomicsSettings.load(params)
    given: Any = read_params(Path(params)) if isinstance(params, str | os.PathLike) else params
    if given and "label" in (given.get("setting") or {}):
        logger.warning("The parameter `label` is ignored here: features use the whole mask that is passed.")
    return settings
