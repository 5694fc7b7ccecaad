"""Choosing among models as a step of fitting, so that an outer score includes the choosing."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.fitting import fit_model, probabilities, threshold_of
from lungfeat.learn.folds import stratified_folds
from lungfeat.learn.forms.base import Form, freeze
from lungfeat.learn.fusion import READING
from lungfeat.learn.metrics import LOSSES, decide, defined_mean, score_predictions


class BestOf(ClassifierMixin, BaseEstimator):
    """The candidate with the best cross-validated `metric`, refitted on all rows. The first wins a tie.

    Attributes
    ----------
    best_name_, best_estimator_
    inner_scores_ : dict
        Each candidate's mean score. The winner's is too good, since it was picked for it.
    """

    def __init__(
        self, candidates: Mapping[str, Any], metric: str = "auc", cv: int = 5, random_state: int | None = 0
    ) -> None:
        self.candidates = candidates
        self.metric = metric
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, labels = validate_data(self, X, y, ensure_min_samples=2, **READING)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        members = np.arange(len(codes)) if groups is None else np.asarray(groups)
        folds = stratified_folds(codes, members, self.cv, self.random_state)
        folds = [(train, test) for train, test in folds if len(np.unique(codes[train])) > 1]
        self.inner_scores_ = {
            name: defined_mean(
                np.array([self._score(model, values, codes, members, *rows) for rows in folds])
            )
            for name, model in self.candidates.items()
        }
        merits = np.array(list(self.inner_scores_.values())) * (-1 if self.metric in LOSSES else 1)
        self.best_name_ = list(self.candidates)[np.nan_to_num(merits, nan=-np.inf).argmax()]
        self.best_estimator_ = fit_model(self.candidates[self.best_name_], values, codes, members)
        return self

    def _score(
        self, model: Any, X: NDArray, y: NDArray, groups: NDArray, train: NDArray, test: NDArray
    ) -> float:
        fitted = fit_model(model, X[train], y[train], groups[train])
        probability = probabilities(fitted, X[test], len(self.classes_))
        return score_predictions(y[test], probability, decide(probability, threshold_of(fitted)))[self.metric]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(validate_data(self, X, reset=False, **READING))

    def predict(self, X: ArrayLike) -> NDArray:
        codes = decide(self.predict_proba(X), threshold_of(self))
        return self.classes_[codes]

    def findings(self) -> dict[str, Any]:
        return {"chosen": self.best_name_}

    def freeze(self) -> Form:
        return freeze(self.best_estimator_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(
            get_tags(model).input_tags.allow_nan for model in self.candidates.values()
        )
        return tags
