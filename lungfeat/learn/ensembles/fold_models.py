"""Learners fitted on the same folds. Tuning, stacking and choosing all draw on these fits, so none is repeated."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning

from lungfeat.learn.fitting import fit_model, widen
from lungfeat.learn.folds import Rows
from lungfeat.learn.forms.base import Form, freeze
from lungfeat.learn.forms.basic import Average, Beside, Chain, Projection
from lungfeat.learn.metrics import (
    confusion,
    confusion_metrics,
    curve_areas,
    decide,
    defined_mean,
    scored_classes,
)
from lungfeat.learn.reuse import once


def fit_learner(estimator: Any, X: NDArray, y: NDArray, groups: NDArray | None = None) -> Any:
    """A fitted clone, or the classes' shares where the rows hold nothing to learn."""
    if y.min() == y.max() or bool(np.all(X[0] == X)):
        return DummyClassifier().fit(X, y)
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iterations are capped on purpose
        try:
            return fit_model(estimator, X, y, groups)
        except ValueError:
            if not isinstance(estimator, AdaBoostClassifier):  # it gives up if its first round is no better
                raise
            return DummyClassifier().fit(X, y)


def score_of(metric: str, y: NDArray, probability: NDArray) -> float:
    """The "auc", or any score of a confusion matrix, of these predictions."""
    n_classes = probability.shape[1]
    if metric != "auc":
        return confusion_metrics(confusion(y, decide(probability), n_classes))[metric]
    areas = [curve_areas(y == code, probability[:, code])[0] for code in scored_classes(n_classes)]
    return defined_mean(np.array(areas))


@dataclass(frozen=True)
class Preprocessing:
    """What happens to training rows before a learner sees them, in this order. Any step may be None."""

    trimmer: Any = None
    transformer: Any = None
    sampler: Any = None


class TrainingFold:
    """One set of training rows, with its fitted preprocessing and the learners fitted behind that."""

    def __init__(self, X: NDArray, y: NDArray, groups: NDArray, n_classes: int, steps: Preprocessing) -> None:
        self.n_classes, self.n_outliers = n_classes, 0
        self.trimmer: Any = None
        self.transformer: Any = None
        self.sampler: Any = None
        self.models: dict[str, Any] = {}
        if steps.trimmer is not None:
            self.trimmer = clone(steps.trimmer)
            X, y = self.trimmer.fit_resample(X, y)
            self.n_outliers, groups = len(groups) - len(y), groups[self.trimmer.sample_indices_]
        self.classes, codes = np.unique(y, return_inverse=True)  # some boosters cannot skip a class
        if steps.transformer is not None:
            self.transformer = once(fit_model, steps.transformer, X, codes, groups)
        self.rows: tuple[NDArray, ...] = (self.transform(X), codes, groups)
        self.resampled: tuple[NDArray, ...] = self.rows
        if steps.sampler is not None:
            self.sampler = clone(steps.sampler)
            self.resampled = self.sampler.fit_resample(self.rows[0], codes)

    def transform(self, X: NDArray) -> NDArray:
        return X if self.transformer is None else self.transformer.transform(X)

    def fit(self, learner: Any) -> Any:
        """A learner with a `sampler` of its own resamples inside its own folds, so it gets the real rows."""
        if self.sampler is not None and "sampler" in learner.get_params(deep=False):
            return once(fit_learner, clone(learner).set_params(sampler=clone(self.sampler)), *self.rows)
        return once(fit_learner, learner, *self.resampled)

    def probabilities(self, model: Any, transformed: NDArray) -> NDArray:
        return widen(model.predict_proba(transformed), self.classes, self.n_classes)

    def freeze(self, names: Iterable[str]) -> Form:
        members = [freeze(self.models[name]) for name in names]
        if len(self.classes) < self.n_classes:
            all_classes = Projection(np.zeros(len(self.classes)), np.eye(self.n_classes)[self.classes])
            members = [Chain((member, all_classes)) for member in members]
        first = () if self.transformer is None else (freeze(self.transformer),)
        return Chain((*first, Beside(tuple(members))))


class FoldModels:
    """Learners on a set of folds. A new row's prediction is the mean of a learner's fold models.

    Without `splits`, there is one fold, which trains on every row.

    Attributes
    ----------
    held_out : dict
        Each learner's out-of-fold probabilities for the training rows.
    tuned : dict
        The variant of each learner that won.
    """

    def __init__(
        self,
        X: NDArray,
        y: NDArray,
        groups: NDArray,
        splits: Sequence[tuple[Rows, Rows]],
        steps: Preprocessing,
    ) -> None:
        self.y, self.groups = y, groups
        training = [train for train, _ in splits] or [np.arange(len(y))]
        self.folds = [TrainingFold(X[rows], y[rows], groups[rows], y.max() + 1, steps) for rows in training]
        self._tests = [
            (test, fold.transform(X[test])) for fold, (_, test) in zip(self.folds, splits, strict=False)
        ]
        self.held_out: dict[str, NDArray] = {}
        self.tuned: dict[str, Any] = {}

    def add(self, name: str, variants: Any, metric: str = "auc") -> None:
        """Fit a learner, or the best by `metric` of a list of its variants. The first wins a tie."""
        variants = variants if isinstance(variants, list) else [variants]
        models = [[fold.fit(variant) for fold in self.folds] for variant in variants]
        held_out = [self._out_of_fold(each) for each in models]
        best = int(np.argmax([score_of(metric, self.y, each) for each in held_out]))
        self.tuned[name], self.held_out[name] = variants[best], held_out[best]
        for fold, model in zip(self.folds, models[best], strict=True):
            fold.models[name] = model

    def _out_of_fold(self, models: list[Any]) -> NDArray:
        """A row that no fold leaves out gets the classes' shares."""
        probability = np.tile(np.bincount(self.y) / len(self.y), (len(self.y), 1))
        for fold, model, (rows, transformed) in zip(self.folds, models, self._tests, strict=False):
            probability[rows] = fold.probabilities(model, transformed)
        return probability

    def close(self) -> None:
        """Let go of the training rows."""
        self._tests = []
        for fold in self.folds:
            fold.rows = fold.resampled = ()

    def predict(self, X: NDArray, names: Iterable[str]) -> dict[str, NDArray]:
        inputs = [(fold, fold.transform(X)) for fold in self.folds]
        return {
            name: np.mean([fold.probabilities(fold.models[name], rows) for fold, rows in inputs], axis=0)
            for name in names
        }

    def freeze(self, names: Sequence[str]) -> Form:
        """These learners' probabilities, side by side."""
        forms = tuple(fold.freeze(names) for fold in self.folds)
        return forms[0] if len(forms) == 1 else Average(forms)
