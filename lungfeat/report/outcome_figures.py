"""Figures of held-out predictions of a measurement and of survival."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lungfeat.evaluation.outcome_curves import Agreement, RiskGroups
from lungfeat.report.curves import GUIDE, short
from lungfeat.report.page import COLOURS, plot_style

MOST_VECTOR_POINTS = 1000  # more are drawn as one picture


@plot_style()
def agreement_figure(found: Agreement, title: str) -> Figure:
    figure = Figure((9.6, 4.3))
    left, right = figure.subplots(1, 2)
    many = len(found.observed) > MOST_VECTOR_POINTS
    dots = {"ms": 2 if many else 3.5, "alpha": 0.25 if many else 0.6, "mew": 0, "rasterized": many}
    left.plot(found.predicted, found.observed, "o", **dots)
    left.axline((found.observed.mean(),) * 2, slope=1, **GUIDE | {"color": "0.2"})
    left.set(xlabel=f"Predicted {short(title)}", ylabel=f"Observed {short(title)}")
    right.plot((found.predicted + found.observed) / 2, found.predicted - found.observed, "o", **dots)
    right.axhline(found.bias, color=COLOURS[1], linewidth=1.2, label="Mean difference")
    right.axhline(found.low, color=COLOURS[1], linewidth=1, linestyle="--", label="Limits of agreement")
    right.axhline(found.high, color=COLOURS[1], linewidth=1, linestyle="--")
    right.set(xlabel="Mean of predicted and observed", ylabel="Predicted minus observed")
    right.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure


@plot_style()
def kaplan_meier_figure(groups: RiskGroups, time: str) -> Figure:
    figure = Figure((7, 5.2))
    axes, below = figure.subplots(2, 1, sharex=True, height_ratios=(5, 1))
    end = max(times[-1] for times in groups.times.values())
    ticks = np.array([tick for tick in MaxNLocator(7).tick_values(0, end) if 0 <= tick <= end])
    at_risk = groups.at_risk(ticks)
    for row, (name, curve) in enumerate(groups.curves.items()):
        colour = COLOURS[(0, 4, 1)[row]]
        axes.step(curve["time"], curve["survival"], where="post", color=colour, label=f"{name} risk")
        axes.fill_between(
            curve["time"], curve["low"], curve["high"], step="post", color=colour, alpha=0.13, lw=0
        )
        for tick, count in at_risk.loc[name].items():
            below.text(tick, row, f"{count:,}", ha="center", va="center")
    axes.set(xlabel=short(time), ylabel="Share free of the event", xticks=ticks, ylim=(0, 1.01))
    axes.tick_params(labelbottom=True)
    axes.legend(loc="upper right")
    below.set_yticks(range(len(at_risk)), list(at_risk.index))
    below.set_title("Number at risk", loc="left")
    below.set_ylim(len(at_risk) - 0.5, -0.5)
    below.tick_params(length=0, labelbottom=False)
    below.spines[:].set_visible(False)
    return figure


@plot_style()
def risk_calibration_figure(bins: Mapping[float, pd.DataFrame], time: str) -> Figure:
    figure = Figure((5, 4.6))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], **GUIDE)
    for horizon, points in bins.items():
        errors = np.abs([points["observed"] - points["low"], points["high"] - points["observed"]])
        axes.errorbar(
            points["predicted"],
            points["observed"],
            errors,
            marker="o",
            ms=4,
            elinewidth=0.7,
            label=f"{horizon:g}",
        )
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted risk", ylabel="Observed risk (Kaplan-Meier)")
    axes.legend(loc="upper left", title=short(time, 30))
    return figure
