"""The ensemble study's sections."""

from typing import Any

import pandas as pd

from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.learn.ensembles.learners import stock
from lungfeat.learn.sampling import OutlierTrimmer
from lungfeat.learn.selectors.vote import VOTERS
from lungfeat.report.curves import discrimination_figure
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.common import (
    ALL_ROWS,
    Supplement,
    contest_of,
    fitted_selectors,
    score_table,
    yes_no,
)
from lungfeat.studies.ensemble import BEFORE, LEARNERS, STACKING, VOTING, WEIGHTS, Ensemble
from lungfeat.studies.recipe import Plan

METRICS = (
    "accuracy",
    "precision",
    "sensitivity",
    "specificity",
    "f1",
    "log_loss",
    "mcc",
    "hamming_loss",
    "jaccard",
    "auc",
)


def supplement(recipe: Ensemble, plan: Plan, experiment: Experiment) -> Supplement:
    return Supplement([_vote(recipe, plan), _learners(recipe, experiment), _shares(recipe, experiment)])


def _vote(recipe: Ensemble, plan: Plan) -> Section:
    dataset = recipe.dataset
    items: list[Item] = []
    if recipe.outlier_z:
        trimmer = OutlierTrimmer(recipe.outlier_z)
        trimmer.fit_resample(dataset.X, dataset.y)
        dataset = dataset.take(trimmer.sample_indices_)
        count = len(recipe.dataset.y) - len(dataset.y)
        items.append(
            f"{count:,} rows are outliers. Such rows are never trained on, but they are all tested on."
        )
    for block, names, selector in fitted_selectors(plan.fronts["vote"], dataset):
        frame = pd.DataFrame(selector.votes_.astype(int), pd.Index(names, name="Column"), list(VOTERS))
        frame = frame.assign(Total=frame.sum(axis=1), **{"Mean rank": selector.ranks_.mean(axis=1)})
        frame = frame.assign(Kept=yes_no(selector.support_)).sort_values(
            ["Total", "Mean rank"], ascending=[False, True]
        )
        caption = f"1 marks a method's best {selector.k}{block} columns. {ALL_ROWS}"
        items.append(Table(f"votes{block}", frame.reset_index(), caption, 30))
    return Section("Outliers, and the vote of six selectors", items)


def _learners(recipe: Ensemble, experiment: Experiment) -> Section:
    items: list[Item] = []
    if scored := experiment.scored:
        before = {name: scored[f"{name}, {BEFORE}"] for name in LEARNERS}
        after = {name: scored[name] for name in (VOTING, STACKING, *LEARNERS, LOGISTIC)}
        areas = {
            "Before selection": {name: each.score("auc") for name, each in before.items()},
            "After selection": {name: after[name].score("auc") for name in (*LEARNERS, VOTING, STACKING)},
        }
        items += [
            Plot("selection_effect", figures.dot_figure(pd.DataFrame(areas), "AUC"), "On held-out rows."),
            Table("before_selection", score_table(before, LEARNERS, METRICS), "Before selection."),
            Table(
                "after_selection",
                score_table(after, list(after), METRICS),
                "After selection. Log loss is from probabilities; Jaccard is weighted by the classes' sizes.",
            ),
            Plot("curves_before", discrimination_figure(before), "ROC and PR curves before selection."),
            Plot("curves_after", discrimination_figure(after), "ROC and PR curves after selection."),
        ]
    if not recipe.paper:
        tuned = contest_of(experiment).panels_[VOTING].tuned
        frame = pd.DataFrame(
            {"Learner": LEARNERS, "Settings": [_changes(n, tuned[n], recipe.seed) for n in LEARNERS]}
        )
        items.append(Table("tuned_settings", frame, "Chosen by five-fold cross-validation on all rows."))
    return Section("Eleven learners and two ensembles", items)


def _changes(name: str, learner: Any, seed: int) -> str:
    defaults = stock(name, seed).get_params()
    settings = {
        k: v for k, v in learner.get_params().items() if k != "estimator" and repr(v) != repr(defaults.get(k))
    }
    return (
        ", ".join(f"{key.removeprefix('estimator__')}={value}" for key, value in settings.items())
        or "defaults"
    )


def _shares(recipe: Ensemble, experiment: Experiment) -> Section:
    tables = [
        score_table(scored, [VOTING, STACKING, *WEIGHTS], ("auc", "pr_auc", "accuracy", "f1")).set_index(
            pd.Index([f"{share:.0%}"] * (len(WEIGHTS) + 2), name="Training share")
        )
        for share, scored in recipe.by_training_share(experiment).items()
    ]
    caption = "One split for each share, so differences of a few hundredths are chance."
    return Section(
        "Training shares",
        [Table("training_shares", pd.concat(tables).reset_index(), caption)] if tables else [],
    )
