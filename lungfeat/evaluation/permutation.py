"""Testing a whole method against chance, by shuffling the outcome."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.evaluation.crossvalidation import Problem, fit_quietly
from lungfeat.evaluation.parallel import run_tasks
from lungfeat.evaluation.scored import Fold
from lungfeat.learn.fitting import outputs_of
from lungfeat.options.training import Design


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
    """The ranking score of one repeat of `design`, against the same with the labels shuffled `count` times."""
    rng = np.random.default_rng(design.seed)
    labels = [problem.y, *(shuffle_labels(problem.y, problem.groups, rng) for _ in range(count))]
    tasks = [(model, replace(problem, y=y), replace(design, repeats=1)) for y in labels]
    scores = run_tasks(_ranking_score, tasks, "Permuting", jobs)
    return PermutationTest(scores[0], np.array(scores[1:]))


def shuffle_labels(y: NDArray, groups: NDArray, rng: np.random.Generator) -> NDArray:
    """Patients with as many visits swap their labels, so that a patient's labels stay as alike as they were."""
    members, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    shuffled = np.empty_like(y)
    given = np.lexsort((rng.permutation(len(sizes))[members], sizes[members]))
    shuffled[np.lexsort((members, sizes[members]))] = y[given]
    return shuffled


def _ranking_score(model: Any, problem: Problem, design: Design) -> float:
    folds = []
    for split in problem.splits(design):
        training = problem.take(split.train)
        if problem.outcome.varies(training.y):
            fitted = fit_quietly(model, training.X, training.y, training.groups)[0]
            outputs = outputs_of(fitted, problem.X[split.test], problem.n_classes)
            folds.append(Fold(split, outputs, problem.outcome.decide(outputs)))
    return problem.scored(folds).score(problem.outcome.ranking) if folds else np.nan
