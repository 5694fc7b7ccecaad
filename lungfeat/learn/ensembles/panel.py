"""Learners fitted on the same folds. Tuning, stacking and choosing all draw on these fits, so none is repeated."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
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


def fit_learner(estimator: Any, X: NDArray, y: NDArray, groups: NDArray | None = None) -> Any:
    """A fitted clone, or the classes' shares where the rows hold nothing to learn."""
    if y.min() == y.max() or bool(np.all(X[0] == X)):
        return DummyClassifier().fit(X, y)
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iterations are capped on purpose
        try:
            return fit_model(estimator, X, y, groups)
        except ValueError as error:
            if "worse than random" not in str(error):  # AdaBoost's first round
                raise
            return DummyClassifier().fit(X, y)


def merit(metric: str, y: NDArray, probability: NDArray) -> float:
    """The "auc", or any score of a confusion matrix, of these predictions."""
    count = probability.shape[1]
    if metric != "auc":
        return confusion_metrics(confusion(y, decide(probability), count))[metric]
    areas = [curve_areas(y == code, probability[:, code])[0] for code in scored_classes(count)]
    return defined_mean(np.array(areas))


@dataclass(frozen=True)
class Preparation:
    """What happens to training rows before a learner sees them, in this order. Any step may be None."""

    trimmer: Any = None
    transformer: Any = None
    sampler: Any = None


class Fold:
    """One fold's fitted transformer, and the learners fitted behind it."""

    def __init__(self, X: NDArray, y: NDArray, groups: NDArray, count: int, preparation: Preparation) -> None:
        if preparation.trimmer is not None:
            X, y = (trimmer := clone(preparation.trimmer)).fit_resample(X, y)
            groups = groups[trimmer.sample_indices_]
        self.classes, codes = np.unique(y, return_inverse=True)  # some boosters cannot skip a class
        self.count, self.sampler = count, preparation.sampler if len(self.classes) > 1 else None
        self.transformer = None
        if preparation.transformer is not None and len(self.classes) > 1:
            self.transformer = fit_model(preparation.transformer, X, codes, groups)
        self.rows: tuple[NDArray, ...] = (self.transform(X), codes, groups)
        self.resampled = (
            self.rows if self.sampler is None else clone(self.sampler).fit_resample(*self.rows[:2])
        )
        self.models: dict[str, Any] = {}

    def transform(self, X: NDArray) -> NDArray:
        return X if self.transformer is None else self.transformer.transform(X)

    def fit(self, learner: Any) -> Any:
        """A learner with a `sampler` of its own resamples inside its own folds, so it gets the real rows."""
        if self.sampler is not None and "sampler" in learner.get_params(deep=False):
            return fit_learner(clone(learner).set_params(sampler=self.sampler), *self.rows)
        return fit_learner(learner, *self.resampled)

    def probabilities(self, model: Any, transformed: NDArray) -> NDArray:
        return widen(model.predict_proba(transformed), self.classes, self.count)

    def freeze(self, names: Iterable[str]) -> Form:
        members = [freeze(self.models[name]) for name in names]
        if len(self.classes) < self.count:
            spread = Projection(np.zeros(len(self.classes)), np.eye(self.count)[self.classes])
            members = [Chain((member, spread)) for member in members]
        first = () if self.transformer is None else (freeze(self.transformer),)
        return Chain((*first, Beside(tuple(members))))


@dataclass
class Panel:
    """Learners on a set of folds. A new row's prediction is the mean of a learner's fold models.

    Attributes
    ----------
    held_out : dict
        Each learner's out-of-fold probabilities for the training rows.
    tuned : dict
        The variant of each learner that won.
    """

    y: NDArray
    groups: NDArray
    splits: Sequence[tuple[Rows, Rows]]
    folds: list[Fold]
    tests: list[NDArray]
    held_out: dict[str, NDArray] = field(default_factory=dict)
    tuned: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def on(
        cls,
        X: NDArray,
        y: NDArray,
        groups: NDArray,
        splits: Sequence[tuple[Rows, Rows]],
        preparation: Preparation,
    ) -> "Panel":
        """Without `splits`, there is one fold, which trains on every row."""
        splits = splits or [(np.arange(len(y)), np.arange(0))]
        folds = [Fold(X[train], y[train], groups[train], y.max() + 1, preparation) for train, _ in splits]
        tests = [
            fold.transform(X[test]) if len(test) else X[test]
            for fold, (_, test) in zip(folds, splits, strict=True)
        ]
        return cls(y, groups, splits, folds, tests)

    def add(self, name: str, variants: Any, metric: str = "auc") -> None:
        """Fit a learner, or the best by `metric` of a list of its variants. The first wins a tie."""
        best = -np.inf
        for variant in variants if isinstance(variants, list) else [variants]:
            models = [fold.fit(variant) for fold in self.folds]
            held_out = self._held_out(models)
            if (score := merit(metric, self.y, held_out)) > best or name not in self.tuned:
                best, self.tuned[name], self.held_out[name] = score, variant, held_out
                for fold, model in zip(self.folds, models, strict=True):
                    fold.models[name] = model

    def _held_out(self, models: list[Any]) -> NDArray:
        probability = np.tile(np.bincount(self.y) / len(self.y), (len(self.y), 1))
        for fold, model, tested, (_, rows) in zip(self.folds, models, self.tests, self.splits, strict=True):
            if len(rows):
                probability[rows] = fold.probabilities(model, tested)
        return probability

    def close(self) -> None:
        """Let go of the training rows."""
        self.tests = []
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
