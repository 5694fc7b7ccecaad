"""One model's predictions for rows that it had not seen, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.evaluation.design import Split
from lungfeat.evaluation.intervals import Replicates, intervals
from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.metrics import score_predictions

JACKKNIFE_SHARES = 20


@dataclass(frozen=True, eq=False)
class Fold:
    """The predictions for one split's test rows."""

    split: Split
    probability: NDArray[np.float64]
    predicted: NDArray[np.intp]
    findings: dict[str, Any] = field(default_factory=dict)
    converged: bool = True
    shuffled: dict[str, "Fold"] = field(default_factory=dict)  # with one block shuffled among the rows


class Pooled(NamedTuple):
    """Several folds' predictions, end to end."""

    rows: NDArray[np.intp]
    probability: NDArray[np.float64]
    predicted: NDArray[np.intp]
    fold: NDArray[np.intp]


class Difference(NamedTuple):
    estimate: float
    low: float
    high: float
    p: float


@dataclass(frozen=True, eq=False)
class Scored:
    """Scores are taken on each repeat's pooled predictions and averaged over the repeats.

    The ROC area alone compares rows only within a fold. Each fold has a model of its own, and ranking
    one model's rows against another's biases the area downwards, most of all when sites are left out.
    """

    y: NDArray[np.int64]
    groups: NDArray[np.int64]
    folds: Sequence[Fold]
    refitted: bool = True  # False: the scores are those of one fixed model
    strata: NDArray[np.intp] | None = None  # if given, the ROC area also stays within these

    def score(self, metric: str) -> float:
        return float(self._estimate[metric])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each metric: estimate, and the low and high ends of its 95% interval."""
        rows = np.unique(self.pooled.rows)
        patients = pd.Series(self.groups[rows]).groupby(self.y[rows]).nunique()
        return intervals(self._replicates, int(patients.min()))

    def compare(self, other: "Scored", metric: str = "auc") -> Difference:
        """This model's score minus that of another on the same folds."""
        if not np.array_equal(self.pooled.rows, other.pooled.rows):
            raise ValueError("A paired comparison needs two models scored on the same folds.")
        difference = self._replicates - other._replicates
        estimate, margin = float(difference.estimate[metric]), float(difference.margin()[metric])
        return Difference(estimate, estimate - margin, estimate + margin, difference.p_value(metric))

    @property
    def findings(self) -> list[dict[str, Any]]:
        return [fold.findings for fold in self.folds]

    @property
    def n_classes(self) -> int:
        return self.folds[0].probability.shape[1]

    @cached_property
    def pooled(self) -> Pooled:
        return _pool(self.folds)

    def shuffled(self, block: str) -> Self:
        return replace(self, folds=[fold.shuffled[block] for fold in self.folds])

    def among(self, chosen: NDArray[np.bool_]) -> Self:
        """The predictions for the chosen rows alone."""
        folds = [
            Fold(
                fold.split._replace(test=fold.split.test[kept]), fold.probability[kept], fold.predicted[kept]
            )
            for fold in self.folds
            if (kept := chosen[fold.split.test]).any()
        ]
        return replace(self, folds=folds)

    @cached_property
    def repeats(self) -> list[Pooled]:
        repeats = sorted({fold.split.repeat for fold in self.folds})
        return [_pool([fold for fold in self.folds if fold.split.repeat == repeat]) for repeat in repeats]

    @cached_property
    def _estimate(self) -> pd.Series:
        return pd.DataFrame([self._score(repeat) for repeat in self.repeats]).mean()

    @cached_property
    def _replicates(self) -> Replicates:
        rows = np.unique(self.pooled.rows)
        # The shares ignore the classes, since chance in the class mix moves accuracy and precision too.
        shares = stratified_folds(np.zeros(len(rows)), self.groups[rows], JACKKNIFE_SHARES, 0)
        reduced = [
            {"share": index} | self._score(Pooled._make(part[kept] for part in repeat))
            for index, (others, _) in enumerate(shares)
            for repeat in self.repeats
            if (kept := np.isin(repeat.rows, rows[others])).any()
        ]
        jackknife = pd.DataFrame(reduced, columns=["share", *self._estimate.index], dtype=float)
        by_fold = pd.DataFrame([self._score(_pool([fold])) for fold in self.folds])
        tested, trained = np.sum(
            [(len(fold.split.test), len(fold.split.train)) for fold in self.folds], axis=0
        )
        overlap = tested / trained if self.refitted else 0.0
        return Replicates(self._estimate, by_fold, jackknife.groupby("share").mean(), overlap)

    def _score(self, part: Pooled) -> dict[str, float]:
        cell = part.fold if self.strata is None else self.strata[part.rows] * len(self.folds) + part.fold
        return score_predictions(self.y[part.rows], part.probability, part.predicted, cell)


def _pool(folds: Sequence[Fold]) -> Pooled:
    return Pooled(
        np.concatenate([fold.split.test for fold in folds]),
        np.concatenate([fold.probability for fold in folds]),
        np.concatenate([fold.predicted for fold in folds]),
        np.repeat(np.arange(len(folds)), [len(fold.predicted) for fold in folds]),
    )
