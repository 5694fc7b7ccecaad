"""The default model beside the paper's method, ridge logistic and a random forest, on the same folds.

python -m tests.benchmarks.fusion_accuracy [radiomics] [nhanes] [clinical] [simulated] [bend] [outcomes]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline, make_union

from lungfeat.evaluation.crossvalidation import Problem, evaluate
from lungfeat.evaluation.models import (
    block_positions,
    boosting_baseline,
    fusion_model,
    logistic_baseline,
    ridge_baseline,
    ridge_logistic,
)
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.ridge import RidgeModel
from lungfeat.options.data import DataOptions
from lungfeat.options.training import Design
from lungfeat.tables.dataset import build_dataset
from tests.learn.cohorts import fusion_cohort
from tests.realdata import data_file

RADIOMICS = ("Arita2018", "Dong2022", "Hosny2018A", "Huang2023", "lung1_multiblock")
CLINICAL = {
    "heart1190.csv": DataOptions("target"),
    "ilpd.csv": DataOptions("Label", positive="1"),
    "cleveland.csv": DataOptions("num", label_cut=1),
    "hcvdat0.csv": DataOptions("Category", drop="ALP", exclude="Category=0s=suspect Blood Donor"),
}


def compare(file, options, rivals):
    dataset = build_dataset(data_file(f"tables/{file}"), options)
    blocks = block_positions(dataset)
    models = {
        "default": fusion_model(blocks),
        "paper": fusion_model(blocks, "paper"),
        "logistic": logistic_baseline(),
        "ridge": ridge_logistic(),
        "forest": RandomForestClassifier(random_state=0),
    }
    scored = evaluate({name: models[name] for name in ("default", *rivals)}, dataset, Design())
    areas = {name: each.score("auc") for name, each in scored.items()}
    return areas | {"default's calibration slope": scored["default"].score("calibration_slope")}


def radiomics():
    rows = {}
    for name in RADIOMICS:
        blocks = ("rad=rad_*", "cnn=cnn_*") if name == "lung1_multiblock" else ()
        rows[name] = compare(
            f"{name}.csv.gz", DataOptions("Target", block=blocks), ("paper", "ridge", "forest")
        )
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def nhanes():
    options = DataOptions("dyspnea", drop=("cycle", "obstruction"), block=("pft=pft_*", "blood=lab_*"))
    return pd.Series(compare("nhanes_lung_2007_2012.csv.gz", options, ("logistic",)))


def clinical():
    return pd.DataFrame({file: compare(file, options, ("logistic",)) for file, options in CLINICAL.items()}).T


def simulated():
    """404 x 15,151, with as much signal in each block; then the same with no signal."""
    rows = {}
    for signal, seed in [(1, 0), (1, 1), (1, 2), (0, 0), (0, 1), (0, 2)]:
        X, y, blocks = fusion_cohort(signal=signal, seed=seed)
        models = {"fusion": fusion_model(blocks), "paper": fusion_model(blocks, "paper")}
        if signal:
            models |= {name: fusion_model({name: columns}) for name, columns in blocks.items()}
            models["ridge on all"] = ridge_logistic()
        scored = evaluate(models, Problem(X, y, np.arange(len(y)), shuffle=blocks), Design(repeats=1))
        row = {name: each.score("auc") for name, each in scored.items()}
        row["fusion, pft shuffled"] = scored["fusion"].shuffled("pft").score("auc")
        rows["signal" if signal else "noise", seed] = row
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.groupby(level=0).mean()])


def bend():
    """A U-shaped risk beside a linear one, in three cohorts of 1,000 x 10."""
    rows = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 10))
        y = (rng.random(1000) < expit(1.2 * (X[:, 0] ** 2 - 1) + 0.8 * X[:, 1])) * 1
        models = {
            "default": fusion_model(None),
            "logistic": logistic_baseline(),
            "boosting": boosting_baseline({"": range(10)}),
        }
        scored = evaluate(models, Problem(X, y, np.arange(1000)), Design(repeats=1))
        rows.append({name: each.score("auc") for name, each in scored.items()})
    return pd.DataFrame(rows).mean()


def outcomes():
    """R² for FEV1, and the C-index beside a Cox model on the clinical columns and five radiomics components."""

    def read(name):
        return pd.read_csv(data_file(f"tables/{name}"))

    columns = ["age", "male", "ethnicity", "bmi", "height_cm", "smoking", "asthma", "pft_fev1_l"]
    lung1 = (
        read("lung1_multiblock.csv.gz").drop(columns=["Target", "cnn_prob"]).merge(read("lung1_survival.csv"))
    )
    cohorts = {
        "FEV1": (
            read("nhanes_lung_2007_2012.csv.gz")[columns],
            DataOptions(columns[-1], categorical=("ethnicity", "smoking")),
        ),
        "NCCTG": (read("ncctg_lung.csv"), DataOptions("status", time="time", positive="2")),
        "Lung1": (lung1, DataOptions("death", time="survival_days", block="rad=rad_*")),
    }
    rows = {}
    for name, (table, options) in cohorts.items():
        dataset = build_dataset(table, options)
        kind, blocks = dataset.outcome, block_positions(dataset)
        models = {"default": fusion_model(blocks, outcome=kind), "ridge": ridge_baseline(kind)}
        if kind == "survival":
            stages = [
                BlockFusion({block: at}, *((None, 5) if block == "rad" else ("all", None)), "standard")
                for block, at in blocks.items()
            ]
            models["cox"] = make_pipeline(make_union(*stages), RidgeModel(kind, [0.01]))
        else:
            models["boosting"] = boosting_baseline(blocks, categorical=False)
        scored = evaluate(models, dataset, Design())
        rows[name] = {key: each.score(each.outcome.main) for key, each in scored.items()}
        rows[name]["coverage"] = scored["default"].scores["estimate"].get("coverage")
    return pd.DataFrame(rows, dtype=float).T


if __name__ == "__main__":
    parts = {part.__name__: part for part in (radiomics, nhanes, clinical, simulated, bend, outcomes)}
    for name in sys.argv[1:] or parts:
        print(f"\n{name}\n{parts[name]().round(3).to_string()}", flush=True)
