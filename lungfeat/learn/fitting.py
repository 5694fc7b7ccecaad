"""Fitting any estimator so that its inner folds keep groups whole, and reading its results."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter


def fit_model(estimator: Any, X: ArrayLike, y: ArrayLike | None, groups: ArrayLike | None = None) -> Any:
    """A fitted clone. Every step that takes `groups` gets them, unless a sampler has changed the rows."""
    model = clone(estimator)
    return model.fit(X, y, **dict.fromkeys(_group_parameters(model) if groups is not None else (), groups))


def _group_parameters(estimator: Any) -> Iterator[str]:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from (f"{name}__{parameter}" for parameter in _group_parameters(step))
            if hasattr(step, "fit_resample"):
                return
    elif has_fit_parameter(estimator, "groups"):
        yield "groups"


def probabilities(fitted: Any, X: NDArray, n_classes: int) -> NDArray[np.float64]:
    """A column for each class code, including any that the training rows lacked."""
    return widen(fitted.predict_proba(X), fitted.classes_, n_classes)


def outputs_of(fitted: Any, X: NDArray, n_classes: int) -> NDArray[np.float64]:
    """What a stored form gives: probabilities or, if there are no classes, the outcome's own columns."""
    if n_classes:
        return probabilities(fitted, X, n_classes)
    model, X = last_step(fitted, X)
    if hasattr(model, "outputs"):
        return model.outputs(X)
    return np.column_stack([model.predict(X), np.full((len(X), 2), np.nan)])  # a regressor without intervals


def last_step(fitted: Any, X: NDArray) -> tuple[Any, NDArray]:
    """The estimator that ends a pipeline, and the rows as it gets them."""
    while isinstance(fitted, Pipeline):
        for _, step in fitted.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        fitted = fitted.steps[-1][1]
    return fitted, X


def widen(probability: NDArray, classes: NDArray, n_classes: int) -> NDArray[np.float64]:
    full = np.zeros((len(probability), n_classes))
    full[:, classes] = probability
    return full


def parts(fitted: Any) -> Iterator[Any]:
    """The estimator, then its pipeline's steps and the model that it chose, outermost first."""
    yield fitted
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps:
            yield from parts(step)
    elif hasattr(fitted, "best_estimator_"):
        yield from parts(fitted.best_estimator_)


def attribute_of(fitted: Any, name: str, default: Any = None) -> Any:
    """That of the outermost classifier that has it."""
    classifiers = (part for part in parts(fitted) if hasattr(part, "predict_proba"))
    return next((getattr(part, name) for part in classifiers if hasattr(part, name)), default)


def findings_of(fitted: Any) -> dict[str, Any]:
    """What the parts of a model report about their fit. An outer or earlier part has the last word."""
    reports = [part.findings() for part in parts(fitted) if hasattr(part, "findings")]
    return {key: value for report in reversed(reports) for key, value in report.items()}


def companions_of(fitted: Any, X: NDArray) -> dict[str, NDArray]:
    """The probabilities of further models that came out of the same fit, by name."""
    if not any(hasattr(part, "companions") for part in parts(fitted)):
        return {}
    model, X = last_step(fitted, X)
    return model.companions(X) if hasattr(model, "companions") else {}
