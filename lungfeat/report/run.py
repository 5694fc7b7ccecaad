"""A run's report: the cohort at a glance, then every case, worst mask first."""

import base64
from typing import TYPE_CHECKING, Any

import pandas as pd

from lungfeat.cohort.preview import MIME, PANEL
from lungfeat.report.page import plot_style, write_page
from lungfeat.segmenter.quality import CHECKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lungfeat.cohort.run import Run

REVIEW_SEVERITY = 1.0
MOST_PICTURES = 1500  # about 30 MB of page; the cases after these are the soundest
MEANINGS = {name: check.meaning for name, check in CHECKS.items()} | {
    "gantry_tilt": "The gantry was tilted, and the slices were shifted to correct it.",
    "interpolated_slices": "Missing slices were interpolated, which smooths texture.",
    "lossy_compression": "The scan was stored with lossy compression, which changes texture.",
}
MEASURES = {
    "volume_ml": "Volume, mL",
    "mean_hu": "Mean, HU",
    "laa950_pct": "LAA-950, %",
    "perc15_hu": "Perc15, HU",
}


def write_run_report(run: "Run") -> None:
    """Write `report.html` into the run folder."""
    cases = run.cases
    done = cases[cases["status"] == "ok"].sort_values("severity", ascending=False, kind="stable")
    failed = cases[cases["status"] != "ok"]
    density = _density(run).reindex(done.index)
    cards = [
        _card(run, row, density, pictured=rank < MOST_PICTURES)
        for rank, (_, row) in enumerate(done.iterrows())
    ]
    write_page(
        run.path / "report.html",
        "run.html",
        untrained_encoder=run.untrained_encoder,
        cards=cards,
        panel=PANEL,
        schemes=set(done["mask_scheme"]),
        failures=pd.DataFrame({"Case": failed.index, "Cause": failed["message"].to_numpy()}),
        flags=_flag_counts(cards),
        protocols=_protocols(done),
        histograms=_histograms(density) if len(density) > 1 and len(density.columns) else None,
    )


def _density(run: "Run") -> pd.DataFrame:
    block = run.block("density")
    if block is None or block.empty:
        return pd.DataFrame()
    whole = "lungs" if "lungs_volume_ml" in block else "region"
    return pd.DataFrame({title: block[f"{whole}_{name}"] for name, title in MEASURES.items()})


def _card(run: "Run", case: pd.Series, density: pd.DataFrame, pictured: bool) -> dict[str, Any]:
    picture = run.preview(str(case.name)) if pictured else None
    measures = density.loc[case.name].dropna().items()
    facts = [
        title.replace(",", f" {value:.1f}" if "%" in title else f" {value:.0f}") for title, value in measures
    ]
    return {
        "id": case.name,
        "flags": {flag: MEANINGS.get(flag, "") for flag in _text(case["flags"]).split(";") if flag},
        "review": bool(pd.notna(case["severity"]) and case["severity"] >= REVIEW_SEVERITY),
        "usable": bool(case["usable"]),
        "source": {"user": "your mask", "edited": "edited mask"}.get(case["mask_source"], ""),
        "facts": [*facts, *filter(None, [_text(case["kernel"]), _slices(case)])],
        "picture": picture and f"data:{MIME};base64,{base64.b64encode(picture).decode()}",
    }


def _flag_counts(cards: list[dict[str, Any]]) -> pd.DataFrame:
    counts = pd.Series([flag for card in cards for flag in card["flags"]], dtype=str).value_counts()
    meanings = [MEANINGS.get(flag, "") for flag in counts.index]
    return pd.DataFrame({"Flag": counts.index, "Cases": counts.to_numpy(), "What to look for": meanings})


def _protocols(cases: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            f"{_text(case['manufacturer'])} {_text(case['scanner'])}".strip(),
            _text(case["kernel"]),
            _slices(case),
        )
        for _, case in cases.iterrows()
    ]
    table = pd.DataFrame(rows, columns=["Scanner", "Kernel", "Slices"]).replace("", "not recorded")
    return table.value_counts().rename("Cases").reset_index()


def _slices(case: pd.Series) -> str:
    """The thickness where the file states it, else the step."""
    if pd.notna(case["thickness_mm"]):
        return f"{round(case['thickness_mm'], 2):g} mm thick"
    return f"{round(case['step_mm'], 2):g} mm apart" if pd.notna(case["step_mm"]) else ""


def _text(value: object) -> str:
    return "" if pd.isna(value) else str(value)


@plot_style()
def _histograms(density: pd.DataFrame) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10.5, 2))
    for axes, (title, values) in zip(
        figure.subplots(1, density.shape[1], squeeze=False)[0], density.items(), strict=True
    ):
        axes.hist(values.dropna().astype(float), bins=min(30, 5 + len(values) // 4))
        axes.set(xlabel=title)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.axes[0].set_ylabel("Cases")
    return figure
