"""The section on what the model relies on."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lungfeat.evaluation.assessment import Assessment
from lungfeat.report.curves import interval_figure, short
from lungfeat.report.model.meanings import meaning
from lungfeat.report.model.scores import short_name
from lungfeat.report.page import COLOURS, plot_style
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.tables.schema import Schema

MOST_BARS = 25


def reliance(assessment: Assessment) -> Section:
    return Section("What the model relies on", [*_blocks(assessment), *_selection(assessment)])


def _blocks(assessment: Assessment) -> list[Item]:
    falls, experiment = assessment.blocks, assessment.experiment
    if falls.empty:
        return []
    fall = f"Fall in {short_name(experiment.outcome.main)}"
    table = falls.set_axis([fall, "95% low", "95% high", "p"], axis=1).reset_index(names="Block")
    table.insert(1, "Columns", [len(experiment.dataset.blocks[block]) for block in falls.index])
    caption = "Each block is shuffled among the held-out rows in turn. Blocks with the same signal share the credit."
    alt = f"{fall} when a block is shuffled: " + "; ".join(
        f"{b} {x:.3f}" for b, x in falls["estimate"].items()
    )
    return [
        Plot("blocks", interval_figure(falls, f"{fall} when the block is shuffled", 0), caption, alt),
        Table("blocks", table, "Each block's contribution."),
    ]


def _selection(assessment: Assessment) -> list[Item]:
    features, schema = assessment.features, assessment.experiment.dataset.schema
    if features is None:
        return []
    if features.empty:
        return ["No feature was selected in any fold."]
    table = pd.DataFrame(
        {
            "Feature": features.index,
            "Meaning": [meaning(name) or schema.caption(name) for name in features.index],
            "Block": features["block"],
            "A higher value": features["direction"],
            "Share of folds": features["share"],
            "In the delivered model": np.where(features["delivered"], "yes", "no"),
        }
    )
    shown = table.drop(columns="Meaning") if (table["Meaning"] == table["Feature"]).all() else table
    caution = (
        "Correlated features stand in for each other, so a low share does not show that a feature is useless."
    )
    alt = f"The features that were selected most often, led by {'; '.join(table['Meaning'][:5])}."
    caption = (
        f"{len(table):,} features were selected at least once. For the leading ones, the table says what a higher "
        f"value does to {_predicted(schema)} in the delivered model, with all else held equal. That shows no cause."
    )
    return [
        Plot("selection", _selection_figure(table.head(MOST_BARS)), caution, alt),
        Table("selection", shown, caption, 15),
    ]


def _predicted(schema: Schema) -> str:
    if schema.outcome == "classes":
        return (
            "the probabilities" if schema.positive is None else f"the probability of {schema.class_names[1]}"
        )
    return "the hazard" if schema.outcome == "survival" else f"the predicted {schema.label_title}"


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
