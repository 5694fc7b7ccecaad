"""What the estimators that take any kind of outcome share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.forms.base import Form
from lungfeat.learn.outcomes import Outcome, Survival, as_outcome


def read_training(estimator: Any, X: ArrayLike, y: Any, finite: bool | str) -> tuple[NDArray, NDArray]:
    """Checked rows and outcomes. Classes become codes, in the order of the estimator's `classes_`."""
    outcome = as_outcome(estimator.outcome)
    values, y = validate_data(
        estimator,
        X,
        y,
        dtype=np.float64,
        ensure_all_finite=finite,
        ensure_min_samples=2,
        multi_output=isinstance(outcome, Survival),
    )
    if outcome.categorical:
        check_classification_targets(y)
        estimator.classes_ = np.unique(y)
    return values, outcome.read(y)


class OutcomeEstimator(BaseEstimator):
    """A model that is fitted straight into its stored form.

    Attributes
    ----------
    held_out_ : ndarray
        Each training row's outputs from the inner fold that left it out, or NaN.
    """

    outcome: str | Outcome

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Inner folds keep the rows of one of `groups` together."""
        values, truth = read_training(self, X, y, self._finite)
        outcome = as_outcome(self.outcome)
        if not outcome.varies(truth):
            raise ValueError(
                "The training rows hold one class, one value or no event: nothing to learn from."
            )
        self.form_, self.held_out_ = self._fit(outcome, values, truth, groups)
        return self

    def _fit(
        self, outcome: Outcome, X: NDArray, y: NDArray, groups: ArrayLike | None
    ) -> tuple[Form, NDArray]:
        raise NotImplementedError

    def outputs(self, X: ArrayLike) -> NDArray[np.float64]:
        """Probabilities; an estimate with its interval; or a log hazard ratio with survival at each horizon."""
        check_is_fitted(self)
        return self.form_.apply(
            validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=self._finite)
        )

    @available_if(lambda self: as_outcome(self.outcome).categorical)
    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each of `classes_`."""
        return self.outputs(X)

    def predict(self, X: ArrayLike) -> NDArray:
        """The likeliest class, the median grade, the estimate, or the log hazard ratio."""
        outcome = as_outcome(self.outcome)
        predicted = outcome.decide(self.outputs(X))
        return self.classes_[predicted] if outcome.categorical else predicted

    def freeze(self) -> Form:
        return self.form_

    @property
    def _finite(self) -> bool | str:
        return "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True

    def __sklearn_tags__(self) -> Tags:
        tags, outcome = super().__sklearn_tags__(), as_outcome(self.outcome)
        tags.target_tags.required = True
        if outcome.categorical:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif not isinstance(outcome, Survival):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
