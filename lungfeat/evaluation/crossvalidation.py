"""The one evaluation routine. A model sees a split's training rows and nothing else."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from lungfeat.errors import TableError
from lungfeat.evaluation.design import Split, make_splits
from lungfeat.evaluation.parallel import run_tasks
from lungfeat.evaluation.scored import Fold, Scored
from lungfeat.learn.fitting import (
    companions_of,
    findings_of,
    fit_model,
    probabilities,
    threshold_of,
    widen,
)
from lungfeat.learn.metrics import decide
from lungfeat.options.training import Design

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset

Models = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled rows as plain arrays, with `y` as codes from 0."""

    X: NDArray[np.float64]
    y: NDArray[np.int64]
    groups: NDArray[np.int64]
    site: NDArray | None = None
    threshold: float | None = None  # in place of each model's own
    shuffle: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)  # blocks, for the first model

    @classmethod
    def of(cls, data: "Dataset | Problem") -> "Problem":
        return data if isinstance(data, Problem) else cls(data.X.to_numpy(), data.y, data.groups, data.site)


def evaluate(
    models: Models, data: "Dataset | Problem", design: Design, jobs: int | None = None
) -> dict[str, Scored]:
    """Fit each model on the training rows of every split, and score it and its companions on the rest."""
    problem = Problem.of(data)
    return evaluate_splits(
        models, problem, make_splits(design, problem.y, problem.groups, problem.site), jobs
    )


def evaluate_splits(
    models: Models, problem: Problem, splits: Sequence[Split], jobs: int | None = None
) -> dict[str, Scored]:
    _check_splits(problem.y, splits)
    plain = replace(problem, shuffle={})
    tasks = [
        (name, model, plain if index else problem, split)
        for split in splits
        for index, (name, model) in enumerate(models.items())
    ]
    folds: dict[str, list[Fold]] = {}
    for result in run_tasks(_fit_and_predict, tasks, "Evaluating", jobs):
        for name, fold in result.items():
            folds.setdefault(name, []).append(fold)
    return {
        name: Scored(problem.y, problem.groups, each)
        for name, each in folds.items()
        if len(each) == len(splits)
    }


def evaluate_external(
    models: Models, training: Problem, test: Problem, jobs: int | None = None
) -> dict[str, Scored]:
    """Fit each model on all of `training`. The results' rows count on from the end of `training`."""
    count = len(training.y)
    both = Problem(
        np.concatenate([training.X, test.X]),
        np.concatenate([training.y, test.y]),
        np.concatenate([training.groups, test.groups + training.groups.max() + 1]),
        threshold=training.threshold,
    )
    scored = evaluate_splits(models, both, [Split(0, np.arange(count), np.arange(count, len(both.y)))], jobs)
    return {name: replace(each, refitted=False) for name, each in scored.items()}


@dataclass(frozen=True, eq=False)
class PermutationTest:
    observed: float
    shuffled: NDArray[np.float64]

    @property
    def p(self) -> float:
        return float((1 + (~(self.shuffled < self.observed)).sum()) / (1 + len(self.shuffled)))


def permutation_test(
    model: Any, problem: Problem, design: Design, count: int, jobs: int | None = None
) -> PermutationTest:
    """The ROC area of one repeat of `design`, against the same with the labels shuffled `count` times."""
    rng = np.random.default_rng(design.seed)
    labels = [problem.y, *(shuffle_labels(problem.y, problem.groups, rng) for _ in range(count))]
    tasks = [(model, replace(problem, y=y, shuffle={}), replace(design, repeats=1)) for y in labels]
    areas = run_tasks(_area, tasks, "Permuting", jobs)
    return PermutationTest(areas[0], np.array(areas[1:]))


def shuffle_labels(y: NDArray, groups: NDArray, rng: np.random.Generator) -> NDArray:
    """Patients with as many visits swap their labels, so that a patient's labels stay as alike as they were."""
    members, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    shuffled = np.empty_like(y)
    given = np.lexsort((rng.permutation(len(sizes))[members], sizes[members]))
    shuffled[np.lexsort((members, sizes[members]))] = y[given]
    return shuffled


def _area(model: Any, problem: Problem, design: Design) -> float:
    splits = make_splits(design, problem.y, problem.groups, problem.site)
    usable = [split for split in splits if len(np.unique(problem.y[split.train])) > 1]
    folds = [_fit_and_predict("", model, problem, split)[""] for split in usable]
    return Scored(problem.y, problem.groups, folds).score("auc") if folds else np.nan


def _check_splits(y: NDArray, splits: Sequence[Split]) -> None:
    if any(len(np.unique(y[split.train])) < 2 or not len(split.test) for split in splits):
        raise TableError(
            "A split has no test rows, or training rows of one class only: a class lies wholly in one patient, "
            "group or site, or the cohort is too small. Split in another way, or fit without scores (--cv 0)."
        )


def fit_quietly(model: Any, X: NDArray, y: NDArray, groups: NDArray) -> tuple[Any, bool]:
    """The fitted model, and whether it converged. The report says so once, in place of a warning per fold."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        fitted = fit_model(model, X, y, groups)
    others = [each for each in caught if not issubclass(each.category, ConvergenceWarning)]
    for each in others:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    return fitted, len(others) == len(caught)


def _fit_and_predict(name: str, model: Any, problem: Problem, split: Split) -> dict[str, Fold]:
    train, X, n_classes = split.train, problem.X[split.test], int(problem.y.max()) + 1
    fitted, converged = fit_quietly(model, problem.X[train], problem.y[train], problem.groups[train])
    threshold = problem.threshold or threshold_of(fitted)

    def predict(rows: NDArray) -> Fold:
        probability = probabilities(fitted, rows, n_classes)
        return Fold(split, probability, decide(probability, threshold))

    rng = np.random.default_rng(split.test)
    shuffled = {
        block: predict(_shuffle_columns(X, columns, rng)) for block, columns in problem.shuffle.items()
    }
    folds = {name: replace(predict(X), findings=findings_of(fitted), converged=converged, shuffled=shuffled)}
    for other, narrow in companions_of(fitted, X).items():
        probability = widen(narrow, fitted.classes_, n_classes)
        folds.setdefault(other, Fold(split, probability, decide(probability, problem.threshold or 0.5)))
    return folds


def _shuffle_columns(X: NDArray, columns: NDArray, rng: np.random.Generator) -> NDArray:
    shuffled = X.copy()
    shuffled[:, columns] = X.take(columns, axis=1)[rng.permutation(len(X))]
    return shuffled
