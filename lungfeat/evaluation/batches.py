"""Which site or scanner each row comes from, as the extra column that ComBat reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.acquisition import UNKNOWN, scanners
from lungfeat.evaluation.design import Split
from lungfeat.learn.forms.harmonise import FEWEST_NEW, NO_BATCH
from lungfeat.tables.names import listing, match_names

if TYPE_CHECKING:
    from lungfeat.learn.combat import ComBat
    from lungfeat.tables.dataset import Dataset
    from lungfeat.tables.schema import NewRows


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

    def append_to(self, rows: "Dataset | NewRows") -> NDArray[np.float64]:
        """X and a last column of batch codes, which are negative for batches that training did not have."""
        found = self.names_of(rows)
        codes, new = name_codes(found, self.names), pd.factorize(pd.Series(found).str.casefold())[0]
        unseen = np.where(found == UNKNOWN, NO_BATCH, NO_BATCH - 1 - new)
        return np.column_stack([rows.X.to_numpy(), np.where(codes < 0, unseen, codes)])

    def names_of(self, rows: "Dataset | NewRows") -> NDArray:
        found = _names(self.by, rows)
        if found is None:
            raise LungfeatError(
                f"This model harmonises by site, so the table needs the column {self.column}."
            )
        return found


def harmoniser(dataset: "Dataset", protect: Sequence[str]) -> "ComBat":
    """ComBat for the CT features or, if there are none, for the table's numbers."""
    from lungfeat.learn.combat import ComBat  # predicting needs no scikit-learn

    schema, position = dataset.schema, dataset.X.columns.get_indexer
    variables = {variable.name: variable for variable in schema.variables}
    named = match_names(list(protect), list(variables))
    if unknown := [name for name in protect if name not in named]:
        raise LungfeatError(
            f"--protect names {listing(unknown)}, but only the table's predictors can be protected: "
            f"{listing(variables)}. Protecting the outcome would leak it."
        )
    protected = [feature for name in dict.fromkeys(named.values()) for feature in variables[name].features]
    extracted = [column for block in schema.run_blocks for column in schema.blocks[block]]
    numbers = [name for name, variable in variables.items() if variable.levels is None]
    return ComBat(position(extracted or numbers), position(protected))


def check_harmoniser(combat: "ComBat", X: NDArray, batches: Batches) -> None:
    form = combat.fit(X).form_
    if len(form.batches) < 2:
        raise LungfeatError(
            f"--combat can adjust nothing: fewer than two {batches.by}s have three rows or more. "
            "Name a column of larger groups with --site, or leave --combat out."
        )
    if not len(form.columns):
        raise LungfeatError(
            f"--combat can adjust nothing: no unprotected column has more than two values and varies within a "
            f"{batches.by}. Leave --combat out."
        )


def adapted_batches(
    batches: Batches, dataset: "Dataset", splits: Sequence[Split], test: "Dataset | None"
) -> dict[str, bool]:
    """Each batch that some model was tested on but not trained on, and whether it had the rows to adapt to."""
    names = batches.names_of(dataset)
    pairs = [(names[split.train], names[split.test]) for split in splits]
    if test is not None:
        pairs.append((names, batches.names_of(test)))
    return {name: adapted for pair in pairs for name, adapted in new_batches(*pair).items()}


def new_batches(trained: Sequence[str] | NDArray, tested: NDArray) -> dict[str, bool]:
    """Each batch of the `tested` rows that is not among the `trained`, and whether ComBat can adapt to it."""
    new = pd.Series(tested[name_codes(tested, tuple(set(trained))) < 0])
    batches = [rows for _, rows in new.groupby(new.astype(str).str.casefold())]
    return {rows.iloc[0]: len(rows) >= FEWEST_NEW and rows.iloc[0] != UNKNOWN for rows in batches}


def name_codes(found: NDArray, known: tuple[str, ...]) -> NDArray[np.intp]:
    """Positions in `known`, whatever the letter case, or -1."""
    positions = {name.casefold(): index for index, name in enumerate(known)}
    return pd.Series(found).str.casefold().map(positions).fillna(-1).to_numpy(np.intp)


def _names(by: str, rows: "Dataset | NewRows") -> NDArray | None:
    if by == "site":
        return rows.site
    return None if rows.cases is None else scanners(rows.cases)
