"""The sections on how well the model predicts, alone and beside its rivals."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lungfeat.evaluation.experiment import Experiment, block_subsets
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.learn.metrics import LABELS, PER_CLASS, confusion
from lungfeat.report.curves import discrimination_figure, interval_figure, usefulness_figure
from lungfeat.report.model.patients import cohort_table, flow_table
from lungfeat.report.sections import Caution, Item, Plot, Section, Table

MOST_CURVES = 8
INTERVAL = {"estimate": "Estimate", "low": "95% low", "high": "95% high"}


def with_interval(values: pd.Series | Difference, sign: str = "") -> str:
    """Such as "0.812 (0.751 to 0.860)"."""
    if np.isnan(values.estimate):
        return "undefined"
    ends = "" if np.isnan(values.low) else f" ({values.low:{sign}.3f} to {values.high:{sign}.3f})"
    return f"{values.estimate:{sign}.3f}{ends}"


def performance(experiment: Experiment) -> Section:
    if (scored := experiment.delivered) is None:
        return Section("Performance", [])
    items = _judged(experiment.scored, experiment.name, experiment.dataset.classes, "")
    if test := experiment.permutation:
        items.append(
            f"Permutation test: with the labels shuffled {len(test.shuffled)} times and everything refitted, the AUC "
            f"averaged {np.nanmean(test.shuffled):.3f}, against {test.observed:.3f} with the true labels on the "
            f"first repeat (p = {test.p:.3f})."
        )
    predictions = _predictions(scored, experiment.dataset.ids, experiment.dataset.classes)
    return Section(
        "Performance", [*items, Table("out_of_fold", predictions, "Each row's held-out predictions.", 0)]
    )


def external(experiment: Experiment) -> Section:
    if (test := experiment.test) is None:
        return Section("External test", [])
    ids = np.concatenate([experiment.dataset.ids, test.ids])
    predictions = _predictions(experiment.external[experiment.name], ids, test.classes).drop(
        columns=["repeat", "fold"]
    )
    items: list[Item] = [
        f"The delivered model, unchanged, on the test table's {len(test.y):,} rows. They took no part in fitting it.",
        *test.notes,
        *_judged(experiment.external, experiment.name, test.classes, "external_"),
        Table(
            "external_models",
            comparison_table(experiment.external, experiment.name),
            "Every model on the test table.",
        ),
        Table("external_flow", flow_table(test), "The flow of the test table's patients."),
        Table(
            "external_cohort", cohort_table(test), "The test cohort, to set beside that under Patients.", 120
        ),
        Table("external_predictions", predictions, "Each test row's prediction.", 0),
    ]
    return Section("External test", items)


def comparison(experiment: Experiment) -> Section:
    schema, name = experiment.dataset.schema, experiment.name
    title = "What does the CT add?" if schema.run_blocks and schema.table_blocks else "Beside other models"
    if experiment.delivered is None:
        return Section(title, [])
    areas = pd.DataFrame({key: each.scores.loc["auc"] for key, each in experiment.scored.items()}).T
    caption = (
        "All on the same folds. The difference is the delivered model's AUC minus the row's, paired by fold."
    )
    items: list[Item] = [
        *_ct_verdicts(experiment, experiment.delivered),
        Plot(
            "comparison",
            interval_figure(areas, "AUC, with its 95% interval", 0.5),
            "The dotted line is chance.",
        ),
        Table("models", comparison_table(experiment.scored, name), caption),
        "Picking the best row of this table, and quoting its score, would overstate that model.",
    ]
    if stalled := [
        key for key, each in experiment.scored.items() if not all(f.converged for f in each.folds)
    ]:
        items.append(Caution(f"These reached their iteration limit in some fits: {', '.join(stalled)}."))
    return Section(title, items)


def comparison_table(models: Mapping[str, Scored], delivered: str) -> pd.DataFrame:
    rows = []
    for name, scored in models.items():
        gain = Difference(*[np.nan] * 4) if name == delivered else models[delivered].compare(scored)
        rows.append(
            {"Model": name}
            | dict(zip(("AUC", "95% low", "95% high"), scored.scores.loc["auc"], strict=True))
            | dict(zip(("Difference", "Low", "High", "p"), gain, strict=True))
            | {LABELS[metric]: scored.score(metric) for metric in ("accuracy", "macro_f1", "brier")}
        )
    return pd.DataFrame(rows)


def _ct_verdicts(experiment: Experiment, delivered: Scored) -> list[str]:
    schema, verdicts = experiment.dataset.schema, []
    table = list(schema.table_blocks)
    for name, subset in block_subsets(experiment.dataset).items():
        if schema.run_blocks and table and subset in (table, [*table, "density"]):
            gain = delivered.compare(experiment.scored[name])
            verdict = "higher" if gain.low > 0 else "lower" if gain.high < 0 else "not shown to differ"
            verdicts.append(f"Against {name}, the model's AUC is {verdict}: {with_interval(gain, '+')}.")
    return verdicts


def _judged(models: Mapping[str, Scored], name: str, classes: Sequence[str], prefix: str) -> list[Item]:
    """The scores and curves of the model `name`."""
    scored = models[name]
    overall = (
        scored.scores.loc[list(LABELS)].rename(index=LABELS, columns=INTERVAL).reset_index(names="Score")
    )
    by_class = pd.DataFrame(
        {"Score": LABELS[metric]}
        | {
            f"Class {label}": with_interval(scored.scores.loc[f"{metric}/{k}"])
            for k, label in enumerate(classes)
        }
        for metric in PER_CLASS
    )
    whose = (
        f"of the class {classes[1]}" if len(classes) == 2 else "means over the classes, each against the rest"
    )
    drawn = dict(list(models.items())[:MOST_CURVES])
    return [
        Plot(
            f"{prefix}roc_pr",
            discrimination_figure(drawn),
            "ROC and precision-recall curves, with their areas.",
        ),
        Table(
            f"{prefix}metrics",
            overall,
            f"{name}. Areas, sensitivity, specificity, precision and F1 are {whose}.",
        ),
        Table(f"{prefix}per_class", by_class, "Each class against the rest, with 95% intervals."),
        Table(
            f"{prefix}confusion", _confusion(scored, classes), "Rows by true and predicted class, per repeat."
        ),
        Plot(
            f"{prefix}calibration_decision",
            usefulness_figure(scored, classes),
            "Left: the probabilities can be taken at face value where the points lie on the diagonal. Right: the "
            "model helps at thresholds where its net benefit is above that of acting on everyone and on no one.",
        ),
    ]


def _confusion(scored: Scored, classes: Sequence[str]) -> pd.DataFrame:
    counts = confusion(scored.y[scored.pooled.rows], scored.pooled.predicted, len(classes)) / len(
        scored.repeats
    )
    cells = [[f"{count:.1f}".removesuffix(".0") for count in row] for row in counts]
    frame = pd.DataFrame(cells, index=list(classes), columns=[f"Predicted {name}" for name in classes])
    return frame.reset_index(names="True class")


def _predictions(scored: Scored, ids: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    pooled, names = scored.pooled, np.array(classes, dtype=object)
    repeats = np.array([fold.split.repeat for fold in scored.folds])
    place = np.arange(len(repeats)) - np.searchsorted(repeats, repeats)
    columns = {"id": ids[pooled.rows], "repeat": repeats[pooled.fold] + 1, "fold": place[pooled.fold] + 1}
    columns |= {"label": names[scored.y[pooled.rows]], "prediction": names[pooled.predicted]}
    return pd.DataFrame(columns | scored.outcome.columns(pooled.outputs, pooled.predicted, classes))
