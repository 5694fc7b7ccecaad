"""ComBat harmonisation (Johnson, Li and Rabinovic, 2007), fitted without the outcome."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Columns, Impute, Projection
from lungfeat.learn.forms.harmonise import Harmonise
from lungfeat.learn.fusion import READING
from lungfeat.learn.scaling import quantiles, varying

SMALLEST_BATCH = 3


class ComBat(TransformerMixin, BaseEstimator):
    """Bring each batch's means and variances to the common ones, with empirical-Bayes shrinkage.

    The last column of X is the batch's code, and is dropped. A batch needs three training rows or, if it is
    new, 20 among the rows that are transformed together. Other rows, and columns of only two values, are not
    adjusted. `y` is never read.

    Parameters
    ----------
    columns : sequence of int or None
        The columns to harmonise. None means all.
    protected : sequence of int
        Covariates, such as age, whose linear effect on the other columns is kept.
    """

    def __init__(
        self, columns: Sequence[int] | NDArray | None = None, protected: Sequence[int] | NDArray = ()
    ) -> None:
        self.columns = columns
        self.protected = protected

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        values = validate_data(self, X, ensure_min_features=2, **READING)
        codes, sizes = np.unique(values[:, -1], return_counts=True)
        codes = codes[(sizes >= SMALLEST_BATCH) & (codes >= 0)]
        values = values[np.isin(values[:, -1], codes)]
        self.form_ = Harmonise(np.arange(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)))
        if len(values):
            self.form_ = self._common(values).adapted(values, SMALLEST_BATCH)
        return self

    def _common(self, X: NDArray) -> Harmonise:
        """The mean and the spread that all batches are brought to."""
        wanted = np.arange(X.shape[1] - 1) if self.columns is None else np.asarray(self.columns, np.intp)
        protected, batch = np.asarray(self.protected, np.intp), X[:, -1]
        columns = np.setdiff1d(wanted, protected)
        columns = columns[_many_valued(X[:, columns])]
        values, effect = X[:, columns], None
        if len(protected := protected[varying(X[:, protected])]):
            filled = Chain((Columns(protected), Impute(quantiles(X[:, protected], [0.5])[0])))
            covariates = filled.apply(X)
            scale = covariates.std(axis=0)
            slopes = np.linalg.lstsq(
                _within(covariates / scale, batch), np.nan_to_num(_within(values, batch)), 1e-8
            )[0]
            effect = Projection(covariates.mean(axis=0), slopes / scale[:, None])
            values = values - effect.apply(covariates)
        spread = np.sqrt(np.nanmean(_within(values, batch) ** 2, axis=0))
        usable = spread > 1e-9 * np.nanstd(X[:, columns], axis=0)
        kept = effect and Chain((filled, Projection(effect.mean, effect.axes[:, usable])))
        none = np.zeros((0, usable.sum()))
        centre = np.nanmean(values, axis=0)
        return Harmonise(columns[usable], np.zeros(0), none, none, centre[usable], spread[usable], kept)

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, **READING)
        return self.form_.adapted(values).apply(values)

    def findings(self) -> dict[str, Any]:
        protected = [] if self.form_.protected is None else np.asarray(self.protected).tolist()
        counts = {"batches": len(self.form_.batches), "columns": len(self.form_.columns)}
        return {"combat": counts | {"protected": protected}}

    def freeze(self) -> Form:
        return self.form_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _many_valued(X: NDArray) -> NDArray[np.bool_]:
    """Rescaling a yes-or-no column by batch would write the batch into it."""
    return varying(X) & ((np.fmin.reduce(X, axis=0) < X) & (np.fmax.reduce(X, axis=0) > X)).any(axis=0)


def _within(X: NDArray, batch: NDArray) -> NDArray[np.float64]:
    """Each value less its batch's mean."""
    members = (batch == np.unique(batch)[:, None]).astype(np.float64)
    return X - members.T @ (members @ np.nan_to_num(X) / np.maximum(members @ ~np.isnan(X), 1))
