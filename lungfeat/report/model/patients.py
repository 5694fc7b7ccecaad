"""The section on who was analysed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lungfeat.evaluation.assessment import CohortResults
from lungfeat.evaluation.cohort import Characteristic, outcome_groups
from lungfeat.evaluation.sample_size import EXPLAINED, SHRINKAGE, SampleSize
from lungfeat.evaluation.volumes import LungVolumes
from lungfeat.report.curves import GUIDE, short
from lungfeat.report.page import plot_style
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.tables.dataset import Dataset


def patients(
    results: CohortResults, size: SampleSize | None = None, volumes: LungVolumes | None = None
) -> Section:
    dataset = results.dataset
    items: list[Item] = [Table("flow", flow_table(dataset), "The flow of patients."), *dataset.notes]
    if len(dataset.left_out):
        items.append(Table("left_out", dataset.left_out, "Every row and scan that was left out, and why.", 0))
    if dataset.cases is not None:
        items += _quality(dataset.cases, results.flags)
    caption = ["The cohort by outcome: median (quartiles), or count (share of those with a value)."]
    if len(dataset.first_visits) < len(dataset.y):
        caption.append("Each patient counts once, with the first row.")
    if dataset.outcome != "survival":
        caption.append("p is from Kruskal-Wallis or chi-square tests, and is not adjusted for their number.")
    items.append(Table("cohort", cohort_table(results), " ".join(caption), 120))
    if size:
        items.append(_sample_size(size))
    if volumes:
        items.append(_lung_volumes(volumes))
    return Section("Patients", items)


def flow_table(dataset: Dataset) -> pd.DataFrame:
    first, *dropped, last = dataset.flow.items()
    steps = [first, *((f"Left out: {reason}", count) for reason, count in dropped if count), last]
    if dataset.grouped_by:
        steps.append(("Distinct patients among them", len(dataset.first_visits)))
    if (groups := len(np.unique(dataset.groups))) < len(dataset.first_visits):
        steps.append(("Groups of rows that share a fold", groups))
    if lone := len(dataset.left_out) - (first[1] - last[1]):
        steps.append(("Scans that match no row", lone))
    return pd.DataFrame(steps, columns=["Step", "Count"])


def cohort_table(results: CohortResults) -> pd.DataFrame:
    dataset = results.dataset
    sizes = outcome_groups(dataset)[dataset.first_visits].value_counts()
    rows = [["Patients" if dataset.grouped_by else "Rows", *(f"{size:,}" for size in sizes), None, np.nan]]
    for each in results.characteristics:
        first, *others = (_quartiles if each.is_numeric else _levels)(each)
        rows += [[*first, each.missing, each.p], *([*row, None, np.nan] for row in others)]
    table = pd.DataFrame(rows, columns=["Variable", *sizes.index, "Missing", "p"]).astype(
        {"Missing": "Int64"}
    )
    return table.drop(columns="p") if dataset.outcome == "survival" else table


def _quartiles(each: Characteristic) -> list[list]:
    cells = [
        None if values.isna().any() else "{} ({} to {})".format(*map(_number, values))
        for _, values in each.summary.items()
    ]
    return [[each.title, *cells]]


def _levels(each: Characteristic) -> list[list]:
    """Of two levels, the second says it all."""
    shares = each.summary / each.summary.sum().clip(lower=1)
    rows = [
        [
            f"{each.title}: {level}",
            *(f"{n:,} ({share:.0%})" for n, share in zip(counts, shares.loc[level], strict=True)),
        ]
        for level, counts in each.summary.iterrows()
    ]
    return rows[1:] if len(rows) == 2 else rows or [[each.title, *[None] * each.summary.shape[1]]]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _quality(cases: pd.DataFrame, flags: pd.DataFrame) -> list[Item]:
    sentence = (
        f"{(cases['flags'].fillna('') != '').sum()} of the {len(cases)} analysed scans carry a quality flag. "
        "Scans that failed, were rejected in review or have an unusable mask are left out."
    )
    if flags.empty:
        return [sentence]
    return [sentence, Table("quality_flags", flags.reset_index(names="Flag"), "Flags by outcome.")]


def _sample_size(size: SampleSize) -> Table:
    rows = {
        "Patients in this cohort": size.patients,
        "Candidate parameters": size.parameters,
        "Patients that these need": size.needed,
        "Parameters that this cohort supports": size.supported,
    }
    verdict = (
        "The cohort is large enough for its candidate predictors."
        if size.patients >= size.needed
        else "The cohort is smaller than its candidate predictors need. Penalties limit overfitting, but the "
        "features chosen will vary between samples: test the model on other patients."
    )
    caption = (
        f"Sample size, by the criteria of Riley and others (2020), for an expected shrinkage of {SHRINKAGE:g} and a "
        f"model that explains {EXPLAINED:.0%} of what can be explained. {verdict}"
    )
    return Table("sample_size", pd.DataFrame(rows.items(), columns=["Quantity", "Count"]), caption)


@plot_style()
def _lung_volumes(volumes: LungVolumes) -> Item:
    if len(volumes.measured) < 3:
        return "Fewer than three patients have both a measured TLC and a lung volume on CT."
    figure = Figure((4.6, 4.4))
    axes, top = figure.subplots(), 1.05 * max(volumes.measured.max(), volumes.on_ct.max())
    axes.plot([0, top], [0, top], **GUIDE)
    axes.plot(volumes.measured, volumes.on_ct, "o", ms=3.5, alpha=0.7)
    axes.set(
        xlabel=f"{short(volumes.column)} (L)", ylabel="Lung volume on CT (L)", xlim=(0, top), ylim=(0, top)
    )
    caption = (
        f"CT volume against measured TLC in {len(volumes.measured)} patients: r = {volumes.correlation:.2f}, and CT is "
        f"a median {volumes.median_ratio:.0%} of TLC. Lying down, CT reads somewhat lower. A point far below the "
        "rest suggests a shallow breath, a faulty mask or a wrong ID."
    )
    return Plot("lung_volume", figure, caption)
