"""Selection by the cross-validated Lasso."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.lasso_path import lasso_paths, penalties


class LassoSelector(SelectorMixin, BaseEstimator):
    """Keep the columns that the Lasso uses at its cross-validated penalty. It may keep none.

    The objective and the penalties are those of scikit-learn's ``LassoCV`` on a 0/1 label, and of
    ``MultiTaskLassoCV`` on one-hot labels for three classes or more. Scale the columns first.

    Parameters
    ----------
    cv : int
        Folds, which are shuffled and stratified and keep `groups` whole.
    patience : int
        The path stops this many penalties past the least error so far. 100 follows all of it.
    stability : float or None
        Keep the columns that at least this share of the folds use, in place of those of the fit on all rows.

    Attributes
    ----------
    alpha_ : float
    coef_ : ndarray of shape (columns, targets)
    fold_coef_ : ndarray of shape (columns, folds, targets)
        Each fold's own solution at `alpha_`.
    """

    def __init__(
        self, cv: int = 10, patience: int = 10, stability: float | None = None, random_state: int | None = 0
    ) -> None:
        self.cv = cv
        self.patience = patience
        self.stability = stability
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        targets = class_targets(labels)
        fold = fold_numbers(labels, groups, self.cv, self.random_state)
        subsets = fold[:, None] != np.arange(fold.max() + 2)  # the last subset is every row
        alphas = penalties(values, targets)
        errors: list[float] = []
        for index, step in enumerate(lasso_paths(values, targets, subsets, alphas)):
            held_out = step.predictions[np.arange(len(fold)), fold]
            errors.append(float(((held_out - targets) ** 2).mean()))
            if np.argmin(errors) == index:
                best, self.alpha_ = step, float(alphas[index])
            elif index - np.argmin(errors) >= self.patience:
                break
        weights = np.zeros((values.shape[1], *best.weights.shape[1:]))
        weights[best.columns] = best.weights
        self.coef_, self.fold_coef_ = weights[:, -1], weights[:, :-1]
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        if self.stability is not None:
            return self.fold_coef_.any(axis=2).mean(axis=1) >= self.stability
        return np.asarray(self.coef_.any(axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def class_targets(y: NDArray) -> NDArray[np.float64]:
    """One 0/1 column for two classes, and one for each class of more."""
    indicators = (y[:, None] == np.unique(y)).astype(np.float64)
    return indicators[:, 1:] if indicators.shape[1] == 2 else indicators


def fold_numbers(y: NDArray, groups: ArrayLike | None, n_folds: int, seed: int | None) -> NDArray[np.intp]:
    """The fold that leaves out each row. A lone group cannot be left out, so its rows are parted."""
    if groups is not None and len(np.unique(groups)) < 2:
        groups = None
    fold = np.empty(len(y), dtype=np.intp)
    for index, (_, test) in enumerate(stratified_folds(y, groups, n_folds, seed)):
        fold[test] = index
    return fold
