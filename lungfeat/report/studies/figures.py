"""The studies' figures."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray
from scipy.stats import rankdata

from lungfeat.evaluation.curves import calibration_curve
from lungfeat.evaluation.scored import Scored
from lungfeat.report.curves import GUIDE, short
from lungfeat.report.page import COLOURS, plot_style

MOST_ROWS = 25


@plot_style()
def bar_figure(
    names: Sequence[str], values: NDArray, kept: NDArray, label: str, guide: float | None = None
) -> Figure:
    """The largest values from the top down, in grey where they are not `kept`."""
    order = np.argsort(-values, kind="stable")[:MOST_ROWS]
    figure = Figure((7, 0.8 + 0.24 * len(order)))
    axes, places = figure.subplots(), np.arange(len(order))
    axes.barh(places, values[order], color=np.where(kept[order], COLOURS[0], "0.75"))
    if guide is not None:
        axes.axvline(guide, color=COLOURS[1], linestyle="--", linewidth=1)
    axes.set_yticks(places, [short(names[i]) for i in order])
    axes.set(xlabel=label, ylim=(len(order) - 0.4, -0.6))
    return figure


@plot_style()
def beeswarm_figure(names: Sequence[str], shap_values: NDArray, rows: NDArray) -> Figure:
    order = np.argsort(-np.abs(shap_values).mean(axis=0), kind="stable")[:20]
    figure = Figure((7.5, 0.9 + 0.3 * len(order)))
    axes = figure.subplots()
    axes.axvline(0, **GUIDE)
    heights = np.column_stack([place + _swarm(shap_values[:, column]) for place, column in enumerate(order)])
    ranks = rankdata(rows[:, order], axis=0)
    shades = (ranks - ranks.min(axis=0)) / np.maximum(np.ptp(ranks, axis=0), 1)
    dots = axes.scatter(
        shap_values[:, order], heights, 6, shades, cmap="coolwarm", linewidths=0, rasterized=True
    )
    figure.colorbar(dots, label="The column's value", aspect=40).set_ticks([0, 1], labels=["low", "high"])
    axes.set_yticks(np.arange(len(order)), [short(names[i]) for i in order])
    axes.set(xlabel="SHAP value (log-odds)", ylim=(len(order) - 0.4, -0.6))
    return figure


def _swarm(values: NDArray) -> NDArray:
    """Heights that pile equal values up on both sides of the line."""
    bins = np.round(60 * (values - values.min()) / (np.ptp(values) or 1))
    place = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    return 0.4 * np.ceil(place / 2) * (-1.0) ** place / max(1, np.ceil(place.max() / 2))


@plot_style()
def heat_figure(names: Sequence[str], matrix: NDArray, label: str, *, signed: bool = True) -> Figure:
    """A square matrix: of correlations if `signed`, or else on a scale of its own."""
    side = min(9.0, 2.6 + 0.4 * len(names))
    figure = Figure((side + 0.9, side))
    axes, places = figure.subplots(), np.arange(len(names))
    image = axes.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1) if signed else axes.imshow(matrix, cmap="Blues")
    figure.colorbar(image, label=label, shrink=0.7)
    size = 8 if len(names) <= 14 else 6
    for (row, column), value in np.ndenumerate(matrix) if len(names) <= 24 else ():
        dark = abs(value) > 0.6 if signed else value - matrix.min() > 0.6 * np.ptp(matrix)
        axes.text(
            column, row, f"{value:.2f}", ha="center", va="center", size=size, color="w" if dark else "k"
        )
    labels = [short(name, 28) for name in names]
    axes.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor", size=size)
    axes.set_yticks(places, labels, size=size)
    axes.spines[:].set_visible(False)
    return figure


@plot_style()
def box_figure(columns: Mapping[str, NDArray], y: NDArray, classes: Sequence[str]) -> Figure:
    """A panel for each column, under its key."""
    across = min(3, len(columns))
    down = -(-len(columns) // across)
    figure = Figure((3.2 * across, 2.9 * down))
    for place, (title, values) in enumerate(columns.items(), 1):
        axes = figure.add_subplot(down, across, place)
        samples = [values[(y == code) & ~np.isnan(values)] for code in range(len(classes))]
        axes.boxplot(
            samples, medianprops={"color": COLOURS[1]}, flierprops={"markersize": 2.5, "rasterized": True}
        )
        names = [textwrap.fill(short(name, 24), max(6, 44 // len(classes))) for name in classes]
        axes.set_xticks(np.arange(len(classes)) + 1, names, size=7.5)
        axes.set_title(title)
        if np.nanmin(values) > 0 and np.nanmax(values) > 10 * np.nanmedian(values):
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    return figure


@plot_style()
def dot_figure(frame: pd.DataFrame, label: str) -> Figure:
    """A line of dots for each row, and a colour for each column."""
    figure = Figure((7.5, 1.2 + 0.32 * len(frame)))
    axes, places = figure.subplots(), np.arange(len(frame))
    for index, (name, values) in enumerate(frame.items()):
        axes.plot(values, places, "osD^v<>"[index % 7], label=name, alpha=0.85)
    axes.set_yticks(places, list(frame.index))
    axes.grid(axis="y", color="0.92")
    axes.set(xlabel=label, ylim=(len(frame) - 0.5, -0.5), axisbelow=True)
    figure.legend(loc="outside upper center", ncols=frame.shape[1])
    return figure


@plot_style()
def calibration_figure(models: Mapping[str, Scored]) -> Figure:
    figure = Figure((5, 5))
    axes, top = figure.subplots(), 0.1
    axes.plot([0, 1], [0, 1], **GUIDE)
    for name, scored in models.items():
        bins = calibration_curve(scored, 1)
        axes.plot(
            bins["predicted"],
            bins["observed"],
            "o-",
            ms=3,
            lw=1,
            label=f"{name} ({scored.score('brier'):.3f})",
        )
        top = max(top, bins["predicted"].max(), bins["observed"].max())
    limits = (0, min(1, 1.1 * top))
    axes.set(xlim=limits, ylim=limits, xlabel="Predicted probability", ylabel="Observed share")
    axes.legend(title="Brier score", loc="upper left")
    return figure
