"""The stability of a run's features, by family."""

import pandas as pd
from matplotlib.figure import Figure

from lungfeat.report.page import COLOURS, plot_style
from lungfeat.report.sections import Plot, Section, Table
from lungfeat.tables.stability import StableFeatures

BANDS = {
    "Excellent, from 0.9": 0.9,
    "Good, from 0.75": 0.75,
    "Moderate, from 0.5": 0.5,
    "Poor or unknown": None,
}
BAND_COLOURS = (COLOURS[0], COLOURS[5], COLOURS[4], COLOURS[1])
CAPTION = "The share of each family's features by their ICC. The number of features is in brackets."


@plot_style()
def stability_figure(table: pd.DataFrame) -> Figure:
    """`table` is a run's stability.csv."""
    lowest = table["icc"].fillna(-1).groupby([table["family"], table["feature"]], sort=False).min()
    families = lowest.groupby("family")
    figure = Figure(figsize=(7, 1.3 + 0.24 * families.ngroups), layout="constrained")
    axes, start = figure.subplots(), 0.0
    names = [f"{name} ({count:,})" for name, count in families.size().items()]
    for (title, limit), colour in zip(BANDS.items(), BAND_COLOURS, strict=True):
        end = 100 * (lowest >= (limit or -1)).groupby("family").mean().to_numpy()
        axes.barh(names, end - start, left=start, color=colour, label=title)
        start = end
    axes.set(xlabel="Features, %", xlim=(0, 100), ylim=(len(names) - 0.4, -0.6))
    axes.grid(False)
    figure.legend(loc="outside upper center", ncols=4, title="ICC", frameon=False, columnspacing=1)
    return figure


def stability_section(stable: StableFeatures) -> Section:
    table = stable.table.assign(kept=stable.table["feature"].isin(stable.kept))
    families = table.drop_duplicates("feature").groupby("family")["kept"].agg(Features="size", Kept="sum")
    counts = families.assign(**{"Median ICC": table.groupby("family")["icc"].median()}).reset_index(
        names="Family"
    )
    return Section(
        "Stability of the features",
        [
            stable.methods,
            Plot("stability_by_family", stability_figure(stable.table), CAPTION),
            Table("stability", counts, "The features of each family, and those that were kept."),
        ],
    )
