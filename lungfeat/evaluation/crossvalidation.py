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
from lungfeat.learn.fitting import attribute_of, companions_of, findings_of, fit_model, outputs_of, widen
from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.outcomes import Classes, Outcome, as_outcome
from lungfeat.learn.reuse import reusing_fits
from lungfeat.learn.thresholds import Threshold
from lungfeat.options.training import Design

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset

Models = Mapping[str, Any]

THRESHOLD_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled rows as plain arrays, with classes and grades as codes from 0."""

    X: NDArray[np.float64]
    y: NDArray
    groups: NDArray[np.int64]
    site: NDArray | None = None
    threshold: Threshold = field(default_factory=Threshold)  # how to find each model's
    shuffle: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)  # blocks, for the first model
    outcome: Outcome = field(default_factory=Classes)

    @classmethod
    def of(cls, data: "Dataset | Problem") -> "Problem":
        if isinstance(data, Problem):
            return data
        y = data.y if data.time is None else np.column_stack([data.time, data.y])
        return cls(data.X.to_numpy(), y, data.groups, data.site, outcome=as_outcome(data.outcome))

    @property
    def n_classes(self) -> int:
        """0 for a measurement or survival."""
        return int(self.y.max()) + 1 if self.outcome.categorical else 0

    @property
    def has_threshold(self) -> bool:
        return self.outcome.name == "classes" and self.n_classes == 2

    def splits(self, design: Design) -> list[Split]:
        return make_splits(design, self.outcome.strata(self.y), self.groups, self.site)

    def take(self, rows: NDArray[np.intp]) -> "Problem":
        return replace(self, X=self.X[rows], y=self.y[rows], groups=self.groups[rows], site=None)

    def scored(self, folds: Sequence[Fold]) -> Scored:
        return Scored(self.y, self.groups, folds, outcome=self.outcome)


def evaluate(
    models: Models, data: "Dataset | Problem", design: Design, jobs: int | None = None
) -> dict[str, Scored]:
    """Fit each model on the training rows of every split, and score it and its companions on the rest."""
    problem = Problem.of(data)
    return evaluate_splits(models, problem, problem.splits(design), jobs)


def evaluate_splits(
    models: Models, problem: Problem, splits: Sequence[Split], jobs: int | None = None
) -> dict[str, Scored]:
    if not all(problem.outcome.varies(problem.y[split.train]) and len(split.test) for split in splits):
        raise TableError(
            "A split has no test rows, or training rows of one class only, or without an event: the outcome lies "
            "wholly in one patient, group or site, or the cohort is too small. Split in another way, or fit "
            "without scores (--cv 0)."
        )
    entries = [(name, model, index == 0) for index, (name, model) in enumerate(models.items())]
    together = [entries] if len(splits) > 1 else [[entry] for entry in entries]
    tasks = [(each, problem, split) for split in splits for each in together]
    folds: dict[str, list[Fold]] = {}
    for result in run_tasks(_run_split, tasks, "Evaluating", jobs):
        for name, fold in result.items():
            folds.setdefault(name, []).append(fold)
    return {name: problem.scored(each) for name, each in folds.items() if len(each) == len(splits)}


def evaluate_external(
    models: Models, training: Problem, test: Problem, jobs: int | None = None
) -> dict[str, Scored]:
    """Fit each model on all of `training`. The results' rows count on from the end of `training`."""
    count = len(training.y)
    both = replace(
        training,
        X=np.concatenate([training.X, test.X]),
        y=np.concatenate([training.y, test.y]),
        groups=np.concatenate([training.groups, test.groups + training.groups.max() + 1]),
        shuffle={},
    )
    scored = evaluate_splits(models, both, [Split(0, np.arange(count), np.arange(count, len(both.y)))], jobs)
    return {name: replace(each, refitted=False) for name, each in scored.items()}


