"""Figures of held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lungfeat.evaluation import curves
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.metrics import scored_classes
from lungfeat.report.page import COLOURS, plot_style

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "linestyle": ":"}
DASHES = ("-", "--", "-.")


def short(name: str, width: int = 48) -> str:
    """A label that fits a figure. matplotlib hides a legend entry that starts with an underscore."""
    name = " ".join(name.split()).lstrip("_")
    return name if len(name) <= width else f"{name[: width // 2 - 1]}…{name[-(width // 2) :]}"


@plot_style()
def roc_figure(models: Mapping[str, Scored]) -> Figure:
    figure = Figure((5, 5))
    draw_roc(figure.subplots(), models)
    return figure


@plot_style()
def discrimination_figure(models: Mapping[str, Scored]) -> Figure:
    figure = Figure((9.6, 4.6))
    left, right = figure.subplots(1, 2)
    draw_roc(left, models)
    _draw_pr(right, models)
    return figure


def draw_roc(axes: Axes, models: Mapping[str, Scored]) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    for index, (name, scored) in enumerate(models.items()):
        label = f"{short(name, 36)} ({scored.score('auc'):.3f})"
        axes.plot(
            np.append(0, curves.GRID), np.append(0, curves.roc_curve(scored)), label=label, **_line(index)
        )
    _unit_square(axes, "1 − specificity", "Sensitivity")
    axes.legend(loc="lower right")


def _draw_pr(axes: Axes, models: Mapping[str, Scored]) -> None:
    for index, (name, scored) in enumerate(models.items()):
        label = f"{short(name, 36)} ({scored.score('pr_auc'):.3f})"
        axes.plot(curves.GRID, curves.pr_curve(scored), label=label, **_line(index))
    chance = np.mean(
        [(scored.y[scored.pooled.rows] == code).mean() for code in scored_classes(scored.n_classes)]
    )
    axes.axhline(chance, **GUIDE)
    _unit_square(axes, "Sensitivity", "Precision")
    axes.legend(loc="lower left" if chance > 0.25 else "upper right")


@plot_style()
def usefulness_figure(scored: Scored, classes: Sequence[str]) -> Figure:
    """Calibration beside the decision curve, for each class that is set against the rest."""
    figure = Figure((9.6, 4.3))
    left, right = figure.subplots(1, 2)
    left.plot([0, 1], [0, 1], **GUIDE)
    top = 0.05
    for index, code in enumerate(scored_classes(scored.n_classes)):
        name, line = short(classes[code], 30), _line(index) | {"linewidth": 1.4}
        bins, benefit = curves.calibration_curve(scored, code), curves.decision_curve(scored, code)
        errors = [bins["observed"] - bins["low"], bins["high"] - bins["observed"]]
        left.errorbar(
            bins["predicted"], bins["observed"], errors, marker="o", ms=4, elinewidth=0.7, label=name, **line
        )
        right.plot(benefit["threshold"], benefit["model"], label=None if index else "Those at risk", **line)
        right.plot(
            benefit["threshold"],
            benefit["everyone"],
            label=None if index else "Everyone",
            **GUIDE | {"color": line["color"]},
        )
        top = max(top, benefit["model"].max(), benefit["everyone"].max())
    _unit_square(left, "Predicted probability", "Observed share")
    left.legend(loc="upper left", title="Class")
    right.axhline(0, color="0.3", linewidth=0.8, label="No one")
    right.set(xlim=(0, 1), ylim=(-0.1 * top, 1.1 * top), xlabel="Threshold probability", ylabel="Net benefit")
    right.legend(loc="best", title="Act on")
    return figure


@plot_style()
def interval_figure(rows: pd.DataFrame, label: str, guide: float) -> Figure:
    """A dot and a line for each row's estimate, low and high, named by the index."""
    figure = Figure((7.5, 0.8 + 0.27 * len(rows)))
    axes, places = figure.subplots(), np.arange(len(rows))
    axes.axvline(guide, **GUIDE)
    axes.hlines(places, rows["low"], rows["high"], color=COLOURS[0])
    axes.plot(rows["estimate"], places, "o", color=COLOURS[0])
    axes.set_yticks(places, [short(name) for name in rows.index])
    axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    return figure


def _line(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": DASHES[index // len(COLOURS) % len(DASHES)],
        "linewidth": 1.1 if index else 2.0,
        "zorder": 2 if index else 3,
    }


def _unit_square(axes: Axes, x: str, y: str) -> None:
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=x, ylabel=y)
