"""What the density measures are called and mean, and the settings that add some. It loads no heavy library."""

import math
import re
from collections.abc import Mapping
from typing import Any

from lungfeat.errors import LungfeatError

# The first pattern that ends a column's name, with the part of the lungs before it, gives its meaning.
MEANINGS = {
    "vessel_volume_ml": "Volume of vessels and other narrow, dense structures, mL",
    "volume_ml": "Volume, mL",
    "mass_g": "Tissue mass, g",
    "mean_hu": "Mean density, HU",
    r"laa(\d+)_pct": "Share below -{} HU, %",
    "perc15_hu": "Density at percentile 15 (low in emphysema), HU",
    "perc15_adjusted_hu": "Density at percentile 15 as it would be at total lung capacity, HU",
    "haa_pct": "Share from -600 to -250 HU (fibrosis, ground glass), %",
    "sd_hu": "Standard deviation of density, HU",
    "skewness": "Skewness of density (low in fibrosis)",
    "kurtosis": "Excess kurtosis of density (low in fibrosis)",
    "laa950_upper_lower_ratio": "Share below -950 HU in the upper third, divided by that in the lower",
    "laa950_cluster_slope": "Slope D of the sizes of clusters below -950 HU (low where they have merged)",
}
# Older records have only these, and none of thirds, core or rind.
FIRST_MEASURES = re.compile(
    r"(?!.*(third|core|rind|vessel)_).*_(volume_ml|mass_g|mean_hu|laa9[15]0_pct|perc15_hu|haa_pct)"
)
ADJUSTED = "lungs_perc15_adjusted_hu"
TLC_LIMITS_L = (0.5, 15)


def density_meaning(name: str) -> str:
    """It is empty for a name that is not a density measure's.

    Examples
    --------
    >>> density_meaning("right_upper_laa950_corrected_pct")
    'Share below -950 HU, %, after air calibration: right upper'
    """
    correction = ", after air calibration" if "_corrected_" in name else ""
    for pattern, text in MEANINGS.items():
        if match := re.fullmatch(rf"(\w+?)_{pattern}", name.replace("_corrected_", "_")):
            return f"{text.format(*match.groups()[1:])}{correction}: {match[1].replace('_', ' ')}"
    return ""


def checked_thresholds(given: Any) -> list[int]:
    """Thresholds of low attenuation as negative whole numbers. The sign may be left out, as in LAA-950's name."""
    thresholds = set()
    for each in [given] if isinstance(given, str | float | int) else given:
        for text in str(each).split(","):
            if not re.fullmatch(r"[-−]?(\d{3}|10[0-2]\d)(\.0)?", text.strip()):
                raise LungfeatError(
                    f"--laa is {each!r}, but takes whole HU from -1029 to -100, such as -960."
                )
            thresholds.add(-int(float(text.strip().lstrip("-−"))))
    return sorted(thresholds)


def checked_tlc(given: float | str, subject: str) -> float:
    low, high = TLC_LIMITS_L
    try:
        litres = float(str(given).replace(",", "."))
    except ValueError:
        litres = math.nan
    if not low <= litres <= high:
        raise LungfeatError(
            f"{subject} is {given!r}, but must be a total lung capacity in litres, such as 6.2."
        )
    return litres


def adjusted_to_tlc(measures: Mapping[str, float], tlc_l: float) -> dict[str, float]:
    """The sponge model: the lungs keep their mass, so their density falls as their volume grows.

    Examples
    --------
    >>> adjusted_to_tlc({"lungs_perc15_hu": -880, "lungs_volume_ml": 4000}, 6)
    {'lungs_perc15_adjusted_hu': -920.0}
    """
    if "lungs_perc15_hu" not in measures:
        return {}
    return {
        ADJUSTED: (measures["lungs_perc15_hu"] + 1000) * measures["lungs_volume_ml"] / (1000 * tlc_l) - 1000
    }
