"""A run's report: the cohort at a glance, a table of its cases, and their pictures, worst mask first."""

import base64
import io
from collections import Counter
from typing import TYPE_CHECKING, Any

import pandas as pd
from PIL import Image

from lungfeat.atomic import atomic_file
from lungfeat.cohort.folder import STABILITY_FIGURE
from lungfeat.cohort.preview import LARGE_PANEL, MIME
from lungfeat.cohort.run import Run
from lungfeat.report.cases import MEANINGS, Summary, described_flags, measure_text, summaries
from lungfeat.report.page import figure_bytes, plot_style, write_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PICTURE_BYTES = 12_000_000  # a third more in the page; the cases left without are the soundest


def write_run_report(run: Run) -> None:
    """Write `report.html` into the run folder."""
    cases = summaries(run)
    done = [case for case in cases if case.state != "failed"]
    regions = Counter(case.facts.get("Region") for case in done)
    main_region = max(regions, key=regions.__getitem__, default=None)  # a histogram must not mix regions
    measures = pd.DataFrame([case.headline for case in done if case.facts.get("Region") == main_region])
    write_page(
        run.path / "report.html",
        "run.html",
        untrained_encoder=run.untrained_encoder,
        cases=cases,
        done=len(done),
        left_out=int((~run.cases["usable"]).sum()) - (len(cases) - len(done)),
        measures=list(dict.fromkeys(title for case in done for title in case.headline)),
        measure_text=measure_text,
        regions=len(regions) > 1,
        main_region=main_region,
        schemes={case.scheme for case in done},
        cards=_cards(run, done),
        panel=LARGE_PANEL,
        flags=_flag_counts(done),
        protocols=_protocols(done),
        mixed=run.mixed_acquisitions(),
        stability=_stability(run),
        histograms=_histograms(measures) if len(measures) > 1 and len(measures.columns) else None,
    )


def _stability(run: Run) -> "Figure | None":
    """The figure is also saved beside the table."""
    if (table := run.stability()) is None:
        return None
    from lungfeat.report.stability import stability_figure

    figure = stability_figure(table)
    with atomic_file(run.path / STABILITY_FIGURE) as scratch:
        scratch.write_bytes(figure_bytes(figure, "png"))
    return figure


def _cards(run: Run, cases: list[Summary]) -> dict[str, dict[str, Any]]:
    """The picture and the flags of each case, for as long as the page stays light."""
    cards, room = {}, MOST_PICTURE_BYTES
    for case in cases:
        if not (picture := run.preview(case.id)):
            continue
        if (room := room - len(picture)) < 0:
            break
        cards[case.id] = {
            "source": f"data:{MIME};base64,{base64.b64encode(picture).decode()}",
            "size": Image.open(io.BytesIO(picture)).size,
            "flags": described_flags(run, case),
        }
    return cards


def _flag_counts(cases: list[Summary]) -> pd.DataFrame:
    counts = Counter(flag for case in cases for flag in case.flags)
    rows = [(flag, count, MEANINGS.get(flag, "")) for flag, count in counts.most_common()]
    return pd.DataFrame(rows, columns=["Flag", "Cases", "What to look for"])


def _protocols(cases: list[Summary]) -> pd.DataFrame:
    table = pd.DataFrame(
        [case.facts for case in cases], columns=["Scanner", "Kernel", "Slices"], dtype=object
    )
    return table.where(table.notna(), "not recorded").value_counts().rename("Cases").reset_index()


@plot_style()
def _histograms(measures: pd.DataFrame) -> dict[str, "Figure"]:
    """A figure for each measure, so that they can wrap on a narrow screen."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figures = {}
    for title, values in measures.items():
        figures[str(title)] = figure = Figure(figsize=(2.5, 1.8))
        axes = figure.subplots()
        axes.hist(values.dropna().astype(float), bins=min(30, 5 + len(values) // 4))
        axes.set(xlabel=title, ylabel="Cases")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figures
