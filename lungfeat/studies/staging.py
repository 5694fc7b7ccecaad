"""Staging from blood tests: resampling, six classifiers, and three ways to select columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, kruskal

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles import ForestAdaBoost, SoftVoting, SwarmSVM
from lungfeat.learn.ensembles.fold_models import Preprocessing
from lungfeat.learn.ensembles.forests import Forest
from lungfeat.learn.ensembles.learners import default_learner
from lungfeat.learn.reuse import reusing_fits
from lungfeat.learn.sampling import Rebalance
from lungfeat.learn.scaling import varying
from lungfeat.learn.selectors import CorrelationSelector, ImportanceSelector, IntegratedSelector
from lungfeat.learn.selectors.importance import WEIGHTINGS
from lungfeat.learn.stage import FusionStage
from lungfeat.options.studies import StagingOptions
from lungfeat.options.training import Design
from lungfeat.studies.methods import substitutions
from lungfeat.studies.study import DELIVERED, Plan, Study, score_table, suffixed
from lungfeat.tables.dataset import Dataset

MODELS = ("RF", "RF-AdaBoost", "SVM", "SVM-PSO", "DT", "KNN")
QUICK = ("RF", "SVM", "DT", "KNN")  # by default, only these are fitted under each of the nine weightings
NONE, IMPORTANCE, CORRELATION, INTEGRATED = "no selection", "importance", "correlation", "integrated"
RATIOS = {f"{weight * 10:.0f}:{10 - weight * 10:.0f}": weight for weight in WEIGHTINGS}
VOTE = "Vote of RF and LR"
VOTES = {VOTE: ("RF", "LR"), "Vote of RF and SVM": ("RF", "SVM")}
METRICS = ("accuracy", "precision", "sensitivity", "macro_f1", "auc")


@dataclass(frozen=True, eq=False)
class StagingScores:
    """On held-out rows."""

    macro_f1: pd.Series
    gain: Difference  # over logistic regression
    by_oversampler: pd.DataFrame
    by_class: pd.DataFrame
    by_selection: pd.DataFrame  # macro-F1: a row for each selection, and a column for each classifier
    mean_change: pd.Series  # from no selection
    every_cell: pd.DataFrame
    by_subset: pd.DataFrame


@dataclass(frozen=True, eq=False)
class StagingResults:
    patients: Dataset  # one row of each
    rounds: int  # of RF-AdaBoost
    substitutions: list[str]
    selectors: dict[str, list[tuple[str, pd.Index, Any]]]  # by selection
    kruskal_wallis: pd.DataFrame
    scores: StagingScores | None
    side_scored: dict[str, Scored]


class StagingStudy(Study):
    title = "Staging study"
    libraries = ("imblearn", "pymoo")
    selector_options = ("share", "rescale")
    training_options = ("oversampler", "majority")
    options: StagingOptions

    @cached_property
    def plan(self) -> Plan:
        if self.selector != "paper" and (given := self.options.given("correlation", "each_subset")):
            raise LungfeatError(f"{given[0]} is for the paper's selectors. Leave out it or --selector.")
        if self.options.each_subset and not self.settings.design.evaluates:
            raise LungfeatError("--each-subset compares held-out scores. Leave out it or --cv 0.")
        quick = MODELS if self.paper else QUICK
        side = {
            name: self._arm(quick if name in RATIOS else MODELS, name, stage)
            for name, stage in self._stages.items()
        }
        other = self._arm(MODELS, self._other_oversampler, self._stages[NONE])
        if self.selection_options:
            arms = [self._arm((*MODELS, "LR"), self._selected, self._stages[self._selected], votes=True)]
        else:
            arms = [self._arm(("RF", "SVM", "LR"), NONE, self._stages[NONE], votes=True), side[INTEGRATED]]
        own = f"RF-AdaBoost, {self._selected}"
        unselected = [*other.names, *(() if self._selected == NONE else side[NONE].names)]
        shown = [*dict.fromkeys([own, *VOTES, *side[self._selected].names])]
        metric = (
            "macro_f1" if len(self.dataset.classes) > 2 else "auc"
        )  # two classes get a threshold afterwards
        return Plan(arms, [VOTE, own], own, shown, unselected, metric, [*side.values(), other])

    @property
    def _selected(self) -> str:
        """The name of the selection that the paper's model sits on."""
        return {"paper": INTEGRATED, "lasso": "Lasso", "none": "PCA" if self.choice.pca else NONE}[
            self.selector
        ]

    @property
    def _other_oversampler(self) -> str:
        return "ADASYN" if self.options.oversampler == "smote" else "SMOTE"

    def _sampler(self, method: str) -> Rebalance:
        return Rebalance(method, self.options.majority or (2 if self.paper else 20), random_state=self.seed)

    @cached_property
    def _stages(self) -> dict[str, FusionStage]:
        options, scaling = self.options, "standard" if self.paper else "robust"
        forest: dict[str, Any] = {"trees": 10, "random_state": self.seed}
        if self.paper:
            forest |= {"trees": 100, "sampler": self._sampler(options.oversampler)}
        share = options.share or 0.7
        shares = share if self.paper or options.share else (0.9, 0.7)
        selectors = {
            IMPORTANCE: ImportanceSelector(share, **forest),
            CORRELATION: CorrelationSelector(options.correlation, 64 if self.paper else 16, self.seed),
            INTEGRATED: IntegratedSelector(WEIGHTINGS, shares, options.rescale, **forest),
            **{name: IntegratedSelector([w], share, options.rescale, **forest) for name, w in RATIOS.items()},
        }
        names = selectors if self.selector == "paper" else [self._selected]
        return {
            NONE: self.plain_stage(scaling),
            **{name: self.stage(selectors.get(name), scaling) for name in names},
        }

    def _learner(self, name: str) -> Any:
        if name == "RF-AdaBoost":
            return ForestAdaBoost(random_state=self.seed)
        if name == "SVM-PSO":
            return SwarmSVM(*((12, 8) if self.paper else (6, 4)), random_state=self.seed)
        if name == "RF":
            return Forest(100 if self.paper else 50, random_state=self.seed)
        return default_learner(name, self.seed)

    def _arm(self, models: tuple[str, ...], name: str, stage: FusionStage, votes: bool = False) -> Arm:
        learners = {model: self._learner(model) for model in models}
        ensembles = {
            vote: SoftVoting(suffixed({member: learners[member] for member in members}, name))
            for vote, members in VOTES.items()
            if votes
        }
        sampler = self._sampler(name.lower() if name == self._other_oversampler else self.options.oversampler)
        return Arm(suffixed(learners, name), Preprocessing(None, stage, sampler), ensembles, refit=True)

    def details(self, experiment: Experiment, fitted: BestOf) -> StagingResults:
        with reusing_fits():
            selectors = {
                name: self.selectors(
                    self.preprocessed(experiment, Preprocessing(transformer=stage)).transformer
                )
                for name, stage in self._stages.items()
                if name in (IMPORTANCE, CORRELATION, INTEGRATED)
            }
        sets = [
            set(names[own]) for _, names, selector in selectors.get(CORRELATION, ()) for own in selector.sets_
        ]
        findings, side = [fitted.findings()], {}
        if experiment.delivered is not None:
            side = self.side_experiment(self.plan.side, experiment, self._side_design)
            findings += [*experiment.delivered.findings, *side.pop(DELIVERED).findings]
        patients = self.dataset.take(self.dataset.first_visits)
        return StagingResults(
            patients,
            fitted.model(self.plan.paper_model).rounds_,
            substitutions([pair for found in findings for pair in found["oversampling"]], "its"),
            selectors,
            kruskal_wallis(patients),
            self._scores(experiment, side, sets) if side else None,
            side,
        )

    @property
    def _side_design(self) -> Design:
        """The grid of about seventy models gets one repeat, as in the paper, unless the user gives a number."""
        return replace(self.settings.design, repeats=self.settings.design.repeats or 1)

    def _scores(self, experiment: Experiment, side: dict[str, Scored], sets: list[set[str]]) -> StagingScores:
        scored = experiment.scored
        arms = {self.options.oversampler.upper(): NONE, self._other_oversampler: self._other_oversampler}
        oversampled = {f"{m}, {method}": side[f"{m}, {arm}"] for method, arm in arms.items() for m in MODELS}
        cells = {(arm, m): name for arm in self._stages for m in MODELS if (name := f"{m}, {arm}") in side}
        grid = pd.Series({cell: side[name].score("macro_f1") for cell, name in cells.items()}).unstack(
            sort=False
        )
        by_class = [
            {"Model": name}
            | {
                f"F1 of {label}": scored[name].score(f"f1/{code}")
                for code, label in enumerate(self.dataset.classes)
            }
            for name in (DELIVERED, *self.plan.shown, LOGISTIC)
        ]
        subsets = self._by_subset(experiment, sets) if self.options.each_subset and sets else {}
        return StagingScores(
            scored[DELIVERED].scores.loc["macro_f1"],
            scored[DELIVERED].compare(scored[LOGISTIC], "macro_f1"),
            score_table(oversampled, list(oversampled), METRICS),
            pd.DataFrame(by_class),
            grid,
            (grid - grid.loc[NONE]).mean(axis=1),
            score_table(side, list(cells.values()), METRICS),
            score_table(subsets, [name for name in subsets if name != DELIVERED], METRICS),
        )

    def _by_subset(self, experiment: Experiment, sets: list[set[str]]) -> dict[str, Scored]:
        """The paper's side experiment: RF and SVM with each member of a correlated set kept, and with none."""
        keeping = {f"keep {kept}": members - {kept} for members in sets for kept in sorted(members)}
        arms = []
        for name, dropped in {"all columns": set(), **keeping, "eliminate all": set().union(*sets)}.items():
            stage = self.plain_stage(self._stages[NONE].scaling)
            stage.set_params(blocks={"all": np.flatnonzero(~self.dataset.X.columns.isin(dropped))})
            arms.append(self._arm(("RF", "SVM"), name, stage))
        return self.side_experiment(arms, experiment, self._side_design)


def kruskal_wallis(dataset: Dataset) -> pd.DataFrame:
    """Each column's test of equal distributions across the classes, largest statistic first."""
    X = dataset.X.to_numpy()
    samples = [X[dataset.y == code] for code in np.unique(dataset.y)]
    testable = varying(X) & np.all([(~np.isnan(sample)).any(axis=0) for sample in samples], axis=0)
    H, p = np.full((2, X.shape[1]), np.nan)
    gaps = np.isnan(X).any(axis=0)
    for columns in (testable & gaps, testable & ~gaps):  # whole columns are tested at once, which is quick
        if columns.any() and len(samples) > 1:
            H[columns], p[columns] = kruskal(*(sample[:, columns] for sample in samples), nan_policy="omit")
    tests = pd.DataFrame({"Column": dataset.X.columns, "H": H, "p": p}).dropna()
    tests["p, FDR-adjusted"] = false_discovery_control(tests["p"])
    return tests.sort_values("H", ascending=False)
