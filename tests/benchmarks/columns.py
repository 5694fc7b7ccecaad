"""What the defaults make of public tables, without fitting: python -m tests.benchmarks.columns

Each table comes with the columns that are no honest predictors. A miss is a stop, one of those kept, or
another column lost.
"""

import logging

from lifelines import datasets as lifelines
from sklearn import datasets as sklearn
from statsmodels import datasets as statsmodels

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_dataset
from tests.realdata import data_file

PUBLIC = {
    "heart1190.csv": ("target", ""),
    "ilpd.csv": ("Label", "", {"positive": 1}),
    "cleveland.csv": ("num", "", {"label_cut": 1}),
    "brfss2015_5050.csv.zip": ("Diabetes_binary", ""),
    "hcvdat0.csv": ("Category", ""),
    "nhanes_lung_2007_2012.csv.gz": ("obstruction", "SEQN pft_fev1_l pft_fvc_l pft_ratio"),
    "Dong2022.csv.gz": ("Target", "ID"),
    "Hosny2018A.csv.gz": ("Target", "ID"),
    "Huang2023.csv.gz": ("Target", "ID"),
    "Arita2018.csv.gz": ("Target", "ID"),
    "lung1_multiblock.csv.gz": ("Target", "ID"),
    "ncctg_lung.csv": ("status", "time", {"positive": 2}),
}
SKLEARN = ("iris", "wine", "breast_cancer", "digits", "diabetes")
STATSMODELS = {
    "anes96": ("vote", ""),
    "fair": ("affairs", "", {"label_cut": 0.01}),
    "modechoice": ("choice", "individual"),
    "spector": ("GRADE", ""),
    "heart": ("censors", "survival"),
    "ccard": ("OWNRENT", ""),
    "randhie": ("mdvis", ""),
}
LIFELINES = {
    "rossi": ("arrest", "week"),
    "lung": ("status", "time"),
    "larynx": ("death", "time"),
    "waltons": ("E", "T"),
    "kidney_transplant": ("death", "time"),
    "gbsg2": ("cens", "time"),
    "leukemia": ("status", "t"),
    "lymphoma": ("Censor", "Time"),
    "lymph_node": ("censdead", "diagdateb recdate deathdate rectime censrec survtime id"),
    "stanford_heart_transplants": ("event", "start stop id"),
    "recur": ("CENSOR", "ID TIME0 TIME1"),
    "regression_dataset": ("E", "T"),
    "psychiatric_patients": ("C", "T"),
}


def tables():
    for name, task in PUBLIC.items():
        yield name, data_file(f"tables/{name}"), *task
    for name in SKLEARN:
        yield name, getattr(sklearn, f"load_{name}")(as_frame=True).frame, "target", ""
    for name, task in STATSMODELS.items():
        yield name, getattr(statsmodels, name).load_pandas().data, *task
    for name, task in LIFELINES.items():
        yield name, getattr(lifelines, f"load_{name}")(), *task


def misses(table, label, unwanted, options=None):
    try:
        dataset = build_dataset(table, DataOptions(label, **options or {}))
    except TableError as error:
        return f"stopped: {error}"
    others = {each.name for each in dataset.schema.others} - {label}
    kept, lost = set(unwanted.split()) & set(dataset.table), others - set(unwanted.split())
    found = f"kept {sorted(kept)}, lost {sorted(lost)}" if kept or lost else "right"
    return f"{found}; {len(dataset.y):,} rows in {len(set(dataset.groups)):,} groups"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name, *task in tables():
        print(f"{name:30}{misses(*task)}")
