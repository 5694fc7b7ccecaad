"""Support vector machines and nearest neighbours, with probabilities that can be stored."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from lungfeat.errors import import_extra
from lungfeat.learn.coded import CodedClassifier, StoredClassifier, learnable_folds, subsample
from lungfeat.learn.ensembles.fold_models import fit_learner
from lungfeat.learn.forms.base import Form, freeze
from lungfeat.learn.forms.basic import Chain, Rescale
from lungfeat.learn.forms.kernels import NearestRows, margins
from lungfeat.learn.svm_search import FoldDistances, macro_f1

LOG2_BOUNDS = np.array([[-5.0, -15.0], [15.0, 3.0]])  # lowest and highest C and gamma
SWARM_ROWS = 250  # to train and to test on, in each fold of the search


class Calibrated(CodedClassifier):
    """Platt scaling: a logistic regression on the out-of-fold margins of an SVM, of SGD or of AdaBoost.

    With `max_rows`, the estimator sees a seeded sample, which keeps a kernel affordable. The default
    estimator is an SVM with a Gaussian kernel.
    """

    def __init__(
        self, estimator: Any = None, max_rows: int | None = None, random_state: int | None = 0
    ) -> None:
        self.estimator = estimator
        self.max_rows = max_rows
        self.random_state = random_state

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        rows = subsample(y, self.max_rows or len(y), self.random_state)
        X, y, groups = X[rows], y[rows], groups[rows]
        self.margins_ = self._margins(X, y)
        held_out = np.full((len(X), self.margins_.apply(X[:1]).shape[1]), np.nan)
        for train, test in learnable_folds(y, groups, 3, self.random_state):
            if len(np.unique(y[train])) == len(self.classes_):
                held_out[test] = self._margins(X[train], y[train]).apply(X[test])
        if (unscored := np.isnan(held_out[:, 0])).any():  # without these, the other rows lack a class
            held_out[unscored] = self.margins_.apply(X[unscored])
        self.scale_ = Rescale(held_out.mean(axis=0), np.maximum(held_out.std(axis=0), 1e-6))
        self.calibrator_ = LogisticRegression(max_iter=1000).fit(self.scale_.apply(held_out), y)

    def _margins(self, X: NDArray, y: NDArray) -> Form:
        estimator = SVC() if self.estimator is None else clone(self.estimator)
        if isinstance(estimator, SVC) and isinstance(estimator.gamma, str):  # as "scale", but known to us
            estimator.set_params(gamma=1 / (X.shape[1] * (X.var() or 1)))
        fitted = fit_learner(estimator, X, y)
        return freeze(fitted) if isinstance(fitted, DummyClassifier) else margins(fitted)

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.freeze().apply(X)

    def freeze(self) -> Form:
        return Chain((self.margins_, self.scale_, freeze(self.calibrator_)))


class SwarmSVM(CodedClassifier):
    """An SVM whose C and gamma a particle swarm picks, for the macro-F1 of an inner 3-fold CV.

    `sampler` is applied inside those folds. Applied before them, it would put near copies of the test rows
    among the training rows, and the swarm would reward memorising.

    Attributes
    ----------
    C_, gamma_, fitness_ : float
    """

    def __init__(
        self,
        particles: int = 8,
        generations: int = 5,
        sampler: Any = None,
        max_rows: int = 4000,
        random_state: int | None = 0,
    ) -> None:
        self.particles = particles
        self.generations = generations
        self.sampler = sampler
        self.max_rows = max_rows
        self.random_state = random_state

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        folds = [
            FoldDistances.of(
                *self._sample(*self._resampled(X[train], y[train])), *self._sample(X[test], y[test])
            )
            for train, test in learnable_folds(y, groups, 3, self.random_state)
        ]
        position, self.fitness_ = self._search(folds, X.shape[1]) if folds else (np.zeros(2), np.nan)
        self.C_, self.gamma_ = 2.0**position
        model = Calibrated(SVC(C=self.C_, gamma=self.gamma_), self.max_rows, self.random_state)
        self.model_ = model.fit(X, y, groups) if self.sampler is None else model.fit(*self._resampled(X, y))

    def _sample(self, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        rows = subsample(y, SWARM_ROWS, self.random_state)
        return X[rows], y[rows]

    def _resampled(self, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        return (X, y) if self.sampler is None else clone(self.sampler).fit_resample(X, y)

    def _search(self, folds: Sequence[FoldDistances], width: int) -> tuple[NDArray, float]:
        def loss(position: NDArray) -> float:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                # The cap keeps a huge C on overlapping classes from taking seconds.
                return -macro_f1(
                    folds, len(self.classes_), 2 ** position[1], C=2 ** position[0], max_iter=5000
                )

        start = np.random.default_rng(self.random_state).uniform(
            LOG2_BOUNDS[0], LOG2_BOUNDS[1], (self.particles, 2)
        )
        start[0] = 0, max(-15, -np.log2(width))  # the usual default, so that the swarm can only improve on it
        swarm = import_extra("pymoo.algorithms.soo.nonconvex.pso", "studies").PSO(
            self.particles, sampling=start
        )
        problem = import_extra("pymoo.problems.functional", "studies").FunctionalProblem(
            2, loss, xl=LOG2_BOUNDS[0], xu=LOG2_BOUNDS[1]
        )
        minimize = import_extra("pymoo.optimize", "studies").minimize
        result = minimize(problem, swarm, ("n_gen", self.generations), seed=self.random_state)
        return np.atleast_2d(result.X)[0], -float(np.min(result.F))

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.model_.predict_proba(X)

    def freeze(self) -> Form:
        return self.model_.freeze()


class Neighbours(StoredClassifier):
    """The classes' shares among the `k` nearest training rows.

    Each training row gets a tiny jitter, so that rows at equal distances have one order in every library.
    """

    def __init__(self, k: int = 5, random_state: int | None = 0) -> None:
        self.k = k
        self.random_state = random_state

    def _form(self, X: NDArray, y: NDArray) -> Form:
        jitter = 1e-4 * (X.std() or 1) * np.random.default_rng(self.random_state).standard_normal(X.shape)
        return NearestRows(X + jitter, y.astype(np.int16), min(self.k, len(y)))
