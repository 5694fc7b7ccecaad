"""What a model remembers of its training table, so that a new table is read in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import WINDOW_DAYS, DataOptions
from lungfeat.tables.cells import read_values, refuse, refuse_off_scale
from lungfeat.tables.names import listing, nearest
from lungfeat.tables.numbers import Values
from lungfeat.tables.reader import Table
from lungfeat.tables.roles import propose_roles
from lungfeat.tables.run import RunTables, SideBySide
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.stated import open_sheet
from lungfeat.tables.variables import OTHER, Variable

__all__ = ["NewRows", "Schema", "Variable"]


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict: the table's in order, then any scans that the table lacks."""

    X: pd.DataFrame
    ids: NDArray[np.object_]
    id_column: str
    problems: NDArray[np.object_]  # why a row cannot be predicted, or ""
    warnings: NDArray[np.object_]
    site: NDArray[np.object_] | None
    cases: pd.DataFrame | None  # the run's facts about each row's scan


@dataclass(frozen=True)
class Schema:
    """The label, the table's predictors and the run's feature columns of one model."""

    label: str
    classes: tuple[str, ...]  # of two, the second is positive; none for a measurement
    variables: tuple[Variable, ...]
    run_columns: dict[str, list[str]] = field(default_factory=dict)  # by block
    id_column: str | None = None
    site_column: str | None = None
    complete: bool = False  # whether a row needs every value, as where no training rows can fill a gap
    outcome: str = "classes"  # or ordinal, continuous, survival
    time_column: str | None = None
    others: tuple[Variable, ...] = ()  # the table's columns that are no predictors
    regions: tuple[str, ...] = ()  # of each scan, whose features stand side by side
    window: float = WINDOW_DAYS

    @cached_property
    def columns(self) -> dict[str, Variable]:
        """Every column that is known, by name."""
        named = ((self.id_column, "id"), (self.site_column, "site"), (self.time_column, "time"))
        plain = [Variable(name, role=role) for name, role in named if name]
        label = Variable(self.label, levels=self.classes or None, role="label", type=self.outcome)
        return {each.name: each for each in (label, *plain, *self.others, *self.variables)}

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def label_title(self) -> str:
        return self.columns[self.label].title

    @property
    def label_unit(self) -> str:
        return self.columns[self.label].unit

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.columns[self.label].level_names

    @property
    def time_unit(self) -> str:
        return self.columns[self.time_column].unit if self.time_column else ""

    @property
    def table_blocks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.block for variable in self.variables))

    @property
    def run_blocks(self) -> tuple[str, ...]:
        return tuple(self.run_columns)

    @cached_property
    def _owners(self) -> dict[str, Variable]:
        return {feature: variable for variable in self.variables for feature in variable.features}

    @cached_property
    def blocks(self) -> dict[str, list[str]]:
        """Each block's columns of X."""
        own = {block: [f for f, v in self._owners.items() if v.block == block] for block in self.table_blocks}
        return own | self.run_columns

    @cached_property
    def features(self) -> list[str]:
        """The columns of X, in order."""
        own = [feature for variable in self.variables for feature in variable.features]
        return own + [column for columns in self.run_columns.values() for column in columns]

    def variable_of(self, feature: str) -> Variable | None:
        """The variable that a column of X comes from, or None for a run's feature."""
        return self._owners.get(feature)

    def caption(self, feature: str) -> str:
        """A column of X as a reader should see it."""
        if (variable := self.variable_of(feature)) is None or variable.levels is None:
            return variable.caption if variable else feature
        level = variable.levels.index(feature.removeprefix(f"{variable.name}="))
        return f"{variable.title}: {variable.level_names[level]}"

    def open(self, table: Table | None, options: DataOptions) -> Sheet:
        """A new table, under the headings of the training table. It must have every predictor."""
        if table is None:
            needed = listing(variable.name for variable in self.variables)
            raise TableError(
                f"This model also needs a table with the columns {needed}. Give it with --table."
            )
        sheet = open_sheet(table, options, list(self.columns.values()))
        if absent := [each.name for each in self.variables if each.name not in sheet.columns]:
            spare = [name for name in sheet.columns if name not in self.columns]
            hints = [f"For {name}: {hint}" for name in absent[:5] if (hint := nearest(name, spare))]
            raise TableError(
                f"The table lacks the model's columns {listing(absent, 20)}. Rename or add them, with empty cells "
                f"where a value is not known, or give other_headings in --columns. {' '.join(hints)}".strip()
            )
        propose_roles(sheet, skip=self.columns)
        sheet.aside.clear()  # columns that the model does not use need no remark
        return sheet

    def scans(self, run: RunTables | None) -> RunTables | None:
        """The run as this model sees it."""
        if not self.run_columns:
            return None
        if run is None:
            raise TableError("This model needs CT features. Give it scans, or the run folder made from them.")
        return SideBySide(run, self.regions) if self.regions else run

    def read(self, sheet: Sheet) -> list[Values]:
        """Each predictor's values in a new table, whose faults are noted in `sheet`."""
        columns = [read_values(sheet, variable.name) for variable in self.variables]
        slack = 50 if len(columns) > 200 else 1  # among so many features, some value is always extreme
        for variable, values in zip(self.variables, columns, strict=True):
            refuse_off_scale(sheet, variable.name, values, variable, slack)
            if variable.type == "category" and (new := variable.show(values) == OTHER).sum() >= 3:
                problem = f"is none of the levels {listing(variable.levels or ())}"
                unknown = new & (new.sum() == np.isfinite(values).sum())
                refuse(
                    sheet,
                    variable.name,
                    np.where(unknown, problem, ""),
                    f'--recode "{variable.name}=OLD=NEW"',
                )
        return columns

    def matrix(self, columns: Sequence[Values], run: RunTables | None, case_ids: ArrayLike) -> pd.DataFrame:
        """X, which is NaN where a row has no scan."""
        parts = [variable.encode(values) for variable, values in zip(self.variables, columns, strict=True)]
        blocks = {} if run is None else run.blocks()
        for name, features in self.run_columns.items():
            if name not in blocks or not set(features) <= set(blocks[name].columns):
                raise TableError(
                    f"The run lacks the model's {name} features. Predict from the scans instead."
                )
            values = blocks[name][features].reindex(case_ids).to_numpy(np.float64).T
            parts.append(np.where(np.isfinite(values), values, np.nan))
        return pd.DataFrame(np.ascontiguousarray(np.concatenate(parts).T), columns=self.features, copy=False)
