"""One model's predictions for rows that it had not seen, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from lungfeat.evaluation import intervals
from lungfeat.evaluation.design import Split
from lungfeat.evaluation.intervals import NORMAL_QUANTILE, Estimates
from lungfeat.learn.outcomes import Classes, Outcome
from lungfeat.learn.scores import Score
from lungfeat.learn.thresholds import Threshold


@dataclass(frozen=True, eq=False)
class Fold:
    """The predictions for one split's test rows."""

    split: Split
    outputs: NDArray[np.float64]  # as the model's stored form gives them
    predicted: NDArray
    findings: dict[str, Any] = field(default_factory=dict)
    converged: bool = True
    shuffled: dict[str, "Fold"] = field(default_factory=dict)  # with one block shuffled among the rows
    threshold: Threshold = field(default_factory=Threshold)

    @property
    def probability(self) -> NDArray[np.float64]:
        """Of each class or grade."""
        return self.outputs


class Pooled(NamedTuple):
    """Several folds' predictions, end to end."""

    rows: NDArray[np.intp]
    outputs: NDArray[np.float64]
    predicted: NDArray
    fold: NDArray[np.intp]

    @property
    def probability(self) -> NDArray[np.float64]:
        """Of each class or grade."""
        return self.outputs


class Difference(NamedTuple):
    estimate: float
    low: float
    high: float
    p: float


