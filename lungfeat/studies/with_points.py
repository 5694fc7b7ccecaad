"""The risk-score study's estimator, which lists the point score beside whichever model wins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from lungfeat.learn.choice import Arm, BestOf, Splits
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.calibration import DirichletCalibration
from lungfeat.learn.forms.points import Points, WithPoints
from lungfeat.learn.thresholds import Threshold

CARD, PAPER_POINTS, FOREST = "Point score", "Points by importance", "Tuned RF"


class BestOfWithPoints(BestOf):
    """The card's risks are recalibrated whether it wins or not. Importances come from the tuned forest.

    Parameters
    ----------
    threshold : Threshold, optional
        A probability or a target that sets the card's cut-off, in place of Youden's index.
    """

    def __init__(
        self,
        candidates: Sequence[Arm],
        metric: str = "auc",
        cv: Any = 5,
        random_state: int | None = 0,
        contenders: Sequence[str] | None = None,
        threshold: Threshold | None = None,
    ) -> None:
        super().__init__(candidates, metric, cv, random_state, contenders)
        self.threshold = threshold

    def _fit_arm(self, arm: Arm, rows: tuple[NDArray, NDArray, NDArray], splits: Splits) -> None:
        if CARD in arm.learners:  # as a list, the card's score is cross-validated even if it is no contender
            scores = {
                name: clone(each).set_params(forest=self.tuned(FOREST)) for name, each in arm.learners.items()
            }
            arm = replace(arm, learners=scores | {CARD: [scores[CARD]]})
        super()._fit_arm(arm, rows, splits)

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        super()._fit(X, y, groups)
        points = self.model(CARD).points_
        calibration = DirichletCalibration.fit(self.out_of_fold_[CARD], y, floor=1e-12)
        slope, shift = float(calibration.weights[1, 1]), float(np.diff(calibration.intercepts)[0])
        self.points_ = replace(points, intercept=slope * points.intercept + shift, slope=slope * points.slope)
        self.companions_held_out_[CARD] = held_out = calibration.apply(self.out_of_fold_[CARD])
        if (asked := self.threshold) is not None and (asked.method == "given" or asked.target):
            risk = (asked.learnt_from(y == 1, held_out[:, 1]) if asked.target else asked).value
            self.points_ = _cut_at(self.points_, risk)
        self.thresholds_ = {CARD: self.points_.threshold}
        if PAPER_POINTS in self.names:
            self.thresholds_[PAPER_POINTS] = self.model(PAPER_POINTS).threshold_
        if self.best_name_ == CARD:
            self.threshold_, self.held_out_ = self.points_.threshold, held_out

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.points_.apply(X) if self.best_name_ == CARD else super()._probabilities(X)

    def companions(self, X: ArrayLike) -> dict[str, NDArray]:
        return super().companions(X) | {CARD: self.points_.apply(self._read(X))}

    def freeze(self) -> Form:
        return self.points_ if self.best_name_ == CARD else WithPoints(super().freeze(), self.points_)


def _cut_at(points: Points, risk: float) -> Points:
    """With its cut-off at the lowest total that reaches `risk`."""
    step = 0.01 if any((factor.values % 0.5).any() for factor in points.factors) else 0.5
    totals = np.arange(0, sum(factor.values.max() for factor in points.factors) + 1.5 * step, step).round(2)
    return replace(
        points, cutoff=float(totals[min(int(np.sum(points.risk(totals)[:, 1] < risk)), len(totals) - 1)])
    )
