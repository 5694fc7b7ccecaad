"""What a model remembers of its training table, so that a new table is read in the same way."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError, TableError
from lungfeat.tables import Table, as_table, joining, optional_column
from lungfeat.tables.categories import read_categories
from lungfeat.tables.names import listing, match_names
from lungfeat.tables.numbers import decimal_mark
from lungfeat.tables.run import RunTables
from lungfeat.tables.variables import Reading, Variable, read_variable

__all__ = ["NewRows", "Schema", "Variable"]

logger = logging.getLogger(__name__)

FORMAT = 1
_OUTCOME_FIELDS = ("outcome", "label_title", "label_unit", "time_column", "time_unit")
NO_VALUES = "Every predictor is missing"
UNKNOWN_SITE = "(not stated)"


@dataclass(frozen=True, eq=False)
class NewRows:
    """New rows for a model: the table's rows in order, then any scans that the table lacks."""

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
    classes: tuple[str, ...]  # of two, the second is positive
    variables: tuple[Variable, ...]
    run_columns: dict[str, list[str]] = field(default_factory=dict)  # by block
    id_column: str | None = None
    site_column: str | None = None
    complete: bool = False  # whether a row needs every value, as where no training rows can fill a gap
    outcome: str = "classes"  # or ordinal, continuous, survival
    label_title: str = ""
    label_unit: str = ""
    class_names: tuple[str, ...] = ()
    time_column: str | None = None
    time_unit: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "label_title", self.label_title or self.label)
        object.__setattr__(self, "class_names", self.class_names or self.classes)

    def variable_of(self, feature: str) -> Variable | None:
        """The variable that a column of X comes from, or None for a run's feature."""
        return self._owners.get(feature)

    @cached_property
    def _owners(self) -> dict[str, Variable]:
        return {feature: variable for variable in self.variables for feature in variable.features}

    def caption(self, feature: str) -> str:
        """A column of X as a reader should see it."""
        if (variable := self.variable_of(feature)) is None:
            return feature
        if variable.levels is None:
            return variable.caption
        level = variable.levels.index(feature.removeprefix(f"{variable.name}="))
        return f"{variable.title}: {variable.level_names[level]}"

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def table_blocks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.block for variable in self.variables))

    @property
    def run_blocks(self) -> tuple[str, ...]:
        return tuple(self.run_columns)

    @cached_property
    def blocks(self) -> dict[str, list[str]]:
        """Each block's columns of X."""
        blocks: dict[str, list[str]] = {}
        for variable in self.variables:
            blocks.setdefault(variable.block, []).extend(variable.features)
        return blocks | self.run_columns

    @cached_property
    def features(self) -> list[str]:
        """The columns of X, in order."""
        own = [feature for variable in self.variables for feature in variable.features]
        return own + [column for columns in self.run_columns.values() for column in columns]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "label": self.label,
            "classes": list(self.classes),
            "variables": [
                {key: list(v) if isinstance(v, tuple) else v for key, v in vars(variable).items() if v}
                for variable in self.variables
            ],
            "run_columns": self.run_columns,
            "id_column": self.id_column,
            "site_column": self.site_column,
            "complete": self.complete,
            **{name: getattr(self, name) for name in _OUTCOME_FIELDS},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Schema:
        if data["format"] > FORMAT:
            raise LungfeatError("This model was saved by a newer lungfeat. Upgrade lungfeat to use it.")
        variables = tuple(map(_variable, data["variables"]))
        names = (data["id_column"], data["site_column"], data.get("complete", False))
        return cls(
            data["label"],
            tuple(data["classes"]),
            variables,
            data["run_columns"],
            *names,
            **{name: data[name] for name in _OUTCOME_FIELDS if name in data},
        )

    def frame(self, parts: list[NDArray[np.float64]]) -> pd.DataFrame:
        """X from arrays of shape (features, rows)."""
        return pd.DataFrame(np.ascontiguousarray(np.concatenate(parts).T), columns=self.features, copy=False)

    def prepare(self, table: Table | None, run: RunTables | None = None, *, id: str | None = None) -> NewRows:
        """Read new patients. Columns may come in any order and letter case; others are ignored."""
        if table is None and self.variables:
            needed = listing(variable.name for variable in self.variables)
            raise TableError(
                f"This model also needs a table with the columns {needed}. Give it with --table."
            )
        if run is None and self.run_columns:
            raise TableError("This model needs CT features. Give it scans, or the run folder made from them.")
        if table is None and run is not None:
            frame, id = pd.DataFrame({"case_id": run.cases.index}), "case_id"
        else:
            frame = as_table(table)
        if frame.empty:
            raise TableError("The table has a header but no rows.")
        run = run if self.run_columns else None
        id_column = self.find_id_column(frame, id, run)
        prepared = self._table_rows(frame, id_column)
        if run is not None and id_column is not None:
            return self._with_scans(prepared, frame[id_column], run)
        return prepared

    def find_id_column(self, frame: pd.DataFrame, name: str | None, run: RunTables | None) -> str | None:
        if name is None and self.id_column is not None:
            name = optional_column(frame, self.id_column)
        return joining.find_id_column(frame, name, {variable.name for variable in self.variables}, run)

    def find_variables(self, frame: pd.DataFrame) -> list[pd.Series]:
        """The column of each variable."""
        found = match_names([variable.name for variable in self.variables], list(frame.columns))
        if absent := [variable.name for variable in self.variables if variable.name not in found]:
            raise TableError(
                f"The table lacks the model's columns {listing(absent, 20)}. "
                "Add them; cells may be left empty where a value is not known."
            )
        return [frame[found[variable.name]] for variable in self.variables]

    def scan_features(self, run: RunTables, case_ids: list[object]) -> NDArray[np.float64]:
        """Shape (features, rows), NaN where a row has no scan."""
        blocks, parts = run.blocks(), []
        for name, columns in self.run_columns.items():
            if name not in blocks or not set(columns) <= set(blocks[name].columns):
                raise TableError(
                    f"The run lacks the model's {name} features. Predict from the scans instead."
                )
            parts.append(blocks[name][columns].reindex(case_ids).to_numpy(np.float64).T)
        values = np.concatenate(parts)
        return np.where(np.isfinite(values), values, np.nan)

    def _table_rows(self, frame: pd.DataFrame, id_column: str | None) -> NewRows:
        reading = Reading(decimal_mark(column for _, column in frame.items()))
        parts, warnings = [np.empty((0, len(frame)))], np.full(len(frame), "", dtype=object)
        problems = warnings.copy()
        for variable, column in zip(self.variables, self.find_variables(frame), strict=True):
            values = read_variable(variable, column, reading)
            parts.append(variable.encode(values))
            if variable.levels is not None and (new := values < 0).any():
                warnings[new] += f"; new category in {variable.name}"
                reading.remark("Categories that the model has not learnt", f"{new.sum()} in {variable.name}")
            if self.complete:
                levels = "" if variable.levels is None else f" ({', '.join(variable.levels)})"
                problems[~(values >= 0)] += f"; no valid {variable.name}{levels}"
            elif np.isnan(values).all():
                reading.remark("Empty, so filled with typical training values", variable.name)
        for sentence in reading.sentences():
            logger.warning(sentence)
        features = np.concatenate(parts)
        problems[np.isnan(features).all(axis=0) & (not self.run_columns)] = NO_VALUES
        site = optional_column(frame, self.site_column) if self.site_column else None
        shown = id_column is not None and not joining.is_private(frame[id_column])
        return NewRows(
            X=pd.DataFrame(
                np.ascontiguousarray(features.T), columns=self.features[: len(features)], copy=False
            ),
            ids=joining.shown_ids(frame, id_column),
            id_column=id_column if shown and id_column else "row",
            problems=np.array([problem.removeprefix("; ") for problem in problems], dtype=object),
            warnings=np.array([warning.removeprefix("; ") for warning in warnings], dtype=object),
            site=None if site is None else site_names(frame[site]),
            cases=None,
        )

    def _with_scans(self, rows: NewRows, ids: pd.Series, run: RunTables) -> NewRows:
        positions, problems = joining.join(joining.id_texts(ids), run, private=joining.is_private(ids))
        lone = np.setdiff1d(np.arange(len(run.cases)), positions)
        lone_problems = joining.scan_problems(run)[lone]
        if self.variables:
            lone_problems[:] = joining.NO_ROW
        case_ids = joining.case_ids_at(run, np.concatenate([positions, lone]))
        parts = [
            rows.X.reindex(range(len(case_ids))).to_numpy(np.float64).T,
            self.scan_features(run, list(case_ids)),
        ]
        return NewRows(
            X=self.frame(parts),
            ids=np.concatenate([rows.ids, case_ids[len(positions) :]]),
            id_column=rows.id_column,
            problems=np.concatenate([problems, lone_problems]),
            warnings=np.append(rows.warnings, [""] * len(lone)).astype(object),
            site=None
            if rows.site is None
            else np.append(rows.site, [UNKNOWN_SITE] * len(lone)).astype(object),
            cases=run.cases.reindex(case_ids),
        )


def _variable(stored: dict[str, Any]) -> Variable:
    fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
    return Variable(**fields)


def site_names(column: pd.Series) -> NDArray[np.object_]:
    codes, levels = read_categories(column)
    return np.array([*levels, UNKNOWN_SITE], dtype=object)[codes]
