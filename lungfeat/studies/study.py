"""What the four tabular studies share: the fusion stage, the baseline, the choice of model, and their results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lungfeat.errors import LungfeatError, TableError
from lungfeat.evaluation.batches import harmoniser
from lungfeat.evaluation.crossvalidation import evaluate
from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles.fold_models import Preprocessing, TrainingFold
from lungfeat.learn.fitting import parts
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.logistic import penalty
from lungfeat.learn.metrics import LABELS
from lungfeat.learn.selectors.base import WIDE
from lungfeat.learn.stage import FusionStage
from lungfeat.options.studies import ModelChoice, require
from lungfeat.options.training import Design, Settings
from lungfeat.studies import methods
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.names import fold

DELIVERED, BASELINE = "Delivered model", "Logistic baseline"
SUMMARY = ("auc", "pr_auc", "accuracy", "macro_f1", "brier", "calibration_slope")


@dataclass(frozen=True)
class Plan:
    """A study's models."""

    arms: Sequence[Arm]  # the first follows the user's options
    contenders: Sequence[str]  # the first is favoured
    paper_model: str
    shown: Sequence[str]  # in the report's main comparison; the study's own tables hold the rest
    unselected: Sequence[str] = ()  # models that --selector and --pca do not reach
    metric: str = "auc"
    side: Sequence[Arm] = ()  # of a side experiment, whose models may be delivered too


@dataclass(frozen=True, eq=False)
class StudyResults:
    experiment: Experiment  # with the main comparison's models alone
    choice: pd.DataFrame  # each contender's inner score, and how often it was chosen
    methods: str
    cautions: list[str]
    metrics: dict[str, Any]
    details: Any  # the study's own tables and side experiments


