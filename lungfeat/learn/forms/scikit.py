"""scikit-learn's pipelines, selectors, logistic regression and MLP as forms, read from public attributes."""

from typing import Any

import numpy as np

from lungfeat.learn.forms.base import Form, freeze, freezer
from lungfeat.learn.forms.basic import Chain, Columns, Network


@freezer("sklearn.Pipeline")
def _pipeline(fitted: Any) -> Form:
    """Samplers act on training rows only, so they leave no trace."""
    steps = [step for _, step in fitted.steps if step is not None and not isinstance(step, str)]
    return Chain(tuple(freeze(step) for step in steps if not hasattr(step, "fit_resample")))


@freezer("sklearn.SelectorMixin")
def _selector(fitted: Any) -> Form:
    return Columns(fitted.get_support(indices=True))


@freezer("sklearn.LogisticRegression")
def _linear(fitted: Any) -> Form:
    return Network((fitted.coef_.T,), (np.asarray(fitted.intercept_),))


@freezer("sklearn.MLPClassifier")
def _perceptron(fitted: Any) -> Form:
    return Network(tuple(fitted.coefs_), tuple(fitted.intercepts_), fitted.activation)
