"""The methods of the CT features, from the run's own settings and cases."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.report.sections import Table
from lungfeat.tables.dataset import Dataset

SEGMENTERS = {
    "resunet": "lungfeat's 2-D residual U-Net",
    "R231": "lungmask's U-Net R231",
    "R231CovidWeb": "lungmask's U-Net R231CovidWeb",
    "LTRCLobes": "lungmask's U-Net LTRCLobes",
    "LTRCLobes_R231": "lungmask's U-Nets LTRCLobes and R231",
}
ENCODERS = {
    "med3d": "Med3D's 3-D ResNet10, pretrained on 3DSeg-8",
    "med3d-23": "Med3D's 3-D ResNet10, pretrained on 23 datasets",
    "untrained": "a 3-D ResNet10 with random, untrained weights",
}
IMAGE_TYPES = {
    "Original": "the original image",
    "Square": "its square",
    "SquareRoot": "its square root",
    "Logarithm": "its logarithm",
    "Exponential": "its exponential",
    "Gradient": "its gradient",
}
FAMILIES = {"shape": "shape", "firstorder": "first-order"}


def extraction_methods(settings: Mapping[str, Any], dataset: Dataset) -> str:
    """Only the blocks that the model uses are described."""
    sentences = [] if dataset.cases is None else _masks(settings["segmenter"], dataset.cases)
    if settings.get("match_kernel"):
        sentences.append(
            "Each scan was smoothed within its slices to one reference kernel, by a filter estimated from the power "
            "spectrum of its own tissues outside the lungs."
        )
    describe = {"radiomics": _radiomics, "cnn": _encoder, "density": _density}
    for block, columns in dataset.schema.run_columns.items():
        sentences += describe[block](settings["blocks"][block], len(columns))
        if block == "radiomics" and settings.get("regions"):
            sentences.append(
                f"They describe the whole lungs, and their {enumeration(list(settings['regions']))}."
            )
        if block == "density" and any("_corrected_" in name for name in columns):
            sentences.append(
                "Corrected ones came from a line through each scan's own readings of air and soft tissue."
            )
    return " ".join(sentences)


def settings_table(settings: Mapping[str, Any], dataset: Dataset) -> Table:
    used = {block: settings["blocks"][block] for block in dataset.schema.run_columns}
    rows = [
        (name, ", ".join(map(str, value)) or "all" if isinstance(value, list) else str(value))
        for name, value in _flattened({**settings, "blocks": None, **used}, "")
        if value is not None and not name.endswith(".file") and (value != [] or "featureClass" in name)
    ]
    return Table(
        "extraction", pd.DataFrame(rows, columns=["Setting", "Value"]), "How the CT features were extracted."
    )


def enumeration(items: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _flattened(settings: Mapping[str, Any], prefix: str) -> list[tuple[str, Any]]:
    rows = []
    for key, value in settings.items():
        if not isinstance(value, Mapping):
            rows.append((prefix + key, value))
        elif value:
            rows += _flattened(value, f"{prefix}{key}.")
        elif prefix.endswith("imageType."):
            rows.append((prefix + key, "used"))
    return rows


def _masks(segmenter: Mapping[str, str], cases: pd.DataFrame) -> list[str]:
    sources, sentences = cases[~cases.index.duplicated()]["mask_source"].value_counts(), []
    if count := sources.get("network", 0):
        network = SEGMENTERS.get(segmenter["name"], "a U-Net with the study's own weights")
        sentences.append(f"{count:,} masks were made by {network} (SHA-256 {segmenter['sha256'][:12]}).")
    if count := sources.get("user", 0):
        sentences.append(f"{count:,} masks were supplied with the scans.")
    if count := sources.get("edited", 0):
        sentences.append(f"{count:,} masks were corrected by hand.")
    if regions := sorted(set(cases.get("region", ())) - {""}):
        more = [f"{len(regions) - 8} more"] if len(regions) > 8 else []
        sentences.append(f"The regions measured were {enumeration([*regions[:8], *more])}.")
    return sentences


def _radiomics(stored: Mapping[str, Any], count: int) -> list[str]:
    settings = RadiomicsSettings(**stored)
    engine = "PyRadiomics" if settings.engine == "pyradiomics" else "lungfeat, to PyRadiomics's definitions"
    families = enumeration(
        [FAMILIES.get(family, family.upper()) for family in settings.params["featureClass"]]
    )
    images = [
        _image(kind, settings.params["setting"] | own, settings)
        for kind, own in settings.params["imageType"].items()
    ]
    plane = "slice by slice" if settings.params["setting"].get("force2D") else "in 3-D"
    return [
        f"{count:,} radiomics features ({families}) were computed {plane} by {engine}, on {enumeration(images)}.",
        *_preprocessing(settings),
        f"Values were discretised {_bins(settings.params['setting'], settings)}.",
    ]


def _image(kind: str, own: Mapping[str, Any], settings: RadiomicsSettings) -> str:
    if kind == "Wavelet":
        name = f"the {own.get('wavelet', settings['wavelet'])} wavelet bands"
    elif kind == "LoG":
        name = f"Laplacians of Gaussian (sigma {', '.join(f'{sigma:g}' for sigma in own['sigma'])} mm)"
    else:
        name = IMAGE_TYPES.get(kind, f"the {kind} image")
    bins = _bins(own, settings)
    return name if bins == _bins(settings.params["setting"], settings) else f"{name} (discretised {bins})"


def _bins(own: Mapping[str, Any], settings: RadiomicsSettings) -> str:
    if count := own.get("binCount"):
        return f"into {count} bins"
    return f"with a bin width of {own.get('binWidth', settings['binWidth']):g}"


def _preprocessing(settings: RadiomicsSettings) -> list[str]:
    sentences = ["Scans were not resampled."]
    if spacing := settings["resampledPixelSpacing"]:
        sizes = " × ".join(f"{size:g}" if size else "unchanged" for size in spacing)
        sentences = [
            f"Scans were resampled to {sizes} mm ({settings['interpolator'].removeprefix('sitk')} interpolation)."
        ]
    if settings["normalize"]:
        sentences.append(f"Intensities were standardised, and multiplied by {settings['normalizeScale']:g}.")
    if limits := settings["resegmentRange"]:
        span = " to ".join(f"{limit:g}" for limit in limits)
        sentences.append(f"Masks were resegmented by intensity ({settings['resegmentMode']}, {span}).")
    if settings["fillOutside"] is not None:
        sentences.append(f"Before filtering, all outside the mask was set to {settings['fillOutside']:g} HU.")
    return sentences


def _encoder(settings: Mapping[str, Any], count: int) -> list[str]:
    own = f"a 3-D ResNet10 with the study's own weights (SHA-256 {settings['sha256'][:12]})"
    return [
        f"{count:,} deep features came from {ENCODERS.get(settings['name'], own)}. The mask's box was standardised, "
        f"resized to {' × '.join(map(str, settings['box']))} voxels and filled with noise outside the mask, and the "
        "network's 512 maps were averaged over thirds of each axis."
    ]


def _density(settings: Mapping[str, Any], count: int) -> list[str]:
    return [f"{count:,} measures of volume and density were taken from the Hounsfield units within the mask."]
