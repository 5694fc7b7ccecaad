import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lungfeat.evaluation.cohort import describe_cohort
from lungfeat.evaluation.sample_size import sample_size
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_dataset


def patients(count=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "ID": [f"P{number}" for number in range(count)],
            "fev1": rng.normal(2.5, 0.5, count),
            "smoking": rng.choice(["never", "former", "current"], count),
            "dust": rng.choice([0, 1, np.nan], count),
            "y": np.arange(count) % 2,
        }
    )


def described(table):
    return {each.title: each for each in describe_cohort(build_dataset(table, DataOptions(label="y")))}


def test_later_visits_change_no_count_and_no_p():
    first = patients()
    visits = pd.concat([first, *(first.assign(fev1=first["fev1"] - fall) for fall in (0.1, 0.2))])
    once, thrice = described(first), described(visits)
    assert once["fev1"].p == pytest.approx(
        stats.kruskal(*(rows for _, rows in first.groupby("y")["fev1"])).pvalue
    )
    for name, each in once.items():
        assert thrice[name].p == each.p
        pd.testing.assert_frame_equal(thrice[name].summary, each.summary)


def test_a_missing_value_is_counted_in_no_level():
    table = patients()
    dust = described(table)["dust"]
    assert dust.missing == table["dust"].isna().sum()
    np.testing.assert_array_equal(dust.summary, pd.crosstab(table["dust"], table["y"]))


def test_the_sample_size_counts_patients_and_parameters():
    table = patients()
    size = sample_size(
        build_dataset(pd.concat([table, table.assign(fev1=table["fev1"] + 1)]), DataOptions(label="y"))
    )
    # At a prevalence of a half, R² can reach 0.75, so a parameter needs 74.9 patients; the overall risk needs 385.
    assert size == (120, 4, 385, 1)
