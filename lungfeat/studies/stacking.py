"""Adaptive stacking: SHAP selection, ten candidates, and a stack that picks its own members."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles import AdaptiveStacking, FoldStacking
from lungfeat.learn.ensembles.fold_models import Preprocessing
from lungfeat.learn.ensembles.learners import default_learner, variants
from lungfeat.learn.selectors import ShapSelector
from lungfeat.options.studies import StackingOptions
from lungfeat.studies.study import Plan, Study, score_table

CANDIDATES = ("KNN", "SVM", "RF", "LR", "DT", "GBDT", "XGBoost", "LightGBM", "CatBoost", "MLP")
SHAREABLE = CANDIDATES[2:]  # the other two store their training rows
ADAPTIVE, ORDINARY, ALL_TEN = "Adaptive stacking", "Ordinary stacking", "Adaptive stacking with SVM and KNN"
PAPER_DROP = 4 / 21  # of the columns


@dataclass(frozen=True, eq=False)
class StackingResults:
    selectors: list[tuple[str, pd.Index, ShapSelector]]
    towards: str  # the class that SHAP values push to
    name: str  # of the stack that is described
    stack: AdaptiveStacking
    candidates: pd.DataFrame
    scored: dict[str, Scored]
    scores: pd.DataFrame
    gains: dict[str, Difference]  # of the stack over the best single model and over ordinary stacking
    metrics: dict[str, Any]


class StackingStudy(Study):
    title = "Adaptive stacking study"
    libraries = ("shap", "lightgbm", "xgboost", "catboost")
    selector_options = ("shap_threshold", "shap_drop")
    options: StackingOptions

    @cached_property
    def plan(self) -> Plan:
        drop = self.options.shap_drop
        if self.paper and not self.options.given(*self.selector_options):
            drop = None if self.wide else int(PAPER_DROP * min(map(len, self.dataset.blocks.values())))
        selector = ShapSelector(self.options.shap_threshold, drop, 100 if self.paper else 50, self.seed)
        candidates = {name: self._learner(name) for name in CANDIDATES}
        shareable = {name: candidates[name] for name in SHAREABLE}
        stacks = {
            ADAPTIVE: AdaptiveStacking(shareable, random_state=self.seed),
            ORDINARY: FoldStacking(shareable, random_state=self.seed),
            ALL_TEN: AdaptiveStacking(candidates, random_state=self.seed),
        }
        stage = self.stage(selector, "minmax" if self.paper else "robust")
        arm = Arm(candidates, Preprocessing(transformer=stage), stacks)
        return Plan([arm], [ADAPTIVE, ORDINARY, *SHAREABLE], ADAPTIVE, arm.names)

    def _learner(self, name: str) -> Any:
        return (
            default_learner(name, self.seed)
            if self.paper
            else variants(name, self.seed, len(self.dataset.y))[0]
        )

    def details(self, experiment: Experiment, fitted: BestOf) -> StackingResults:
        name = ALL_TEN if fitted.best_name_ == ALL_TEN else ADAPTIVE
        stack, scored = fitted.model(name), experiment.scored
        candidates = pd.DataFrame(stack.f1_.items(), columns=["Candidate", "Inner F1"])
        candidates["Passes the gate"] = candidates["Candidate"].isin(stack.gated_)
        candidates["Base learner"] = candidates["Candidate"].isin(stack.members_)
        gains = {}
        if experiment.delivered is not None:
            splits = [found["models"][name] for found in experiment.delivered.findings]
            bases = Counter(base for found in splits for base in found["bases"])
            candidates[f"A base in, of {len(splits)} splits"] = [bases[each] for each in stack.f1_]
            best = max(CANDIDATES, key=lambda each: scored[each].score("auc"))
            gains = {other: scored[name].compare(scored[other]) for other in (best, ORDINARY)}
        names = [*self.plan.shown, LOGISTIC]
        return StackingResults(
            self.selectors(self.preprocessed(experiment, self.plan.arms[0].preprocessing).transformer),
            self.dataset.schema.class_names[-1],
            name,
            stack,
            candidates,
            {each: scored[each] for each in names if scored},
            score_table(scored, names, ("accuracy", "precision", "sensitivity", "f1", "auc")),
            gains,
            {"base_learners": stack.members_, "meta_learner": stack.meta_name_},
        )
