"""The heart-disease paper: a vote of six selectors, eleven tuned learners, soft voting and stacking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.ensembles import Arm, Calibrated, FoldStacking, SoftVoting
from lungfeat.learn.ensembles.learners import stock, variants
from lungfeat.learn.ensembles.panel import Preparation
from lungfeat.learn.sampling import OutlierTrimmer, Rebalance
from lungfeat.learn.selectors import VoteSelector
from lungfeat.options.training import Design
from lungfeat.studies.recipe import BASELINE, DELIVERED, Plan, Recipe, choice_words, require, suffixed
from lungfeat.tables.predictors import matching

LEARNERS = ("RF", "MLP", "KNN", "SVM", "SGD", "DT", "GBDT", "LightGBM", "XGBoost", "ET", "AdaBoost")
WEIGHTS = {"RF": 5, "MLP": 1, "XGBoost": 1, "ET": 3, "GBDT": 1, "LightGBM": 2, "AdaBoost": 2}
STACKED = ("RF", "ET", "GBDT", "LightGBM")
VOTING, STACKING, BEFORE = "Soft voting", "Stacking", "before selection"


@dataclass(frozen=True, kw_only=True)
class Ensemble(Recipe):
    top: int | None = None
    min_votes: int | None = None
    eliminate: Sequence[str] = ()
    outlier_z: float = 3.0
    smote: bool = False
    training_share: Sequence[float] = (0.7, 0.8)

    def plan(self) -> Plan:
        self._check()
        learners = {name: self._learner(name) for name in LEARNERS}
        selected = self._arm(learners)
        unselected = replace(selected.preparation, transformer=self.unselected(self._scaling))
        arms = [selected, Arm(suffixed(learners, BEFORE), unselected)]
        contest = self.contest(arms, [BASELINE, VOTING, STACKING], VOTING)
        methods = (
            f"Training rows with a measurement {self.outlier_z:g} standard deviations or more from its mean were "
            "removed, up to a tenth of each class." * bool(self.outlier_z),
            self.selection_words(
                f"The columns {', '.join(self.eliminate)} were eliminated beforehand"
                if self.eliminate
                else "Columns were selected by the votes of Pearson correlation, chi-squared, recursive "
                "elimination, logistic regression, a random forest and LightGBM"
            ),
            "The training rows were then balanced by SMOTE." * self.smote,
            f"Eleven learners were {'fitted with default settings' if self.paper else 'tuned'} on five inner "
            f"folds, whose models were averaged. Soft voting weighted {', '.join(WEIGHTS)} by "
            f"{', '.join(map(str, WEIGHTS.values()))}. Stacking put {', '.join(STACKED)} under a calibrated AdaBoost.",
            choice_words(contest),
        )
        fronts = {"vote": selected.preparation.transformer}
        return Plan(
            {DELIVERED: contest},
            VOTING,
            [VOTING, STACKING, *LEARNERS],
            " ".join(filter(None, methods)),
            fronts,
        )

    def by_training_share(self, experiment: Experiment) -> dict[float, dict[str, Scored]]:
        """Both ensembles and their members, on one further split for each share."""
        if not experiment.scored:
            return {}
        arm = self._arm({name: self._learner(name) for name in WEIGHTS})
        return {
            share: self.evaluate_more([arm], experiment, Design(holdout=1 - share, repeats=1, seed=self.seed))
            for share in self.training_share
            if share
        }

    def _check(self) -> None:
        require(self.top is None or self.top > 0, "top", self.top, "a number of columns")
        require(self.min_votes in (None, *range(1, 7)), "min-votes", self.min_votes, "1 to 6")
        require(
            self.outlier_z >= 0, "outlier-z", self.outlier_z, "a number such as 3, or 0 to keep every row"
        )
        valid = all(0 <= share < 1 for share in self.training_share)
        require(valid, "training-share", self.training_share, "shares such as 0.7, or 0 for none")

    @property
    def _scaling(self) -> str:
        return "minmax" if self.paper else "robust"

    def _learner(self, name: str) -> Any:
        if not self.paper:
            return variants(name, self.seed, len(self.dataset.y))
        learner = stock(name, self.seed)
        return learner.set_params(solver="lbfgs", max_iter=1000) if name == "MLP" else learner

    def _arm(self, learners: dict[str, Any]) -> Arm:
        boosting = stock("AdaBoost", self.seed)
        meta = boosting if self.paper else clone(boosting).set_params(n_estimators=20, learning_rate=0.3)
        ensembles = {
            VOTING: SoftVoting({name: learners[name] for name in WEIGHTS}, list(WEIGHTS.values())),
            STACKING: FoldStacking(
                {name: learners[name] for name in STACKED},
                Calibrated(meta, random_state=self.seed),
                random_state=self.seed,
            ),
        }
        trimmer = OutlierTrimmer(self.outlier_z) if self.outlier_z else None
        sampler = Rebalance(majority=None, random_state=self.seed) if self.smote else None
        return Arm(learners, Preparation(trimmer, self._front(), sampler), ensembles)

    def _front(self) -> Any:
        names = list(self.dataset.X.columns)
        if self.eliminate:
            gone = self.dataset.X.columns.get_indexer(matching(self.eliminate, names, "eliminate"))
            blocks = {name: np.setdiff1d(own, gone) for name, own in block_positions(self.dataset).items()}
            return self.fusion(None, self._scaling, blocks)
        top = self.top or (10 if self.paper else int(np.clip(np.ceil(len(names) * 2 / 3), 10, 20)))
        return self.fusion(
            VoteSelector(top, self.min_votes, 100 if self.paper else 30, self.seed), self._scaling
        )
