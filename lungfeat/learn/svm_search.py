"""A quick inner score for an SVM's settings and columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.svm import SVC

from lungfeat.learn.metrics import confusion, confusion_metrics


class FoldDistances(NamedTuple):
    """Squared distances to a fold's training rows. libsvm is far slower to compute its own kernel."""

    train: NDArray
    train_labels: NDArray
    test: NDArray
    test_labels: NDArray

    @classmethod
    def of(cls, X: NDArray, y: NDArray, tested: NDArray, truth: NDArray) -> Self:
        return cls(cdist(X, X, "sqeuclidean"), y, cdist(tested, X, "sqeuclidean"), truth)


def macro_f1(folds: Sequence[FoldDistances], n_classes: int, gamma: float, **settings: Any) -> float:
    """Of an SVM with a Gaussian kernel, over the folds' test rows."""
    counts = np.zeros((n_classes, n_classes))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for fold in folds:
            model = SVC(kernel="precomputed", **settings).fit(np.exp(-gamma * fold.train), fold.train_labels)
            counts += confusion(fold.test_labels, model.predict(np.exp(-gamma * fold.test)), n_classes)
    return confusion_metrics(counts)["macro_f1"]
