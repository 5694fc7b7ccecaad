"""Everything that `train` computes: the model, its rivals on the same folds, and the checks on both."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from lungfeat.evaluation.acquisition import acquisition_features, indicators
from lungfeat.evaluation.batches import Batches, adapted_batches, check_harmoniser, harmoniser
from lungfeat.evaluation.crossvalidation import (
    Models,
    Problem,
    evaluate,
    evaluate_external,
    find_threshold,
    fit_quietly,
)
from lungfeat.evaluation.models import (
    block_positions,
    boosting_baseline,
    fusion_model,
    logistic_baseline,
    ridge_baseline,
)
from lungfeat.evaluation.permutation import PermutationTest, permutation_test
from lungfeat.evaluation.request import problem_of
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.fitting import findings_of
from lungfeat.learn.outcomes import Outcome
from lungfeat.learn.thresholds import Threshold
from lungfeat.options.training import Settings
from lungfeat.tables.dataset import Dataset

LOGISTIC = "Logistic regression"
RIDGE = "Ridge logistic"
ACQUISITION = "Acquisition facts alone"
SITE = "Site alone"
BOOSTING = "Gradient boosting"
PLAIN = {
    "classes": RIDGE,
    "ordinal": "Ordered logistic",
    "continuous": "Ridge regression",
    "survival": "Cox regression",
}


@dataclass(frozen=True, eq=False)
class Experiment:
    dataset: Dataset
    settings: Settings
    name: str  # of the delivered model
    fitted: Any  # on all rows
    problem: Problem
    batches: Batches | None
    scored: dict[str, Scored]  # empty if nothing was evaluated
    test: Dataset | None = None
    external: dict[str, Scored] = field(default_factory=dict)
    permutation: PermutationTest | None = None
    cutoff: Threshold | None = None  # the delivered model's, if there are two classes
    adapted: dict[str, bool] = field(default_factory=dict)  # each new batch, and whether ComBat adapted to it

    @property
    def delivered(self) -> Scored | None:
        return self.scored.get(self.name)

    @property
    def outcome(self) -> Outcome:
        return self.problem.outcome

    @property
    def threshold(self) -> float | None:
        return None if self.cutoff is None else self.cutoff.value

    @property
    def cutoffs(self) -> dict[str, Threshold]:
        """Each model's threshold in the folds, if there are two classes."""
        return {name: each.threshold for name, each in self.scored.items()} if self.cutoff else {}

    @property
    def steps(self) -> dict[str, Any]:
        """What took effect in the delivered model."""
        return findings_of(self.fitted)

    @property
    def confounders(self) -> list[str]:
        """The models that know only how or where a row was measured, and still beat chance."""
        names = [name for name in (ACQUISITION, SITE) if name in self.scored]
        return [name for name in names if self.scored[name].confidence.loc[self.outcome.ranking, "low"] > 0.5]


def run_experiment(
    models: Models, dataset: Dataset, settings: Settings, test: Dataset | None = None
) -> Experiment:
    """Score `models` and the baselines on the same splits, then fit the first model on all rows."""
    design, jobs, name = settings.design, settings.jobs, next(iter(models))
    batches = Batches.of(dataset) if settings.combat else None
    problem = problem_of(dataset, settings, batches)
    outside = None
    if test is not None:
        outside = replace(Problem.of(test), X=batches.append_to(test) if batches else test.X.to_numpy())
    baselines = _baselines(dataset, settings, problem.outcome)
    models = dict(models) | {key: model for key, model in baselines.items() if key not in models}
    if batches:
        combat = harmoniser(dataset, settings.protect)
        check_harmoniser(combat, problem.X, batches)
        models = {key: Pipeline([("combat", combat), ("model", model)]) for key, model in models.items()}
    scored = evaluate(models, problem, design, jobs)
    plain = logistic_baseline() if dataset.outcome == "classes" else ridge_baseline(problem.outcome)
    for key, facts in _circumstances(dataset).items():
        scored |= evaluate({key: plain}, replace(problem, X=facts, shuffle={}), design, jobs)
    with threadpool_limits(1):
        fitted = fit_quietly(models[name], problem.X, problem.y, problem.groups)[0]
        cutoff = find_threshold(fitted, problem) if problem.has_threshold else None
    external = {} if outside is None else evaluate_external(models, problem, outside, jobs)
    count = settings.permutations
    permutation = permutation_test(models[name], problem, design, count, jobs) if count else None
    adapted = adapted_batches(batches, dataset, problem.splits(design), test) if batches else {}
    return Experiment(
        dataset,
        settings,
        name,
        fitted,
        problem,
        batches,
        scored,
        test,
        external,
        permutation,
        cutoff,
        adapted,
    )


def block_subsets(dataset: Dataset) -> dict[str, list[str]]:
    """The smaller sets of blocks that the whole is compared with, by name."""
    schema = dataset.schema
    table = list(schema.table_blocks)
    subsets = [[block] for block in schema.blocks]
    if table and schema.run_blocks:
        subsets += [table, [*table, "density"]] if "density" in schema.run_blocks else [table]
    return {f"{' + '.join(subset)} alone": subset for subset in subsets if len(subset) < len(schema.blocks)}


def _baselines(dataset: Dataset, settings: Settings, outcome: Outcome) -> dict[str, Any]:
    positions = block_positions(dataset)
    models = {LOGISTIC: logistic_baseline()} if outcome.name == "classes" else {}
    models[PLAIN[outcome.name]] = ridge_baseline(outcome)
    if outcome.name != "survival":
        models[BOOSTING] = boosting_baseline(positions, outcome.categorical)
    for name, subset in block_subsets(dataset).items():
        blocks = {block: positions[block] for block in subset}
        models[name] = fusion_model(blocks, settings.preset, settings.seed, outcome)
    return models


def _circumstances(dataset: Dataset) -> dict[str, NDArray[np.float64]]:
    facts = {} if dataset.cases is None else {ACQUISITION: acquisition_features(dataset.cases)}
    return facts if dataset.site is None else facts | {SITE: indicators(dataset.site)}