def fit_quietly(model: Any, X: NDArray, y: NDArray, groups: NDArray) -> tuple[Any, bool]:
    """The fitted model, and whether it converged. The report says so once, in place of a warning per fold."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        fitted = fit_model(model, X, y, groups)
    others = [each for each in caught if not issubclass(each.category, ConvergenceWarning)]
    for each in others:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    return fitted, len(others) == len(caught)


def find_threshold(fitted: Any, training: Problem, refit: bool = True) -> Threshold:
    """A fitted model's threshold, from its training rows alone.

    It is learnt from the model's own held-out predictions. If it has none and may be refitted, they are made.
    """
    held_out, asked = attribute_of(fitted, "held_out_"), training.threshold
    if not isinstance(held_out, np.ndarray) or len(held_out) != len(training.y):
        held_out = None
    own = attribute_of(fitted, "threshold_")
    needed = asked.target is not None or (asked.is_learnt and refit and own is None)
    if held_out is None and needed and training.has_threshold:
        held_out = _cross_validated(fitted, training)
    return _threshold(training, own, held_out, Threshold(float(training.y.mean()), "prevalence"))


def _threshold(
    training: Problem, own: float | None, held_out: NDArray | None, otherwise: Threshold
) -> Threshold:
    asked = training.threshold
    if not training.has_threshold:
        return Threshold()
    if own is not None and asked.method in ("half", "youden"):
        return Threshold(float(own), "own")
    if not asked.is_learnt:
        return asked
    return otherwise if held_out is None else asked.learnt_from(training.y == 1, held_out[:, 1])


def _cross_validated(model: Any, training: Problem) -> NDArray[np.float64]:
    X, y, groups = training.X, training.y, training.groups
    held_out = np.full((len(y), 2), np.nan)
    for train, test in stratified_folds(y, groups, THRESHOLD_FOLDS, 0):
        if training.outcome.varies(y[train]):
            held_out[test] = outputs_of(fit_quietly(model, X[train], y[train], groups[train])[0], X[test], 2)
    return held_out


def _run_split(entries: Sequence[tuple[str, Any, bool]], problem: Problem, split: Split) -> dict[str, Fold]:
    """Each entry is a model's name, the model, and whether it is the first."""
    training = problem.take(split.train)
    folds: dict[str, Fold] = {}
    with reusing_fits():
        for entry in entries:
            folds |= _fit_and_predict(*entry, problem, training, split)
    return folds


def _fit_and_predict(
    name: str, model: Any, first: bool, problem: Problem, training: Problem, split: Split
) -> dict[str, Fold]:
    X = problem.X[split.test]
    fitted, converged = fit_quietly(model, training.X, training.y, training.groups)

    def fold(outputs: NDArray, threshold: Threshold) -> Fold:
        return Fold(split, outputs, problem.outcome.decide(outputs, threshold.value), threshold=threshold)

    own = fold(outputs_of(fitted, X, problem.n_classes), find_threshold(fitted, training, refit=first))
    rng = np.random.default_rng(split.test)
    shuffled = {
        block: fold(outputs_of(fitted, _shuffle_columns(X, columns, rng), problem.n_classes), own.threshold)
        for block, columns in (problem.shuffle.items() if first else ())
    }
    folds = {name: replace(own, findings=findings_of(fitted), converged=converged, shuffled=shuffled)}
    cutoffs, held_out = (attribute_of(fitted, hook, {}) for hook in ("thresholds_", "companions_held_out_"))
    for other, narrow in companions_of(fitted, X).items():
        threshold = _threshold(training, cutoffs.get(other), held_out.get(other), Threshold())
        folds.setdefault(other, fold(widen(narrow, fitted.classes_, problem.n_classes), threshold))
    return folds


def _shuffle_columns(X: NDArray, columns: NDArray, rng: np.random.Generator) -> NDArray:
    shuffled = X.copy()
    shuffled[:, columns] = X.take(columns, axis=1)[rng.permutation(len(X))]
    return shuffled
