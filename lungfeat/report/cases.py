"""A run's cases in words, as its report and the viewer both show them."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lungfeat.cohort.preview import REVIEW_SEVERITY
from lungfeat.cohort.run import Run
from lungfeat.segmenter.flags import CHECKS, Flag

MEANINGS = {name: check.meaning for name, check in CHECKS.items()} | {
    "air_calibration": "Air does not read -1000 HU, which shifts every density measure. Use the corrected ones.",
    "gantry_tilt": "The gantry was tilted, and the slices were shifted to correct it.",
    "interpolated_slices": "Missing slices were interpolated, which smooths texture.",
    "lossy_compression": "The scan was stored with lossy compression, which changes texture.",
    "spaced_slices": "The slices are thin and far apart, so volume is an estimate and 3-D texture means little.",
    "modified_hu": "The values are not true HU: a virtual non-contrast image, a material map or DirectDensity.",
    "clipped_bone": "High values were clipped, which alters vessels, calcium and bone.",
}
HEADLINE = {
    "volume_ml": "Volume, mL",
    "mean_hu": "Mean, HU",
    "laa950_pct": "LAA-950, %",
    "perc15_hu": "Perc15, HU",
}
MASK_SOURCES = {"network": "the network's", "user": "yours", "edited": "edited"}


@dataclass(frozen=True)
class Summary:
    """One case. Its `state` is "failed", "unusable", "review" or "ok", whatever was decided about it."""

    id: str
    state: str
    severity: float
    flags: list[str]
    message: str  # why it failed
    decision: str
    note: str
    scheme: str
    facts: dict[str, str]  # about the scan and the mask, by title
    measures: dict[str, float]  # by column of the density table

    @property
    def headline(self) -> dict[str, float]:
        """The main measures of the whole mask, by title."""
        return {
            title: self.measures[column]
            for name, title in HEADLINE.items()
            for column in (f"region_{name}", f"lungs_{name}")
            if column in self.measures
        }


def summaries(run: Run, only: str | None = None) -> list[Summary]:
    """The run's cases as they are now: the failed ones, then the others from the worst mask to the best."""
    cases = run.cases.assign(note=run.decisions()["note"])
    cases = cases if only is None else cases.loc[[only]]
    cases = cases.sort_values("severity", ascending=False, kind="stable", na_position="first")
    density = run.block("density")
    density = pd.DataFrame() if density is None else density
    measures = density.reindex(cases.index).to_numpy(float).tolist()
    return [
        _summary(str(case_id), row, dict(zip(density.columns.tolist(), values, strict=True)))
        for (case_id, row), values in zip(cases.to_dict("index").items(), measures, strict=True)
    ]


def described_flags(run: Run, case: Summary) -> list[Flag]:
    """The case's flags, worst first. Those that were stored by name alone get their general meaning."""
    if not case.flags:
        return []
    found = {finding["name"]: Flag(**finding) for finding in run.findings(case.id)}
    named = [Flag(name, MEANINGS.get(name, ""), 0, "") for name in case.flags if name not in found]
    return [*found.values(), *named]


def measure_text(value: float, title: str = "") -> str:
    """Whole millilitres and Hounsfield units, tenths of a percent, and else three significant digits."""
    if title.endswith("%"):
        return f"{value:.1f}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _summary(case_id: str, row: dict[Any, Any], measures: dict[str, float]) -> Summary:
    facts = {
        "Region": row["region"],
        "Mask": MASK_SOURCES.get(row["mask_source"], ""),
        "Scanner": f"{row['manufacturer']} {row['scanner']}".strip(),
        "Kernel": row["kernel"],
        "Slices": _slices(row),
        "Left out": "" if row["chosen"] else "not chosen in the manifest",
    }
    return Summary(
        case_id,
        _state(row),
        row["severity"],
        [flag for flag in row["flags"].split(";") if flag],
        row["message"] if row["status"] != "ok" else "",
        row["decision"],
        row["note"],
        row["mask_scheme"],
        {title: text for title, text in facts.items() if text},
        {name: value for name, value in measures.items() if not math.isnan(value)},
    )


def _state(row: dict[Any, Any]) -> str:
    if row["status"] != "ok":
        return "failed"
    if not row["passed_checks"]:
        return "unusable"
    return "review" if row["severity"] >= REVIEW_SEVERITY else "ok"


def _slices(row: dict[Any, Any]) -> str:
    """The thickness where the file states it, else the step."""
    if pd.notna(row["thickness_mm"]):
        return f"{round(row['thickness_mm'], 2):g} mm thick"
    return f"{round(row['step_mm'], 2):g} mm apart" if pd.notna(row["step_mm"]) else ""
