"""Whether a cohort's scans were made so differently that features move with it, and what to do then."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lungfeat.tables.names import listing

# The ratios from which many features differ by more than a tenth.
NAMED_KERNELS, ANY_KERNELS, THICKNESSES, PIXELS, STEPS = 1.15, 1.7, 1.5, 1.3, 1.5
OUTLYING_SHARE = 0.05  # so few scans at either end do not make a cohort mixed


def mixed_acquisitions(cases: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """A finding, with its remedy, for each way in which the scans differ that the settings do not make up for.

    Parameters
    ----------
    cases
        Rows of a run's cases.csv.
    settings
        The run's, as run.json has them.

    Examples
    --------
    >>> mixed_acquisitions(pd.DataFrame({"thickness_mm": [1, 5]}), {"blocks": {}})[0][:43]
    'Slices are from 1 to 5 mm thick, which move'
    """
    found = [] if settings.get("match_kernel") else _kernels(cases)
    if span := _span(_numbers(cases, "thickness_mm").fillna(_numbers(cases, "step_mm")), THICKNESSES):
        found.append(
            f"Slices are from {span} mm thick, which moves density and texture, and resampling does not undo that. "
            "Choose series of one thickness, or train with --combat."
        )
    radiomics = settings["blocks"].get("radiomics")
    if radiomics and not radiomics["params"]["setting"].get("resampledPixelSpacing"):
        limits = {"pixel_mm": (PIXELS, "wide"), "step_mm": (STEPS, "apart")}
        spans = {word: _span(_numbers(cases, name), limit) for name, (limit, word) in limits.items()}
        if sizes := " and ".join(f"{span} mm {word}" for word, span in spans.items() if span):
            found.append(
                f"Voxels are {sizes}, which moves most texture features. "
                "Resample them: set resampledPixelSpacing in a file for --params."
            )
    return found


def _kernels(cases: pd.DataFrame) -> list[str]:
    """Names alone say little, since makers have their own for like kernels. They count where nothing is measured."""
    sharpness = _numbers(cases, "sharpness")
    names = cases.reindex(columns=["kernel"])["kernel"].replace("", np.nan)
    typical = sharpness.groupby(names.to_numpy()).median()
    of_kernel = names.map(typical).astype(float)
    if span := _span(of_kernel, NAMED_KERNELS) or _span(sharpness, ANY_KERNELS):
        evidence = f"The scans' sharpness ranges from {span}"
    elif len(typical) > 1 and typical.isna().any():
        evidence = "The scans have different kernels"
    else:
        return []
    which = f" ({listing(typical.index)})" if len(typical) > 1 else ""
    return [
        f"{evidence}{which}, which moves emphysema scores and most texture features. Extract with --match-kernel."
    ]


def _span(values: pd.Series, ratio: float) -> str:
    """Such as "1 to 5", if the values are that far apart."""
    ordered = np.sort(values.dropna().to_numpy())
    ends = int(OUTLYING_SHARE * len(ordered))
    if len(ordered) < 2 or ordered[-1 - ends] < ratio * ordered[ends]:
        return ""
    return f"{ordered[0]:.3g} to {ordered[-1]:.3g}"


def _numbers(cases: pd.DataFrame, column: str) -> pd.Series:
    return pd.to_numeric(cases.reindex(columns=[column])[column], errors="coerce").astype(float)
