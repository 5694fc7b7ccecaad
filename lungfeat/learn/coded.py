"""What the studies' estimators share: checked input, labels as codes, and inner folds."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.folds import Rows, inner_folds
from lungfeat.learn.forms.base import Form
from lungfeat.learn.metrics import decide


def read_rows(estimator: Any, X: ArrayLike, y: Any = "no_validation", **options: Any) -> Any:
    finite = "allow-nan" if get_tags(estimator).input_tags.allow_nan else True
    return validate_data(estimator, X, y, dtype=np.float64, ensure_all_finite=finite, **options)


def read_training(
    estimator: Any, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """The rows, the classes, each row's class code, and each row's group."""
    values, labels = read_rows(estimator, X, y, ensure_min_samples=2)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"{type(estimator).__name__} needs two classes or more, but y has one class.")
    return values, classes, codes, np.arange(len(codes)) if groups is None else np.asarray(groups)


class CodedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `_fit` sees float rows, class codes and groups."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Inner folds keep the rows of one of `groups` together."""
        values, self.classes_, codes, members = read_training(self, X, y, groups)
        self._fit(values, codes, members)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._probabilities(self._read(X))

    def predict(self, X: ArrayLike) -> NDArray:
        codes = decide(self.predict_proba(X), getattr(self, "threshold_", 0.5))
        return self.classes_[codes]

    def _read(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        return read_rows(self, X, reset=False)

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        raise NotImplementedError

    def _probabilities(self, X: NDArray) -> NDArray[np.float64]:
        raise NotImplementedError


class StoredClassifier(CodedClassifier):
    """A classifier that is fitted straight into its stored form."""

    def _form(self, X: NDArray, y: NDArray) -> Form:
        raise NotImplementedError

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        self.form_ = self._form(X, y)

    def _probabilities(self, X: NDArray) -> NDArray[np.float64]:
        return np.minimum(self.form_.apply(X), 1)  # a sum over trees may round to more

    def freeze(self) -> Form:
        return self.form_


def learnable_folds(y: NDArray, groups: NDArray, cv: Any, seed: int | None) -> list[tuple[Rows, Rows]]:
    """Inner folds, but for any whose training rows are all of one class."""
    return [fold for fold in inner_folds(cv, y, groups, seed) if len(np.unique(y[fold[0]])) > 1]


def subsample(y: NDArray, most: int, seed: int | None) -> Rows:
    """About `most` rows in their order, in the classes' proportions but with at least 20 of each."""
    if len(y) <= most:
        return np.arange(len(y))
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(y == code) for code in np.unique(y)]
    return np.sort(np.concatenate([rng.permutation(m)[: max(20, len(m) * most // len(y))] for m in members]))
