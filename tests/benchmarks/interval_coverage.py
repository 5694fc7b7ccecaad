"""How often 95% intervals cover the truth, how wide they are, and how often a gain is found.

python -m tests.benchmarks.interval_coverage [small] [paper] [sites] [kinds] [COHORTS]
"""

import sys

import numpy as np
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score

from lungfeat.evaluation.crossvalidation import Problem, evaluate
from lungfeat.learn.classifier import FusionClassifier, FusionModel
from lungfeat.learn.outcomes import as_outcome
from lungfeat.options.training import Design
from tests.learn.cohorts import QuickLogistic, fusion_cohort, outcome_from, shifted_cohort

ROWS = 80
# Signal, columns, model and design.
TRIALS = {
    "noise, 5 folds x 3": (0, 10, QuickLogistic(), Design()),
    "noise, 5 folds x 1": (0, 10, QuickLogistic(), Design(repeats=1)),
    "noise, 30% held out": (0, 10, QuickLogistic(), Design(holdout=0.3, repeats=1)),
    "noise, 4 sites left out": (0, 10, QuickLogistic(), Design(leave_site_out=True)),
    "signal, 5 folds x 3": (1, 10, QuickLogistic(), Design()),
    "noise, 5 folds x 1, default model": (0, 200, FusionClassifier(), Design(repeats=1)),
}


def report(name, results):
    """Each result is an estimate, its interval and the truth. An exact interval is 3.92 errors wide."""
    estimate, low, high, truth = np.transpose(results)
    print(
        f"{name:36} covered {((low <= truth) & (truth <= high)).mean():.1%} of {len(truth)}; mean "
        f"{estimate.mean():.3f} (true {truth.mean():.3f}); {(high - low).mean() / 3.92 / (estimate - truth).std():.2f} "
        f"times the exact width" + (f"; found in {(low > 0).mean():.1%}" if "difference" in name else ""),
        flush=True,
    )


def draw(rng, rows, columns, signal):
    X = rng.normal(size=(rows, columns))
    return X, (rng.random(rows) < expit(signal * X[:, :2].sum(axis=1))).astype(int)


def trial(seed, signal, columns, model, design):
    """The truth is the AUC of the model that is fitted on the whole cohort."""
    rng = np.random.default_rng(seed)
    X, y = draw(rng, ROWS, columns, signal)
    problem = Problem(X, y, np.arange(ROWS), site=np.arange(ROWS) % 4)
    area = evaluate({"": model}, problem, design, jobs=1)[""].scores.loc["auc"]
    if not signal:
        return *area, 0.5
    new, outcome = draw(rng, 5000, columns, signal)
    return *area, roc_auc_score(outcome, model.fit(X, y).predict_proba(new)[:, 1])


def small(cohorts=1000):
    for name, setting in TRIALS.items():
        report(name, [trial(seed, *setting) for seed in range(cohorts)])


def paper(cohorts=1000):
    """404 patients. Three columns stand for the table, and three for a CT that adds 0.035 or nothing."""
    for name, added in {"a gain": 0.38, "no gain": 0}.items():
        shifts, areas, gains = np.repeat([0.6, added], 3), [], []
        for seed in range(cohorts):
            X, y = shifted_cohort(404, shifts, seed)
            models = {"all": QuickLogistic(), "table": QuickLogistic(3)}
            scored = evaluate(models, Problem(X, y, np.arange(404)), Design(), jobs=1)
            whole, part = (model.fit(X, y).true_auc(shifts) for model in models.values())
            areas.append([*scored["all"].scores.loc["auc"], whole])
            gains.append([*scored["all"].compare(scored["table"])[:3], whole - part])
        report(f"404 rows, {name}: AUC", areas)
        report(f"404 rows, {name}: difference", gains)


def sites(cohorts=500):
    """The truth is the AUC at one more site, where sites differ in how well the marker works."""
    for count in (3, 8):
        results = []
        for seed in range(cohorts):
            rng = np.random.default_rng(seed)
            site, y = np.repeat(np.arange(count), 200), (rng.random(200 * count) < 0.4) * 1
            X = (rng.normal(size=len(y)) + y * rng.normal(1.1, 0.4, count)[site])[:, None]
            scored = evaluate(
                {"": QuickLogistic()}, Problem(X, y, np.arange(len(y)), site), Design(leave_site_out=True), 1
            )
            results.append([*scored[""].scores.loc["auc"], ndtr(rng.normal(1.1, 0.4) / 2**0.5)])
        report(f"a new site, after {count}", results)


def kinds(cohorts=100):
    """The default model on noise: 404 patients, and the paper's three blocks with the wide ones thinned."""
    for kind in ("ordinal", "continuous", "survival"):
        outcome, results = as_outcome(kind, [1]), {}
        for seed in range(cohorts):
            X, _, blocks = fusion_cohort(2404, {"pft": 11, "radiomics": 40, "cnn": 400}, seed=seed)
            y, model = outcome_from(kind, np.zeros(len(X)), seed), FusionModel(outcome, blocks)
            problem = Problem(X[:404], y[:404], np.arange(404), outcome=outcome)
            scores, truths = (
                evaluate({"": model}, problem, Design(), jobs=1)[""].scores,
                {"c_index": 0.5, "kappa": 0},
            )
            if kind == "continuous":  # a fitted model does a little worse than the true mean
                truths["r2"] = -np.mean(model.fit(X[:404], y[:404]).predict(X[404:]) ** 2)
            for key in truths.keys() & set(scores.index):
                results.setdefault(key, []).append([*scores.loc[key], truths[key]])
        for key, each in results.items():
            report(f"noise, {kind}: {key}", each)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, paper, sites, kinds)}
    counts = [int(word) for word in sys.argv[1:] if word.isdecimal()]
    for name in [word for word in sys.argv[1:] if not word.isdecimal()] or parts:
        parts[name](*counts)
