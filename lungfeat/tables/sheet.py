"""A table while it is read: its remaining rows, its dictionary so far, and what the user must be told."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from types import EllipsisType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.tables.categories import locate
from lungfeat.tables.names import listing
from lungfeat.tables.numbers import Values, plain_numbers, read_numbers
from lungfeat.tables.reader import as_text
from lungfeat.tables.sources import cell_text
from lungfeat.tables.variables import Variable

TRUSTED = "Its values are right, however far from the training range"


@dataclass
class Sheet:
    whole: pd.DataFrame
    frame: pd.DataFrame  # the rows that are still in
    columns: dict[str, Variable]
    mark: str | None  # of decimals
    left_out: dict[str, pd.Index] = field(default_factory=dict)  # row numbers, by reason
    remarks: dict[str, list[str]] = field(default_factory=dict)  # a sentence's opening, and its items
    questions: dict[str, str] = field(default_factory=dict)  # by column: what only the user can settle
    faults: dict[str, pd.Series] = field(default_factory=dict)  # by column: what is wrong in some rows
    aside: list[str] = field(default_factory=list)  # the columns that were found to be no predictors
    case_ids: pd.Series = field(default_factory=pd.Series)  # by row number, once joined to a run
    _kept: NDArray[np.bool_] | EllipsisType = ...

    @cached_property
    def label(self) -> str:
        return next(name for name, variable in self.columns.items() if variable.role == "label")

    @property
    def cases(self) -> NDArray[np.object_]:
        """The case ID of each remaining row."""
        return self.case_ids.reindex(self.frame.index).to_numpy(object)

    def named(self, *roles: str) -> list[str]:
        return [name for name, variable in self.columns.items() if variable.role in roles]

    def one(self, role: str) -> str | None:
        return next(iter(self.named(role)), None)

    def set(self, name: str, **cells: Any) -> None:
        self.columns[name] = replace(self.columns[name], **cells)

    def set_aside(self, name: str, reason: str, role: str = "ignore") -> None:
        self.set(name, role=role, reason=reason, block="", levels=None, level_names=(), range=None)
        self.aside.append(name)

    def leave_out(self, rows: NDArray[np.bool_], reason: str) -> None:
        if rows.any():
            self.left_out[reason] = self.frame.index[rows].union(self.left_out.get(reason, []))
            self.frame = self.frame[~rows]
            self._kept = self.whole.index.isin(self.frame.index)

    def remark(self, opening: str, item: str) -> None:
        if item not in (items := self.remarks.setdefault(opening, []))[-12:]:
            items.append(item)

    def sentences(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for each in (self.columns[name] for name in dict.fromkeys(self.aside) if name != self.one("id")):
            reasons.setdefault(f"Not used as predictors. {each.reason}", []).append(each.name)
        return [f"{opening}: {listing(items, 12)}." for opening, items in (reasons | self.remarks).items()]

    def require_answers(self) -> None:
        if questions := list(self.questions.values()):
            more = [f"{len(questions) - 5} more columns need attention."] if len(questions) > 5 else []
            raise TableError("\n".join(questions[:5] + more))

    def cells(self, name: str) -> pd.Series:
        """A column after its missing codes and recodings."""
        column, variable = self.frame[name], self.columns[name]
        if not (variable.missing or variable.recode):
            return column
        if column.dtype.kind in "iuf" and not variable.recode:
            return column.mask(column.isin(read_numbers(pd.Series(variable.missing), self.mark)[0]))
        codes, distinct = pd.factorize(column)
        cells = np.array([*map(cell_text, distinct), ""], dtype=object)
        for old, new in (*((code, "") for code in variable.missing), *variable.recode):
            cells[locate(cells, [old]) == 0] = new
        return as_text(pd.Series(cells[codes], column.index, name=name))

    def numbers(self, name: str) -> tuple[Values, pd.DataFrame | None]:
        variable = self.columns[name]
        if not (variable.missing or variable.recode) and (values := self._plain[name]) is not None:
            return values[self._kept], None
        typed = variable.recode and self.frame[name].dtype.kind in "iuf"
        return read_numbers(self.cells(name), "." if typed else self.mark)

    @cached_property
    def _plain(self) -> dict[str, Values | None]:
        return {name: plain_numbers(column, self.mark) for name, column in self.whole.items()}
