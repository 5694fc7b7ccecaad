"""How often the AUC's 95% interval covers the truth, in small cohorts.

python -m tests.benchmarks.interval_coverage [COHORTS]
"""

import sys

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from lungfeat.evaluation.crossvalidation import Problem, evaluate
from lungfeat.learn.classifier import FusionClassifier
from lungfeat.options.training import Design

ROWS = 80
# Signal, columns, model and design.
TRIALS = {
    "noise, 5 folds x 3": (0, 10, LogisticRegression(), Design()),
    "noise, 5 folds x 1": (0, 10, LogisticRegression(), Design(repeats=1)),
    "noise, 30% held out": (0, 10, LogisticRegression(), Design(holdout=0.3, repeats=1)),
    "noise, 4 sites left out": (0, 10, LogisticRegression(), Design(leave_site_out=True)),
    "signal, 5 folds x 3": (1, 10, LogisticRegression(), Design()),
    "noise, 5 folds x 1, default model": (0, 200, FusionClassifier(), Design(repeats=1)),
}


def draw(rng, rows, columns, signal):
    X = rng.normal(size=(rows, columns))
    return X, (rng.random(rows) < expit(signal * X[:, :2].sum(axis=1))).astype(int)


def trial(seed, signal, columns, model, design):
    """The estimate, its interval, and the true AUC of the model fitted on the whole cohort."""
    rng = np.random.default_rng(seed)
    X, y = draw(rng, ROWS, columns, signal)
    problem = Problem(X, y, np.arange(ROWS), site=np.arange(ROWS) % 4)
    area = evaluate({"": model}, problem, design, jobs=1)[""].scores.loc["auc"]
    if not signal:
        return *area, 0.5
    new, outcome = draw(rng, 5000, columns, signal)
    return *area, roc_auc_score(outcome, model.fit(X, y).predict_proba(new)[:, 1])


if __name__ == "__main__":
    cohorts = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name, setting in TRIALS.items():
        estimate, low, high, truth = np.array([trial(seed, *setting) for seed in range(cohorts)]).T
        print(
            f"{name:34} covered {((low <= truth) & (truth <= high)).sum()} of {cohorts}; "
            f"mean AUC {estimate.mean():.3f} (true {truth.mean():.3f}); width {(high - low).mean():.2f}",
            flush=True,
        )
