"""From risk factors to a point score that a person can add up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from lungfeat.learn.coded import CodedClassifier, read_rows, read_training
from lungfeat.learn.ensembles.forests import Forest
from lungfeat.learn.fitting import fit_model
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Columns
from lungfeat.learn.forms.points import Factor, Levels, Points
from lungfeat.learn.fusion import BlockFusion, Blocks
from lungfeat.learn.levels import level_edges, mean_filled
from lungfeat.learn.logistic import penalty
from lungfeat.learn.reuse import once
from lungfeat.learn.stage import FusionStage
from lungfeat.learn.thresholds import youden

METHODS = ("importance", "regression")
WIDEST_RATIO = 10  # of the largest importance to the floor under the smallest
FULL_SCORE = 50  # about, of points from a regression


class RiskFactors(TransformerMixin, BaseEstimator):
    """Read each variable as a few levels, and keep those that `selector` picks from the levels' numbers.

    A missing value stays missing for a selector that allows it, and is otherwise the mean level number.

    Parameters
    ----------
    selector : a selector, or None to keep all
    categories : list of lists of int
        The indicator columns of each category of three or more levels, which are numbered by rising risk.
        Every other column is a variable of its own, and its levels are numbered by rising value.
    edges : dict
        For a column, the lower ends of its levels but the first. Other columns get about `levels` levels.
    blocks : dict
        Of a block of over 60 columns, those that the Lasso keeps are candidates.
    binned : bool
        Whether to put out the kept variables' level numbers, or their own columns. Both are standardised.

    Attributes
    ----------
    candidates_, factors_ : tuple of Factor
        The variables that `selector_` saw, and those that it kept.
    """

    def __init__(
        self,
        selector: Any = None,
        categories: Sequence[Sequence[int]] = (),
        edges: Mapping[int, Sequence[float]] | None = None,
        levels: int = 4,
        blocks: Blocks | None = None,
        binned: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.selector = selector
        self.categories = categories
        self.edges = edges
        self.levels = levels
        self.blocks = blocks
        self.binned = binned
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, _, codes, members = read_training(self, X, y, groups)
        self.candidates_ = tuple(
            self._factor(values, codes, own) for own in self._variables(values, codes, members)
        )
        self.factors_ = self.candidates_
        if self.selector is not None:
            levels = level_numbers(self.candidates_, values)
            levels = levels if get_tags(self.selector).input_tags.allow_nan else mean_filled(levels)
            self.selector_ = once(fit_model, self.selector, levels, codes, members)
            kept = self.selector_.get_support(indices=True)
            self.factors_ = tuple(self.candidates_[i] for i in kept) or self.candidates_[:1]
        self.support_ = np.isin(np.arange(values.shape[1]), [c for f in self.factors_ for c in f.columns])
        self.reading_ = Levels(self.factors_) if self.binned else Columns(np.flatnonzero(self.support_))
        scaling = BlockFusion(local="all", summary=None, scaling="standard")
        self.scaling_ = scaling.fit(self.reading_.apply(values)).freeze()
        return self

    def _variables(self, X: NDArray, y: NDArray, groups: NDArray) -> list[list[int]]:
        self.stage_ = once(fit_model, FusionStage(self.blocks, random_state=self.random_state), X, y, groups)
        listed = self.stage_.findings().get("selected", np.ones(X.shape[1])) > 0
        grouped = {column for columns in self.categories for column in columns}
        singles = [[column] for column in np.flatnonzero(listed).tolist() if column not in grouped]
        return sorted([*(list(own) for own in self.categories if listed[list(own)].any()), *singles])

    def _factor(self, X: NDArray, y: NDArray, columns: list[int]) -> Factor:
        if len(columns) > 1:
            sizes, cases = np.nansum(X[:, columns], axis=0), y @ np.nan_to_num(X[:, columns])
            risk = (cases + 5 * y.mean()) / (sizes + 5)  # drawn to the mean, for rare levels
            ranks = risk.argsort(kind="stable").argsort().astype(np.float64)
            return Factor(tuple(columns), None, ranks, float(ranks @ sizes / max(sizes.sum(), 1)))
        column, given = X[:, columns[0]], (self.edges or {}).get(columns[0])
        edges = level_edges(column, self.levels) if given is None else np.unique(np.asarray(given, float))
        known = np.digitize(column[~np.isnan(column)], edges)
        return Factor(tuple(columns), edges, np.arange(len(edges) + 1.0), known.sum() / max(len(known), 1))

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.freeze().apply(read_rows(self, X, reset=False))

    def findings(self) -> dict[str, Any]:
        return {"selected": self.support_.astype(np.float32)}

    def freeze(self) -> Form:
        check_is_fitted(self)
        return Chain((self.reading_, self.scaling_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class PointScore(CodedClassifier):
    """Points for each level of each risk factor, with the cut-off that maximises Youden's index.

    Parameters
    ----------
    factors : RiskFactors
    method : "importance" or "regression"
        "importance" is the paper's: a factor's top level is worth its forest importance over the smallest,
        rounded to a half, and its levels rise in equal steps. "regression" makes each level's points
        proportional to its log odds ratio.
    forest : a classifier with ``feature_importances_``

    Attributes
    ----------
    points_ : Points
    importances_ : ndarray
        With the method "importance".
    threshold_ : float
        The probability that parts the totals below the cut-off from the rest.
    """

    def __init__(
        self,
        factors: Any = None,
        method: str = "importance",
        forest: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.factors = factors
        self.method = method
        self.forest = forest
        self.random_state = random_state

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        if y.max() > 1:
            raise ValueError("Only binary classification is supported: a point score needs two classes.")
        if self.method not in METHODS:
            raise ValueError(f"method is {self.method!r}. Use one of {', '.join(METHODS)}.")
        self.factors_ = fit_model(RiskFactors() if self.factors is None else self.factors, X, y, groups)
        factors = self.factors_.factors_
        levels, sizes = level_numbers(factors, X), [len(factor.values) for factor in factors]
        assign = self._by_importance if self.method == "importance" else _by_regression
        scored = tuple(map(_with_points, factors, assign(levels, sizes, y), levels.T))
        totals = Points(scored, 0, 0, 0).totals(X)
        cutoff = float(totals[totals >= youden(y == 1, totals)].min())
        self.points_ = Points(scored, cutoff, *_risk_line(totals, y))
        self.threshold_ = self.points_.threshold

    def _by_importance(self, levels: NDArray, sizes: list[int], y: NDArray) -> list[NDArray]:
        levels = mean_filled(levels)
        default = Forest(
            60, min_samples_leaf=max(1, len(y) // 100), max_features=1, random_state=self.random_state
        )
        self.importances_ = fit_model(
            default if self.forest is None else self.forest, levels, y
        ).feature_importances_
        rising = LogisticRegression(max_iter=1000).fit(levels, y).coef_[0] >= 0
        return [
            np.linspace(0, top, size).round(2)[:: 1 if up else -1]
            for top, size, up in zip(importance_points(self.importances_), sizes, rising, strict=True)
        ]

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.points_.apply(X)

    def findings(self) -> dict[str, Any]:
        return self.factors_.findings() | {"cutoff": self.points_.cutoff}

    def freeze(self) -> Form:
        return self.points_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        return tags


def level_numbers(factors: Sequence[Factor], X: NDArray) -> NDArray[np.float64]:
    """Each row's level of each factor, or NaN where it is not known."""
    return Levels(tuple(replace(factor, unknown=None) for factor in factors)).apply(X)


