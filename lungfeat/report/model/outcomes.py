"""The figures and tables that are particular to each kind of outcome."""

from collections.abc import Iterator

import pandas as pd

from lungfeat.evaluation import outcome_curves
from lungfeat.evaluation.assessment import CohortResults
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.metrics import LABELS, PER_CLASS
from lungfeat.learn.outcomes import Survival
from lungfeat.report.curves import discrimination_figure, usefulness_figure
from lungfeat.report.model.scores import with_interval
from lungfeat.report.outcome_figures import agreement_figure, kaplan_meier_figure, risk_calibration_figure
from lungfeat.report.page import format_cell
from lungfeat.report.sections import Item, Plot, Table

MOST_CURVES = 8


def figures_and_tables(results: CohortResults, prefix: str) -> list[Item]:
    """The figure that says most comes first."""
    scored = results.models[results.name]
    make = {"classes": _classes, "ordinal": _grades, "continuous": _measurement, "survival": _survival}
    return list(make[scored.outcome.name](results, scored, prefix))


def _classes(results: CohortResults, scored: Scored, prefix: str) -> Iterator[Item]:
    drawn = dict(list(results.models.items())[:MOST_CURVES])
    yield Plot(
        f"{prefix}roc_pr", discrimination_figure(drawn), "ROC and precision-recall curves, with their areas."
    )
    by_class = pd.DataFrame(
        {"Score": LABELS[metric]}
        | {
            f"Class {name}": with_interval(scored.scores.loc[f"{metric}/{code}"])
            for code, name in enumerate(results.dataset.schema.class_names)
        }
        for metric in PER_CLASS
    )
    yield Table(f"{prefix}per_class", by_class, "Each class against the rest, with 95% intervals.")
    yield from reversed(list(_grades(results, scored, prefix)))


def _grades(results: CohortResults, scored: Scored, prefix: str) -> Iterator[Item]:
    names = results.dataset.schema.class_names
    yield Plot(
        f"{prefix}calibration_decision",
        usefulness_figure(scored, names),
        "Calibration (left): the probabilities can be taken at face value where the points lie on the diagonal. "
        "Decision curve (right): the model helps at thresholds where its net benefit is above that of acting on "
        "everyone and on no one.",
        "Observed against predicted shares, with a calibration slope of "
        f"{with_interval(scored.confidence.loc['calibration_slope'])}; and net benefit at each threshold.",
    )
    cells = [
        [f"{count:.1f}".removesuffix(".0") for count in row]
        for row in outcome_curves.confusion_matrix(scored)
    ]
    table = pd.DataFrame(cells, index=list(names), columns=[f"Predicted {name}" for name in names])
    caption = "Rows by true and predicted class" + (", per repeat." if len(scored.repeats) > 1 else ".")
    yield Table(f"{prefix}confusion", table.reset_index(names="True class"), caption)


def _measurement(results: CohortResults, scored: Scored, prefix: str) -> Iterator[Item]:
    schema, found = results.dataset.schema, outcome_curves.agreement(scored)
    unit = f" {schema.label_unit}" if schema.label_unit else ""
    limits = (
        f"The mean difference is {format_cell(found.bias)}{unit}, and the 95% limits of agreement are "
        f"{format_cell(found.low)} to {format_cell(found.high)}{unit}."
    )
    yield Plot(
        f"{prefix}bland_altman",
        agreement_figure(found, schema.label_title + (f" ({schema.label_unit})" if unit else "")),
        f"Calibration (left) and the Bland-Altman plot (right), with one held-out prediction for each row. {limits} "
        "A downward tilt on the right is expected, since a sound prediction varies less than what it predicts.",
        f"Observed against predicted values, and their difference against their mean. {limits}",
    )


def _survival(results: CohortResults, scored: Scored, prefix: str) -> Iterator[Item]:
    assert isinstance(scored.outcome, Survival)
    dataset, horizons = results.dataset, scored.outcome.horizons
    time = f"{dataset.schema.time_column}" + (
        f" ({dataset.schema.time_unit})" if dataset.schema.time_unit else ""
    )
    groups = outcome_curves.risk_groups(scored, dataset.first_visits)
    test = f"log-rank p = {format_cell(groups.p)}"
    yield Plot(
        f"{prefix}kaplan_meier",
        kaplan_meier_figure(groups, time),
        f"Kaplan-Meier curves of the thirds of held-out risk, with 95% intervals and numbers at risk ({test}).",
        f"The share free of the event over time, for low, middle and high predicted risk; {test}.",
    )
    curves = pd.concat(groups.curves, names=["Risk group", "step"]).droplevel("step").reset_index()
    yield Table(f"{prefix}kaplan_meier", curves, "The curves' points.", 0)
    bins = {h: outcome_curves.survival_calibration(scored, index, h) for index, h in enumerate(horizons)}
    yield Plot(
        f"{prefix}calibration",
        risk_calibration_figure(bins, time),
        "Calibration at each horizon: the risks can be taken at face value where the points lie on the diagonal.",
    )
