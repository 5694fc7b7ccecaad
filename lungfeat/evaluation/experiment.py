"""Everything that `train` computes: the model, its rivals on the same folds, and the checks on both."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.acquisition import acquisition_features, indicators
from lungfeat.evaluation.batches import Batches
from lungfeat.evaluation.crossvalidation import (
    Models,
    PermutationTest,
    Problem,
    evaluate,
    evaluate_external,
    fit_quietly,
    permutation_test,
)
from lungfeat.evaluation.models import block_positions, fusion_model, logistic_baseline, ridge_logistic
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.combat import ComBat
from lungfeat.learn.fitting import threshold_of
from lungfeat.options.training import Settings
from lungfeat.tables.dataset import Dataset

LOGISTIC = "Logistic regression"
RIDGE = "Ridge logistic"
ACQUISITION = "Acquisition facts alone"
SITE = "Site alone"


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

    @property
    def delivered(self) -> Scored | None:
        return self.scored.get(self.name)

    @property
    def threshold(self) -> float:
        return self.settings.threshold or threshold_of(self.fitted)

    @property
    def confounders(self) -> list[str]:
        """The models that know only how or where a row was measured, and still beat chance."""
        names = [name for name in (ACQUISITION, SITE) if name in self.scored]
        return [name for name in names if self.scored[name].scores.loc["auc", "low"] > 0.5]


def run_experiment(
    models: Models, dataset: Dataset, settings: Settings, test: Dataset | None = None
) -> Experiment:
    """Score `models` and the baselines on the same splits, then fit the first model on all rows."""
    if settings.threshold is not None and len(dataset.classes) > 2:
        raise LungfeatError("--threshold is for two classes. Of three or more, the likeliest is predicted.")
    design, jobs, name = settings.design, settings.jobs, next(iter(models))
    batches = Batches.of(dataset) if settings.combat else None
    problem = problem_of(dataset, settings, batches)
    outside = None if test is None else problem_of(test, settings, batches)
    models = dict(models) | {
        key: model for key, model in _baselines(dataset, settings).items() if key not in models
    }
    if batches:
        models = {
            key: Pipeline([("combat", harmoniser(dataset)), ("model", model)])
            for key, model in models.items()
        }
    scored = evaluate(models, problem, design, jobs)
    for key, facts in _circumstances(dataset).items():
        scored |= evaluate({key: logistic_baseline()}, replace(problem, X=facts, shuffle={}), design, jobs)
    with threadpool_limits(1):
        fitted = fit_quietly(models[name], problem.X, problem.y, problem.groups)[0]
    external = {} if outside is None else evaluate_external(models, problem, outside, jobs)
    count = settings.permutations
    permutation = permutation_test(models[name], problem, design, count, jobs) if count else None
    return Experiment(dataset, settings, name, fitted, problem, batches, scored, test, external, permutation)


def problem_of(dataset: Dataset, settings: Settings, batches: Batches | None) -> Problem:
    X = batches.append_to(dataset) if batches else dataset.X.to_numpy()
    blocks = block_positions(dataset) if len(dataset.blocks) > 1 else {}
    return Problem(X, dataset.y, dataset.groups, dataset.site, settings.threshold, blocks)


def harmoniser(dataset: Dataset) -> ComBat:
    """ComBat for the CT features or, if there are none, on the table's numbers."""
    schema = dataset.schema
    extracted = [column for block in schema.run_blocks for column in schema.blocks[block]]
    columns = extracted or [variable.name for variable in schema.variables if variable.levels is None]
    return ComBat(dataset.X.columns.get_indexer(columns))


def block_subsets(dataset: Dataset) -> dict[str, list[str]]:
    """The smaller sets of blocks that the whole is compared with, by name."""
    schema = dataset.schema
    table = list(schema.table_blocks)
    subsets = [[block] for block in schema.blocks]
    if table and schema.run_blocks:
        subsets += [table, [*table, "density"]] if "density" in schema.run_blocks else [table]
    return {f"{' + '.join(subset)} alone": subset for subset in subsets if len(subset) < len(schema.blocks)}


def _baselines(dataset: Dataset, settings: Settings) -> dict[str, Any]:
    positions = block_positions(dataset)
    partial = {
        name: fusion_model({block: positions[block] for block in subset}, settings.preset, settings.seed)
        for name, subset in block_subsets(dataset).items()
    }
    return {LOGISTIC: logistic_baseline(), RIDGE: ridge_logistic(), **partial}


def _circumstances(dataset: Dataset) -> dict[str, NDArray[np.float64]]:
    facts = {} if dataset.cases is None else {ACQUISITION: acquisition_features(dataset.cases)}
    return facts if dataset.site is None else facts | {SITE: indicators(dataset.site)}
