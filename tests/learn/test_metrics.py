import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit, softmax
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from lungfeat.learn.metrics import calibration, confusion_metrics, decide, score_predictions
from lungfeat.learn.scores import roc_area
from lungfeat.learn.stats import chi_square, odds_ratio
from tests.realdata import data_file


@pytest.fixture(scope="module")
def published():
    return json.loads(data_file("reference/published_statistics.json").read_text())


def predictions(classes, seed=0, rows=150):
    """With many ties."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=softmax(np.arange(classes) / 2))
    return y, softmax((np.eye(classes)[y] + rng.normal(size=(rows, classes))).round(), axis=1).round(12)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_scores_are_scikit_learns(classes):
    y, probability = predictions(classes)
    called, hot = decide(probability), np.eye(classes)[y]
    average, shown = ("binary", slice(1, 2)) if classes == 2 else ("macro", slice(None))
    expected = {
        "auc": sk.roc_auc_score(hot[:, shown], probability[:, shown]),
        "pr_auc": sk.average_precision_score(hot[:, shown], probability[:, shown]),
        "accuracy": sk.accuracy_score(y, called),
        "balanced_accuracy": sk.balanced_accuracy_score(y, called),
        "sensitivity": sk.recall_score(y, called, average=average),
        "precision": sk.precision_score(y, called, average=average),
        "f1": sk.f1_score(y, called, average=average),
        "macro_f1": sk.f1_score(y, called, average="macro"),
        "weighted_f1": sk.f1_score(y, called, average="weighted"),
        "weighted_precision": sk.precision_score(y, called, average="weighted"),
        "mcc": sk.matthews_corrcoef(y, called),
        "jaccard": sk.jaccard_score(y, called, average="weighted"),
        "hamming_loss": sk.hamming_loss(y, called),
        "brier": sum(sk.brier_score_loss(hot[:, k], probability[:, k]) for k in range(classes)[shown]),
        "log_loss": sk.log_loss(y, probability),
        "specificity/0": sk.recall_score(y != 0, called != 0),
        "npv/0": sk.precision_score(y != 0, called != 0),
        "f1/0": sk.f1_score(y == 0, called == 0),
    }
    scores = score_predictions(y, probability, called)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_class_that_is_never_predicted_or_never_occurs():
    scores = confusion_metrics(np.array([[8, 0, 0], [2, 0, 0], [0, 0, 0]]))
    assert scores["precision/1"] == 0 and scores["mcc"] == 0 and np.isnan(scores["sensitivity/2"])
    assert scores["macro_f1"] == pytest.approx(sk.f1_score([0] * 8 + [1] * 2, [0] * 10, average="macro"))


def test_the_matched_area_is_mann_whitneys_within_cells():
    y, probability = predictions(2)
    truth, score, cell = y == 1, probability[:, 1], np.arange(len(y)) % 4
    pairs = [(score[truth & (cell == k)], score[~truth & (cell == k)]) for k in range(4)]
    expected = sum(stats.mannwhitneyu(*pair).statistic for pair in pairs) / sum(
        len(a) * len(b) for a, b in pairs
    )
    assert roc_area(truth, score, cell).value == pytest.approx(expected)
    assert np.isnan(roc_area(truth, score, y).value)


def test_calibration_is_a_logistic_regression_on_the_log_odds():
    y, probability = predictions(2)
    slope, intercept = calibration(y == 1, probability[:, 1])
    odds = logit(probability[:, 1:])
    assert slope == pytest.approx(LogisticRegression(C=1e12, tol=1e-10).fit(odds, y).coef_[0, 0], abs=1e-5)
    assert stats.logistic.cdf(odds + intercept).mean() == pytest.approx(y.mean())
    assert np.isnan(calibration(y == 1, 0.1 + 0.8 * y)[0])


def test_published_confusion_matrices(published):
    names = {"acc": "accuracy", "prec": "precision", "sens": "sensitivity", "spec": "specificity"}
    names |= {"f1": "f1", "mcc": "mcc", "hamming": "hamming_loss", "jaccard": "jaccard"}
    assert len(published["p004_confusion"]) == 18
    for row in published["p004_confusion"]:
        scores = confusion_metrics(np.array([[row["tn"], row["fp"]], [row["fn"], row["tp"]]]))
        ours = {theirs: scores[name] for theirs, name in names.items()}
        # The paper's log loss is of hard labels, clipped at 1e-15.
        assert -np.log(1e-15) * scores["hamming_loss"] == pytest.approx(row["published"]["logloss"], abs=2e-4)
        assert ours == pytest.approx({name: row["published"][name] for name in names}, abs=1e-4)


def test_published_chi_squares_and_odds_ratios(published):
    for row in published["p002_chi2"]:
        assert chi_square(row["cases_noncases"]) == pytest.approx((row["published"], row["p"]), abs=1e-3)
    for row in published["p002_or"]:
        assert odds_ratio(row["beta"], row["se"]) == pytest.approx(row["computed"], abs=1e-3)
