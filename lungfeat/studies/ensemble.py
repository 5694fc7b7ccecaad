"""The heart-disease paper: a vote of six selectors, eleven tuned learners, soft voting and stacking."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles import Calibrated, FoldStacking, SoftVoting
from lungfeat.learn.ensembles.fold_models import Preprocessing
from lungfeat.learn.ensembles.learners import default_learner, tuning_grid, variants
from lungfeat.learn.sampling import OutlierTrimmer, Rebalance
from lungfeat.learn.selectors.vote import VOTERS, VoteSelector
from lungfeat.learn.stage import FusionStage
from lungfeat.options.studies import EnsembleOptions
from lungfeat.options.training import Design
from lungfeat.studies.study import BASELINE, Plan, Study, score_table, suffixed
from lungfeat.tables.names import matching

LEARNERS = ("RF", "MLP", "KNN", "SVM", "SGD", "DT", "GBDT", "LightGBM", "XGBoost", "ET", "AdaBoost")
WEIGHTS = {"RF": 5, "MLP": 1, "XGBoost": 1, "ET": 3, "GBDT": 1, "LightGBM": 2, "AdaBoost": 2}
STACKED = ("RF", "ET", "GBDT", "LightGBM")
VOTING, STACKING, BEFORE = "Soft voting", "Stacking", "before selection"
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


@dataclass(frozen=True, eq=False)
class EnsembleResults:
    n_outliers: int
    votes: dict[str, pd.DataFrame]  # by block
    scored: dict[str, dict[str, Scored]]  # "before" and "after" selection
    scores: dict[str, pd.DataFrame]
    tuned: pd.DataFrame
    by_share: pd.DataFrame


class EnsembleStudy(Study):
    title = "Ensemble study"
    libraries = ("lightgbm", "xgboost", "imblearn")
    selector_options = ("top", "min_votes")
    training_options = ("eliminate", "outlier_z", "smote")
    options: EnsembleOptions

    @cached_property
    def plan(self) -> Plan:
        if self.options.training_share and not self.settings.design.evaluates:
            raise LungfeatError("--training-share compares held-out scores. Leave out it or --cv 0.")
        selected = self._arm(LEARNERS)
        plain = replace(selected.preprocessing, transformer=self.plain_stage(self._scaling))
        before = Arm(suffixed(selected.learners, BEFORE), plain)
        return Plan([selected, before], [BASELINE, VOTING, STACKING], VOTING, selected.names, before.names)

    @property
    def selection_options(self) -> list[str]:
        return super().selection_options + self.options.given("eliminate")

    @property
    def _scaling(self) -> str:
        return "minmax" if self.paper else "robust"

    def _learner(self, name: str) -> Any:
        if not self.paper:
            return variants(name, self.seed, len(self.dataset.y))
        learner = default_learner(name, self.seed)
        return learner.set_params(solver="lbfgs", max_iter=1000) if name == "MLP" else learner

    def _arm(self, names: tuple[str, ...]) -> Arm:
        learners = {name: self._learner(name) for name in names}
        boosting = default_learner("AdaBoost", self.seed)
        if not self.paper:
            boosting = clone(learners["AdaBoost"][0]).set_params(rounds=20, learning_rate=0.3)
        meta_learner = Calibrated(boosting, random_state=self.seed)
        ensembles = {
            VOTING: SoftVoting({name: learners[name] for name in WEIGHTS}, list(WEIGHTS.values())),
            STACKING: FoldStacking(
                {name: learners[name] for name in STACKED}, meta_learner, random_state=self.seed
            ),
        }
        trimmer = OutlierTrimmer(self.options.outlier_z) if self.options.outlier_z else None
        sampler = Rebalance(majority=None, random_state=self.seed) if self.options.smote else None
        return Arm(learners, Preprocessing(trimmer, self._stage(), sampler), ensembles)

    def _stage(self) -> FusionStage:
        columns, options = self.dataset.X.columns, self.options
        if options.eliminate:
            stage = self.stage(None, self._scaling)
            gone = columns.get_indexer(matching(options.eliminate, list(columns), "eliminate"))
            return stage.set_params(
                blocks={name: np.setdiff1d(own, gone) for name, own in block_positions(self.dataset).items()}
            )
        top = options.top or (10 if self.paper else int(np.clip(np.ceil(len(columns) * 2 / 3), 10, 20)))
        return self.stage(
            VoteSelector(top, options.min_votes, 100 if self.paper else 30, self.seed), self._scaling
        )

    def details(self, experiment: Experiment, fitted: BestOf) -> EnsembleResults:
        rows, scored = self.preprocessed(experiment, self.plan.arms[0].preprocessing), {}
        if experiment.scored:
            scored["before"] = {name: experiment.scored[f"{name}, {BEFORE}"] for name in LEARNERS}
            scored["after"] = {name: experiment.scored[name] for name in (*self.plan.shown, LOGISTIC)}
        grid = tuning_grid(len(self.dataset.y))
        tuned = [(name, _settings(fitted.tuned(name), grid[name][0])) for name in LEARNERS if not self.paper]
        return EnsembleResults(
            rows.n_outliers,
            {block: _votes(names, selector) for block, names, selector in self.selectors(rows.transformer)},
            scored,
            {when: score_table(each, list(each), METRICS) for when, each in scored.items()},
            pd.DataFrame(tuned, columns=["Learner", "Settings"]),
            self._by_training_share(experiment),
        )

    def _by_training_share(self, experiment: Experiment) -> pd.DataFrame:
        """Both ensembles and their members, on one further split for each share."""
        arm, tables = self._arm(tuple(WEIGHTS)), {}
        for share in filter(None, self.options.training_share or (0.7, 0.8)) if experiment.scored else ():
            scored = self.side_experiment(
                [arm], experiment, Design(holdout=1 - share, repeats=1, seed=self.seed)
            )
            tables[f"{share:.0%}"] = score_table(scored, arm.names, ("auc", "pr_auc", "accuracy", "f1"))
        return pd.concat(tables, names=["Training share"]).reset_index(0) if tables else pd.DataFrame()


def _votes(names: pd.Index, selector: VoteSelector) -> pd.DataFrame:
    votes = pd.DataFrame(selector.votes_.astype(int), names, list(VOTERS))
    votes["Total"], votes["Mean rank"] = votes.sum(axis=1), selector.ranks_.mean(axis=1)
    votes["Kept"] = selector.support_
    return votes.sort_values(["Total", "Mean rank"], ascending=[False, True]).reset_index(names="Column")


def _settings(learner: Any, tuned: Iterable[str]) -> str:
    return ", ".join(f"{key.removeprefix('estimator__')}={learner.get_params()[key]}" for key in tuned)
