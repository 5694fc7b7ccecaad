"""Measured total lung capacity beside the lung volume on CT."""

from typing import NamedTuple

import pandas as pd

from lungfeat.errors import TableError
from lungfeat.tables import find_column
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.run import RunTables

CT_VOLUME = "lungs_volume_ml"
MOST_LITRES = 20
LEAST_MILLILITRES = 500


class LungVolumes(NamedTuple):
    """In litres, for the patients who have both."""

    column: str
    measured: pd.Series
    on_ct: pd.Series
    correlation: float
    median_ratio: float


def lung_volumes(dataset: Dataset, run: RunTables | None, tlc: str) -> LungVolumes:
    density = None if run is None else run.blocks().get("density")
    if density is None or dataset.cases is None or CT_VOLUME not in density:
        raise TableError("--tlc needs a run whose features include the lungs' densitometry.")
    try:
        measured = dataset.table[find_column(dataset.table, tlc)]
    except TableError as error:
        raise TableError(f"--tlc must name one of the predictors. {error}") from None
    if not pd.api.types.is_numeric_dtype(measured) or MOST_LITRES < measured.median() < LEAST_MILLILITRES:
        raise TableError(
            f"--tlc takes litres or millilitres, and {measured.name} is neither. Is it a percentage?"
        )
    litres = measured / 1000 if measured.median() > MOST_LITRES else measured
    on_ct = density.loc[dataset.cases.index, CT_VOLUME].to_numpy() / 1000
    both = pd.DataFrame({"tlc": litres.to_numpy(), "ct": on_ct}).iloc[dataset.first_visits].dropna()
    ratio = (both["ct"] / both["tlc"]).median()
    return LungVolumes(str(measured.name), both["tlc"], both["ct"], both.corr().iloc[0, 1], ratio)
