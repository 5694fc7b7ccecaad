"""The tables and figures of the fusion paper's four experiments."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lungfeat.evaluation.scored import Scored
from lungfeat.report.curves import draw_roc, short
from lungfeat.report.page import plot_style
from lungfeat.report.sections import Caution, Item, Plot, Section, Table
from lungfeat.studies.fusion import EXPERIMENTS, ExperimentGrid, GridCell

PANELS_ACROSS = 3


def sections(grid: ExperimentGrid) -> list[Section]:
    table = grid.table
    overview: list[Item] = [
        f"All {len(table)} cells use the folds above, with scaling, selection and PCA fitted on training rows alone. "
        "Where nothing was selected, the classes' shares were predicted.",
        Caution(
            f"The best of {len(table)} cells is partly luck, so its score is no estimate of anything. "
            "The saved model was fixed beforehand, and the score to quote is the one at the top of this page."
        ),
        Plot("experiments", _heat_maps(table), "The AUC of every cell."),
        Table("experiments", table, "Every cell's scores, with intervals.", 0),
    ]
    sections = [Section("The paper's experiments", overview)]
    for number, name in enumerate(EXPERIMENTS, 1):
        own = table[table["Experiment"] == name].drop(columns="Experiment")
        cells = {cell: scored for cell, scored in grid.scored.items() if cell.experiment == name}
        items: list[Item] = [
            Plot(f"experiment_{number}_roc", _roc_panels(cells), "ROC curves, with their areas."),
            Table(f"experiment_{number}", own, "Features is the mean count over the folds.", len(own)),
        ]
        sections.append(Section(f"Experiment {number}: {name}", items))
    return sections + ([] if grid.audit.empty else [_audit(grid.audit)])


def _audit(table: pd.DataFrame) -> Section:
    means = table.groupby("Experiment", sort=False)["Inflation"].mean()
    warning = (
        "The leaky scores are invalid, and are here only to show the size of the error. For them, scaling, Lasso and "
        "PCA saw every row before the split. On average over the classifiers, that changed the AUC as follows. "
        + " ".join(f"{name}: {mean:+.3f}." for name, mean in means.items())
    )
    return Section("Leakage audit", [Caution(warning), Table("leakage_audit", table, "With all the blocks.")])


@plot_style()
def _heat_maps(table: pd.DataFrame) -> Figure:
    blocks, classifiers = table["Blocks"].unique(), table["Classifier"].unique()
    figure = Figure((10, 1.4 + 0.52 * len(blocks)))
    for axes, name in zip(figure.subplots(2, 2, sharey=True).flat, EXPERIMENTS, strict=True):
        areas = table.loc[table["Experiment"] == name, "AUC"].to_numpy().reshape(-1, len(classifiers))
        top = max(table["AUC"].max(), 0.7)
        axes.pcolormesh(areas, cmap="Blues", vmin=0.5, vmax=top)
        for (row, column), area in np.ndenumerate(areas):
            ink = "white" if area > 0.5 + 0.6 * (top - 0.5) else "black"
            axes.text(column + 0.5, row + 0.5, f"{area:.2f}", ha="center", va="center", color=ink, fontsize=8)
        axes.set_xticks(np.arange(len(classifiers)) + 0.5, classifiers)
        axes.set_yticks(np.arange(len(blocks)) + 0.5, [short(each) for each in blocks])
        axes.set(title=name, ylim=(len(blocks), 0))
    return figure


@plot_style()
def _roc_panels(cells: dict[GridCell, Scored]) -> Figure:
    sets = list(dict.fromkeys(cell.blocks for cell in cells))
    across = min(PANELS_ACROSS, len(sets))
    down = math.ceil(len(sets) / across)
    figure = Figure((3.4 * across, 3.3 * down))
    for place, blocks in enumerate(sets, 1):
        axes = figure.add_subplot(down, across, place, title=short(" + ".join(blocks), 42))
        draw_roc(axes, {cell.classifier: scored for cell, scored in cells.items() if cell.blocks == blocks})
    return figure
