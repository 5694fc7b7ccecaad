"""scikit-learn's trees, forests and boosted trees as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.learn.forms.base import Form, freeze, freezer, stored
from lungfeat.learn.forms.basic import Chain, Network

_BATCH = 500_000  # pairs of a row and a tree


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees(Form):
    """The sum of the values of the leaves that a row reaches. A leaf's feature is negative."""

    roots: NDArray[np.int32]
    features: NDArray[np.int32]
    thresholds: NDArray[np.float64]
    children: NDArray[np.int32]  # (nodes, 2): at most the threshold, and above it
    values: NDArray[np.float64]  # (nodes, outputs)

    def apply(self, X: NDArray) -> NDArray:
        rounded = X.astype(np.float32)  # as in training
        batches = np.array_split(rounded, len(X) * len(self.roots) // _BATCH + 1)
        return np.concatenate([self.values[self._leaves(batch)].sum(axis=1) for batch in batches])

    def _leaves(self, X: NDArray) -> NDArray:
        nodes = np.tile(self.roots, len(X))
        moving = np.flatnonzero(self.features[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            above = X[moving // len(self.roots), self.features[at]] > self.thresholds[at]
            nodes[moving] = self.children[at, above.astype(np.intp)]
            moving = moving[self.features[nodes[moving]] >= 0]
        return nodes.reshape(len(X), len(self.roots))


@stored("ballot")
@dataclass(frozen=True, eq=False)
class Ballot(Form):
    """For each class, the summed weight of the members that find it likeliest."""

    members: tuple[Form, ...]
    weights: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        opinions = np.array([member.apply(X) for member in self.members])
        return np.tensordot(self.weights, np.eye(opinions.shape[2])[opinions.argmax(axis=2)], 1)


def joined(trees: Sequence[Trees], weight: float = 1.0) -> Trees:
    """The sum of single trees, times `weight`."""
    roots = np.cumsum([0, *(len(tree.features) for tree in trees[:-1])], dtype=np.int32)
    return Trees(
        roots,
        np.concatenate([tree.features for tree in trees], dtype=np.int32),
        np.concatenate([tree.thresholds for tree in trees]),
        np.concatenate(
            [tree.children + root for tree, root in zip(trees, roots, strict=True)], dtype=np.int32
        ),
        weight * np.concatenate([tree.values for tree in trees]),
    )


def _tree(fitted: Any, output: NDArray | float = 1.0) -> Trees:
    tree = fitted.tree_
    children = np.column_stack([tree.children_left, tree.children_right])
    return Trees(np.zeros(1, np.int32), tree.feature, tree.threshold, children, tree.value[:, 0] * output)


@freezer("sklearn.DecisionTreeClassifier", "sklearn.RandomForestClassifier", "sklearn.ExtraTreesClassifier")
def _forest(fitted: Any) -> Form:
    trees = getattr(fitted, "estimators_", [fitted])
    return joined([_tree(tree) for tree in trees], 1 / len(trees))


@freezer("sklearn.GradientBoostingClassifier")
def _gradient_boosting(fitted: Any) -> Form:
    outputs = np.eye(fitted.estimators_.shape[1])
    steps = [_tree(tree, outputs[column]) for (_, column), tree in np.ndenumerate(fitted.estimators_)]
    trees = joined(steps, fitted.learning_rate)
    origin = np.zeros((1, fitted.n_features_in_))
    prior = np.ravel(fitted.decision_function(origin)) - trees.apply(origin)[0]
    return Chain((trees, Network((outputs,), (prior,))))


def ballot(fitted: Any) -> Ballot:
    """AdaBoost's votes, as shares."""
    weights = fitted.estimator_weights_[: len(fitted.estimators_)]
    return Ballot(tuple(map(freeze, fitted.estimators_)), weights / weights.sum())


def samme(votes: Form, count: int) -> Form:
    """SAMME counts a vote as 1 for and 1 / (k - 1) against, and takes the softmax of that over k - 1."""
    return Chain((votes, Network((np.eye(count) * count / (count - 1) ** 2,), (np.zeros(count),))))


@freezer("sklearn.AdaBoostClassifier")
def _adaboost(fitted: Any) -> Form:
    return samme(ballot(fitted), len(fitted.classes_))


@freezer("sklearn.DummyClassifier")
def _shares(fitted: Any) -> Form:
    return Shares(fitted.class_prior_)


@stored("shares")
@dataclass(frozen=True, eq=False)
class Shares(Form):
    """The same probabilities for every row."""

    shares: NDArray[np.float64]

    def apply(self, X: NDArray) -> NDArray:
        return np.tile(self.shares, (len(X), 1))
