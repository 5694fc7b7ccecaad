"""The recipe of a command: what its options say, else what the run was made with, else the defaults."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lungfeat.cohort.recipe import BLOCKS, Recipe
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.features.density_names import checked_thresholds
from lungfeat.features.encoder.identity import (
    NOISE,
    PAPER_BOX,
    PUBLISHED,
    UNTRAINED,
    describe_encoder,
    parse_box,
)
from lungfeat.features.radiomics.settings import DEFAULT_PARAMS, RadiomicsSettings, read_params
from lungfeat.io.roi import LUNGS, check
from lungfeat.options.extraction import FeatureOptions
from lungfeat.segmenter.models import describe_segmenter

logger = logging.getLogger(__name__)

REGIONS = (LUNGS, "sides", "lobes", "zones")


def make_recipe(options: FeatureOptions, earlier: Recipe | None) -> Recipe:
    """The recipe has only the blocks that this command works on."""
    kept = earlier.blocks if earlier else {}
    blocks: dict[str, dict[str, Any]] = {name: {} for name in parse_blocks(options.features, kept or BLOCKS)}
    params = _params(options.params)
    if "radiomics" in blocks:
        blocks["radiomics"] = _radiomics(params, options, kept.get("radiomics"))
    elif params is not None or options.fill_outside is not None:
        raise LungfeatError("--params and --fill-outside concern radiomics. Add radiomics to --features.")
    if "cnn" in blocks:
        blocks["cnn"] = encoder_settings(options.encoder, options.encoder_box, kept.get("cnn"))
    elif options.encoder or options.encoder_box:
        logger.warning("--encoder and --encoder-box have no effect, since cnn is not among the --features.")
    if "density" in blocks:
        blocks["density"] = (
            {"laa": checked_thresholds(options.laa)} if options.laa else kept.get("density", {})
        )
    elif options.laa:
        raise LungfeatError("--laa concerns densitometry. Add density to --features.")
    if earlier and options.segmenter is None:
        segmenter = earlier.segmenter
    else:
        segmenter = dict(zip(("name", "sha256"), describe_segmenter(options.segmenter), strict=True))
    label, channel = (earlier.label, earlier.channel) if earlier and params is None else _label(params)
    regions = earlier.regions if earlier and options.regions is None else _regions(options.regions, blocks)
    matched = earlier.match_kernel if earlier and options.match_kernel is None else bool(options.match_kernel)
    return Recipe(segmenter, _rois(options.roi, earlier), blocks, label, channel, regions, matched)


def encoder_settings(
    encoder: str | os.PathLike[str] | None, box: str | Sequence[int] | None, kept: dict[str, Any] | None
) -> dict[str, Any]:
    size = list(parse_box(box or (kept["box"] if kept else PAPER_BOX)))
    if encoder is None and kept:
        is_lost = not Path(kept["file"]).is_file() and kept["name"] in (*PUBLISHED, UNTRAINED)
        return kept | {"box": size, "file": kept["name"] if is_lost else kept["file"]}
    encoder = encoder or PUBLISHED[0]
    name, sha256 = describe_encoder(encoder)
    file = name if encoder == name and not Path(name).is_file() else str(Path(encoder).absolute())
    return {"name": name, "file": file, "sha256": sha256, "box": size, "noise": NOISE}


def check_libraries(recipe: Recipe) -> None:
    """Try the weights and the engine that a recipe names, before any case is spent on them."""
    if (cnn := recipe.blocks.get("cnn")) and not recipe.untrained_encoder:
        from lungfeat.features.encoder.network import load_network

        if cnn["file"] not in PUBLISHED and not Path(cnn["file"]).is_file():
            raise WeightsError(f"The encoder is no longer at {cnn['file']}. Pass that file with --encoder.")
        load_network(cnn["file"])
    if recipe.blocks.get("radiomics", {}).get("engine") == "pyradiomics":
        from lungfeat.features.radiomics.reference import pyradiomics_extractor

        pyradiomics_extractor(RadiomicsSettings(**recipe.blocks["radiomics"]))


def parse_blocks(features: str | Iterable[str] | None, default: Iterable[str]) -> list[str]:
    return _some_of(BLOCKS, default if features is None else features, "--features")


def _some_of(known: Sequence[str], given: str | Iterable[str], option: str) -> list[str]:
    names = {name.strip().lower() for name in (given.split(",") if isinstance(given, str) else given)}
    if not names or not names <= set(known):
        raise LungfeatError(f"{option} is {given!r}, but must be one or more of {','.join(known)}.")
    return [name for name in known if name in names]


def _regions(given: str | Iterable[str] | None, blocks: Iterable[str]) -> tuple[str, ...]:
    """The whole lungs are always measured."""
    if given is None:
        return ()
    if "radiomics" not in blocks:
        raise LungfeatError("--regions concerns radiomics. Add radiomics to --features.")
    return tuple(name for name in _some_of(REGIONS, given, "--regions") if name != LUNGS)


def _params(params: str | os.PathLike[str] | Mapping[str, Any] | None) -> Any:
    if params is None or isinstance(params, Mapping):
        return params
    return DEFAULT_PARAMS if params == "default" else read_params(Path(params)) or {}


def _radiomics(params: Any, options: FeatureOptions, kept: dict[str, Any] | None) -> dict[str, Any]:
    engine = options.radiomics_engine or (kept["engine"] if kept else "native")
    fill = options.fill_outside
    if kept and params is None and fill is None and engine == kept["engine"]:
        return kept
    if kept and fill is None and params is not DEFAULT_PARAMS and "fillOutside" not in _setting(params):
        fill = kept["params"]["setting"].get("fillOutside")
    return asdict(RadiomicsSettings.load(kept["params"] if kept and params is None else params, engine, fill))


def _setting(params: Any) -> Mapping[str, Any]:
    """The `setting` section. One of another form is refused where the settings are loaded."""
    setting = params.get("setting") if isinstance(params, Mapping) else None
    return setting if isinstance(setting, Mapping) else {}


def _label(params: Any) -> tuple[int | None, int | None]:
    label, channel = map(_setting(params).get, ("label", "label_channel"))
    for key, value, least in (("label", label, 1), ("label_channel", channel, 0)):
        if value is not None and (type(value) is not int or value < least):
            raise LungfeatError(
                f"In the radiomics parameters, {key} is {value!r}, but must be a whole number from {least}."
            )
    return label, channel or None


def _rois(given: Any, earlier: Recipe | None) -> tuple[str, ...]:
    rois = tuple(dict.fromkeys(str(roi).strip() for roi in given))
    for roi in rois:
        check(roi)
    if not rois and earlier:
        return earlier.roi
    return () if rois == (LUNGS,) else rois
