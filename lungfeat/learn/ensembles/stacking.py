"""Voting and stacking over five-fold models, whose predictions for a new row are averaged."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, get_tags

from lungfeat.learn.coded import CodedClassifier, learnable_folds, subsample
from lungfeat.learn.ensembles.fold_models import FoldModels, Preprocessing, fit_learner, score_of
from lungfeat.learn.forms.base import Form, freeze
from lungfeat.learn.forms.basic import Chain, Columns, Projection
from lungfeat.learn.metrics import decide

LOGISTIC = "Logistic"
Q_QUANTILES = (1.0, 0.75, 0.5, 0.25)  # quantiles of the pairwise Q statistics
SEARCH_ROWS = 10_000


class FoldEnsemble(CodedClassifier):
    """An ensemble of `estimators`, a dict by name. A list in place of an estimator is tuned on the folds.

    `transformer` is fitted inside each fold, so the out-of-fold predictions include its selection.

    Attributes
    ----------
    members_ : list of str
    held_out_ : ndarray
        The ensemble's own cross-validated probabilities for the training rows.
    """

    estimators: Mapping[str, Any]
    transformer: Any
    cv: Any
    random_state: int | None
    members_: list[str]
    held_out_: NDArray

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        splits = learnable_folds(y, groups, self.cv, self.random_state)
        models = FoldModels(X, y, groups, splits, Preprocessing(transformer=self.transformer))
        for name, estimator in self.estimators.items():
            models.add(name, estimator)
        self.join(models)
        models.close()

    def join(self, models: FoldModels) -> Self:
        """Fit on fold models that hold the estimators already."""
        self.fold_models_ = models
        self._combine(models)
        return self

    def _combine(self, models: FoldModels) -> None:
        raise NotImplementedError

    def blend(self, probabilities: Mapping[str, NDArray]) -> NDArray:
        """The ensemble's probabilities from its members'."""
        raise NotImplementedError

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.blend(self.fold_models_.predict(X, self.members_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = (
            self.transformer is not None and get_tags(self.transformer).input_tags.allow_nan
        )
        return tags


class SoftVoting(FoldEnsemble):
    """The weighted mean of the estimators' probabilities. See `FoldEnsemble`."""

    def __init__(
        self,
        estimators: Mapping[str, Any],
        weights: Sequence[float] | None = None,
        transformer: Any = None,
        cv: Any = 5,
        random_state: int | None = 0,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.transformer = transformer
        self.cv = cv
        self.random_state = random_state

    def _combine(self, models: FoldModels) -> None:
        self.members_ = list(self.estimators)
        self.held_out_ = self.blend(models.held_out)

    def blend(self, probabilities: Mapping[str, NDArray]) -> NDArray:
        return np.average([probabilities[name] for name in self.members_], axis=0, weights=self.weights)

    def freeze(self) -> Form:
        weights = np.ones(len(self.members_)) if self.weights is None else np.asarray(self.weights, float)
        mean = np.kron(weights[:, None] / weights.sum(), np.eye(self.held_out_.shape[1]))
        return Chain((self.fold_models_.freeze(self.members_), Projection(np.zeros(len(mean)), mean)))


class FoldStacking(FoldEnsemble):
    """`final_estimator`, logistic by default, on the estimators' out-of-fold probabilities.

    scikit-learn's StackingClassifier refits its estimators on all rows; this averages the fold models, as
    the papers do. See `FoldEnsemble`.
    """

    def __init__(
        self,
        estimators: Mapping[str, Any],
        final_estimator: Any = None,
        transformer: Any = None,
        cv: Any = 5,
        random_state: int | None = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.transformer = transformer
        self.cv = cv
        self.random_state = random_state

    def _combine(self, models: FoldModels) -> None:
        final = _logistic() if self.final_estimator is None else self.final_estimator
        self._stack(models, list(self.estimators), final)

    def _stack(self, models: FoldModels, members: list[str], final: Any) -> None:
        self.members_ = members
        features = _meta_features(models.held_out, members)
        self.held_out_ = self._cross_validated(final, features, models.y, models.groups)
        self.final_estimator_ = fit_learner(final, features, models.y, models.groups)

    def _cross_validated(self, final: Any, features: NDArray, y: NDArray, groups: NDArray) -> NDArray:
        meta = FoldModels(
            features, y, groups, learnable_folds(y, groups, self.cv, self.random_state), Preprocessing()
        )
        meta.add("final", final)
        return meta.held_out["final"]

    def blend(self, probabilities: Mapping[str, NDArray]) -> NDArray:
        return self.final_estimator_.predict_proba(_meta_features(probabilities, self.members_)).astype(float)

    def freeze(self) -> Form:
        count = self.held_out_.shape[1]
        used = Columns(np.flatnonzero(np.arange(count * len(self.members_)) % count))
        return Chain((self.fold_models_.freeze(self.members_), used, freeze(self.final_estimator_)))


class AdaptiveStacking(FoldStacking):
    """Stacking that picks its own base learners and its meta-learner, from out-of-fold predictions alone.

    Estimators with less than the mean F1 go. The rest join from the best down, each only if its Q statistic
    with every one so far is within a limit. Cross-validation picks that limit among `limits`, which are
    quantiles of the pairwise Qs, and then the meta-learner among the bases and logistic regression.
    At least two estimators stay. See `FoldEnsemble`.

    Attributes
    ----------
    f1_ : dict
    gated_ : list of str
        The estimators that reach the mean F1, best first.
    q_ : ndarray
        Yule's Q between all estimators, in their order.
    limit_ : float
    meta_scores_ : dict
    meta_name_ : str
    """

    def __init__(
        self,
        estimators: Mapping[str, Any],
        limits: Sequence[float] = Q_QUANTILES,
        transformer: Any = None,
        cv: Any = 5,
        random_state: int | None = 0,
    ) -> None:
        self.estimators = estimators
        self.limits = limits
        self.transformer = transformer
        self.cv = cv
        self.random_state = random_state

    def _combine(self, models: FoldModels) -> None:
        names = list(self.estimators)
        scores = np.array([score_of("f1", models.y, models.held_out[name]) for name in names])
        gated = np.argsort(-scores, kind="stable")[: max(2, np.sum(scores >= scores.mean() - 1e-12))]
        self.f1_, self.gated_ = dict(zip(names, scores.tolist(), strict=True)), [names[i] for i in gated]
        self.q_ = q_statistics(np.array([decide(models.held_out[name]) == models.y for name in names]))
        pairs = [self.q_[pair] for pair in combinations(gated, 2)] or [1.0]
        selections: dict[tuple[str, ...], float] = {}
        for limit in np.quantile(pairs, self.limits):
            selections.setdefault(tuple(names[i] for i in diverse(self.q_, list(gated), limit)), float(limit))
        members = max(selections, key=lambda bases: self._inner_auc(models, bases, _logistic()))
        metas = {LOGISTIC: _logistic()} | {name: models.tuned[name] for name in members}
        self.meta_scores_ = {name: self._inner_auc(models, members, meta) for name, meta in metas.items()}
        self.limit_, self.meta_name_ = selections[members], max(metas, key=self.meta_scores_.__getitem__)
        self._stack(models, list(members), metas[self.meta_name_])

    def _inner_auc(self, models: FoldModels, members: Sequence[str], final: Any) -> float:
        rows = subsample(models.y, SEARCH_ROWS, self.random_state)
        features, y = _meta_features(models.held_out, members)[rows], models.y[rows]
        return score_of("auc", y, self._cross_validated(final, features, y, models.groups[rows]))

    def findings(self) -> dict[str, Any]:
        return {"bases": self.members_, "meta": self.meta_name_}


def q_statistics(correct: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Yule's Q between the rows of `correct`, of shape (models, cases): 1 where they err together."""
    right, wrong = correct.astype(np.float64), (~correct).astype(np.float64)
    alike, unlike = (right @ right.T) * (wrong @ wrong.T), (right @ wrong.T) * (wrong @ right.T)
    return np.divide(alike - unlike, alike + unlike, out=np.ones_like(alike), where=alike + unlike > 0)


def diverse(q: NDArray, order: list[int], limit: float) -> list[int]:
    """Those of `order` within `limit` of all chosen before them; if only the first, its least like too."""
    chosen = order[:1]
    for candidate in order[1:]:
        if q[candidate, chosen].max() <= limit:
            chosen.append(candidate)
    if len(chosen) == 1 < len(order):
        chosen.append(min(order[1:], key=lambda other: q[order[0], other]))
    return chosen


def _meta_features(probabilities: Mapping[str, NDArray], members: Sequence[str]) -> NDArray:
    """The first class is left out, since the others imply it."""
    return np.hstack([probabilities[name][:, 1:] for name in members])


def _logistic() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)
