"""scikit-learn's own checks, and agreement of every stored form with its estimator."""

import json

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from lungfeat.learn import ensembles, selectors
from lungfeat.learn.ensembles.convnet import as_form, gradients
from lungfeat.learn.ensembles.forests import Forest, GradientBoosting
from lungfeat.learn.ensembles.learners import default_learner, variants
from lungfeat.learn.forms.base import decode, encode, freeze
from lungfeat.learn.forms.kernels import margins
from lungfeat.learn.points import PointScore, RiskFactors
from lungfeat.learn.stage import FusionStage

PAIR = {"tree": DecisionTreeClassifier(max_depth=3, random_state=0), "logistic": LogisticRegression()}
FOREST = {"runs": 1, "trees": 3}
SELECTORS = [
    selectors.Shortlist(size=3),
    selectors.ImportanceSelector(**FOREST),
    selectors.IntegratedSelector([0.9, 0.1], **FOREST),
    selectors.CorrelationSelector(),
    selectors.ShapSelector(trees=3),
    selectors.VoteSelector(k=3, trees=3),
    selectors.RiskFactorSelector(),
    RiskFactors(),
    FusionStage(),
]
CLASSIFIERS = [
    ensembles.ForestAdaBoost(rounds=2, trees=2),
    Forest(5),
    GradientBoosting(10),
    ensembles.Calibrated(),
    ensembles.SwarmSVM(particles=3, generations=1),
    ensembles.Neighbours(),
    ensembles.ConvNet(steps=25, batch_size=32, learning_rate=0.02),
    ensembles.SoftVoting(PAIR, [1, 3], cv=2),
    ensembles.FoldStacking(PAIR, cv=2),
    ensembles.AdaptiveStacking(PAIR, cv=2),
]
LEARNERS = (
    "AdaBoost",
    "CatBoost",
    "DT",
    "ET",
    "GBDT",
    "KNN",
    "LightGBM",
    "LR",
    "MLP",
    "RF",
    "SGD",
    "SVM",
    "XGBoost",
)


def title(estimator):
    return type(estimator).__name__


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*SELECTORS, *CLASSIFIERS, PointScore(method="regression")], ids=title)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 30


def rows(classes):
    X, y = make_classification(160, 7, n_informative=4, n_classes=classes, random_state=0)
    return X.round(1)[:120], y[:120], X.round(1)[120:]  # rounded, so that rows lie on thresholds and tie


def stored(form):
    arrays = {}
    return decode(json.loads(json.dumps(encode(form, arrays))), arrays)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [*LEARNERS, *CLASSIFIERS], ids=lambda m: m if isinstance(m, str) else title(m)
)
def test_a_stored_form_predicts_as_its_estimator(model, classes):
    X, y, new = rows(classes)
    if model in ("AdaBoost", "ET", "GBDT", "RF"):  # the paper's preset has scikit-learn's own
        model = default_learner(model, 0).set_params(n_estimators=10)
    fitted = (variants(model, 0, len(y))[0] if isinstance(model, str) else model).fit(X, y)
    np.testing.assert_allclose(stored(freeze(fitted)).apply(new), fitted.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_stored_margins_are_the_libraries(classes):
    X, y, new = rows(classes)
    for model in (SVC(gamma=0.1, decision_function_shape="ovo"), default_learner("SGD", 0).estimator):
        expected = model.fit(X, y).decision_function(new).reshape(len(new), -1)
        np.testing.assert_allclose(margins(model).apply(new), expected, atol=1e-8)


@pytest.mark.parametrize("width", [1, 6, 7])
def test_the_convolutional_network_and_its_gradients_are_torchs(width):
    import torch
    from torch.nn import functional

    (X, y, _), rng = rows(3), np.random.default_rng(0)
    X, layers = X[:, :width], [(3, 4), (4 * ((width + 1) // 2), 5), (5, 3)]
    weights = [rng.normal(size=size) for each in layers for size in (each, each[1])]
    kernels, offsets, first, first_biases, second, second_biases = leaves = [
        torch.tensor(weight, requires_grad=True) for weight in weights
    ]
    active = functional.conv1d(torch.tensor(X[:, None]), kernels.T[:, None], offsets, padding="same").relu()
    pooled = functional.max_pool1d(active, 2, ceil_mode=True).flatten(1)
    logits = (pooled @ first + first_biases).relu() @ second + second_biases
    functional.cross_entropy(logits, torch.tensor(y)).backward()
    np.testing.assert_allclose(as_form(weights).apply(X), logits.softmax(1).detach(), atol=1e-10)
    for ours, leaf in zip(gradients(weights, X, np.eye(3)[y]), leaves, strict=True):
        np.testing.assert_allclose(ours, leaf.grad, atol=1e-10)
