"""The cohort by outcome, as a paper's first table gives it. Each patient counts once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from lungfeat.learn.stats import chi_square
from lungfeat.tables.dataset import Dataset

WIDEST_DESCRIBED_BLOCK = 100


@dataclass(frozen=True, eq=False)
class Characteristic:
    """One variable. `summary` has a column for each outcome group, and quartiles or levels as its rows."""

    title: str
    summary: pd.DataFrame
    is_numeric: bool
    missing: int
    p: float


def outcome_groups(dataset: Dataset) -> pd.Categorical:
    """Each row's class, grade or event; for a measurement, the third that it lies in."""
    if dataset.outcome == "continuous":
        cuts = np.unique([float(f"{cut:.4g}") for cut in np.quantile(dataset.y, [1 / 3, 2 / 3])])
        names = [f"Up to {cuts[0]:g}", *(f"{a:g} to {b:g}" for a, b in pairwise(cuts))]
        return pd.Categorical.from_codes(np.searchsorted(cuts, dataset.y), [*names, f"Over {cuts[-1]:g}"])
    if dataset.outcome == "survival":
        return pd.Categorical.from_codes(dataset.y, ["Censored", "Event"])
    kind = "Grade" if dataset.outcome == "ordinal" else "Class"
    return pd.Categorical.from_codes(dataset.y, [f"{kind} {name}" for name in dataset.schema.class_names])


def patients_by_outcome(dataset: Dataset, levels: NDArray | pd.Series) -> pd.DataFrame:
    """Counts of each row's level, at each patient's first visit. Missing levels are left out."""
    first = dataset.first_visits
    return _counts(np.asarray(levels, dtype=object)[first], outcome_groups(dataset)[first])


def association(dataset: Dataset, counts: pd.DataFrame) -> float:
    """The chi-square test's p. Whether a follow-up has ended yet is no outcome to test."""
    return np.nan if dataset.outcome == "survival" else chi_square(counts)[1]


def describe_cohort(dataset: Dataset) -> list[Characteristic]:
    """The table's variables, apart from blocks as wide as radiomics, and the whole lungs' densitometry."""
    narrow = {name for name, columns in dataset.blocks.items() if len(columns) <= WIDEST_DESCRIBED_BLOCK}
    columns = {
        v.caption: named_levels(dataset, v.name)
        for v in dataset.schema.variables
        if v.block in narrow or v.levels
    }
    for name in dataset.schema.run_columns.get("density", ()):
        if name.startswith(("lungs_", "region_")):
            columns[name] = dataset.X[name]
    return [_characteristic(dataset, title, column) for title, column in columns.items()]


def named_levels(dataset: Dataset, name: str) -> pd.Series:
    """A predictor's values, as an ordered Categorical of its levels' names if it has any, or two values."""
    column, variable = dataset.table[name], next(v for v in dataset.schema.variables if v.name == name)
    if variable.levels is None and column.nunique() > 2:
        return column
    levels = variable.levels or ((0, 1) if variable.level_names else sorted(column.dropna().unique()))
    names = variable.level_names or [level if isinstance(level, str) else f"{level:g}" for level in levels]
    shown = column.map(dict(zip(levels, names, strict=True)))
    return shown.astype(pd.CategoricalDtype(list(dict.fromkeys(names))))


def flag_counts(dataset: Dataset) -> pd.DataFrame:
    """How many of the analysed scans carry each quality flag, by outcome."""
    flags = pd.Series([] if dataset.cases is None else dataset.cases["flags"].to_numpy(), dtype=object)
    each = flags[flags.fillna("") != ""].str.split(";").explode()
    return _counts(each.to_numpy(), outcome_groups(dataset)[each.index.to_numpy(np.intp)])


def _characteristic(dataset: Dataset, title: str, column: pd.Series) -> Characteristic:
    values, groups = column.iloc[dataset.first_visits], outcome_groups(dataset)[dataset.first_visits]
    missing = int(values.isna().sum())
    if isinstance(column.dtype, pd.CategoricalDtype):
        counts = patients_by_outcome(dataset, column).reindex(column.cat.categories, fill_value=0)
        return Characteristic(title, counts, False, missing, association(dataset, counts))
    samples = {name: values[groups == name].dropna() for name in groups.categories}
    quartiles = pd.DataFrame({name: sample.quantile([0.5, 0.25, 0.75]) for name, sample in samples.items()})
    present = [sample for sample in samples.values() if len(sample)]
    is_tested = len(present) > 1 and values.nunique() > 1 and dataset.outcome != "survival"
    return Characteristic(
        title, quartiles, True, missing, stats.kruskal(*present).pvalue if is_tested else np.nan
    )


def _counts(levels: NDArray, groups: pd.Categorical) -> pd.DataFrame:
    codes, names = pd.factorize(levels)
    counts = np.zeros((len(names), len(groups.categories)), dtype=np.int64)
    np.add.at(counts, (codes[codes >= 0], groups.codes[codes >= 0]), 1)
    return pd.DataFrame(counts, index=names, columns=groups.categories)
