"""Our trees against scikit-learn's."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from lungfeat.learn.ensembles.cart import Grower
from lungfeat.learn.ensembles.forests import Forest, ForestAdaBoost, GradientBoosting


def rows(classes, n=250):
    return make_classification(n, 8, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_tree_is_scikit_learns(classes):
    X, y = rows(classes)
    weights = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) % 5 > 0)
    tree = Grower(X, 0, max_depth=3, min_samples_leaf=15).grow(np.eye(classes)[y], weights)
    reference = DecisionTreeClassifier(max_depth=3, min_samples_leaf=15).fit(X, y, weights)
    np.testing.assert_allclose(
        tree.form.apply(X[weights > 0]), reference.predict_proba(X[weights > 0]), atol=1e-12
    )
    np.testing.assert_array_equal(tree.form.values[tree.leaves], tree.form.apply(X))
    np.testing.assert_allclose(tree.gains / tree.gains.sum(), reference.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_stumps_are_scikit_learns_adaboost(classes):
    X, y = rows(classes)
    ours = ForestAdaBoost(12, trees=1, depth=1, max_features=None).fit(X, y)
    reference = ensemble.AdaBoostClassifier(n_estimators=12, learning_rate=0.5).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), reference.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs", "settings"),
    [
        (Forest(), ensemble.RandomForestClassifier, {"min_samples_leaf": 3}),
        (Forest(extra=True), ensemble.ExtraTreesClassifier, {"min_samples_leaf": 3}),
        (GradientBoosting(), ensemble.GradientBoostingClassifier, {"subsample": 0.7, "max_features": "sqrt"}),
    ],
)
def test_the_ensembles_predict_new_rows_as_well_as_scikit_learns(ours, theirs, settings, classes):
    X, y = rows(classes, 3600)
    models = [each.set_params(n_estimators=50, random_state=0, **settings) for each in (ours, theirs())]
    losses = [log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:])) for model in models]
    assert losses[0] < losses[1] + 0.02
