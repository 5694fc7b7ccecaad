"""Columns that are known only together with the outcome."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from lungfeat.errors import TableError
from tests.tables.cohort import build


def spirometry(n=300):
    rng = np.random.default_rng(0)
    ratio, fvc = rng.normal(0.67, 0.11, n).round(2), rng.normal(3.6, 0.7, n).round(2)
    predicted = (100 + 170 * (ratio - 0.78) + rng.normal(0, 12, n)).clip(15).round()
    facts = {"age": rng.integers(45, 80, n), "mmrc": rng.integers(0, 5, n), "cat": rng.integers(0, 35, n)}
    return pd.DataFrame({"ratio": ratio, "predicted": predicted, "fvc": fvc, **facts})


def gold(t):
    return np.where(t["ratio"] >= 0.7, 0, 4 - np.digitize(t["predicted"], [30, 50, 80]))


def left_out(table, label="y", **options):
    return set(table) - {label, *build(table, label=label, **options).table}


@pytest.mark.parametrize(
    ("label", "sources"),
    [
        (gold, {"ratio", "predicted"}),
        (lambda t: gold(t) >= 2, {"ratio", "predicted"}),
        (lambda t: (t["mmrc"] >= 3) | (t["cat"] >= 20), {"mmrc", "cat"}),
        (lambda t: t["fvc"].rank(method="first") <= 12, {"fvc"}),
        (lambda t: (t["mmrc"] >= 2) ^ (t.index == 0), {"mmrc"}),
        (lambda t: (t["fvc"] < 3.4) ^ (t.index < 3), {"fvc"}),
        (lambda t: t["fvc"] + t["age"] / 30 < 5.5, {"fvc"}),
        (lambda t: (t["ratio"] * t["fvc"]).round(2), {"ratio", "fvc"}),
        (lambda t: t["fvc"] * 1000, {"fvc"}),
    ],
)
def test_columns_that_define_the_label_are_left_out(label, sources):
    table = spirometry().assign(y=label)
    assert left_out(table) == sources
    assert left_out(table, keep=sources) == set()


def test_a_cut_with_few_positives():
    table = spirometry(100)
    assert left_out(table.assign(y=table["fvc"].rank(method="first") <= 8)) == {"fvc"}


def test_bands_of_a_measured_label_are_left_out():
    assert left_out(spirometry().assign(small=lambda t: t["fvc"] < 3), "fvc") == {"small"}


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_strong_honest_predictors_stay(name):
    assert left_out(getattr(datasets, f"load_{name}")(as_frame=True).frame, "target") == set()


def test_a_marker_without_overlap_cannot_be_told_from_a_source():
    y, noise = np.arange(300) % 2, np.random.default_rng(1).normal(size=300)
    assert left_out(spirometry().assign(y=y, marker=3.5 * y + noise)) == set()
    with pytest.raises(TableError, match=r'marker separates.*--keep "marker"'):
        left_out(spirometry().assign(y=y, marker=9 * y + noise))


def followed(heading):
    rng = np.random.default_rng(0)
    event, end = rng.exponential(2500, 300), rng.uniform(700, 2200, 300)
    return spirometry().assign(death=event < end, **{heading: np.minimum(event, end).round()})


@pytest.mark.parametrize("heading", ["follow_up_time", "Survival.time", "OS days", "t", "days observed"])
def test_a_time_of_follow_up_and_what_is_made_from_it_are_left_out(heading):
    table = followed(heading)
    time = table[heading]
    table = table.assign(a=(time / 30.4).round(1), b=np.log(time + 1), c=table["death"] & (time < 730))
    assert left_out(table, "death") == left_out(table, "death", time=heading) == {heading, "a", "b", "c"}
    assert "times of follow-up" in " ".join(build(table, label="death").screens)


def test_a_nameless_column_shaped_like_a_time_is_asked_about():
    with pytest.raises(TableError, match="v7 looks like a time of follow-up"):
        left_out(followed("v7"), "death")


def test_years_of_exposure_are_no_follow_up():
    table = followed("t").drop(columns="t")
    years = np.random.default_rng(1).gamma(2 + 2 * table["death"], 6)
    assert left_out(table.assign(**{"smoking years": years}), "death") == set()
