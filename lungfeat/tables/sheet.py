"""A table while it is read: its remaining rows, its dictionary so far, and what the user must be told."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions, split_pair
from lungfeat.tables.categories import locate, read_categories
from lungfeat.tables.dictionary import read_dictionary
from lungfeat.tables.headings import IDS, says
from lungfeat.tables.names import find_column, fold, glob_columns, listing, match_names, matching, nearest
from lungfeat.tables.numbers import Values, decimal_mark, read_numbers
from lungfeat.tables.reader import Table, as_table, as_text
from lungfeat.tables.sources import cell_text
from lungfeat.tables.variables import Variable

UNLISTED = "The dictionary lacks it"
_TOTALS = r"(grand )?totals?|sum|mean|average|avg|median|sd|std|stdev|count|summe|gesamt|mittelwert|[合总]计|平均值?"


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
    joined: frozenset[object] = frozenset()  # the cases that some row is joined to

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

    def remark(self, opening: str, item: str) -> None:
        if item not in (items := self.remarks.setdefault(opening, []))[-12:]:
            items.append(item)

    def sentences(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for each in (self.columns[name] for name in dict.fromkeys(self.aside) if name != self.one("id")):
            reasons.setdefault(f"Not used as predictors. {each.reason}", []).append(each.name)
        return [f"{opening}: {listing(items, 12)}." for opening, items in (reasons | self.remarks).items()]

    def ask(self, name: str, question: str) -> None:
        self.set(name, role="")
        self.questions[name] = question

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
        typed = self.columns[name].recode and self.frame[name].dtype.kind in "iuf"
        return read_numbers(self.cells(name), "." if typed else self.mark)


def open_sheet(table: Table, options: DataOptions, known: Sequence[Variable] | None = None) -> Sheet:
    """A table with all that is stated of it: by the dictionary, the options, and a model's `known` columns."""
    frame, training = as_table(table, options.encoding), known is None
    listed = (
        {each.name: each for each in read_dictionary(options.columns, options.encoding)}
        if options.columns is not None
        else {}
    )
    stated = (
        list(listed.values()) if known is None else [_amended(each, listed.get(each.name)) for each in known]
    )
    frame = _renamed(frame, stated)
    sheet = Sheet(
        frame,
        frame,
        {name: Variable(name, reason=UNLISTED if listed else "") for name in frame},
        decimal_mark(c for _, c in frame.items()),
    )
    for each in sorted(stated, key=lambda each: each.name in frame):  # a whole name wins over a pattern
        names = (
            [each.name] if each.name in frame else glob_columns(each.name, list(frame)) if training else []
        )
        if training and not names and each.role != "ignore":
            hint = nearest(each.name, list(frame))
            raise TableError(
                f"--columns lists {each.name!r}, which the table lacks. Correct or remove it. {hint}"
            )
        for name in names:
            sheet.columns[name] = each if name == each.name else replace(each, name=name, title="")
    _apply_options(sheet, options, training)
    sheet.leave_out(_totals(sheet), "A total or average, not a patient")
    for rule in options.exclude:
        sheet.leave_out(_excluded(sheet, rule, training), "Excluded on request")
    return sheet


def _amended(known: Variable, stated: Variable | None) -> Variable:
    """A new table may spell things otherwise, but it cannot change what a model's columns are."""
    cells = ("missing", "recode", "other_headings") if stated else ()
    return replace(known, **{c: tuple(dict.fromkeys(getattr(stated, c) + getattr(known, c))) for c in cells})


def _renamed(frame: pd.DataFrame, variables: Sequence[Variable]) -> pd.DataFrame:
    found = match_names(
        [name for each in variables for name in (each.name, *each.other_headings)], list(frame)
    )
    spelled = (
        (next(filter(None, map(found.get, (v.name, *v.other_headings))), v.name), v.name) for v in variables
    )
    changes = {theirs: ours for theirs, ours in spelled if theirs != ours}
    return frame.rename(columns=changes) if changes else frame


