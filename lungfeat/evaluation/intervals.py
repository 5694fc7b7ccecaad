"""Confidence intervals for scores that come from refitting a model on overlapping rows.

DeLong's and the bootstrap's intervals treat out-of-fold predictions as independent, and are too narrow.
Ours use the larger of two variances: Nadeau and Bengio's corrected one over the folds, and a jackknife over
patients that is inflated for the refitting, which also serves where there is only one test set.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

NORMAL_QUANTILE = float(stats.norm.ppf(0.975))
UNBOUNDED = ("brier", "log_loss", "calibration_slope", "calibration_intercept")


@dataclass(frozen=True)
class Replicates:
    """Scores, and the same scores (as columns) on parts of the rows."""

    estimate: pd.Series
    by_fold: pd.DataFrame
    jackknife: pd.DataFrame  # each row leaves out one share of the patients
    overlap: float  # test rows over training rows; 0 for one fixed model

    def __sub__(self, other: Self) -> Self:
        parts = ("estimate", "by_fold", "jackknife")
        return replace(self, **{part: getattr(self, part) - getattr(other, part) for part in parts})

    def standard_error(self) -> pd.Series:
        across_folds = self.by_fold.var() * (1 / self.by_fold.count() + self.overlap)
        # With several splits two patients meet twice, each once in training. That at most doubles the variance.
        inflation = 2 if len(self.by_fold) > 1 else 1 + self.overlap
        across_patients = self.jackknife.var(ddof=0) * (self.jackknife.count() - 1) * inflation
        return np.fmax(across_folds, across_patients) ** 0.5

    def margin(self) -> pd.Series:
        """Half the width of the 95% interval."""
        return self.standard_error() * stats.t.ppf(0.975, len(self.jackknife) - 1)

    def p_value(self, name: str) -> float:
        """Two-sided, against zero. It is under 0.05 exactly when the interval leaves out zero."""
        size = abs(self.estimate[name])
        with np.errstate(divide="ignore"):
            return (
                float(2 * stats.t.sf(size / self.standard_error()[name], len(self.jackknife) - 1))
                if size
                else 1.0
            )


def intervals(replicates: Replicates, fewest: int) -> pd.DataFrame:
    """Each score's estimate, low and high. Shares get Wilson's form, which stays between 0 and 1.

    A perfect score does not vary at all. It is given the certainty of `fewest` patients.
    """
    estimate, margin = replicates.estimate, replicates.margin()
    stretch = np.where(estimate.index == "mcc", 2, 1)  # it runs from -1 to 1
    share = ((estimate + stretch - 1) / stretch).clip(0, 1)
    variance = (margin / stretch / NORMAL_QUANTILE) ** 2
    patients = (share * (1 - share) / variance).mask(variance < 1e-20, fewest)
    low, high = (end * stretch - stretch + 1 for end in wilson(share, patients))
    plain = estimate.index.isin(UNBOUNDED)
    low, high = low.mask(plain, estimate - margin), high.mask(plain, estimate + margin)
    low[["brier", "log_loss"]] = low[["brier", "log_loss"]].clip(lower=0)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high})


def wilson(share: pd.Series, count: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The 95% interval of a share of `count` independent trials."""
    prior = NORMAL_QUANTILE**2
    centre = (count * share + prior / 2) / (count + prior)
    reach = NORMAL_QUANTILE * (count * share * (1 - share) + prior / 4) ** 0.5 / (count + prior)
    return (centre - reach).clip(0, share), (centre + reach).clip(share, 1)
