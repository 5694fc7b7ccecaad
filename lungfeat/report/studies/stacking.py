"""The stacking study's sections."""

from collections import Counter

import numpy as np
import pandas as pd

from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.report.curves import roc_figure
from lungfeat.report.model.performance import with_interval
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
from lungfeat.studies.recipe import Plan
from lungfeat.studies.stacking import ADAPTIVE, CANDIDATES, ORDINARY, Stacking


def supplement(recipe: Stacking, plan: Plan, experiment: Experiment) -> Supplement:
    stack = contest_of(experiment).model(ADAPTIVE)
    sections = [_selection(plan, experiment), _members(experiment), _comparison(experiment)]
    return Supplement(sections, {"base_learners": stack.members_, "meta_learner": stack.meta_name_})


def _selection(plan: Plan, experiment: Experiment) -> Section:
    items: list[Item] = []
    towards = f"towards the class {experiment.dataset.classes[-1]}"
    for block, names, selector in fitted_selectors(plan.fronts["SHAP"], experiment.dataset):
        values, kept = selector.importances_, selector.support_
        frame = pd.DataFrame({"Column": names, "Mean |SHAP|": values, "Kept": yes_no(kept)})
        bars = figures.bar_figure(names, values, kept, "Mean absolute SHAP value")
        swarm = figures.beeswarm_figure(names, selector.shap_values_, selector.explained_)
        items += [
            Plot(f"shap_bar{block}", bars, f"The{block} columns in grey are dropped. {ALL_ROWS}"),
            Plot(
                f"shap_beeswarm{block}",
                swarm,
                f"A dot for each row. Right of zero, the value pushes {towards}.",
            ),
            Table(f"shap{block}", frame.sort_values("Mean |SHAP|", ascending=False), "All of them.", 0),
        ]
    return Section("Selection by SHAP values", items)


def _members(experiment: Experiment) -> Section:
    stack = contest_of(experiment).model(ADAPTIVE)
    f1, gated = np.array(list(stack.f1_.values())), np.isin(CANDIDATES, stack.gated_)
    frame = pd.DataFrame({"Candidate": CANDIDATES, "Inner F1": f1, "Passes the gate": yes_no(gated)})
    frame["Base learner"] = yes_no(np.isin(CANDIDATES, stack.members_))
    if experiment.delivered is not None:
        found = [each["models"][ADAPTIVE] for each in experiment.delivered.findings]
        bases = Counter(name for each in found for name in each["bases"])
        frame[f"A base in, of {len(found)} splits"] = [bases[name] for name in CANDIDATES]
    metas = pd.DataFrame(stack.meta_scores_.items(), columns=["Meta-learner", "Inner AUC"])
    items: list[Item] = [
        f"On all rows, {len(stack.gated_)} candidates pass the F1 gate. With Q limited to {stack.limit_:.3f}, the "
        f"base learners are {', '.join(stack.members_)}, and the meta-learner is {stack.meta_name_}.",
        Plot(
            "f1_gate",
            figures.bar_figure(CANDIDATES, f1, gated, "Out-of-fold F1", f1.mean()),
            "The line is the mean.",
        ),
        Table(
            "candidates", frame.sort_values("Inner F1", ascending=False), "From out-of-fold predictions only."
        ),
        Plot(
            "q_statistics",
            figures.heat_figure(CANDIDATES, stack.q_, "Yule's Q", signed=False),
            "At 1, two models are right and wrong on the same rows. Paler pairs have more to add to each other.",
        ),
        Table("meta_learners", metas, "The search for the meta-learner."),
    ]
    return Section("Choosing the stack", items)


def _comparison(experiment: Experiment) -> Section:
    if not (scored := experiment.scored):
        return Section("", [])
    best = max(CANDIDATES, key=lambda name: scored[name].score("auc"))
    gains = [with_interval(scored[ADAPTIVE].compare(scored[other]), "+") for other in (best, ORDINARY)]
    names = [ADAPTIVE, ORDINARY, *CANDIDATES, LOGISTIC]
    table = score_table(scored, names, ("accuracy", "precision", "sensitivity", "f1", "auc"))
    items: list[Item] = [
        f"The AUC of adaptive stacking differs by {gains[0]} from that of {best}, the best single model in "
        f"hindsight, and by {gains[1]} from that of ordinary stacking.",
        Table(
            "stacking_comparison",
            table,
            "On held-out rows. Each candidate is the mean of its five fold models.",
        ),
        Plot(
            "stacking_roc",
            roc_figure({name: scored[name] for name in names}),
            "ROC curves, with their areas.",
        ),
    ]
    return Section("Stacking beside single models", items)
