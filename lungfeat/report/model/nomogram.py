"""The section on the rad-scores and the nomogram."""

import textwrap

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.nomogram import NOMOGRAM, TOTAL, Chart, Scale
from lungfeat.evaluation.spreadsheet import round_values
from lungfeat.learn.lasso import LassoSelector
from lungfeat.report.curves import short
from lungfeat.report.model.scores import short_name, with_interval
from lungfeat.report.page import plot_style
from lungfeat.report.sections import Item, Plot, Section, Table

TITLE = "Nomogram"
REGRESSIONS = {
    "classes": "logistic",
    "ordinal": "ordered logistic",
    "continuous": "linear",
    "survival": "Cox",
}
CHARACTER = 0.0125  # the width of one, as a share of the longest scale


def nomogram_section(chart: Chart | None, experiment: Experiment) -> Section:
    if chart is None:
        reason = "columns are harmonised by batch" if experiment.batches else "classes have no order"
        return Section(TITLE, [f"There is none, since the {reason}, which one scale of points cannot show."])
    if not chart.predictors:
        return Section(TITLE, ["There is none, since the Lasso kept no column.", *_paths(chart)])
    reading = (
        "Read each predictor's points off the top scale and add them up. Find the sum on the scale of total points, "
        "and read the prediction straight below it."
    )
    items: list[Item] = [
        _introduction(chart, experiment),
        Plot("nomogram", nomogram_figure(chart), reading),
        Table(
            "nomogram", _marks(chart), "The points at each mark. Between a number's marks they run evenly.", 0
        ),
        *_paths(chart),
    ]
    if len(chart.coefficients):
        caption = "A rad-score is its constant, plus each feature's raw value times its coefficient."
        digits = chart.coefficients.map(
            lambda cell: f"{cell:.8g}" if isinstance(cell, float) else cell, "ignore"
        )
        items.append(Table("rad_scores", digits, caption, 20))
    return Section(TITLE, [*items, *_formulas(chart)])


def _introduction(chart: Chart, experiment: Experiment) -> str:
    scores = (
        "a Lasso score (rad-score) for each wide block, held out by inner fold, and on "
        if chart.paths
        else ""
    )
    text = (
        f"This is a second, simpler model that can be worked by hand: {REGRESSIONS[experiment.outcome.name]} "
        f"regression with a ridge penalty, on {scores}up to ten clinical variables that the Lasso kept. It is not "
        "the saved model."
    )
    if NOMOGRAM not in experiment.scored:
        return text
    main, own = experiment.outcome.main, experiment.scored[NOMOGRAM]
    return (
        f"{text} On the same folds, with every step refitted, its {short_name(main)} is "
        f"{with_interval(own.scores.loc[main])}. That differs from the saved model's by "
        f"{with_interval(own.compare(experiment.scored[experiment.name]), '+')}."
    )


def _marks(chart: Chart) -> pd.DataFrame:
    rows = []
    for scale in (*chart.predictors, *chart.predictions):
        rows += [(scale.title, *pair) for pair in zip(scale.marks, scale.points, strict=True)]
        if scale.missing is not None:
            rows.append((scale.title, "(missing)", scale.missing))
    return pd.DataFrame(rows, columns=["Scale", "Mark", "Points"])


def _paths(chart: Chart) -> list[Item]:
    return [
        Plot(
            f"lasso_{block}",
            path_figure(selector),
            f"The Lasso on the block {block}, standardised. Left: the cross-validated error, with its standard "
            f"error. Right: each feature's coefficient. The dotted line is the chosen penalty, which keeps "
            f"{selector.get_support().sum()} of {selector.n_features_in_:,} features.",
        )
        for block, selector in chart.paths.items()
    ]


def _formulas(chart: Chart) -> list[Item]:
    sheet = chart.sheet
    lines = [
        Markup("<p>{}, in {}: <code>{}</code></p>").format(name, sheet.cell(name), formula)
        for name, formula in sheet.formulas.items()
    ]
    caption = (
        "Each training row, worked through the nomogram. Paste these formulas into it to add new patients."
    )
    return [Table("nomogram_patients", sheet.frame(), caption, 0), *lines]


@plot_style()
def nomogram_figure(chart: Chart) -> Figure:
    totals = round_values(np.array([0, sum(scale.points.max() for scale in chart.predictors)]).round())
    rulers = [
        Scale(title, [f"{mark:g}" for mark in marks], marks)
        for title, marks in (("Points", np.linspace(0, 100, 11)), (TOTAL, totals))
    ]
    upper, lower = [rulers[0], *chart.predictors], [rulers[1], *chart.predictions]
    lines = [(scale, 100) for scale in upper] + [(scale, totals[-1]) for scale in lower]
    figure = Figure((8.5, 0.4 + 0.68 * len(lines)))
    axes = figure.subplots()
    for place, (scale, length) in enumerate(lines):
        _draw_scale(axes, place, scale.marks, scale.points / length)
    for place, ruler in ((0, rulers[0]), (len(upper), rulers[1])):
        fine = np.linspace(0, 1, 5 * len(ruler.marks) - 4)
        axes.vlines(fine, place - 0.05, place, color="black", linewidth=0.5)
        span = (0, len(upper) - 1) if place == 0 else (place, len(lines) - 1)
        axes.vlines(fine[::5], *span, color="0.88", linewidth=0.6, zorder=0)
    titles = [textwrap.fill(short(scale.title, 60), 26) for scale, _ in lines]
    axes.set_yticks(range(len(lines)), titles)
    axes.set(xlim=(-0.07, 1.07), ylim=(len(lines) - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _draw_scale(axes: Axes, place: int, marks: list[str], positions: np.ndarray) -> None:
    """Crowded numbers are thinned out. Crowded categories take turns above and below the line."""
    if not marks:
        return
    axes.hlines(place, positions.min(), positions.max(), color="black", linewidth=1)
    order, gaps = np.argsort(positions), np.diff(np.sort(positions))
    if len(gaps) > 1 and np.allclose(gaps, gaps[0]):
        needed = CHARACTER * (max(map(len, marks)) + 1) / max(gaps[0], 1e-9)
        order = order[:: min(int(np.ceil(needed)), len(gaps))]
    reached = dict.fromkeys((-0.1, 0.1, -0.27, 0.27), -np.inf)  # by the labels at each height
    for index in order:
        at, text = positions[index], short(marks[index], 18)
        half = CHARACTER * (len(text) + 1) / 2
        height = next(
            (h for h, end in reached.items() if at - half >= end), min(reached, key=reached.__getitem__)
        )
        reached[height] = at + half
        axes.vlines(at, place, place + height, color="black", linewidth=0.6)
        axes.text(
            at, place + height * 1.1, text, ha="center", va="bottom" if height < 0 else "top", fontsize=8
        )


@plot_style()
def path_figure(selector: LassoSelector) -> Figure:
    figure = Figure((8.5, 3))
    left, right = figure.subplots(1, 2)
    penalties, errors = np.log10(selector.alphas_), selector.errors_
    spread = errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    left.errorbar(penalties, errors.mean(axis=1), spread, fmt=".", ecolor="0.75")
    path = pd.DataFrame([pd.Series(weights[:, 0], columns) for columns, weights in selector.path_])
    if path.shape[1]:
        right.plot(penalties, path.fillna(0).to_numpy(), linewidth=0.8)
    for axes, quantity in ((left, "Mean squared error"), (right, "Coefficient")):
        axes.axvline(np.log10(selector.alpha_), color="black", linestyle=":")
        axes.set(xlabel="Penalty (log10)", ylabel=quantity)
    return figure
