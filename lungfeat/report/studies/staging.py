"""The staging study's sections."""

import pandas as pd

from lungfeat.report.curves import short
from lungfeat.report.model.scores import with_interval
from lungfeat.report.sections import Caution, Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.choice import ALL_ROWS, tables
from lungfeat.studies.staging import (
    CORRELATION,
    IMPORTANCE,
    INTEGRATED,
    RATIOS,
    StagingResults,
    StagingScores,
)

BOXES = 6


def sections(results: StagingResults) -> list[Section]:
    return [
        Section("Six classifiers on resampled rows", _models(results)),
        Section("Selection beside no selection", _selections(results.scores) if results.scores else []),
        Section("Importance and redundancy", _rankings(results)),
        Section("Correlations", _correlations(results)),
        Section("Differences between the classes", _differences(results)),
    ]


def _models(results: StagingResults) -> list[Item]:
    items: list[Item] = [
        "If cases and controls were measured at other times or places, as in the paper, a model may learn that. "
        f"On all rows, RF-AdaBoost used {results.rounds} rounds.",
        *map(Caution, results.substitutions),
    ]
    if scores := results.scores:
        caption = (
            "Without selection. Of three classes or more, precision and sensitivity are means over them."
        )
        items += [
            f"The delivered model's macro-F1 is {with_interval(scores.macro_f1)}, which differs from plain logistic "
            f"regression's by {with_interval(scores.gain, '+')}.",
            Table("oversampling", scores.by_oversampler, caption),
            Table("stages", scores.by_class, "F1 of each class."),
        ]
    return items


def _selections(scores: StagingScores) -> list[Item]:
    table = scores.by_selection.assign(**{"Mean change": scores.mean_change})
    table = table.rename(index={ratio: f"{INTEGRATED} {ratio}" for ratio in RATIOS})
    caption = (
        "Macro-F1 on the held-out rows of one repeat, or of --repeats, and its mean change from no selection. "
        "A ratio weighs importance against "
        "redundancy; the row without one picks its ratio inside each fold, so only it is fair to quote."
    )
    dots = figures.dot_figure(scores.by_selection.drop(list(RATIOS), errors="ignore").T, "Macro-F1")
    return [
        Plot("selection_effect", dots, "Each way to select, beside none."),
        Table("selection_f1", table.reset_index(names="Selection"), caption),
        Table("selection_scores", scores.every_cell, "Every score of every cell.", 0),
    ]


def _rankings(results: StagingResults) -> list[Item]:
    items: list[Item] = []
    for block, names, selector in results.selectors.get(IMPORTANCE, ()):
        bars = figures.bar_figure(names, selector.importances_, selector.support_, "Random-forest importance")
        items.append(
            Plot(f"importance{block}", bars, f"Selection by importance drops the{block} columns in grey.")
        )
    for block, names, selector in results.selectors.get(INTEGRATED, ()):
        terms = {"Column": names, "Importance": selector.importances_, "Redundancy": selector.redundancies_}
        frame = pd.DataFrame(terms | {"Score": selector.scores_, "Kept": selector.support_})
        caption = f"The integrated score, with a weight of {selector.weight_:g} on importance. {ALL_ROWS}"
        items += tables(f"integrated{block}", frame.sort_values("Score", ascending=False), caption, 25)
    return items


def _correlations(results: StagingResults) -> list[Item]:
    items: list[Item] = []
    for block, names, selector in results.selectors.get(CORRELATION, ()):
        heat = figures.heat_figure(names, selector.correlations_, "Spearman correlation")
        sets = "; ".join(" with ".join(names[members]) for members in selector.sets_) or "none"
        caption = f"Sets of{block} columns linked by {selector.threshold:g} or more in size: {sets}."
        items.append(
            Plot(f"spearman{block}", heat, caption, f"A heat map of {len(names)} columns' correlations.")
        )
    caption = (
        "Each set's columns are removed but for the one named. The sets were found on all rows. The best row is "
        "best partly by luck."
    )
    return items + (tables("correlated_subsets", results.scores.by_subset, caption) if results.scores else [])


def _differences(results: StagingResults) -> list[Item]:
    patients, tests = results.patients, results.kruskal_wallis
    measured = [row for row in tests.head(100).itertuples() if patients.X[row.Column].nunique() > 2][:BOXES]
    boxes = {
        f"{short(patients.schema.caption(row.Column), 28)}\np = {row.p:.1e}": patients.X[
            row.Column
        ].to_numpy()
        for row in measured
    }
    items = tables("kruskal_wallis", tests, "Kruskal-Wallis tests, on each patient's first row.", 25)
    if boxes:
        figure = figures.box_figure(boxes, patients.y, patients.schema.class_names)
        alt = f"Box plots by class of {', '.join(row.Column for row in measured)}."
        items.append(Plot("boxes", figure, "The columns that differ most.", alt))
    return items