def _apply_options(sheet: Sheet, options: DataOptions, training: bool) -> None:
    """Each option sets cells of the dictionary. Outside training, a column that is absent is passed over."""
    names = list(sheet.columns)

    def columns(pattern: str, option: str) -> list[str]:
        return matching([pattern], names, option) if training else glob_columns(pattern, names)

    for rule in options.missing:
        pattern, code = split_pair(rule, "missing", "GLOB=VALUE")
        for name in columns(pattern, "missing"):
            sheet.set(name, missing=tuple(dict.fromkeys((*sheet.columns[name].missing, code))))
    for rule in options.recode:
        pattern, change = split_pair(rule, "recode", "GLOB=OLD=NEW")
        old, new = split_pair(change, "recode", "GLOB=OLD=NEW", last=True)
        for name in columns(pattern, "recode"):
            sheet.set(name, recode=tuple(dict.fromkeys((*sheet.columns[name].recode, (old, new)))))
    if training:
        for name in matching(options.keep, names, "keep"):
            if sheet.columns[name].role != "label":
                sheet.set(name, role="predictor", reason="--keep")
        for name in matching(options.categorical, names, "categorical"):
            sheet.set(name, type="category", levels=None, level_names=())
        for block, pattern in (split_pair(rule, "block", "NAME=GLOB") for rule in reversed(options.block)):
            for name in columns(pattern, "block"):
                sheet.set(name, block=block)
        for name in (name for pattern in options.drop for name in glob_columns(pattern, names)):
            if sheet.columns[name].role in ("", "predictor"):  # it may still tell the patient or the visit
                sheet.set(name, role="", reason="--drop")
    for option in ("group", "site", "date", "time", "id", "label"):
        if (given := getattr(options, option)) and (training or match_names([given], names)):
            _give_role(sheet, find_column(sheet.frame, given), option)


def _give_role(sheet: Sheet, name: str, option: str) -> None:
    if sheet.columns[name].reason in ("--id", "--time", "--date") and sheet.columns[name].role != option:
        raise TableError(f"{name} cannot be both {sheet.columns[name].reason} and --{option}.")
    if option == "group":
        sheet.set(name, role="patient", same_fold=not says(name, *IDS, "record number"), reason="--group")
        return
    for other in set(sheet.named(option)) - {name}:
        sheet.set(other, role="patient" if option == "id" else "ignore", reason=f"{name} took its role")
    sheet.set(
        name, role=option, reason=f"--{option}", same_fold=sheet.columns[name].same_fold and option != "id"
    )


def _totals(sheet: Sheet) -> NDArray[np.bool_]:
    """Closing rows that start with a word such as Total. Max may be a patient, so its numbers must agree."""
    frame = sheet.frame
    words = frame.iloc[-8:, 0].astype(object).map(lambda cell: fold(str(cell)).rstrip(":"))
    closing = words.str.fullmatch(f"{_TOTALS}|min|max") if len(words) else words
    rows = np.arange(len(frame)) >= len(frame) - closing[::-1].cummin().sum()
    for at in np.flatnonzero(rows):
        if (frame.iloc[:, 0] == frame.iat[at, 0]).sum() > 1:
            rows[at] = False
        elif extreme := {"min": np.fmin, "max": np.fmax}.get(words[frame.index[at]]):
            table = np.array([sheet.numbers(name)[0] for name in frame.columns[:50]])
            rows[at] = np.all((extreme.reduce(table[:, ~rows], 1) == table[:, at]) | np.isnan(table[:, at]))
    return rows


def _excluded(sheet: Sheet, rule: str, training: bool) -> NDArray[np.bool_]:
    name, value = split_pair(rule, "exclude", "COLUMN=VALUE")
    if not (training or match_names([name], list(sheet.columns))):
        return np.zeros(len(sheet.frame), dtype=bool)
    codes, levels = read_categories(sheet.whole[find_column(sheet.whole, name)])
    if (position := locate([value], levels)[0]) < 0 and training:
        raise TableError(f"--exclude {rule!r} matches no row. Write the value as the table has it.")
    return sheet.frame.index.isin(sheet.whole.index[(codes == position) & (position >= 0)])
