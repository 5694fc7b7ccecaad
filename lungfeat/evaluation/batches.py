"""Which site or scanner each row comes from, as the extra column that ComBat reads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.acquisition import scanners

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset
    from lungfeat.tables.schema import Prepared


@dataclass(frozen=True)
class Batches:
    by: str  # "site" or "scanner"
    names: tuple[str, ...]
    column: str | None = None  # that holds the site

    @classmethod
    def of(cls, dataset: "Dataset") -> "Batches":
        """By site if one was named, else by scanner."""
        by = "scanner" if dataset.site is None else "site"
        found = _names(by, dataset)
        if found is None or len(set(found)) < 2:
            raise LungfeatError(
                "--combat needs two sites or scanners, or more, to harmonise. Name their column with --site."
            )
        return cls(by, tuple(sorted(set(found))), dataset.schema.site_column)

    def append_to(self, rows: "Dataset | Prepared") -> NDArray[np.float64]:
        """X and a last column of batch codes, which is -1 for a batch that training did not have."""
        found = _names(self.by, rows)
        if found is None:
            raise LungfeatError(
                f"This model harmonises by site, so the table needs the column {self.column}."
            )
        return np.column_stack([rows.X.to_numpy(), name_codes(found, self.names)])


def name_codes(found: NDArray, known: tuple[str, ...]) -> NDArray[np.intp]:
    """Positions in `known`, whatever the letter case, or -1."""
    positions = {name.casefold(): index for index, name in enumerate(known)}
    return pd.Series(found).str.casefold().map(positions).fillna(-1).to_numpy(np.intp)


def _names(by: str, rows: "Dataset | Prepared") -> NDArray | None:
    if by == "site":
        return rows.site
    return None if rows.cases is None else scanners(rows.cases)
