"""What a kind of outcome has to say: its loss, its scores and its splits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form
from lungfeat.learn.scores import Score


class Loss(NamedTuple):
    """A weighted negative log-likelihood, with its gradients."""

    value: float
    scores: NDArray
    offsets: NDArray


class Outcome(ABC):
    """A model gives each row `width` scores. With its offsets, such as intercepts, they make the outputs."""

    name: ClassVar[str]
    main: ClassVar[str]  # the headline score
    ranking: ClassVar[str] = "c_index"  # the score that is 0.5 by chance, and compares rows within a cell
    categorical: ClassVar[bool] = False  # whether y holds codes, and the outputs are their probabilities
    scaling: ClassVar[str] = "robust"  # of the fusion stage
    start_spread: ClassVar[float] = 0.5  # of a hidden unit's input: enough to bend, too little to saturate
    curvature: ClassVar[float]  # about the most that the loss of one row has in its score

    @property
    @abstractmethod
    def labels(self) -> dict[str, str]:
        """The title of each score."""

    @abstractmethod
    def read(self, y: Any) -> NDArray:
        """A user's `y` as an array, or a ValueError."""

    def strata(self, y: NDArray) -> NDArray[np.intp]:
        """Codes of the rows that folds share out evenly."""
        return y

    def varies(self, y: NDArray) -> bool:
        """Whether there is anything to learn from these rows."""
        return len(np.unique(y)) > 1

    def width(self, y: NDArray) -> int:
        return 1

    def null_offsets(self, y: NDArray) -> NDArray[np.float64]:
        """The best offsets where every score is 0."""
        return np.zeros(0)

    @abstractmethod
    def loss(self, y: NDArray, scores: NDArray, offsets: NDArray, weights: NDArray) -> Loss:
        """Summed over several models. `scores` is (models, rows, width) and `weights` is (models, rows)."""

    def residuals(self, y: NDArray, scores: NDArray, offsets: NDArray) -> NDArray[np.float64]:
        """The loss's negative gradient in one model's scores."""
        return -self.loss(y, scores[None], offsets, np.ones((1, len(y)))).scores[0]

    def targets(self, y: NDArray) -> NDArray[np.float64]:
        """What the Lasso is fitted to: the residuals of a model that knows nothing."""
        return self.residuals(y, np.zeros((len(y), self.width(y))), self.null_offsets(y))

    @abstractmethod
    def head(self, y: NDArray, held_out: NDArray, offsets: NDArray) -> Form:
        """The step from scores to outputs. `held_out` has scores from models that had not seen the row, or NaN."""

    def decide(self, outputs: NDArray, threshold: float | None = None) -> NDArray:
        """Each row's one prediction."""
        return outputs[:, 0]

    def explained(self, outputs: NDArray, predicted: Any) -> NDArray[np.float64]:
        """The quantity that an explanation shares out among the columns."""
        return outputs[:, 0]

    @abstractmethod
    def score(self, y: NDArray, outputs: NDArray, predicted: NDArray, cell: NDArray) -> dict[str, Score]:
        """Every score in `labels`."""

    @abstractmethod
    def columns(self, outputs: NDArray, predicted: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        """Predictions, as a table shows them."""

    def truth(self, y: NDArray, classes: Sequence[str]) -> dict[str, NDArray]:
        """What was observed, as a table shows it."""
        return {"label": np.array(classes, dtype=object)[y] if self.categorical else y}


def quantile_codes(values: NDArray, count: int) -> NDArray[np.intp]:
    """Which of `count` equal shares each value lies in."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
