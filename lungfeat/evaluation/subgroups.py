"""A model's scores within sites, acquisitions and subgroups of patients."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.evaluation.acquisition import protocols
from lungfeat.evaluation.cohort import WIDEST_DESCRIBED_BLOCK, association, named_levels, patients_by_outcome
from lungfeat.evaluation.experiment import ACQUISITION, SITE
from lungfeat.evaluation.scored import Scored
from lungfeat.tables.dataset import Dataset

MOST_CENTRES_SCORED = 30
FEWEST_IN_SUBGROUP = 20  # rows
MOST_LEVELS, MOST_VARIABLES = 6, 8  # of the subgroups that are scored unasked


@dataclass(frozen=True, eq=False)
class Centres:
    """The rows by site, or by how they were scanned."""

    counts: pd.DataFrame  # of patients: a row for each centre, largest first, and a column for each outcome
    p: float
    within: (
        pd.Series | None
    )  # the ranking score over pairs of rows from one centre, which no centre can raise
    scores: dict[str, pd.Series]  # the ranking score in each centre that has one


def by_centre(dataset: Dataset, scored: Scored | None) -> dict[str, Centres]:
    """By acquisition and by site, where known, under the name of the model that knows nothing else."""
    names = {ACQUISITION: None if dataset.cases is None else protocols(dataset.cases), SITE: dataset.site}
    return {model: _centres(dataset, scored, each) for model, each in names.items() if each is not None}


def by_subgroup(dataset: Dataset, scored: Scored | None) -> dict[tuple[str, str], tuple[int, pd.DataFrame]]:
    """The rows and the scores of each variable's levels. These are the first categories, and thirds of age."""
    if scored is None:
        return {}
    found = {}
    for title, levels in list(_subgroups(dataset).items())[:MOST_VARIABLES]:
        for level in levels.cat.categories:
            rows = (levels == level).to_numpy()
            if rows.sum() >= FEWEST_IN_SUBGROUP and (scores := _scores_among(scored, rows)) is not None:
                found[title, level] = int(rows.sum()), scores
    return found


def _subgroups(dataset: Dataset) -> dict[str, pd.Series]:
    """Age and sex come first, as a reader looks for them."""
    first: dict[str, pd.Series] = {}
    others: dict[str, pd.Series] = {}
    for variable in dataset.schema.variables:
        if len(dataset.blocks[variable.block]) > WIDEST_DESCRIBED_BLOCK and not variable.levels:
            continue
        words = set(f"{variable.name} {variable.title}".lower().replace("_", " ").split())
        column = named_levels(dataset, variable.name)
        if "age" in words and column.dtype.kind == "f":
            column = _thirds(column)
        is_divided = column.dtype == "category" and (column.value_counts() >= FEWEST_IN_SUBGROUP).sum() > 1
        if is_divided and len(column.cat.categories) <= MOST_LEVELS:
            (first if words & {"age", "sex", "gender"} else others)[variable.caption] = column
    return first | others


def _thirds(values: pd.Series) -> pd.Series:
    low, high = (float(f"{cut:.2g}") for cut in values.quantile([1 / 3, 2 / 3]))
    if low == high:
        return values
    names = [f"under {low:g}", f"{low:g} to under {high:g}", f"{high:g} or more"]
    return pd.cut(values, [-np.inf, low, high, np.inf], right=False, labels=names)


def _centres(dataset: Dataset, scored: Scored | None, names: NDArray) -> Centres:
    counts = patients_by_outcome(dataset, names).reindex(np.unique(names), fill_value=0)
    counts = counts.iloc[np.argsort(-counts.sum(axis=1).to_numpy(), kind="stable")]
    if scored is None or len(counts) < 2:
        return Centres(counts, association(dataset, counts), None, {})
    ranking = scored.outcome.ranking
    within = replace(scored, strata=pd.factorize(names)[0]).confidence.loc[ranking]
    each = {name: _scores_among(scored, names == name) for name in counts.index[:MOST_CENTRES_SCORED]}
    scores = {name: found.loc[ranking] for name, found in each.items() if found is not None}
    return Centres(counts, association(dataset, counts), within, scores)


def _scores_among(scored: Scored, rows: NDArray[np.bool_]) -> pd.DataFrame | None:
    tested = scored.pooled.rows[rows[scored.pooled.rows]]
    return scored.among(rows).confidence if scored.outcome.varies(scored.y[tested]) else None
