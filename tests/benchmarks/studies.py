"""The four tabular studies against their targets.

    python -m tests.benchmarks.studies [--keep FOLDER] [CASE...]

Each case runs in one process, so that its CPU time and memory are whole; the command line uses every core.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from lungfeat.api.study import STUDIES, study
from lungfeat.evaluation.design import make_splits
from lungfeat.learn.ensembles.learners import default_learner
from lungfeat.options.data import DataOptions
from lungfeat.options.training import Design
from lungfeat.studies.stacking import CANDIDATES
from lungfeat.tables.dataset import build_dataset
from tests.realdata import data_file

LOGISTIC = "Logistic regression"
NHANES = "nhanes_lung_2007_2012.csv.gz"
QUESTIONNAIRE = {"label": "obstruction", "drop": ["pft_*", "lab_*", "cycle", "dyspnea"]}


def table(name):
    return data_file(f"tables/{name}")


def run(name, output, metric="auc", beside=(), **options):
    """Print the scores of the delivered model, the paper's, logistic regression and `beside`."""
    start = time.process_time()
    metrics = study(name, output=output, jobs=1, **options).metrics
    scores = {model: own[metric] for model, own in metrics["study_models"].items()}
    for model in dict.fromkeys(["Delivered model", metrics["paper_model"], LOGISTIC, *beside]):
        print(f"  {metric} {scores[model]:.4f}  {model}")
    print(
        f"  calibration slope {metrics['calibration_slope']:.2f}, intercept {metrics['calibration_intercept']:.2f}"
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"  {name} chose {metrics['chosen']}; {time.process_time() - start:.0f} CPU s, {peak:.1f} GiB so far"
    )
    return scores


def heart_paper(output):
    """The paper's protocol: twins split, three 7:3 splits. Target: within 0.015 of 0.951."""
    reading = {"exclude": "ST slope=0", "categorical": ["chest pain type", "resting ecg", "ST slope"]}
    protocol = {"preset": "paper", "split_twins": True, "holdout": 0.3, "repeats": 3, "training_share": 0}
    run(
        "ensemble",
        output,
        beside=["Stacking"],
        table=table("heart1190.csv"),
        label="target",
        **reading,
        **protocol,
    )


def heart(output):
    """The 918 distinct rows. Target: 0.925."""
    rows = pd.read_csv(table("heart1190.csv")).drop_duplicates()
    run("ensemble", output, beside=["Stacking"], table=rows, label="target")


def ilpd(output):
    """Target: 0.74."""
    run("ensemble", output, beside=["Stacking"], table=table("ilpd.csv"), label="Label", positive=1)


def brfss(output):
    """One 8:2 split of 70,692 rows. Target: within 0.002 of the best single model, 10 minutes, 4 GiB."""
    path, label = table("brfss2015_5050.csv.zip"), "Diabetes_binary"
    scores = run(
        "stacking", output, beside=["Ordinary stacking", *CANDIDATES], table=path, label=label, holdout=0.2
    )
    data = build_dataset(path, DataOptions(label))
    _, train, test, _ = make_splits(Design(holdout=0.2, repeats=1), data.y, data.groups)[0]
    X, singles = data.X.to_numpy(), [scores[name] for name in CANDIDATES]
    for name in ("LightGBM", "CatBoost", "GBDT"):
        probability = default_learner(name, 0).fit(X[train], data.y[train]).predict_proba(X[test])[:, 1]
        singles.append(roc_auc_score(data.y[test], probability))
        print(f"  auc {singles[-1]:.4f}  {name}, with its library's defaults and all columns")
    print(f"  delivered minus best single: {scores['Delivered model'] - max(singles):+.4f}")


def hcv(output):
    """Without suspect donors and ALP. Target: macro-F1 0.02 above logistic regression."""
    reading = {"label": "Category", "drop": "ALP", "exclude": "Category=0s=suspect Blood Donor"}
    others = ["SVM-PSO, integrated", "RF-AdaBoost, no selection", "Vote of RF and LR"]
    run("staging", output, "macro_f1", others, table=table("hcvdat0.csv"), **reading)


def cleveland(output):
    """The staging paper's side experiment."""
    options = {"label_cut": 1, "correlation": 0.43, "each_subset": True, "repeats": 1}
    run("staging", output, "accuracy", table=table("cleveland.csv"), label="num", **options)
    print(
        pd.read_csv(output / "tables" / "correlated_subsets.csv").iloc[:, :2].round(3).to_string(index=False)
    )


def nhanes(output):
    """Target: the points within 0.02 of logistic regression on the same variables."""
    others = ["Point score", "Logistic on the factors", "Tuned RF", "CNN"]
    run("risk-score", output, beside=others, table=table(NHANES), repeats=1, **QUESTIONNAIRE)


def shuffled(output):
    """Every study, by default, on 1,000 rows with shuffled labels. Target: chance, and 3 minutes on 2 cores."""
    rows = pd.read_csv(table(NHANES)).sample(1000, random_state=0)
    rows["obstruction"] = np.random.default_rng(0).permutation(rows["obstruction"])
    for name in STUDIES:
        run(name, output.with_name(f"shuffled-{name}"), table=rows, **QUESTIONNAIRE)


CASES = {case.__name__: case for case in (heart_paper, heart, ilpd, brfss, hcv, cleveland, nhanes, shuffled)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--keep", type=Path, help="a folder to keep the models in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases or CASES:
            print(f"{case}: {CASES[case].__doc__}", flush=True)
            CASES[case]((arguments.keep or Path(scratch)) / case)