@dataclass(frozen=True, eq=False)
class Scored:
    """Scores are taken on each repeat's pooled predictions and averaged over the repeats.

    ROC areas and concordances compare rows only within a fold. Each fold has a model of its own, and ranking
    one model's rows against another's biases them downwards, most of all when sites are left out.
    """

    y: NDArray
    groups: NDArray[np.int64]
    folds: Sequence[Fold]
    refitted: bool = True  # False: the scores are those of one fixed model
    strata: NDArray[np.intp] | None = None  # if given, the ranking scores also stay within these
    outcome: Outcome = field(default_factory=Classes)

    def score(self, metric: str) -> float:
        return float(self.confidence.loc[metric, "estimate"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each score: its estimate, and the low and high ends of its 95% interval.

        With sites left out, the interval predicts the score at a new site.
        """
        return self._table(new_site=True) if self.interval_method == "new_site" else self.confidence

    @cached_property
    def confidence(self) -> pd.DataFrame:
        """As `scores`, but always for patients of the sites at hand."""
        return self._table(new_site=False)

    @property
    def interval_method(self) -> str:
        """A key of `intervals.METHODS`."""
        if not self.refitted:
            return "delong"
        if len(self.folds) == 1:
            return "holdout"
        return "cv" if self.folds[0].split.site is None else "new_site"

    def compare(self, other: "Scored", metric: str | None = None) -> Difference:
        """This model's score minus that of another on the same folds. By default, the headline score."""
        if not np.array_equal(self.pooled.rows, other.pooled.rows):
            raise ValueError("A paired comparison needs two models scored on the same folds.")
        metric = metric or self.outcome.main
        ours, theirs = (each._estimates(each.repeats)[0] for each in (self, other))
        difference = ours - theirs
        guess = max(self._added_without_repeats(ours), self._added_without_repeats(theirs))
        variance = self._variance(difference, guess, intervals.PAIRED)
        estimate, margin, freedom = (
            difference.values[metric].mean(),
            NORMAL_QUANTILE * variance[metric] ** 0.5,
            np.inf,
        )
        if self.interval_method == "new_site":
            sites = self._sites() - other._sites()
            if (across := intervals.between_sites(sites, 0 * variance, new=False)[metric]) > margin:
                margin, freedom = across, sites.values[metric].count() - 1
        with np.errstate(divide="ignore"):
            p = (
                2 * stats.t.sf(abs(estimate) / margin * stats.t.ppf(0.975, freedom), freedom)
                if estimate
                else 1
            )
        return Difference(*map(float, (estimate, estimate - margin, estimate + margin, p)))

    @property
    def findings(self) -> list[dict[str, Any]]:
        return [fold.findings for fold in self.folds]

    @property
    def threshold(self) -> Threshold:
        """How the folds' thresholds came about, with their median."""
        each = [fold.threshold for fold in self.folds]
        methods = [one.method for one in each]
        usual = each[methods.index(max(methods, key=methods.count))]
        return usual._replace(value=float(np.median([one.value for one in each])))

    @property
    def n_classes(self) -> int:
        return self.folds[0].outputs.shape[1]

    @cached_property
    def pooled(self) -> Pooled:
        return _pool(self.folds)

    @cached_property
    def repeats(self) -> list[Pooled]:
        repeats = sorted({fold.split.repeat for fold in self.folds})
        return [_pool([fold for fold in self.folds if fold.split.repeat == repeat]) for repeat in repeats]

    def shuffled(self, block: str) -> Self:
        return replace(self, folds=[fold.shuffled[block] for fold in self.folds])

    def among(self, chosen: NDArray[np.bool_]) -> Self:
        """The predictions for the chosen rows alone."""
        folds = [
            Fold(fold.split._replace(test=fold.split.test[kept]), fold.outputs[kept], fold.predicted[kept])
            for fold in self.folds
            if (kept := chosen[fold.split.test]).any()
        ]
        return replace(self, folds=folds)

    def _table(self, new_site: bool) -> pd.DataFrame:
        estimates, first = self._estimates(self.repeats)
        variance = self._variance(estimates, self._added_without_repeats(estimates))
        margins = NORMAL_QUANTILE * variance**0.5
        if new_site:
            margins = intervals.between_sites(self._sites(), variance, new=True).fillna(margins)
        patients = self.groups[self.repeats[0].rows]
        fewest = (
            pd.Series(patients).groupby(self.outcome.strata(self.y[self.repeats[0].rows])).nunique().min()
        )
        rows = {}
        for name, estimate in estimates.values.mean().items():
            score = first[name]
            count = fewest if score.denominator is None else len(np.unique(patients[score.denominator]))
            rows[name] = (estimate, *intervals.interval(estimate, margins[name], score.bounds, count))
        return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "low", "high"])

    def _estimates(self, parts: Sequence[Pooled]) -> tuple[Estimates, dict[str, Score]]:
        """Those of all `parts`, and the first one's scores."""
        scores = []
        for part in parts:
            cell = part.fold if self.strata is None else self.strata[part.rows] * len(self.folds) + part.fold
            scores.append(self.outcome.score(self.y[part.rows], part.outputs, part.predicted, cell))
        names, patient = np.unique(self.groups, return_inverse=True)
        return Estimates.of(scores, [patient[part.rows] for part in parts], len(names)), scores[0]

    def _sites(self) -> Estimates:
        return self._estimates([_pool([fold]) for fold in self.folds])[0]

    def _variance(self, estimates: Estimates, guess: float, share: float = 1.0) -> pd.Series:
        """With what refitting adds, which is `guess` times the rest unless repeats of whole folds measure it."""
        variance = estimates.variance()
        if len(self.repeats) < 2 or len(self.folds) == len(self.repeats):
            return variance * (1 + guess)
        # Models trained on k - 1 of k folds differ from each other 1 / (k - 1) as much as independent ones do.
        others = len(self.folds) / len(self.repeats) - 1
        return variance + np.minimum(
            share * others * estimates.instability(), intervals.MOST_ADDED * variance
        )

    def _added_without_repeats(self, estimates: Estimates) -> float:
        if not self.refitted:
            return 0.0
        ranking = self.outcome.ranking
        distance = (estimates.values[ranking].mean() - 0.5) ** 2 / max(estimates.variance()[ranking], 1e-12)
        added = intervals.MOST_ADDED / (1 + np.nan_to_num(distance) / intervals.FAR_FROM_CHANCE**2)
        tested = len(np.unique(self.pooled.rows)) / len(self.folds[0].split.train)
        return float(added * (min(1, tested) if len(self.folds) == len(self.repeats) else 1))


def _pool(folds: Sequence[Fold]) -> Pooled:
    return Pooled(
        np.concatenate([fold.split.test for fold in folds]),
        np.concatenate([fold.outputs for fold in folds]),
        np.concatenate([fold.predicted for fold in folds]),
        np.repeat(np.arange(len(folds)), [len(fold.predicted) for fold in folds]),
    )
