"""Radiomics settings, in the form of PyRadiomics's parameter files."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lungfeat.errors import LungfeatError
from lungfeat.features.radiomics.names import BANDS, BANDS_2D, FEATURES, ON_REQUEST
from lungfeat.features.radiomics.neighbourhood import NORMS, Neighbourhood

DEFAULT_PARAMS = {"imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [1.0, 2.0, 3.0, 4.0, 5.0]}}}
MAX_DISTANCE = 20
ENGINES = ("native", "pyradiomics")
IMAGE_TYPES = ("Original", "Wavelet", "LoG", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
# In the order of ITK's numbers for them, from 1.
INTERPOLATORS = (
    *(f"sitk{name}" for name in ("NearestNeighbor", "Linear", "BSpline", "Gaussian", "LabelGaussian")),
    *(f"sitk{name}WindowedSinc" for name in ("Hamming", "Cosine", "Welch", "Lanczos", "Blackman")),
)


def _number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _numbers(value: Any, lengths: range, least: float = -math.inf) -> bool:
    return type(value) is list and len(value) in lengths and all(_number(v) and v >= least for v in value)


def _distances(value: Any) -> bool:
    return _numbers(value, range(1, 65), 1) and all(type(v) is int and v <= MAX_DISTANCE for v in value)


def _wavelet(value: Any) -> bool:
    import pywt

    return value in pywt.wavelist(kind="discrete")


Rule = tuple[Callable[[Any], bool], str]
POSITIVE: Rule = (lambda value: _number(value) and value > 0, "a number above 0")
COUNT: Rule = (lambda value: type(value) is int and value > 0, "a whole number above 0")
SWITCH: Rule = (lambda value: type(value) is bool, "true or false")

# Each key's default and rule. Those in the first table may also be set for one image type.
IMAGE_KEYS: dict[str, tuple[Any, Rule]] = {
    "binWidth": (25, POSITIVE),
    "binCount": (None, COUNT),
    "voxelArrayShift": (0, (_number, "a number")),
    "sigma": (
        None,
        (lambda value: _numbers(value, range(1, 65), 0.01), "a list of sizes in mm, such as [1.0, 3.0]"),
    ),
    "wavelet": ("coif1", (_wavelet, "the name of a discrete wavelet of PyWavelets, such as coif1")),
    "gradientUseSpacing": (True, SWITCH),
}
KEYS = IMAGE_KEYS | {
    "normalize": (False, SWITCH),
    "normalizeScale": (1, POSITIVE),
    "removeOutliers": (None, POSITIVE),
    "resampledPixelSpacing": (
        None,
        (lambda value: _numbers(value, range(3, 4), 0), "three sizes in mm: [x, y, z]"),
    ),
    "interpolator": (
        "sitkBSpline",
        (lambda value: value in INTERPOLATORS, f"one of {', '.join(INTERPOLATORS)}"),
    ),
    "padDistance": (5, (lambda value: type(value) is int and value >= 0, "a whole number of voxels")),
    "preCrop": (False, SWITCH),
    "resegmentRange": (None, (lambda value: _numbers(value, range(1, 3)), "[lowest] or [lowest, highest]")),
    "resegmentMode": (
        "absolute",
        (lambda value: value in ("absolute", "relative", "sigma"), "absolute, relative or sigma"),
    ),
    "resegmentShape": (False, SWITCH),
    "minimumROIDimensions": (2, COUNT),
    "minimumROISize": (None, COUNT),
    "force2D": (False, SWITCH),
    "force2Ddimension": (
        0,
        (lambda value: type(value) is int and 0 <= value <= 2, "0, 1 or 2, for z, y or x"),
    ),
    "distances": ([1], (_distances, f"a list of whole numbers of voxels from 1 to {MAX_DISTANCE}")),
    "weightingNorm": (None, (lambda value: value in list(NORMS), f"one of {', '.join(NORMS)}")),
    "fillOutside": (None, (_number, "a value in HU, such as -1024")),  # ours, not PyRadiomics's
}
# Our engine does what PyRadiomics does with these at their defaults, and no more.
FIXED = {
    "symmetricalGLCM": True,
    "gldm_a": 0,
    "level": 1,
    "start_level": 0,
}
# These concern reading and reporting, which lungfeat does itself.
IGNORED = ("label", "label_channel", "additionalInfo", "correctMask", "geometryTolerance")


@dataclass(frozen=True)
class ImageSettings:
    """One original or filtered image."""

    name: str
    kind: str
    bin_width: float
    bin_count: int | None
    shift: float
    wavelet: str
    use_spacing: bool
    band: str = ""
    sigma_mm: float = 0.0


@dataclass(frozen=True)
class RadiomicsSettings:
    """Checked settings, without the keys that are at their default: equal settings have equal `params`."""

    params: dict[str, Any]
    engine: str = "native"

    @classmethod
    def load(
        cls,
        params: str | os.PathLike | Mapping[str, Any] | None = None,
        engine: str = "native",
        fill_outside: float | None = None,
    ) -> "RadiomicsSettings":
        """Settings from a parameter file or its contents. None gives the paper's 1,316 features."""
        if engine not in ENGINES:
            raise LungfeatError(f"Unknown radiomics engine {engine!r}. Use native or pyradiomics.")
        if isinstance(params, str | os.PathLike):
            sections = _mapping(read_params(Path(params)), "the top level")
        else:
            sections = _mapping(DEFAULT_PARAMS if params is None else params, "the top level")
        if stray := sorted(set(sections) - {"setting", "imageType", "featureClass", "voxelSetting"}):
            raise _bad(f"{stray[0]} is not a section. Put it under setting, imageType or featureClass")
        setting = _mapping(sections.get("setting"), "setting")
        if fill_outside is not None:
            setting["fillOutside"] = fill_outside
        native = engine == "native"
        setting = _check(setting, KEYS, {}, native)
        types = _mapping(sections.get("imageType"), "imageType") or {"Original": {}}
        families = _mapping(sections.get("featureClass"), "featureClass") or dict.fromkeys(FEATURES)
        checked = {
            "setting": setting,
            "imageType": {kind: _check_image(kind, own, setting, native) for kind, own in types.items()},
            "featureClass": {
                family: _check_names(family, names, native) for family, names in families.items()
            },
        }
        return cls(json.loads(json.dumps(checked)), engine)

    def __getitem__(self, key: str) -> Any:
        return self.params["setting"].get(key, KEYS[key][0])

    @cached_property
    def features(self) -> dict[str, tuple[str, ...]]:
        return {
            family: tuple(names) or FEATURES[family] for family, names in self.params["featureClass"].items()
        }

    @cached_property
    def neighbourhood(self) -> Neighbourhood:
        across = self["force2Ddimension"] if self["force2D"] else None
        return Neighbourhood(tuple(sorted(set(self["distances"]))), across, self["weightingNorm"])

    @property
    def suit_a_gpu(self) -> bool:
        return self.engine == "native" and self.neighbourhood.is_adjacent

    def _bands(self) -> dict[str, str]:
        """Each wavelet band's name, and its letters for x, y and z."""
        if (across := self.neighbourhood.across) is None:
            return {band: band for band in BANDS}
        return {band: f"{band[: 2 - across]}-{band[2 - across :]}" for band in BANDS_2D}

    def images(self) -> Iterator[ImageSettings]:
        for kind, own in self.params["imageType"].items():
            width, count, shift, sigmas, wavelet, use_spacing = (
                own.get(key, self[key]) for key in IMAGE_KEYS
            )
            common = (kind, width, count, shift, wavelet, use_spacing)
            if kind == "Wavelet":
                for name, band in self._bands().items():
                    yield ImageSettings(f"wavelet-{name}", *common, band=band)
            elif kind == "LoG":
                for sigma in sigmas:
                    yield ImageSettings(
                        f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D", *common, sigma_mm=sigma
                    )
            else:
                yield ImageSettings(kind.lower(), *common)


