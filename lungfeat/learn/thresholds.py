"""The probability from which a patient is called positive."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.metrics import curve_counts


class Threshold(NamedTuple):
    """A cut-off and how it came about. Before fitting, it says how one is to be found.

    "youden", "sensitivity" and "specificity" are learnt from held-out predictions, the last two for a
    `target`. "prevalence" is the share of positive training rows, where Youden's index of a calibrated model
    peaks. "given" is the user's, "own" is the model's, and "half" is 0.5.
    """

    value: float = 0.5
    method: str = "half"
    target: float | None = None

    @property
    def is_learnt(self) -> bool:
        return self.method in ("youden", "sensitivity", "specificity")

    def learnt_from(self, truth: NDArray[np.bool_], probability: NDArray) -> "Threshold":
        """Rows whose `probability` is NaN are left out. Where the rest say nothing, the result is one half."""
        known = ~np.isnan(probability)
        truth, probability = truth[known], probability[known]
        if truth.all() or not truth.any() or (self.target is None and not np.ptp(probability)):
            return Threshold()
        if self.target is None:
            return self._replace(value=youden(truth, probability))
        # The k-th of n values is passed by k / (n + 1) of new ones.
        own = (
            np.sort(probability[truth])[::-1]
            if self.method == "sensitivity"
            else np.sort(probability[~truth])
        )
        last = own[min(int(np.ceil(self.target * (len(own) + 1))), len(own)) - 1]
        return self._replace(value=float(last + (-1e-9 if self.method == "sensitivity" else 1e-9)))


def youden(truth: NDArray[np.bool_], risk: NDArray) -> float:
    """The cut-off with the highest sensitivity plus specificity, midway between two of the values."""
    values = np.unique(risk)[::-1]
    if len(values) < 2:
        return float(values[0])
    true_positives, false_positives = curve_counts(truth, risk)
    index = (true_positives / true_positives[-1] - false_positives / false_positives[-1])[1:-1]
    return float(values[index.argmax() :][:2].mean())
