"""A run as a model sees it that takes only the stable features."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from lungfeat.errors import TableError
from lungfeat.tables.run import RunTables


@dataclass(frozen=True, eq=False)
class StableFeatures:
    """The features whose ICC reaches `least` in every region. One without an ICC is not known to be stable.

    `table` is the run's stability.csv.
    """

    run: RunTables
    table: pd.DataFrame
    least: float

    @property
    def cases(self) -> pd.DataFrame:
        return self.run.cases

    @cached_property
    def kept(self) -> set[str]:
        is_stable = (self.table["icc"] >= self.least).groupby(self.table["feature"]).all()
        if not is_stable.any():
            raise TableError(
                f"No feature has an ICC of {self.least:g} or more: the highest is {self.table['icc'].max():.3f}. "
                "Lower --min-icc."
            )
        return set(is_stable.index[is_stable])

    def blocks(self) -> dict[str, pd.DataFrame]:
        blocks = self.run.blocks()
        return {name: block.loc[:, block.columns.isin(self.kept)] for name, block in blocks.items()}

    @property
    def methods(self) -> str:
        scans, pairs = int(self.table["perturbed_scans"].max()), int(self.table["repeat_pairs"].max())
        repeats = (
            f", and across {pairs} pairs of repeated scans" if self.table["repeat_icc"].notna().any() else ""
        )
        return (
            f"Before any modelling, and without the outcome, {len(self.kept):,} of {self.table['feature'].nunique():,} "
            f"CT features were kept for an intraclass correlation, ICC(1,1), of at least {self.least:g} across eight "
            f"perturbations (rotation, sub-voxel shift, added noise, and a grown or shrunk mask) of {scans} scans"
            f"{repeats}."
        )
