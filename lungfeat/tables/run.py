"""What the modelling wing sees of a run: its tables."""

from typing import Protocol

import pandas as pd


class RunTables(Protocol):
    @property
    def cases(self) -> pd.DataFrame:
        """The facts of each case, indexed by case_id."""

    def blocks(self) -> dict[str, pd.DataFrame]:
        """Every feature table, with a row for each case that is ok."""
