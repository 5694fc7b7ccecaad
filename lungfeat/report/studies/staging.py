"""The staging study's sections."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, kruskal

from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.learn.scaling import varying
from lungfeat.report.curves import short
from lungfeat.report.model.performance import with_interval
from lungfeat.report.sections import Caution, Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.common import (
    ALL_ROWS,
    Supplement,
    contest_of,
    fitted_selectors,
    score_table,
    yes_no,
)
from lungfeat.studies.recipe import Plan
from lungfeat.studies.staging import CORRELATION, IMPORTANCE, INTEGRATED, MODELS, NONE, RATIOS, Staging
from lungfeat.tables.dataset import Dataset

METRICS = ("accuracy", "precision", "sensitivity", "macro_f1", "auc")
BOXES = 6


def supplement(recipe: Staging, plan: Plan, experiment: Experiment) -> Supplement:
    sections = [
        _models(recipe, plan, experiment),
        _selections(plan, experiment),
        _rankings(plan, recipe.dataset),
        _correlations(recipe, plan, experiment),
        _differences(experiment),
    ]
    return Supplement(sections)


def _models(recipe: Staging, plan: Plan, experiment: Experiment) -> Section:
    rounds = contest_of(experiment).model(plan.paper_model).rounds_
    items: list[Item] = [
        Caution(
            "Resampled models learn from equal classes, so their probabilities overstate the rare ones. And if "
            "cases and controls were measured at other times or places, as in the paper, a model may learn that."
        ),
        f"On all rows, RF-AdaBoost used {rounds} rounds.",
    ]
    if (delivered := experiment.delivered) is not None:
        scored, other = experiment.scored, recipe.other_oversampler.upper()
        gain = with_interval(delivered.compare(scored[LOGISTIC], "macro_f1"), "+")
        samplers = {recipe.oversampler.upper(): NONE, other: other}
        by_sampler = {
            f"{name}, {s}": scored[f"{name}, {arm}"] for s, arm in samplers.items() for name in MODELS
        }
        caption = (
            "Without selection. Of three classes or more, precision and sensitivity are means over them."
        )
        items += [
            f"The delivered model's macro-F1 is {with_interval(delivered.scores.loc['macro_f1'])}, which differs "
            f"from plain logistic regression's by {gain}.",
            Table("oversampling", score_table(by_sampler, list(by_sampler), METRICS), caption),
            Table(
                "stages", _by_class(experiment, [experiment.name, *plan.shown, LOGISTIC]), "F1 of each class."
            ),
        ]
    return Section("Six classifiers on resampled rows", items)


def _by_class(experiment: Experiment, names: list[str]) -> pd.DataFrame:
    classes = list(enumerate(experiment.dataset.classes))
    return pd.DataFrame(
        {"Model": name}
        | {f"F1 of {label}": experiment.scored[name].score(f"f1/{code}") for code, label in classes}
        for name in names
    )


def _selections(plan: Plan, experiment: Experiment) -> Section:
    if not (scored := experiment.scored):
        return Section("", [])
    grid = pd.DataFrame(
        {
            arm: {m: scored[key].score("macro_f1") for m in MODELS if (key := f"{m}, {arm}") in scored}
            for arm in plan.fronts
        }
    )
    change = grid.sub(grid[NONE], axis=0).mean()
    table = grid.T.assign(**{"Mean change": change}).rename(index={r: f"{INTEGRATED} {r}" for r in RATIOS})
    everything = [key for arm in plan.fronts for m in MODELS if (key := f"{m}, {arm}") in scored]
    caption = (
        "Macro-F1 on held-out rows, and its mean change from no selection. A ratio weighs importance against "
        "redundancy; the row without one picks its ratio inside each fold, so only it is fair to quote."
    )
    methods = grid.drop(columns=list(RATIOS), errors="ignore")
    items: list[Item] = [
        Plot("selection_effect", figures.dot_figure(methods, "Macro-F1"), "Each way to select, beside none."),
        Table("selection_f1", table.reset_index(names="Selection"), caption),
        Table("selection_scores", score_table(scored, everything, METRICS), "Every score of every cell.", 0),
    ]
    return Section("Selection beside no selection", items)


def _rankings(plan: Plan, dataset: Dataset) -> Section:
    items: list[Item] = []
    if INTEGRATED in plan.fronts:
        pairs = zip(
            *(fitted_selectors(plan.fronts[name], dataset) for name in (IMPORTANCE, INTEGRATED)), strict=True
        )
        for (block, names, plain), (*_, integrated) in pairs:
            frame = pd.DataFrame({"Column": names, "Importance": integrated.importances_})
            frame = frame.assign(
                Redundancy=integrated.redundancies_,
                Score=integrated.scores_,
                Kept=yes_no(integrated.support_),
            )
            bars = figures.bar_figure(names, plain.importances_, plain.support_, "Random-forest importance")
            caption = (
                f"The integrated score, with a weight of {integrated.weight_:g} on importance. {ALL_ROWS}"
            )
            items += [
                Plot(
                    f"importance{block}", bars, f"Selection by importance drops the{block} columns in grey."
                ),
                Table(f"integrated{block}", frame.sort_values("Score", ascending=False), caption, 25),
            ]
    return Section("Importance and redundancy", items)


def _correlations(recipe: Staging, plan: Plan, experiment: Experiment) -> Section:
    items: list[Item] = []
    sets: list[list[str]] = []
    found = fitted_selectors(plan.fronts[CORRELATION], recipe.dataset) if CORRELATION in plan.fronts else ()
    for block, names, selector in found:
        own = [[names[i] for i in members] for members in selector.sets_]
        heat = figures.heat_figure(names, selector.correlations_, "Spearman correlation")
        listed = "; ".join(" with ".join(members) for members in own) or "none"
        caption = f"Sets of{block} columns linked by {recipe.correlation:g} or more in size: {listed}."
        items.append(Plot(f"spearman{block}", heat, caption))
        sets += own
    if scored := recipe.by_subset(experiment, sets):
        caption = (
            "Each set's columns are removed but for the one named. The sets were found on all rows, without the "
            "labels. The best row is best partly by luck."
        )
        items.append(Table("correlated_subsets", score_table(scored, list(scored), METRICS), caption))
    return Section("Correlations", items)


def kruskal_wallis(dataset: Dataset) -> pd.DataFrame:
    """Each column's test of equal distributions across the classes, smallest p first."""
    X = dataset.X.to_numpy()
    samples = [X[dataset.y == code] for code in range(len(dataset.classes))]
    testable = varying(X) & np.all([(~np.isnan(sample)).any(axis=0) for sample in samples], axis=0)
    H, p = np.full((2, X.shape[1]), np.nan)
    gaps = np.isnan(X).any(axis=0)
    for columns in (testable & gaps, testable & ~gaps):  # whole columns are tested at once, which is quick
        if columns.any():
            H[columns], p[columns] = kruskal(*(sample[:, columns] for sample in samples), nan_policy="omit")
    frame = pd.DataFrame({"Column": dataset.X.columns, "H": H, "p": p}).dropna()
    return frame.assign(**{"p, FDR-adjusted": false_discovery_control(frame["p"])}).sort_values(
        "H", ascending=False
    )


def _differences(experiment: Experiment) -> Section:
    dataset = experiment.dataset
    tests = kruskal_wallis(dataset)
    measured = [row for row in tests.head(100).itertuples() if dataset.X[row.Column].nunique() > 2][:BOXES]
    boxes = {
        f"{short(row.Column, 28)}\np = {row.p:.1e}": dataset.X[row.Column].to_numpy() for row in measured
    }
    items: list[Item] = [Table("kruskal_wallis", tests, "Kruskal-Wallis tests, on all rows.", 25)]
    if boxes:
        items.append(
            Plot(
                "boxes",
                figures.box_figure(boxes, dataset.y, dataset.classes),
                "The columns that differ most.",
            )
        )
    return Section("Differences between the classes", items)
