"""The section on what the model relies on."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lungfeat.evaluation.experiment import Experiment
from lungfeat.learn.fitting import findings_of
from lungfeat.report.curves import interval_figure, short
from lungfeat.report.page import COLOURS, plot_style
from lungfeat.report.sections import Item, Plot, Section, Table

MOST_BARS = 25


def reliance(experiment: Experiment) -> Section:
    return Section("What the model relies on", [*_blocks(experiment), *_selection(experiment)])


def block_contributions(experiment: Experiment) -> pd.DataFrame:
    """How far the held-out AUC falls when one block is shuffled among the test rows."""
    scored = experiment.delivered
    falls = (
        {} if scored is None else {b: scored.compare(scored.shuffled(b)) for b in experiment.problem.shuffle}
    )
    return pd.DataFrame(list(falls.values()), index=list(falls), columns=["estimate", "low", "high", "p"])


def _blocks(experiment: Experiment) -> list[Item]:
    falls = block_contributions(experiment)
    if falls.empty:
        return []
    table = falls.set_axis(["Fall in AUC", "95% low", "95% high", "p"], axis=1).reset_index(names="Block")
    table.insert(1, "Columns", [len(experiment.dataset.blocks[block]) for block in falls.index])
    caption = "Each block is shuffled among the held-out rows in turn. Blocks with the same signal share the credit."
    return [
        Plot("blocks", interval_figure(falls, "Fall in AUC when the block is shuffled", 0), caption),
        Table("blocks", table, "Each block's contribution."),
    ]


def _selection(experiment: Experiment) -> list[Item]:
    final = findings_of(experiment.fitted).get("selected")
    folds = experiment.delivered.findings if experiment.delivered else []
    shares = [found["selected"] for found in folds if "selected" in found] or [final]
    features = experiment.dataset.X.columns
    if any(share is None or len(share) != len(features) for share in shares):
        return []
    block = {column: name for name, columns in experiment.dataset.blocks.items() for column in columns}
    table = pd.DataFrame({"Feature": features, "Block": features.map(block)})
    table["Share of folds"] = np.mean(shares, axis=0, dtype=np.float64).round(4)
    table["In the delivered model"] = np.where(True if final is None else final > 0, "yes", "no")
    table = table[table["Share of folds"] > 0].sort_values("Share of folds", ascending=False, kind="stable")
    if table.empty:
        return ["No feature was selected in any fold."]
    caption = (
        "Correlated features stand in for each other, so a low share does not show that a feature is useless."
    )
    return [
        Plot("selection", _selection_figure(table.head(MOST_BARS)), caption),
        Table("selection", table, f"{len(table):,} features were selected at least once.", 10),
    ]


@plot_style()
def _selection_figure(table: pd.DataFrame) -> Figure:
    figure = Figure((8.5, 1 + 0.21 * len(table)))
    axes, places = figure.subplots(), np.arange(len(table))
    for index, block in enumerate(table["Block"].unique()):
        own, colour = (table["Block"] == block).to_numpy(), COLOURS[index % len(COLOURS)]
        axes.barh(places[own], table["Share of folds"][own], color=colour, label=short(block, 24))
    axes.set_yticks(places, [short(name, 56) for name in table["Feature"]])
    axes.set(xlabel="Share of folds that selected the feature", xlim=(0, 1), ylim=(len(table) - 0.4, -0.6))
    figure.legend(loc="outside right upper")
    return figure