@dataclass(frozen=True, eq=False)
class Study:
    """One paper's models for a dataset, and what the paper reports about them."""

    title: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]]  # of the `studies` extra
    selector_options: ClassVar[tuple[str, ...]] = ()  # those of the paper's selector
    training_options: ClassVar[tuple[str, ...]] = ()  # others that the saved model must follow

    dataset: Dataset
    settings: Settings
    options: Any
    choice: ModelChoice

    def __post_init__(self) -> None:
        require_classes(self.dataset)
        if self.selector != "paper" and (given := self.options.given(*self.selector_options)):
            raise LungfeatError(
                f"{given[0]} is for the paper's selector. Leave out it or --selector {self.selector}."
            )

    @cached_property
    def plan(self) -> Plan:
        raise NotImplementedError

    def details(self, experiment: Experiment, fitted: Any) -> Any:
        raise NotImplementedError

    @property
    def paper(self) -> bool:
        return self.settings.preset == "paper"

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def selector(self) -> str:
        return self.choice.selector or "paper"

    @property
    def wide(self) -> bool:
        return max(map(len, self.dataset.blocks.values())) > WIDE

    @property
    def selection_options(self) -> list[str]:
        """Those that the user gave about which columns the saved model uses."""
        return self.choice.given("selector", "pca") + self.options.given(*self.selector_options)

    def stage(self, selector: Any, scaling: str) -> FusionStage:
        """The fusion stage with the paper's `selector`, unless the user names another."""
        selectors = {"paper": selector, "lasso": LassoSelector(random_state=self.seed), "none": None}
        return self.plain_stage(scaling).set_params(selector=selectors[self.selector], pca=self.choice.pca)

    def plain_stage(self, scaling: str) -> FusionStage:
        return FusionStage(block_positions(self.dataset), scaling=scaling, random_state=self.seed)

    @cached_property
    def model(self) -> BestOf:
        """All the models in one estimator. The paper's preset makes no choice among them."""
        plan, arms = self.plan, [*self.plan.arms, self._baseline()]
        contenders = [plan.paper_model] if self.paper else list(dict.fromkeys([*plan.contenders, BASELINE]))
        if self.choice.deliver is not None:
            names = [name for arm in arms for name in arm.names]
            spare = {name: arm for arm in plan.side for name in arm.learners if name not in names}
            contenders = [name := self._named(self.choice.deliver, [*names, *spare])]
            if name in spare:
                arms.append(replace(spare[name], learners={name: spare[name].learners[name]}))
        if self.selection_options and contenders[0] in plan.unselected:
            raise LungfeatError(
                f"The model to be saved, {contenders[0]}, does not follow {' with '.join(self.selection_options)}. "
                f"Leave that out, or name a model that does, as in --deliver {plan.arms[0].names[0]!r}."
            )
        return self.best_of(arms, metric=plan.metric, random_state=self.seed, contenders=contenders)

    def best_of(self, arms: list[Arm], **settings: Any) -> BestOf:
        return BestOf(arms, **settings)

    def _baseline(self) -> Arm:
        """Plain logistic regression. It may be saved, so it too follows what the user asks of the model."""
        asked = self.selection_options or self.options.given(*self.training_options)
        plain = Preprocessing(transformer=self.plain_stage("robust" if self.wide else "standard"))
        steps = self.plan.arms[0].preprocessing if asked else plain
        ridges = [LogisticRegression(**penalty(C), max_iter=1000) for C in (0.01, 0.1, 1.0)]
        return Arm({BASELINE: ridges if self.wide else ridges[-1]}, steps, refit=True)

    def _named(self, wanted: str, names: list[str]) -> str:
        known = {fold(name): name for name in names} | {
            "paper": self.plan.paper_model,
            fold(LOGISTIC): BASELINE,
        }
        require(fold(wanted) in known, "deliver", wanted, f"paper, or one of: {'; '.join(names)}")
        return known[fold(wanted)]

    def results(self, experiment: Experiment) -> StudyResults:
        fitted = next(part for part in parts(experiment.fitted) if isinstance(part, BestOf))
        choice = pd.DataFrame(
            fitted.inner_scores_.items(), columns=["Model", f"Inner {LABELS[fitted.metric]}"]
        )
        if experiment.delivered is not None:
            wins = Counter(found["chosen"] for found in experiment.delivered.findings)
            choice[f"Chosen, of {wins.total()} splits"] = [wins[name] for name in choice["Model"]]
        details = self.details(experiment, fitted)
        everything = {**getattr(details, "side_scored", {}), **experiment.scored}
        scores = {name: {m: each.score(m) for m in SUMMARY} for name, each in everything.items()}
        metrics = {"chosen": fitted.best_name_, "paper_model": self.plan.paper_model, "study_models": scores}
        main = {"scored": self._main(experiment.scored), "external": self._main(experiment.external)}
        return StudyResults(
            replace(experiment, **main),  # type: ignore[arg-type]
            choice,
            methods.describe(fitted, self.dataset),
            methods.cautions(fitted),
            metrics | getattr(details, "metrics", {}),
            details,
        )

    def _main(self, scored: Mapping[str, Scored]) -> dict[str, Scored]:
        baselines = [name for name in scored if name not in self.model.names]
        names = [DELIVERED, self.plan.paper_model, *baselines, *self.plan.shown]
        return {name: scored[name] for name in names if name in scored}

    def preprocessed(self, experiment: Experiment, steps: Preprocessing) -> TrainingFold:
        """`steps` fitted on all rows, to describe them."""
        problem = experiment.problem
        X = experiment.fitted[:-1].transform(problem.X) if experiment.batches else problem.X
        return TrainingFold(X, problem.y, problem.groups, len(self.dataset.classes), steps)

    def selectors(self, stage: Any) -> list[tuple[str, pd.Index, Any]]:
        """For each block: words that name it if there are several, its columns, and the paper's selector."""
        columns, several = self.dataset.X.columns, len(self.dataset.blocks) > 1
        return [
            (f" {name}" if several else "", columns[block.candidates], block.selector)
            for name, block in stage.blocks_.items()
            if block.selector is not None and self.selector == "paper"
        ]

    def side_experiment(
        self, arms: Sequence[Arm], experiment: Experiment, design: Design
    ) -> dict[str, Scored]:
        """Score further models on the experiment's rows. The findings of their fits are under DELIVERED."""
        model: Any = BestOf(arms, random_state=self.seed, contenders=list(arms[0].learners)[:1])
        if experiment.batches:
            model = make_pipeline(harmoniser(self.dataset, self.settings.protect), model)
        return evaluate(
            {DELIVERED: model}, replace(experiment.problem, shuffle={}), design, self.settings.jobs
        )


def require_classes(dataset: Dataset) -> None:
    if (outcome := dataset.schema.outcome) != "classes":
        raise TableError(
            f"The papers' studies predict classes, but {dataset.schema.label} is read as {outcome}. Use train for "
            "that, or make classes with --label-cut or --outcome classes, and without --time."
        )


def suffixed(learners: Mapping[str, Any], suffix: str) -> dict[str, Any]:
    return {f"{name}, {suffix}": learner for name, learner in learners.items()}


def score_table(scored: Mapping[str, Scored], names: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """A row for each of `names` that was scored."""
    rows = [[name, *(scored[name].score(metric) for metric in metrics)] for name in names if name in scored]
    return pd.DataFrame(rows, columns=["Model", *(LABELS[metric] for metric in metrics)])
