"""The section on who was analysed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

from lungfeat.learn.stats import chi_square
from lungfeat.report.curves import GUIDE, short
from lungfeat.report.page import plot_style
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.tables.dataset import Dataset

WIDEST_DESCRIBED_BLOCK = 100


def patients(dataset: Dataset, volumes: pd.DataFrame | None) -> Section:
    """`volumes` has each row's measured TLC, then its lung volume on CT in litres."""
    items: list[Item] = [Table("flow", flow_table(dataset), "The flow of patients."), *dataset.notes]
    if len(dataset.left_out):
        items.append(Table("left_out", dataset.left_out, "Every row and scan that was left out, and why.", 0))
    if dataset.cases is not None:
        items += _quality(dataset)
    cohort = cohort_table(dataset)
    caption = (
        "The cohort by outcome: median (quartiles) or count (share). p is from Kruskal-Wallis or chi-square tests, "
        "and is not adjusted for their number."
    )
    items.append(Table("cohort", cohort, caption, 120))
    return Section("Patients", items + ([] if volumes is None else _lung_volumes(volumes.dropna())))


def flow_table(dataset: Dataset) -> pd.DataFrame:
    first, *dropped, last = dataset.flow.items()
    steps = [first, *((f"Left out: {reason}", count) for reason, count in dropped if count), last]
    steps.append(("Distinct patients or groups among them", len(np.unique(dataset.groups))))
    if lone := len(dataset.left_out) - (first[1] - last[1]):
        steps.append(("Scans that match no row", lone))
    return pd.DataFrame(steps, columns=["Step", "Count"])


def cohort_table(dataset: Dataset) -> pd.DataFrame:
    """The table's variables, apart from blocks as wide as radiomics, and the densitometry."""
    narrow = {name for name, columns in dataset.blocks.items() if len(columns) <= WIDEST_DESCRIBED_BLOCK}
    columns = [dataset.table[v.name] for v in dataset.schema.variables if v.block in narrow or v.levels]
    columns += [dataset.X[name] for name in dataset.schema.run_columns.get("density", ())]
    members = [dataset.y == code for code in range(len(dataset.classes))]
    rows = [["Rows", *(f"{rows.sum():,}" for rows in members), None, np.nan]]
    for column in columns:
        varied = pd.api.types.is_numeric_dtype(column) and column.nunique() > 2
        rows += _describe_numbers(column, members) if varied else _describe_levels(column, members)
    table = pd.DataFrame(
        rows, columns=["Variable", *(f"Class {name}" for name in dataset.classes), "Missing", "p"]
    )
    return table.astype({"Missing": "Int64"})


def _describe_numbers(column: pd.Series, members: list[NDArray]) -> list[list]:
    samples = [column[rows].dropna().to_numpy() for rows in members]
    quartiles = [np.quantile(sample, (0.5, 0.25, 0.75)) if len(sample) else None for sample in samples]
    cells = [None if each is None else "{} ({} to {})".format(*map(_number, each)) for each in quartiles]
    present = [sample for sample in samples if len(sample)]
    return [
        [
            column.name,
            *cells,
            column.isna().sum(),
            stats.kruskal(*present).pvalue if len(present) > 1 else np.nan,
        ]
    ]


def _describe_levels(column: pd.Series, members: list[NDArray]) -> list[list]:
    counts = pd.DataFrame({code: column[rows].value_counts() for code, rows in enumerate(members)}).fillna(0)
    counts, totals = counts.sort_index(), counts.sum().clip(lower=1)
    rows = [
        [
            f"{column.name}: {_number(level) if isinstance(level, float) else level}",
            *(f"{count:,.0f} ({count / total:.0%})" for count, total in zip(row, totals, strict=True)),
            None,
            np.nan,
        ]
        for level, row in counts.iterrows()
    ]
    rows = rows[1:] if len(rows) == 2 else rows
    if rows:
        rows[0][-2:] = column.isna().sum(), chi_square(counts)[1]
    return rows


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _quality(dataset: Dataset) -> list[Item]:
    flags = pd.Series(dataset.cases["flags"].to_numpy() if dataset.cases is not None else []).fillna("")
    each = flags[flags != ""].str.split(";").explode().str.strip()
    sentence = (
        f"{(flags != '').sum()} of the {len(flags)} analysed scans carry a quality flag. "
        "Scans that failed, or whose mask is unusable, are left out."
    )
    if each.empty:
        return [sentence]
    counts = pd.crosstab(each.to_numpy(), dataset.y[each.index]).reindex(
        columns=range(len(dataset.classes)), fill_value=0
    )
    table = counts.set_axis([f"Class {name}" for name in dataset.classes], axis=1).reset_index(names="Flag")
    return [sentence, Table("quality_flags", table, "Flags by outcome.")]


@plot_style()
def _lung_volumes(volumes: pd.DataFrame) -> list[Item]:
    if len(volumes) < 3:
        return ["Fewer than three patients have both a measured TLC and a lung volume on CT."]
    measured, on_ct = volumes.to_numpy().T
    figure = Figure((4.6, 4.4))
    axes, top = figure.subplots(), 1.05 * volumes.to_numpy().max()
    axes.plot([0, top], [0, top], **GUIDE)
    axes.plot(measured, on_ct, "o", ms=3.5, alpha=0.7)
    axes.set(
        xlabel=f"{short(volumes.columns[0])} (L)",
        ylabel="Lung volume on CT (L)",
        xlim=(0, top),
        ylim=(0, top),
    )
    caption = (
        f"CT volume against measured TLC in {len(volumes)} patients: r = {volumes.corr().iloc[0, 1]:.2f}, and CT is a "
        f"median {np.median(on_ct / measured):.0%} of TLC. Lying down, CT reads somewhat lower. A point far below the "
        "rest suggests a shallow breath, a faulty mask or a wrong ID."
    )
    return [Plot("lung_volume", figure, caption)]
