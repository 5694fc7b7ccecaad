"""From a scan and a mask to radiomics features."""

import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lungfeat.features.radiomics.backend import Backend, NumbaBackend
from lungfeat.features.radiomics.firstorder import find_bins, first_order_features
from lungfeat.features.radiomics.images import image_values
from lungfeat.features.radiomics.preprocess import Prepared, fill_outside, prepare
from lungfeat.features.radiomics.settings import ImageSettings, RadiomicsSettings, read_params
from lungfeat.features.radiomics.shape import shape_features
from lungfeat.features.radiomics.textures import TEXTURES, texture_features
from lungfeat.machine import cores
from lungfeat.scan import Mask, Scan

if TYPE_CHECKING:
    from lungfeat.device import Turn

logger = logging.getLogger(__name__)

MAX_THREADS = 5  # each holds one filtered image
VOXELS_PER_THREAD = 20_000  # below this, threads only wait for each other


def radiomics_features(
    scan: Scan,
    mask: Mask,
    params: RadiomicsSettings | str | os.PathLike | Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
    turn: "Turn | None" = None,
) -> dict[str, float]:
    """PyRadiomics's features of the mask's non-zero voxels, under its names.

    Parameters
    ----------
    params
        A PyRadiomics parameter file, or its contents. The default gives the paper's 1,316 features.
    threads
        How many filtered images are worked on at once. The default is one per core, up to five.
    turn
        For a batch whose scans share a GPU, on which the work is then done.
    """
    settings = params if isinstance(params, RadiomicsSettings) else _load_settings(params)
    mask.require_on(scan)
    filled = fill_outside(scan, mask.labels, settings["fillOutside"])
    if settings.engine == "pyradiomics":
        from lungfeat.features.radiomics.reference import pyradiomics_features

        return pyradiomics_features(filled, mask, settings)
    prepared = prepare(filled, mask.labels, settings)
    backend: Backend = NumbaBackend(prepared.image, prepared.region)
    threads = min(threads or cores(), MAX_THREADS, 1 + prepared.region.size // VOXELS_PER_THREAD)
    if turn:
        from lungfeat.features.radiomics.torch_backend import TorchBackend

        with turn() as hu:
            image = hu if prepared.image is scan.hu else prepared.image
            return _measure(TorchBackend(image, prepared.region, hu.device), prepared, settings, 1)
    return _measure(backend, prepared, settings, threads)


def _load_settings(params: str | os.PathLike | Mapping[str, Any] | None) -> RadiomicsSettings:
    given: Any = read_params(Path(params)) if isinstance(params, str | os.PathLike) else params
    settings = RadiomicsSettings.load(given)
    if given and "label" in (given.get("setting") or {}):
        logger.warning("The parameter `label` is ignored here: features use the whole mask that is passed.")
    return settings


def _measure(
    backend: Backend, prepared: Prepared, settings: RadiomicsSettings, threads: int
) -> dict[str, float]:
    wanted = {family: names for family, names in settings.features.items() if family != "shape"}
    tasks = [
        partial(_image_features, backend, image, prepared.spacing_zyx_mm, wanted)
        for image in settings.images()
        if wanted
    ]
    if "shape" in settings.features:
        tasks.insert(0, partial(_outline_features, prepared, settings.features["shape"]))
    # The formulas' matrices are too small for threads, which would also change their last digits.
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        # The slow LoG images come last by default, so starting from the end keeps all threads busy.
        parts = list((pool.map if threads > 1 else map)(lambda task: task(), tasks[::-1]))
    return {name: float(value) for part in parts[::-1] for name, value in part.items()}


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _outline_features(prepared: Prepared, names: tuple[str, ...]) -> dict[str, float]:
    found = shape_features(prepared.outline, prepared.spacing_zyx_mm)
    return {f"original_shape_{name}": found[name] for name in names}


def _image_features(
    backend: Backend, image: ImageSettings, spacing_zyx_mm: NDArray, wanted: dict[str, tuple[str, ...]]
) -> dict[str, float]:
    values = image_values(backend, image, spacing_zyx_mm)
    ordered = backend.sort(values)
    bins = find_bins(backend, ordered, image)
    found = {"firstorder": first_order_features(backend, ordered, bins, image.shift, spacing_zyx_mm.prod())}
    del ordered
    if families := [family for family in TEXTURES if family in wanted]:
        counts = backend.count(values, bins)
        found |= {family: texture_features(family, counts, bins, backend.region) for family in families}
    return {
        f"{image.name}_{family}_{name}": found[family][name]
        for family, names in wanted.items()
        for name in names
    }