def _with_points(factor: Factor, points: NDArray, levels: NDArray) -> Factor:
    """An unknown value gets the mean points of the known ones, and never as few as the healthiest level."""
    known = points[levels[~np.isnan(levels)].astype(np.intp)]
    mean = np.round(2 * known.mean()) / 2 if len(known) else 0.0
    unknown = min(max(mean, points.min() + 0.5), points.max())
    return replace(factor, values=points[factor.values.astype(np.intp)], unknown=float(unknown))


def importance_points(importances: NDArray) -> NDArray:
    """Each importance over the smallest, to the nearest half. The floor keeps one near zero from ruling."""
    least = max(importances.min(), importances.max() / WIDEST_RATIO, 1e-12)
    return np.maximum(np.round(2 * importances / least) / 2, 0.5)


def _by_regression(levels: NDArray, sizes: list[int], y: NDArray) -> list[NDArray]:
    """A term is the step from one level to the next, so the penalty draws a rare level to its neighbours."""
    steps = [
        np.clip(column[:, None] - np.arange(size - 1), 0, 1)
        for column, size in zip(levels.T, sizes, strict=True)
    ]
    design = mean_filled(np.hstack([np.zeros((len(y), 1)), *steps]))
    coefficients = LogisticRegression(**penalty(0.3), max_iter=1000).fit(design, y).coef_[0, 1:]
    odds = [
        np.append(0, own.cumsum()) for own in np.split(coefficients, np.cumsum([s - 1 for s in sizes])[:-1])
    ]
    unit = max(sum(np.ptp(own) for own in odds), 1e-12) / FULL_SCORE
    return [np.round(2 * (own - own.min()) / unit) / 2 for own in odds]


def _risk_line(totals: NDArray, y: NDArray) -> tuple[float, float]:
    """The intercept and slope of the log-odds. More points never mean less risk."""
    fit = LogisticRegression(max_iter=1000).fit(totals[:, None] - totals.mean(), y)
    slope = max(float(fit.coef_[0, 0]), 1e-6)
    return float(fit.intercept_[0] - slope * totals.mean()), slope
