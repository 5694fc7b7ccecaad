"""Intervals from each patient's influence on a score. For the ROC area of a fixed model, they are DeLong's.

In cross-validation two patients meet twice, each once in training. That adds to the variance the part of it
that is due to the fitted model, and so up to doubles it. Repeats measure that part: it shows in how much a
patient's influence changes when the model is trained on other rows. Without repeats it is judged from how
near the model is to chance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

NORMAL_QUANTILE = float(stats.norm.ppf(0.975))
MOST_ADDED = 1.25  # times the variance; a little over 1, since the variance is itself an estimate
FAR_FROM_CHANCE = 6.0  # standard errors, at which half of that is added if there are no repeats
PAIRED = 0.75  # of the addition, for a difference, in which the two models' errors partly cancel

_INFLUENCE = (
    "Each 95% interval used the variance of the patients' influence on the score (DeLong's, for the AUC)"
)
METHODS = {
    "delong": f"{_INFLUENCE}, and Wilson's form for shares.",
    "holdout": f"{_INFLUENCE}, widened for refitting the model on all rows, and Wilson's form for shares.",
    "cv": (
        f"{_INFLUENCE}, multiplied by up to {1 + MOST_ADDED:g} for the variation from refitting the model, and "
        "Wilson's form for shares."
    ),
    "new_site": (
        "Each 95% interval is a random-effects prediction interval for a new site, from the variance between the "
        "sites that were left out, with Student's t on one degree of freedom fewer than their number."
    ),
}


@dataclass(frozen=True, eq=False)
class Estimates:
    """Scores in each repeat, with each patient's influence on them. Each score is a column."""

    values: pd.DataFrame  # (repeats, scores)
    influence: NDArray[np.float64]  # (repeats, patients, scores)

    @classmethod
    def of(cls, repeats: Sequence[Mapping], patients: Sequence[NDArray[np.intp]], count: int) -> Self:
        """From each repeat's `Score` by name, and the number of each of its rows' patient."""
        values = pd.DataFrame([{name: score.value for name, score in each.items()} for each in repeats])
        influence = [
            np.column_stack([np.bincount(whose, score.influence, count) for score in each.values()])
            for each, whose in zip(repeats, patients, strict=True)
        ]
        return cls(values, np.array(influence))

    def __sub__(self, other: Self) -> Self:
        return replace(self, values=self.values - other.values, influence=self.influence - other.influence)

    def variance(self) -> pd.Series:
        """Of the mean over the repeats, if the predictions were those of fixed models."""
        return ((self.influence.sum(axis=0) ** 2).sum(axis=0) / self.values.count() ** 2).astype(float)

    def instability(self) -> pd.Series:
        """The part of a patient's influence that changes from repeat to repeat, as a variance."""
        return pd.Series(self.influence.var(axis=0, ddof=1).sum(axis=0), self.values.columns)


def between_sites(sites: Estimates, variance: pd.Series, *, new: bool) -> pd.Series:
    """The margin of the mean over all possible sites or, if `new`, of one more site. A site is a "repeat"."""
    count, spread = sites.values.count(), sites.values.var()
    freedom = (count - 1).where(count > 1)
    sampling = (sites.influence**2).sum(axis=(0, 1)) / count
    of_mean = np.fmax(spread / count, variance)
    # Few sites may differ little by luck, so only what sampling explains nine times in ten is taken off.
    surely = stats.chi2.ppf(0.1, freedom) / freedom
    true_spread = (spread - surely * sampling).clip(lower=0) if new else 0
    return stats.t.ppf(0.975, freedom) * (of_mean + true_spread) ** 0.5


def interval(
    estimate: float, margin: float, bounds: tuple[float, float], patients: float
) -> tuple[float, float]:
    """A bounded score gets Wilson's form. If it does not vary, it is as certain as a share of `patients`."""
    least, most = bounds
    if np.isinf(most - least):
        return max(estimate - margin, least), min(estimate + margin, most)
    share = float(np.clip((estimate - least) / (most - least), 0, 1))
    variance = (margin / (most - least) / NORMAL_QUANTILE) ** 2
    low, high = wilson(share, patients if variance < 1e-14 else share * (1 - share) / variance)
    return least + low * (most - least), least + high * (most - least)


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """The 95% interval of a share of `count` independent trials."""
    prior = NORMAL_QUANTILE**2
    centre = (count * share + prior / 2) / (count + prior)
    reach = NORMAL_QUANTILE * (count * share * (1 - share) + prior / 4) ** 0.5 / (count + prior)
    return np.clip(centre - reach, 0, share), np.clip(centre + reach, share, 1)
