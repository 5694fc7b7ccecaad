"""The ensemble study's sections."""

import pandas as pd

from lungfeat.learn.metrics import LABELS
from lungfeat.report.curves import discrimination_figure
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.choice import ALL_ROWS, tables
from lungfeat.studies.ensemble import EnsembleResults


def sections(results: EnsembleResults) -> list[Section]:
    tuned = tables("tuned_settings", results.tuned, "Chosen by five-fold cross-validation on all rows.")
    shares = "One split for each share, so differences of a few hundredths are chance."
    return [
        Section("Outliers, and the vote of six selectors", _selection(results)),
        Section(
            "Eleven learners and two ensembles", [*(_learners(results) if results.scored else []), *tuned]
        ),
        Section("Training shares", tables("training_shares", results.by_share, shares)),
    ]


def _selection(results: EnsembleResults) -> list[Item]:
    items: list[Item] = []
    if results.n_outliers:
        items.append(
            f"{results.n_outliers:,} rows are outliers. The learners are tested on them, but not trained."
        )
    for block, votes in results.votes.items():
        items += tables(f"votes{block}", votes, f"1 marks a method's best{block} columns. {ALL_ROWS}", 30)
    return items


def _learners(results: EnsembleResults) -> list[Item]:
    areas = {
        f"{when.title()} selection": scores.set_index("Model")[LABELS["auc"]]
        for when, scores in results.scores.items()
    }
    items: list[Item] = [
        Plot("selection_effect", figures.dot_figure(pd.concat(areas, axis=1), "AUC"), "On held-out rows.")
    ]
    for when, scored in results.scored.items():
        caption = (
            f"{when.title()} selection. Log loss is from probabilities; Jaccard is weighted by class size."
        )
        items += [
            Table(f"{when}_selection", results.scores[when], caption),
            Plot(f"curves_{when}", discrimination_figure(scored), f"ROC and PR curves {when} selection."),
        ]
    return items
