"""The default model: Lasso and PCA features, weighted by their evidence, into a bagged MLP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state

from lungfeat.learn.committee import Committee, fit_committee
from lungfeat.learn.estimator import OutcomeEstimator
from lungfeat.learn.folds import fold_masks, inner_folds
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns
from lungfeat.learn.fusion import BlockFusion, Blocks, block_columns
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.outcomes import Outcome
from lungfeat.learn.products import Term, find_products, fit_products
from lungfeat.learn.scaling import fit_scaling
from lungfeat.learn.weighting import feature_weights

BAGGED_ROWS = 30_000  # rows times members: in a large cohort a few members agree with all ten
MOST_PAIRED = 200  # columns that are searched for interactions


class FusionModel(OutcomeEstimator):
    """The fusion stage and an MLP, for any kind of outcome and far more columns than patients.

    Each fold of the Lasso's cross-validation trains one small network, on its own selection and the
    blocks' principal components. The rows that a network has not seen decide when training stops and
    calibrate the result. If the residuals show squares or interactions, the networks are trained again
    with them. The prediction comes from the networks' mean score.

    Parameters
    ----------
    outcome : "classes", "ordinal", "continuous", "survival" or Outcome
        For survival, `y` has two columns: the time, and the event as 0 or 1.
    blocks : dict or None
        Each block's columns, as for `BlockFusion`.
    cv : int or splitter
        The Lasso's folds, and so the most networks.
    units : int
        Hidden tanh units in each network, for each output. An even number.

    Attributes
    ----------
    fusion_ : BlockFusion
    products_ : list of tuple
        The positions of the columns in each square or interaction.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> model = FusionModel("continuous").fit(X, 3 + X[:, 0] + X[:, 4] / 10)
    >>> model.predict([[1, 0, 0, 0, 0]]).round()
    array([4.])
    """

    def __init__(
        self,
        outcome: str | Outcome = "classes",
        blocks: Blocks | None = None,
        cv: Any = 10,
        units: int = 16,
        random_state: int | None = 0,
    ) -> None:
        self.outcome = outcome
        self.blocks = blocks
        self.cv = cv
        self.units = units
        self.random_state = random_state

    def _fit(
        self, outcome: Outcome, X: NDArray, y: NDArray, groups: ArrayLike | None
    ) -> tuple[Form, NDArray]:
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        splits = inner_folds(self.cv, outcome.strata(y), groups, seed)
        selector = LassoSelector(splits, stability=1 / len(splits), outcome=outcome)
        self.fusion_ = BlockFusion(block_columns(self.blocks, self), selector, scaling=outcome.scaling)
        features, stage = np.asarray(self.fusion_.fit_transform(X, y)), self.fusion_.freeze()
        self.n_networks_ = min(len(splits), max(2, BAGGED_ROWS // len(y)))
        weights = feature_weights(self.fusion_, features, outcome.targets(y), len(splits))[
            :, : self.n_networks_
        ]
        folds = fold_masks(splits[: self.n_networks_], len(y))

        def train(features: NDArray, weights: NDArray) -> Committee:
            return fit_committee(outcome, features, weights, y, folds, self.units, seed)

        committee = train(features, weights)
        scores = np.where(np.isnan(committee.held_out), committee.network.apply(features), committee.held_out)
        terms = self._find_products(X, outcome.residuals(y, scores, committee.offsets), groups)
        self.products_: list[Term] = []
        if terms:
            wider, products = _with_products(stage, features.shape[1], X, y, outcome, list(terms))
            evidence = np.array(list(terms.values()))[:, None] / len(y) / outcome.width(y)
            bent = train(
                np.hstack([features, products]), np.vstack([weights, evidence.repeat(self.n_networks_, 1)])
            )
            if bent.loss < committee.loss:
                committee, stage, self.products_ = bent, wider, list(terms)
        head = outcome.head(y, committee.held_out, committee.offsets)
        return Chain((stage, committee.network, head)), head.apply(committee.held_out)

    def _find_products(self, X: NDArray, residuals: NDArray, groups: ArrayLike | None) -> dict[Term, float]:
        """Interactions are sought among the columns most often selected, and those of narrow blocks."""
        blocks = self.fusion_.columns_
        if not blocks:
            return {}
        columns = np.concatenate(list(blocks.values()))
        scaled = [self.fusion_.scalings_[name].apply(X.take(at, axis=1)) for name, at in blocks.items()]
        widths = np.concatenate([np.full(len(at), len(at)) for at in blocks.values()])
        priority = self._selected()[columns] + (widths <= MOST_PAIRED) / 2
        paired = np.argsort(-priority, kind="stable")[: min(MOST_PAIRED, len(X) // 4, (priority > 0).sum())]
        visits = 1.0 if groups is None else len(X) / len(np.unique(groups))
        terms = find_products(
            np.hstack(scaled, dtype=np.float32), residuals, paired, widths * len(blocks), visits
        )
        return {tuple(columns[list(term)].tolist()): chi_square for term, chi_square in terms.items()}

    def _selected(self) -> NDArray[np.float32]:
        share = np.zeros(self.n_features_in_, dtype=np.float32)
        for name, selector in self.fusion_.selectors_.items():
            share[self.fusion_.columns_[name]] = selector.fold_coef_.any(axis=2).mean(axis=1)
        return share

    def findings(self) -> dict[str, Any]:
        """The steps that took effect, and the share of the Lasso's folds that selected each column."""
        own = {"networks": self.n_networks_, "units": self.units, "products": tuple(self.products_)}
        return self.fusion_.findings() | own | {"selected": self._selected()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class FusionClassifier(ClassifierMixin, FusionModel):
    """The default model for classes: `FusionModel` as a scikit-learn classifier.

    Parameters
    ----------
    blocks : dict or None
        Each block's columns, as for `BlockFusion`.
    cv : int or splitter
        The Lasso's folds, and so the most networks.
    units : int
        Hidden tanh units in each network, for each output. An even number.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 30))
    >>> at_risk = abs(X[:, 0]) > 0.7  # at both ends
    >>> model = FusionClassifier({"pft": [0, 1], "ct": range(2, 30)}).fit(X[:200], at_risk[:200])
    >>> model.score(X[200:], at_risk[200:]) > 0.9
    True
    """

    def __init__(
        self, blocks: Blocks | None = None, cv: Any = 10, units: int = 16, random_state: int | None = 0
    ) -> None:
        self.blocks = blocks
        self.cv = cv
        self.units = units
        self.random_state = random_state

    outcome = "classes"


def _with_products(
    stage: Form, width: int, X: NDArray, y: NDArray, outcome: Outcome, terms: list[Term]
) -> tuple[Form, NDArray]:
    """The stage with the terms after its `width` features, and the terms' values on `X`."""
    factors = np.unique(np.concatenate(terms))
    scaling, scaled = fit_scaling(X[:, factors], outcome.scaling, y)
    products = fit_products(scaled, [tuple(np.searchsorted(factors, term).tolist()) for term in terms])
    inputs = Beside((stage, Chain((Columns(factors), scaling))))
    multiplied = Chain((Columns(width + np.arange(len(factors))), products))
    return Chain((inputs, Beside((Columns(np.arange(width)), multiplied)))), products.apply(scaled)
