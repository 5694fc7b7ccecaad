"""From a model's outputs back to the scale on which it can be recalibrated."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from lungfeat.learn.forms.base import Form, stored

LEAST_PROBABILITY = 1e-9


@stored("linear_predictor")
@dataclass(frozen=True, eq=False)
class LinearPredictor(Form):
    """Some of the outputs, as log-odds if they are probabilities."""

    columns: NDArray[np.intp]
    log_odds: bool

    @classmethod
    def of(cls, outcome: str, outputs: int) -> Self:
        """The first output says it all, except among three classes or more."""
        count = outputs if outcome == "classes" and outputs > 2 else 1
        return cls(np.arange(count), outcome in ("classes", "ordinal"))

    def apply(self, X: NDArray) -> NDArray:
        chosen = X[:, self.columns]
        return logit(chosen.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)) if self.log_odds else chosen