def read_params(path: Path) -> Any:
    """The contents of a parameter file, unchecked."""
    import yaml

    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise LungfeatError(f"The parameter file {path} cannot be read as YAML: {error}") from error


def _bad(problem: str) -> LungfeatError:
    return LungfeatError(f"In the radiomics parameters, {problem}.")


def _uncovered(what: str) -> LungfeatError:
    return _bad(
        f"{what} is not covered by the native engine. Check its spelling and place, or run the real library "
        "with --radiomics-engine pyradiomics"
    )


def _mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise _bad(f"{where} must hold `key: value` lines, not {str(value)[:40]!r}")
    return {str(key): item for key, item in (value or {}).items()}


def _check(
    given: dict[str, Any], keys: dict[str, tuple[Any, Rule]], inherited: dict[str, Any], native: bool
) -> dict[str, Any]:
    """The keys that change something."""
    kept = {}
    for key, value in sorted(given.items()):
        if key == "interpolator" and type(value) is int and 0 < value <= len(INTERPOLATORS):
            value = INTERPOLATORS[value - 1]
        value = list(value) if isinstance(value, tuple) else value
        default = inherited.get(key, KEYS[key][0] if key in KEYS else FIXED.get(key))
        if key in IGNORED or value is None or value == default:
            continue
        if key in keys:
            is_valid, expected = keys[key][1]
            if not is_valid(value):
                raise _bad(f"{key} is {value!r}, but must be {expected}")
        elif native:
            raise _uncovered(f"{key}: {value}")
        kept[key] = value
    return kept


def _check_image(kind: str, own: Any, setting: dict[str, Any], native: bool) -> dict[str, Any]:
    if native and kind not in IMAGE_TYPES:
        raise _uncovered(f"the image type {kind}")
    kept = _check(_mapping(own, kind), IMAGE_KEYS, setting, native)
    if kind == "LoG" and "sigma" not in setting | kept:
        raise _bad("LoG has no sigma. Add one, such as `LoG: {sigma: [1.0, 3.0]}`")
    return kept


def _check_names(family: str, names: Any, native: bool) -> list[str]:
    if not isinstance(names, list | tuple | None):
        raise _bad(f"{family} must be empty, for all of its features, or a list of their names")
    if native and family not in FEATURES:
        raise _uncovered(f"the feature class {family}")
    for name in names or ():
        if native and name not in FEATURES[family] + ON_REQUEST.get(family, ()):
            raise _uncovered(f"the feature {family} {name}")
    return list(names or ())
