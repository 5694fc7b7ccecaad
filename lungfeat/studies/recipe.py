"""What the four tabular studies share: the fusion stage in front, the baseline, and the choice of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sklearn.pipeline import make_pipeline

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.batches import harmoniser
from lungfeat.evaluation.crossvalidation import evaluate
from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.models import block_positions, logistic_baseline, ridge_logistic
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.ensembles import Arm, Contest
from lungfeat.learn.ensembles.panel import Preparation
from lungfeat.learn.fusion import BlockFusion, Blocks
from lungfeat.learn.selectors import Shortlist
from lungfeat.options.training import Design, Settings
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.names import fold

DELIVERED = "Delivered model"
BASELINE, RIDGE_BASELINE = "Logistic baseline", "Ridge baseline"
SELECTORS = ("paper", "lasso", "none")
PCA_SHARE = 0.95
WIDE = 60  # columns, beyond which a block is shortlisted


@dataclass(frozen=True)
class Plan:
    """A study, ready to evaluate."""

    models: dict[str, Any]  # the first is delivered
    paper_model: str
    shown: Sequence[str]  # the models for the report's main comparison; its own tables hold the rest
    methods: str
    fronts: dict[str, Any] = field(default_factory=dict)  # transformers that the report describes


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A study's options, under their command-line names, and how they make its models."""

    dataset: Dataset
    settings: Settings
    untrained: bool = False  # whether the run's encoder is
    selector: str = "paper"
    pca: bool = False
    deliver: str | None = None

    def __post_init__(self) -> None:
        for option in fields(self):  # one value may stand for a list of one
            if isinstance(option.default, tuple) and isinstance(
                value := getattr(self, option.name), str | float | int
            ):
                object.__setattr__(self, option.name, (value,))
        require(self.selector in SELECTORS, "selector", self.selector, f"one of {', '.join(SELECTORS)}")

    @property
    def paper(self) -> bool:
        return self.settings.preset == "paper"

    @property
    def seed(self) -> int:
        return self.settings.seed

    def plan(self) -> Plan:
        raise NotImplementedError

    def fusion(self, selector: Any, scaling: str, blocks: Blocks | None = None) -> BlockFusion:
        """The fusion stage with the paper's `selector` as its local step, unless the user names another."""
        local = {"paper": Shortlist(selector, WIDE), "lasso": "lasso", "none": Shortlist(None, WIDE)}
        summary = PCA_SHARE if self.pca else None
        return BlockFusion(
            blocks or block_positions(self.dataset), local[self.selector], summary, scaling, self.seed
        )

    def unselected(self, scaling: str) -> BlockFusion:
        return BlockFusion(block_positions(self.dataset), Shortlist(None, WIDE), None, scaling, self.seed)

    def contest(
        self,
        arms: Sequence[Arm],
        contenders: Sequence[str],
        paper_model: str,
        metric: str = "auc",
        kind: type[Contest] = Contest,
    ) -> Contest:
        """All the models in one fit, the first of `contenders` favoured. The paper's preset makes no choice."""
        baselines = {BASELINE: logistic_baseline()}
        if self.dataset.X.shape[1] > WIDE:
            baselines[RIDGE_BASELINE] = ridge_logistic()
        arms = [*arms, *(_pipeline_arm(name, pipeline) for name, pipeline in baselines.items())]
        if self.deliver is not None:
            names = {fold(name): name for arm in arms for name in (*arm.ensembles, *arm.learners)}
            listed = "; ".join(names.values())
            names |= {"paper": paper_model, fold(LOGISTIC): BASELINE}
            require(fold(self.deliver) in names, "deliver", self.deliver, f"paper, or one of: {listed}")
            return kind(arms, [names[fold(self.deliver)]], metric, random_state=self.seed)
        rivals = [paper_model] if self.paper else list(dict.fromkeys([*contenders, *baselines]))
        return kind(arms, rivals, metric, random_state=self.seed)

    def evaluate_more(self, arms: Sequence[Arm], experiment: Experiment, design: Design) -> dict[str, Scored]:
        """Score further models on the experiment's rows, for a side table."""
        model: Any = Contest(arms, list(arms[0].learners)[:1], random_state=self.seed)
        if experiment.batches:
            model = make_pipeline(harmoniser(self.dataset, self.settings.protect), model)
        scored = evaluate(
            {DELIVERED: model}, replace(experiment.problem, shuffle={}), design, self.settings.jobs
        )
        return {name: each for name, each in scored.items() if name != DELIVERED}

    def selection_words(self, own: str) -> str:
        """A sentence for the methods, where `own` says how the paper's selector works."""
        words = {"paper": own, "lasso": "Columns were selected by Lasso", "none": "All columns were kept"}
        wide = max(map(len, self.dataset.blocks.values())) > WIDE and self.selector != "lasso"
        shortlist = f"Each block was first cut to the {WIDE} columns that differed most between classes. "
        components = f", beside each block's principal components ({PCA_SHARE:.0%} of its variance)"
        return f"{shortlist if wide else ''}{words[self.selector]}{components if self.pca else ''}."


def _pipeline_arm(name: str, pipeline: Any) -> Arm:
    return Arm({name: pipeline[-1]}, Preparation(transformer=pipeline[0]), refit=True)


def choice_words(contest: Contest) -> str:
    if len(contest.contenders) == 1:
        return f"The delivered model was fixed beforehand: {contest.contenders[0]}."
    score = {"auc": "AUC", "macro_f1": "macro-F1"}[contest.metric]
    return (
        f"The delivered model was chosen among {'; '.join(contest.contenders)}, by {score} in a {contest.cv}-fold "
        "cross-validation inside the training rows; the first stayed unless another beat it by a "
        "standard error. Its scores include that choice."
    )


def suffixed(learners: Mapping[str, Any], suffix: str) -> dict[str, Any]:
    return {f"{name}, {suffix}": learner for name, learner in learners.items()}


def require(valid: bool, option: str, value: object, wanted: str) -> None:
    if not valid:
        raise LungfeatError(f"--{option} is {value!r}. Give {wanted}.")
