"""What the studies' reports share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.ensembles import Contest
from lungfeat.learn.fitting import fit_model, parts
from lungfeat.learn.metrics import LABELS
from lungfeat.learn.selectors import Shortlist
from lungfeat.report.sections import Section, Table
from lungfeat.studies.recipe import Plan
from lungfeat.tables.dataset import Dataset

ALL_ROWS = "Computed on all rows, to describe them; each fold made its own selection."


@dataclass(frozen=True)
class Supplement:
    """A study's own part of a model folder."""

    sections: Sequence[Section]
    metrics: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def contest_of(experiment: Experiment) -> Contest:
    """The contest that was fitted on all rows."""
    return next(part for part in parts(experiment.fitted) if isinstance(part, Contest))


def choice_section(experiment: Experiment, plan: Plan) -> Section:
    contest = contest_of(experiment)
    if len(contest.contenders) == 1:
        return Section("The delivered model", [f"The delivered model is {contest.best_name_}, as requested."])
    findings = experiment.delivered.findings if experiment.delivered else []
    wins = Counter(found["chosen"] for found in findings)
    frame = pd.DataFrame(
        {
            "Model": name,
            f"Inner {LABELS[contest.metric]}": score,
            f"Chosen, of {len(findings)} splits": wins[name],
        }
        for name, score in contest.inner_scores_.items()
    )
    text = (
        f"On all rows, the inner choice fell on {contest.best_name_}, which is what predict applies. Each split "
        f"made its own choice, and the scores above include that. The paper's model is {plan.paper_model}."
    )
    caption = "The first stays unless another beats it by a standard error. Quote no inner score."
    return Section(
        "The delivered model", [text, Table("choice", frame if findings else frame.iloc[:, :2], caption)]
    )


def score_table(scored: Mapping[str, Scored], names: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Model": name} | {LABELS[metric]: scored[name].score(metric) for metric in metrics} for name in names
    )


def fitted_selectors(front: Any, dataset: Dataset) -> Iterator[tuple[str, list[str], Any]]:
    """For each block: words that name it if there are several, its columns, and the paper's selector on them."""
    if not isinstance(front.local, Shortlist) or front.local.selector is None:
        return
    fusion = fit_model(front, dataset.X.to_numpy(), dataset.y, dataset.groups)
    for block, shortlist in fusion.selectors_.items():
        names = list(dataset.X.columns[fusion.columns_[block][shortlist.listed_]])
        yield f" {block}" * (len(dataset.blocks) > 1), names, shortlist.selector_


def yes_no(flags: Any) -> Any:
    return np.where(flags, "yes", "no")
