"""The model that radiomics papers print: a Lasso score for each wide block, beside a few clinical columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from lungfeat.learn.estimator import OutcomeEstimator
from lungfeat.learn.folds import fold_masks, inner_folds
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Impute, Layers, Rescale
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.outcomes import Outcome
from lungfeat.learn.ridge import RidgeModel, held_out_scores
from lungfeat.learn.scaling import fit_scaling, quantiles, varying

MOST_VARIABLES = 10


class Formula(NamedTuple):
    """A constant plus a weighted sum of raw columns, in which `fill` stands for a missing value."""

    columns: NDArray[np.intp]
    fill: NDArray[np.float64]
    weights: NDArray[np.float64]
    constant: float

    @classmethod
    def standardising(cls, X: NDArray, columns: NDArray[np.intp], coefficients: NDArray) -> "Formula":
        """The formula that applies `coefficients` to the standardised columns."""
        fill = quantiles(X[:, columns], [0.5])[0]
        filled = Impute(fill).apply(X[:, columns])
        weights = coefficients / filled.std(axis=0)
        return cls(columns, fill, weights, float(-filled.mean(axis=0) @ weights))

    def form(self) -> Form:
        linear = Layers((self.weights[:, None],), (np.array([self.constant]),))
        return Chain((Columns(self.columns), Impute(self.fill), linear))


class Nomogram(OutcomeEstimator):
    """A ridge regression on each block's rad-score and on the clinical variables that the Lasso keeps.

    The regression is fitted to held-out rad-scores, which cannot outweigh the clinical variables by
    overfitting. The outcome must have one score, so three unordered classes or more have no nomogram.

    Parameters
    ----------
    blocks, variables : dict
        The positions of each scored block's columns, and of each clinical variable's.

    Attributes
    ----------
    selectors_, rad_scores_ : dict
        Each block's `LassoSelector` and, if that kept any column, its `Formula`.
    weights_ : dict
        The weight of each rad-score in the model's score.
    terms_ : dict
        Each kept variable's part of that score, as a `Formula`.
    intercept_ : float
    head_ : Form
        From the score to the outputs.
    """

    def __init__(
        self,
        outcome: str | Outcome,
        blocks: Mapping[str, Sequence[int] | NDArray],
        variables: Mapping[str, Sequence[int] | NDArray],
        random_state: int | None = 0,
    ) -> None:
        self.outcome = outcome
        self.blocks = blocks
        self.variables = variables
        self.random_state = random_state

    def _fit(
        self, outcome: Outcome, X: NDArray, y: NDArray, groups: ArrayLike | None
    ) -> tuple[Form, NDArray]:
        splits, useful = inner_folds(10, outcome.strata(y), groups, self.random_state), varying(X)
        blocks, variables = (
            {name: np.asarray(at)[useful[at]] for name, at in each.items() if useful[at].any()}
            for each in (self.blocks, self.variables)
        )
        lasso: dict[str, Any] = {"cv": splits, "outcome": outcome}
        rad_scores = self._fit_rad_scores(X, y, blocks, lasso)
        variables = _strongest(X, y, variables, LassoSelector(**lasso))
        clinical = [_standardised(X, at) for at in variables.values()]
        inputs = np.column_stack([*rad_scores, *clinical, np.zeros(len(y))])
        scaling = Rescale(inputs.mean(axis=0), np.where(varying(inputs), inputs.std(axis=0), 1))
        ridge = RidgeModel(outcome, random_state=self.random_state).fit(scaling.apply(inputs), y, groups)
        ends = np.cumsum([len(rad_scores), *map(len, variables.values())])
        own, *others, _ = np.split(ridge.coef_[:, 0] / scaling.spread, ends)
        self.weights_ = dict(zip(self.rad_scores_, own, strict=True))
        self.terms_ = {
            name: Formula.standardising(X, at, coefficients)
            for (name, at), coefficients in zip(variables.items(), others, strict=True)
        }
        self.intercept_, self.head_ = float(-own @ scaling.centre[: len(own)]), ridge.head_
        parts = Beside(tuple(each.form() for each in (*self.rad_scores_.values(), *self.terms_.values())))
        total = Layers((np.append(own, np.ones(len(others)))[:, None],), (np.array([self.intercept_]),))
        return Chain((parts, total, self.head_)), ridge.held_out_

    def _fit_rad_scores(
        self, X: NDArray, y: NDArray, blocks: Mapping[str, NDArray], lasso: dict
    ) -> list[NDArray]:
        """Returns the held-out values of each."""
        self.selectors_: dict[str, LassoSelector] = {}
        self.rad_scores_: dict[str, Formula] = {}
        held_out, testing = [], fold_masks(lasso["cv"], len(y))[1]
        for name, columns in blocks.items():
            scaled = _standardised(X, columns)
            selector = self.selectors_[name] = LassoSelector(**lasso).fit(scaled, y)
            if (kept := selector.get_support()).any():
                self.rad_scores_[name] = Formula.standardising(X, columns[kept], selector.coef_[kept, 0])
                held_out.append(held_out_scores((scaled @ selector.fold_coef_[..., 0]).T[..., None], testing))
        return held_out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _standardised(X: NDArray, columns: NDArray[np.intp]) -> NDArray[np.float64]:
    return fit_scaling(X.take(columns, axis=1), "standard")[1]


def _strongest(
    X: NDArray, y: NDArray, variables: dict[str, NDArray], selector: LassoSelector
) -> dict[str, NDArray]:
    """The variables with the largest Lasso coefficients, each with all its columns, in their order."""
    if not variables:
        return {}
    columns = np.concatenate(list(variables.values()))
    size = np.zeros(X.shape[1])
    size[columns] = selector.fit(_standardised(X, columns), y).coef_[:, 0] ** 2
    best = sorted(variables, key=lambda name: -size[variables[name]].sum())[:MOST_VARIABLES]
    return {name: at for name, at in variables.items() if name in best and size[at].any()}
