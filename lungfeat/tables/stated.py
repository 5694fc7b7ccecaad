"""Opening a table with what is stated of it: by a dictionary, by options, or by a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions, split_pair
from lungfeat.tables.categories import locate, read_categories
from lungfeat.tables.dictionary import read_dictionary
from lungfeat.tables.headings import IDS, says
from lungfeat.tables.names import find_column, fold, glob_columns, match_names, matching, nearest
from lungfeat.tables.numbers import decimal_mark
from lungfeat.tables.reader import Table, as_table
from lungfeat.tables.sheet import TRUSTED, Sheet
from lungfeat.tables.variables import Variable

UNLISTED = "The dictionary lacks it"
_SPELLINGS = ("missing", "recode", "other_headings")
_TOTALS = r"(grand )?totals?|sum|mean|average|avg|median|sd|std|stdev|count|summe|gesamt|mittelwert|[合总]计|平均值?"


def open_sheet(table: Table, options: DataOptions, known: Sequence[Variable] | None = None) -> Sheet:
    """A table without its totals and excluded rows. `known` are a model's columns, outside training."""
    listed = [] if options.columns is None else read_dictionary(options.columns, options.encoding)
    frame, training = as_table(table, options.encoding), known is None
    if frame.empty:
        raise TableError("The table has a header but no rows.")
    if known is None:
        frame = _renamed(frame, listed)
        stated = _expanded(listed, list(frame))
        labels = [each.name for each in listed if each.role == "label"]
        if labels and options.label and not match_names([options.label], labels):
            raise TableError(
                f"--columns was made for the label {labels[0]}, and its predictors were not screened for "
                f"{options.label}. Run `lungfeat columns` for that label, or change the roles in the file."
            )
    else:
        stated = _amended(known, listed)
        frame = _renamed(frame, list(stated.values()))
    reason = UNLISTED if listed and training else ""
    columns = {name: stated.get(name) or Variable(name, reason=reason) for name in frame}
    sheet = Sheet(frame, frame, columns, decimal_mark(frame))
    _apply_options(sheet, options, training)
    sheet.leave_out(_totals(sheet), "A total or average, not a patient")
    for rule in options.exclude:
        sheet.leave_out(_excluded(sheet, rule, training), "Excluded on request")
    return sheet


def _renamed(frame: pd.DataFrame, variables: Sequence[Variable]) -> pd.DataFrame:
    ours = {heading: each.name for each in variables for heading in (*each.other_headings[::-1], each.name)}
    found = match_names(ours, list(frame))
    theirs = {name: found[heading] for heading, name in ours.items() if heading in found}  # its own name wins
    return frame.rename(columns={old: new for new, old in theirs.items()})


def _expanded(listed: Sequence[Variable], names: list[str]) -> dict[str, Variable]:
    """A dictionary's rows by column. A whole name wins over a pattern, and a later pattern over an earlier."""
    present, stated = set(names), dict[str, Variable]()
    for each in (each for each in listed if each.name not in present):
        if not (matches := glob_columns(each.name, names)) and each.role != "ignore":
            hint = nearest(each.name, names)
            raise TableError(f"--columns lists {each.name!r}, which the table lacks. Correct it. {hint}")
        stated |= {name: replace(each, name=name, title="") for name in matches}
    return stated | {each.name: each for each in listed}


def _amended(known: Sequence[Variable], listed: Sequence[Variable]) -> dict[str, Variable]:
    """A new table may spell things otherwise, but it cannot change what a model's columns are."""
    stated, spelled = (
        {each.name: each for each in known},
        match_names([each.name for each in listed], [each.name for each in known]),
    )
    for each in listed:
        old = stated.get(spelled.get(each.name, ""))
        if old is None:
            stated[each.name] = each
        else:
            cells: dict[str, Any] = {name: getattr(each, name) + getattr(old, name) for name in _SPELLINGS}
            stated[old.name] = replace(old, **cells)
    return stated


def _apply_options(sheet: Sheet, options: DataOptions, training: bool) -> None:
    """Each option sets cells of the dictionary. Outside training, a column that is absent is passed over."""
    names = list(sheet.columns)

    def columns(pattern: str, option: str) -> list[str]:
        return matching([pattern], names, option) if training else glob_columns(pattern, names)

    for pattern, code in (split_pair(rule, "missing", "GLOB=VALUE") for rule in options.missing):
        for name in columns(pattern, "missing"):
            sheet.set(name, missing=(*sheet.columns[name].missing, code))
    for pattern, change in (split_pair(rule, "recode", "GLOB=OLD=NEW") for rule in options.recode):
        pair = split_pair(change, "recode", "GLOB=OLD=NEW", last=True)
        for name in columns(pattern, "recode"):
            sheet.set(name, recode=tuple(dict.fromkeys((*sheet.columns[name].recode, pair))))
    for name in (name for pattern in options.keep for name in columns(pattern, "keep")):
        if not training:
            sheet.set(name, reason=TRUSTED)
        elif sheet.columns[name].role != "label":
            sheet.set(name, role="predictor", reason="--keep")
    if training:
        _shape_predictors(sheet, options)
    for option in ("group", "site", "date", "time", "id", "label"):
        given = getattr(options, option)
        if given and (training or match_names([given], names)):
            _give_role(sheet, find_column(sheet.frame, given), option)


def _shape_predictors(sheet: Sheet, options: DataOptions) -> None:
    names = list(sheet.columns)
    for name in matching(options.categorical, names, "categorical"):
        sheet.set(name, type="category", levels=None, level_names=())
    for block, pattern in (split_pair(rule, "block", "NAME=GLOB") for rule in reversed(options.block)):
        for name in matching([pattern], names, "block"):
            sheet.set(name, block=block)
    for name in (name for pattern in options.drop for name in glob_columns(pattern, names)):
        if sheet.columns[name].role in ("", "predictor"):  # it may still tell the patient or the visit
            sheet.set(name, role="", reason="--drop")


def _give_role(sheet: Sheet, name: str, option: str) -> None:
    if sheet.columns[name].reason in ("--id", "--time", "--date") and sheet.columns[name].role != option:
        raise TableError(f"{name} cannot be both {sheet.columns[name].reason} and --{option}.")
    if option == "group":
        sheet.set(name, role="patient", same_fold=not says(name, *IDS, "record number"), reason="--group")
        return
    for other in set(sheet.named(option)) - {name}:
        sheet.set(other, role="patient" if option == "id" else "ignore", reason=f"{name} took its role")
    if (
        option == "label"
        and sheet.columns[name].role == "predictor"
        and sheet.columns[name].reason != "--keep"
    ):
        sheet.set(name, type="", levels=None, level_names=(), block="")  # their order says nothing of a label
    same_fold = sheet.columns[name].same_fold and option != "id"
    reason = (
        TRUSTED if sheet.columns[name].reason == TRUSTED and option in ("label", "time") else f"--{option}"
    )
    sheet.set(name, role=option, reason=reason, same_fold=same_fold)


def _totals(sheet: Sheet) -> NDArray[np.bool_]:
    """Closing rows that start with a word such as Total. Max may be a patient, so its numbers must agree."""
    frame = sheet.frame
    words = frame.iloc[-8:, 0].astype(object).map(lambda cell: fold(str(cell)).rstrip(":"))
    closing = words.str.fullmatch(f"{_TOTALS}|min|max")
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
