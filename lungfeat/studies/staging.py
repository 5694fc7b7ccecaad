"""Staging from blood tests: resampling, six classifiers, and three ways to select columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.ensembles import Arm, ForestAdaBoost, SoftVoting, SwarmSVM
from lungfeat.learn.ensembles.learners import stock
from lungfeat.learn.ensembles.panel import Preparation
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.sampling import OVERSAMPLERS, Rebalance
from lungfeat.learn.selectors import CorrelationSelector, ImportanceSelector, IntegratedSelector
from lungfeat.learn.selectors.importance import WEIGHTINGS
from lungfeat.studies.recipe import DELIVERED, Plan, Recipe, choice_words, require, suffixed

MODELS = ("RF", "RF-AdaBoost", "SVM", "SVM-PSO", "DT", "KNN")
QUICK = ("RF", "SVM", "DT", "KNN")  # by default, only these are fitted under each of the nine weightings
NONE, IMPORTANCE, CORRELATION, INTEGRATED = "no selection", "importance", "correlation", "integrated"
RATIOS = {f"{weight * 10:.0f}:{10 - weight * 10:.0f}": weight for weight in WEIGHTINGS}
VOTE = "Vote of RF and SVM"


@dataclass(frozen=True, kw_only=True)
class Staging(Recipe):
    oversampler: str = "smote"
    majority: float | None = None
    share: float | None = None
    correlation: float = 0.7
    rescale: bool = False
    each_subset: bool = False

    @property
    def other_oversampler(self) -> str:
        return OVERSAMPLERS[1 - OVERSAMPLERS.index(self.oversampler)]

    @property
    def selected(self) -> str:
        """The name of the selection that the paper's model sits on."""
        return {"paper": INTEGRATED, "lasso": "Lasso", "none": "PCA" if self.pca else NONE}[self.selector]

    def plan(self) -> Plan:
        self._check()
        learners, fronts = self._learners(), self._fronts()
        quick = learners if self.paper else {name: learners[name] for name in QUICK}
        arms = {
            name: self._arm(quick if name in RATIOS else learners, name, front)
            for name, front in fronts.items()
        }
        voters = suffixed({name: learners[name] for name in ("RF", "SVM")}, NONE)
        arms[NONE] = replace(arms[NONE], ensembles={VOTE: SoftVoting(voters)})
        other = self._arm(learners, self.other_oversampler.upper(), fronts[NONE], self.other_oversampler)
        own = f"RF-AdaBoost, {self.selected}"
        contenders = [VOTE, own]
        contest = self.contest([*arms.values(), other], contenders, own, "macro_f1")
        methods = (
            f"Inside each fold, the largest class was cut to at most {self._majority:g} times the next, and the "
            f"others were oversampled by {self.oversampler.upper()}.",
            self.selection_words(
                "Columns were selected by random-forest importance, by keeping one of each set with Spearman "
                f"correlations of {self.correlation:g} or more, and by importance less redundancy under nine "
                "weightings. Inner cross-validation of an SVM picked the weighting and the correlated columns"
            ),
            f"The classifiers were {', '.join(MODELS)}.",
            choice_words(contest),
        )
        shown = [*dict.fromkeys([own, *contenders, *(f"{name}, {self.selected}" for name in MODELS)])]
        return Plan({DELIVERED: contest}, own, shown, " ".join(methods), fronts)

    def by_subset(self, experiment: Experiment, sets: list[list[str]]) -> dict[str, Scored]:
        """The paper's side experiment: RF and SVM with each member of a correlated set kept, and with none."""
        if not (self.each_subset and experiment.scored and sets):
            return {}
        gone = {f"keep {kept}": set(members) - {kept} for members in sets for kept in members}
        gone = {"all columns": set(), **gone, "eliminate all": set().union(*sets)}
        learners = {name: self._learners()[name] for name in ("RF", "SVM")}
        arms = []
        for name, columns in gone.items():
            blocks = {"all": np.flatnonzero(~self.dataset.X.columns.isin(columns))}
            arms.append(self._arm(learners, name, self.unselected(self._scaling).set_params(blocks=blocks)))
        return self.evaluate_more(arms, experiment, self.settings.design)

    def _check(self) -> None:
        require(self.oversampler in OVERSAMPLERS, "oversampler", self.oversampler, " or ".join(OVERSAMPLERS))
        require(self._majority >= 1, "majority", self.majority, "1 or more")
        require(self.share is None or 0 < self.share <= 1, "share", self.share, "a share such as 0.7")
        require(0 < self.correlation <= 1, "correlation", self.correlation, "a number such as 0.7")

    @property
    def _majority(self) -> float:
        return (2 if self.paper else 20) if self.majority is None else self.majority

    @property
    def _scaling(self) -> str:
        return "standard" if self.paper else "robust"

    def _learners(self) -> dict[str, Any]:
        learners = {name: stock(name, self.seed) for name in ("RF", "SVM", "DT", "KNN")}
        learners["RF"].set_params(n_estimators=100 if self.paper else 50)
        learners["RF-AdaBoost"] = ForestAdaBoost(random_state=self.seed)
        learners["SVM-PSO"] = SwarmSVM(*((12, 8) if self.paper else (6, 4)), random_state=self.seed)
        return {name: learners[name] for name in MODELS}

    def _fronts(self) -> dict[str, BlockFusion]:
        if self.selector != "paper":
            return {self.selected: self.fusion(None, self._scaling), NONE: self.unselected(self._scaling)}
        forest: dict[str, Any] = {"trees": 100 if self.paper else 10, "random_state": self.seed}
        share = self.share or 0.7
        shares = share if self.paper or self.share else (0.9, 0.7)
        selectors = {
            IMPORTANCE: ImportanceSelector(share, **forest),
            CORRELATION: CorrelationSelector(self.correlation, 64 if self.paper else 16, self.seed),
            INTEGRATED: IntegratedSelector(WEIGHTINGS, shares, self.rescale, **forest),
            **{name: IntegratedSelector([w], share, self.rescale, **forest) for name, w in RATIOS.items()},
        }
        fronts = {name: self.fusion(selector, self._scaling) for name, selector in selectors.items()}
        return {NONE: self.unselected(self._scaling), **fronts}

    def _arm(self, learners: dict[str, Any], name: str, front: Any, method: str | None = None) -> Arm:
        sampler = Rebalance(method or self.oversampler, self._majority, random_state=self.seed)
        return Arm(suffixed(learners, name), Preparation(None, front, sampler), refit=True)
