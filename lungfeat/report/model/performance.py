"""The sections on how well the model predicts, alone and beside its rivals."""

import numpy as np
import pandas as pd

from lungfeat.evaluation.assessment import Assessment, CohortResults
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.report.curves import interval_figure
from lungfeat.report.model.outcomes import figures_and_tables
from lungfeat.report.model.patients import cohort_table, flow_table
from lungfeat.report.model.scores import (
    MEANINGS,
    calibration_verdict,
    short_name,
    threshold_phrase,
    with_interval,
)
from lungfeat.report.sections import Caution, Item, Plot, Section, Table

INTERVAL = {"estimate": "Estimate", "low": "95% low", "high": "95% high"}
# The scores that stand beside the headline one, in the table of models and in that of subgroups.
BESIDE = {
    "classes": ("accuracy", "macro_f1", "brier"),
    "ordinal": ("c_index", "accuracy"),
    "continuous": ("mae", "rmse"),
    "survival": ("uno_c",),
}


def performance(assessment: Assessment) -> Section:
    results, items = assessment.internal, list[Item]()
    if results.scored is not None:
        items += scores_and_curves(results, "")
        if test := assessment.experiment.permutation:
            items.append(
                f"Permutation test: with the labels shuffled {len(test.shuffled)} times and everything refitted, the "
                f"{short_name(results.scored.outcome.ranking)} averaged {np.nanmean(test.shuffled):.3f}, against "
                f"{test.observed:.3f} with the true labels on the first repeat (p = {test.p:.3f})."
            )
        items.append(Table("out_of_fold", results.predictions(), "Each row's held-out predictions.", 0))
    return Section("Performance", items)


def external(results: CohortResults | None) -> Section:
    if results is None:
        return Section("External test", [])
    test = results.dataset
    items: list[Item] = [
        f"The delivered model, unchanged, on the test table's {len(test.y):,} rows. They took no part in fitting it.",
        *test.notes,
        *scores_and_curves(results, "external_"),
        Table("external_models", comparison_table(results), "Every model on the test table."),
        Table("external_flow", flow_table(test), "The flow of the test table's patients."),
        Table(
            "external_cohort",
            cohort_table(results),
            "The test cohort, to set beside that under Patients.",
            120,
        ),
        Table("external_predictions", results.predictions(), "Each test row's prediction.", 0),
    ]
    return Section("External test", items)


def comparison(assessment: Assessment) -> Section:
    results = assessment.internal
    title = "What does the CT add?" if assessment.without_ct else "Beside other models"
    if results.scored is None:
        return Section(title, [])
    main = results.scored.outcome.main
    score, chance = short_name(main), 0.5 if main == results.scored.outcome.ranking else 0.0
    scores = pd.DataFrame({name: each.scores.loc[main] for name, each in results.models.items()}).T
    caption = f"All on the same folds. The difference is the delivered model's {score} minus the row's."
    items: list[Item] = [
        *(_verdict(name, score, results.gains[name]) for name in assessment.without_ct),
        Plot(
            "comparison",
            interval_figure(scores, f"{score}, with its 95% interval", chance),
            "The dotted line is chance.",
            f"Each model's {score}: "
            + "; ".join(f"{name} {with_interval(row)}" for name, row in scores.iterrows()),
        ),
        Table("models", comparison_table(results), caption),
        "Picking the best row of this table, and quoting its score, would overstate that model.",
    ]
    if stalled := [name for name, each in results.models.items() if not all(f.converged for f in each.folds)]:
        items.append(Caution(f"These reached their iteration limit in some fits: {', '.join(stalled)}."))
    return Section(title, items)


def comparison_table(results: CohortResults) -> pd.DataFrame:
    rows = []
    for name, scored in results.models.items():
        outcome = scored.outcome
        gain = [np.nan] * 4 if name == results.name else results.gains[name]
        headline = dict(
            zip(
                (short_name(outcome.main), "95% low", "95% high"),
                scored.scores.loc[outcome.main],
                strict=True,
            )
        )
        row = {"Model": name} | headline | dict(zip(("Difference", "Low", "High", "p"), gain, strict=True))
        row |= {outcome.labels[metric]: scored.score(metric) for metric in BESIDE[outcome.name]}
        rows.append(row | ({"Threshold": scored.threshold.value} if _has_threshold(scored) else {}))
    return pd.DataFrame(rows)


def subgroups(results: CohortResults) -> Section:
    if results.scored is None or not results.subgroups:
        return Section("Subgroups", [])
    outcome = results.scored.outcome
    beside = ("sensitivity", "specificity") if _has_threshold(results.scored) else BESIDE[outcome.name][:1]
    table = pd.DataFrame(
        {"Subgroup": f"{variable}: {level}", "Rows": rows}
        | {
            outcome.labels[key]: with_interval(scores.loc[key])
            for key in (outcome.main, *beside, "calibration_slope")
        }
        for (variable, level), (rows, scores) in results.subgroups.items()
    )
    caption = (
        "The same held-out predictions, within subgroups. Patients of one subgroup are more alike, so ranking them "
        "is harder; and among so many scores, some differ by chance."
    )
    return Section("Subgroups", [Table("subgroups", table, caption)])


def scores_and_curves(results: CohortResults, prefix: str) -> list[Item]:
    scored, classes = results.models[results.name], results.dataset.schema.class_names
    labels = scored.outcome.labels
    table = scored.scores.loc[list(labels)].rename(index=labels, columns=INTERVAL).reset_index(names="Score")
    table["Meaning"] = [MEANINGS.get(key.partition("/")[0], "") for key in labels]
    caption = [f"{results.name}."]
    if _has_threshold(scored):
        caption.append(
            f"The positive class is {classes[1]}, {threshold_phrase(scored.threshold, scored.refitted)}."
        )
    elif scored.outcome.name == "classes":
        caption.append("Areas, sensitivity, specificity, precision and F1 are means over the classes.")
    elif (schema := results.dataset.schema).time_column:
        caption.append(f"Horizons are in {schema.time_unit or f'the unit of {schema.time_column}'}.")
    if scored.interval_method == "new_site":
        caption.append("Each interval predicts the score at a new site.")
    first, *others = figures_and_tables(results, prefix)
    return [first, Table(f"{prefix}metrics", table, " ".join(caption)), *others, calibration_verdict(scored)]


def _has_threshold(scored: Scored) -> bool:
    return scored.outcome.name == "classes" and scored.n_classes == 2


def _verdict(rival: str, score: str, gain: Difference) -> str:
    verdict = "higher" if gain.low > 0 else "lower" if gain.high < 0 else "not shown to differ"
    return f"Against {rival}, the model's {score} is {verdict}: {with_interval(gain, '+')}."
