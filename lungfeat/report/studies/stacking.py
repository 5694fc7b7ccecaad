"""The stacking study's sections."""

import pandas as pd

from lungfeat.report.curves import roc_figure
from lungfeat.report.model.scores import with_interval
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.choice import ALL_ROWS, tables
from lungfeat.studies.stacking import ALL_TEN, StackingResults


def sections(results: StackingResults) -> list[Section]:
    return [
        Section("Selection by SHAP values", _selection(results)),
        Section("Choosing the stack", _members(results)),
        Section("Stacking beside single models", _comparison(results) if results.scored else []),
    ]


def _selection(results: StackingResults) -> list[Item]:
    items: list[Item] = []
    for block, names, selector in results.selectors:
        values, kept = selector.importances_, selector.support_
        frame = pd.DataFrame({"Column": names, "Mean |SHAP|": values, "Kept": kept})
        bars = figures.bar_figure(names, values, kept, "Mean absolute SHAP value")
        swarm = figures.beeswarm_figure(names, selector.shap_values_, selector.explained_)
        dots = f"A dot for each row. Right of zero, the value pushes towards the class {results.towards}."
        items += [
            Plot(f"shap_bar{block}", bars, f"The{block} columns in grey are dropped. {ALL_ROWS}"),
            Plot(f"shap_beeswarm{block}", swarm, dots),
            *tables(f"shap{block}", frame.sort_values("Mean |SHAP|", ascending=False), "All of them.", 0),
        ]
    return items


def _members(results: StackingResults) -> list[Item]:
    stack, candidates = results.stack, results.candidates
    names, f1, gated = (
        candidates[column].to_numpy() for column in ("Candidate", "Inner F1", "Passes the gate")
    )
    pairs = (
        "At 1, two models are right and wrong on the same rows. Paler pairs have more to add to each other."
    )
    meta_learners = pd.DataFrame(stack.meta_scores_.items(), columns=["Meta-learner", "Inner AUC"])
    return [
        f"{results.name}, on all rows: {len(stack.gated_)} of {len(names)} candidates pass the F1 gate. With Q "
        f"limited to {stack.limit_:.3f}, the base learners are {', '.join(stack.members_)}, and the meta-learner "
        f"is {stack.meta_name_}. An SVM or KNN stores patients' rows, so only “{ALL_TEN}” may take them.",
        Plot(
            "f1_gate",
            figures.bar_figure(names, f1, gated, "Out-of-fold F1", f1.mean()),
            "The line is the mean.",
        ),
        *tables(
            "candidates", candidates.sort_values("Inner F1", ascending=False), "From out-of-fold predictions."
        ),
        Plot(
            "q_statistics",
            figures.heat_figure(names, stack.q_, "Yule's Q", signed=False),
            pairs,
            f"A heat map of Yule's Q between {', '.join(names)}.",
        ),
        Table("meta_learners", meta_learners, "The search for the meta-learner."),
    ]


def _comparison(results: StackingResults) -> list[Item]:
    (best, over_best), (_, over_ordinary) = results.gains.items()
    return [
        f"The AUC of adaptive stacking differs by {with_interval(over_best, '+')} from that of {best}, the best "
        f"single model in hindsight, and by {with_interval(over_ordinary, '+')} from that of ordinary stacking.",
        Table(
            "stacking_comparison",
            results.scores,
            "On held-out rows. Each candidate is the mean of its fold models.",
        ),
        Plot("stacking_roc", roc_figure(results.scored), "ROC curves, with their areas."),
    ]
