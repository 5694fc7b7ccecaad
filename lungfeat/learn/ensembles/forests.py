"""Random forests, gradient boosting and the staging paper's RF-AdaBoost, on `cart`'s quick trees."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.coded import StoredClassifier
from lungfeat.learn.ensembles.cart import Grower, mean_of
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain, Network, class_probabilities
from lungfeat.learn.forms.trees import Ballot, Shares, joined, samme


class Forest(StoredClassifier):
    """A random forest or, with `extra`, extremely randomised trees. The parameters are scikit-learn's.

    With `balanced`, the bootstrap samples hold about equally many rows of each class.

    Attributes
    ----------
    feature_importances_ : ndarray
        The mean share of a tree's fall in impurity that each column brings.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int | None = None,
        max_features: float | str | None = "sqrt",
        min_samples_leaf: int = 1,
        min_samples_split: int = 2,
        extra: bool = False,
        balanced: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.extra = extra
        self.balanced = balanced
        self.random_state = random_state

    def _form(self, X: NDArray, y: NDArray) -> Form:
        limits = (self.max_depth, self.max_features, self.min_samples_leaf, self.min_samples_split)
        grower, targets = Grower(X, self.random_state, *limits, self.extra), np.eye(y.max() + 1)[y]
        weights = 1 / np.bincount(y)[y] if self.balanced else np.ones(len(y))
        if self.extra:
            trees = [grower.grow(targets, weights) for _ in range(self.n_estimators)]
        else:
            trees = grower.forest(targets, weights, self.n_estimators)
        gains = np.sum([tree.gains / (tree.gains.sum() or 1) for tree in trees], axis=0)
        self.feature_importances_ = gains / (gains.sum() or 1)
        return mean_of(trees)


class GradientBoosting(StoredClassifier):
    """Trees fitted to Newton steps of the log loss, one for each output. The parameters are scikit-learn's."""

    def __init__(
        self,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int = 3,
        max_features: float | str | None = None,
        subsample: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_features = max_features
        self.subsample = subsample
        self.random_state = random_state

    def _form(self, X: NDArray, y: NDArray) -> Form:
        grower, prior = (
            Grower(X, self.random_state, self.max_depth, self.max_features),
            np.log(np.bincount(y)),
        )
        prior = np.diff(prior) if len(prior) == 2 else prior
        outputs, logits, trees = np.eye(len(prior)), np.tile(prior, (len(y), 1)), []
        truth = np.eye(y.max() + 1)[y, -len(prior) :]
        for _ in range(self.n_estimators):
            fitted = class_probabilities(logits)[:, -len(prior) :]
            sample = grower.rng.permutation(len(y)) < self.subsample * len(y)
            hessians = np.maximum(fitted * (1 - fitted), 1e-2)  # the floor bounds the step of a pure leaf
            for output, step, hessian in zip(
                outputs, ((truth - fitted) / hessians).T, hessians.T, strict=True
            ):
                tree = grower.grow(step[:, None], hessian * sample)
                trees.append(replace(tree.form, values=self.learning_rate * tree.form.values * output))
                logits += trees[-1].values[tree.leaves]
        return Chain((joined(trees), Network((outputs,), (prior,))))


class ForestAdaBoost(StoredClassifier):
    """SAMME boosting over small, shallow forests. A deep one makes no error, and boosting ends with it.

    With one candidate column for each split, the forests' borders are smooth, which suits rare classes.
    With `trees` = 1, each round has one tree on the weighted rows, which is ordinary AdaBoost.

    Attributes
    ----------
    rounds_ : int
        The rounds that boosting used.
    ballot_ : Form
        Each class's share of the rounds' weighted votes.
    """

    def __init__(
        self,
        rounds: int = 10,
        trees: int = 8,
        depth: int = 5,
        max_features: float | str | None = 1,
        learning_rate: float = 0.5,
        random_state: int | None = 0,
    ) -> None:
        self.rounds = rounds
        self.trees = trees
        self.depth = depth
        self.max_features = max_features
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _form(self, X: NDArray, y: NDArray) -> Form:
        grower, count = Grower(X, self.random_state, self.depth, self.max_features), y.max() + 1
        targets, weights, members, says = np.eye(count)[y], np.ones(len(y)), [], []
        for _ in range(self.rounds):
            trees = (
                grower.forest(targets, weights, self.trees)
                if self.trees > 1
                else [grower.grow(targets, weights)]
            )
            wrong = np.sum([tree.form.values[tree.leaves] for tree in trees], axis=0).argmax(axis=1) != y
            if (error := np.average(wrong, weights=weights)) >= 1 - 1 / count:
                break
            members.append(mean_of(trees))
            says.append(self.learning_rate * np.log((count - 1) * (1 - error) / error) if error else 1.0)
            if not error:
                break
            weights = weights * np.exp(says[-1] * wrong)
            weights /= weights.mean()
        self.rounds_ = len(members)
        self.ballot_ = (
            Ballot(tuple(members), np.divide(says, sum(says))) if members else Shares(targets.mean(axis=0))
        )
        return samme(self.ballot_, count) if members else self.ballot_

    def findings(self) -> dict[str, Any]:
        return {"rounds": self.rounds_}
