"""Proposing a predictor's type, levels, unit and missing code from its cells."""

import re

import numpy as np
import pandas as pd
from scipy.stats import iqr

from lungfeat.tables.categories import level_key, read_categories
from lungfeat.tables.cells import (
    FRACTION,
    MISSING_CODES,
    TICKS,
    all_answers,
    read_values,
    refuse,
    training_range,
)
from lungfeat.tables.names import fold, listing
from lungfeat.tables.numbers import NO_NUMBER, Values
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.variables import OTHER

DEFAULT_BLOCK = "clinical"
_FEW = 10  # distinct numbers, up to which numbers among words are grades, such as 1, 2, 3a
_HEADED_UNIT = re.compile(
    r"(.+?) ?[(\[](%|[mcdkµu]?[lLgm]|mmHg|kPa|HU|years|months|days|[^\s()]+/[^\s()]+)[)\]]"
).fullmatch


def propose_predictor(sheet: Sheet, name: str) -> Values:
    """Complete a predictor's entry, or set the column aside. Return its values."""
    stated, (values, cells) = sheet.columns[name], sheet.numbers(name)
    if np.isnan(values).all() and (cells is None or not cells["problem"].any()):
        sheet.set_aside(name, "No values")
        return values
    kind = stated.type or _type(sheet, name, values, cells)
    if kind == "category" and not stated.levels and not _propose_levels(sheet, name):
        sheet.set_aside(name, "Hardly a value occurs twice, or over 100 do")
        return values
    reason = stated.reason or f"Its cells read as the type {kind}"
    sheet.set(name, role="predictor", type=kind, block=stated.block or DEFAULT_BLOCK, reason=reason)
    if kind == "number":
        return _propose_number(sheet, name, values, plain=cells is None, trusted=bool(stated.role))
    values = read_values(sheet, name)
    if stated.levels:  # a value of one row is pooled, as it is without a dictionary
        strays = (values < 0) & sheet.frame[name].duplicated(keep=False)
        problems = np.where(strays, f"is none of the levels {listing(stated.levels)}", "")
        refuse(sheet, name, problems, "levels or recode in --columns, with semicolons between them")
    return values


def _propose_number(sheet: Sheet, name: str, values: Values, *, plain: bool, trusted: bool) -> Values:
    coded = not trusted and propose_missing_code(sheet, name, values)
    if not plain or name[-1] in ")]":
        propose_unit(sheet, name)
    values = read_values(sheet, name) if coded or not plain else values
    if len(distinct := np.unique(values[~np.isnan(values)])):
        sheet.set(name, range=training_range(distinct), fraction=bool(np.abs(distinct).max() <= FRACTION))
    if not trusted and len(distinct) > 2 and distinct[0] >= -1:
        _remark_on_codes(sheet, name, distinct)
        if ask_about_units(sheet, name, values, "--keep if it is right"):
            sheet.set(name, role="")
    return values


def _type(sheet: Sheet, name: str, values: Values, cells: pd.DataFrame | None) -> str:
    if cells is None and (values * (1 - values) != 0).any(where=~np.isnan(values)):  # not all 0 and 1
        return "number"
    column = sheet.cells(name)
    if column.isna().mean() >= 0.1 and all(TICKS.get(level_key(cell)) for cell in column.dropna().unique()):
        sheet.remark("Read as ticks, where an empty cell means no", name)  # imputing would make it a constant
        return "tick"
    if cells is None or all_answers(column):
        return "yes/no"
    words, numbers = column[cells["problem"] == NO_NUMBER], cells[~np.isnan(values)]
    distinct, units = numbers["value"].nunique(), set(numbers["unit"]) - {""}
    few = distinct <= _FEW and not set(cells["problem"]) - {"", NO_NUMBER}
    whole = not (numbers["value"] % 1).any()
    grades = few and whole and (len(words) or len(units) > 1 or units & set("abcd"))
    bands, mostly_words = few and numbers["bound"].any(), len(words) >= len(numbers)
    if grades or bands or (mostly_words and words.nunique() >= distinct):
        if distinct:
            sheet.remark("Read as categories, since they are bands or mix a few numbers with words", name)
        return "category"
    return "number"


def _propose_levels(sheet: Sheet, name: str) -> bool:
    """A value that one row alone has teaches nothing, and may be somebody's name."""
    codes, found = read_categories(sheet.cells(name))
    levels = [level for level, count in zip(found, np.bincount(codes[codes >= 0]), strict=True) if count > 1]
    if len(levels) < len(found):
        sheet.remark("Categories that occur in one row only are pooled", name)
        levels += [OTHER] if len(levels) == 2 else []  # one indicator has no room for a third value
    sheet.set(name, levels=tuple(levels), level_names=())
    return 0 < len(levels) <= 100


def propose_unit(sheet: Sheet, name: str) -> None:
    """The unit that the cells spell out, or else the heading."""
    variable, (values, cells), headed = sheet.columns[name], sheet.numbers(name), _HEADED_UNIT(name)
    unit = headed[2] if headed else ""
    if cells is not None and (marked := (cells["unit"] != "").to_numpy()).any():
        unit, bare = cells["unit"][marked].mode()[0], np.abs(values[~marked & ~np.isnan(values)])
        if unit == "%" and bare.any() and bare.max() <= FRACTION < np.abs(values[marked]).max():
            sheet.set(name, fraction=True)
            return
        cell = sheet.cells(name)[cells["unit"] == unit].iloc[0]
        unit = next((end for end in (cell[-len(unit) :], unit) if fold(end) == unit), unit)  # in its own case
    title = headed[1] if headed and variable.title == name else variable.title
    sheet.set(name, unit=variable.unit or unit, title=title)


def propose_missing_code(sheet: Sheet, name: str, values: Values) -> bool:
    """Take a number such as 999 or -9 to mean no value, where it stands far from all the others."""
    before, codes = sheet.columns[name].missing, set(MISSING_CODES)
    if sheet.columns[name].role == "label":  # grades have shorter codes
        codes |= {9, -1} if np.any(values >= 2) and not np.any(values % 1 > 0) else set()
    for code in {end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax)} & codes:
        rest = np.unique(values[(values != code) & ~np.isnan(values)])
        if len(rest) > 1 and (np.abs(rest - code).min() > np.ptp(rest) or code < 0 <= rest[0]):
            sheet.set(name, missing=(*sheet.columns[name].missing, f"{code:g}"))
            sheet.remark("Read as missing, since they stand far from the other values", f"{code:g} in {name}")
    return sheet.columns[name].missing != before


def _remark_on_codes(sheet: Sheet, name: str, distinct: Values) -> None:
    first, second, *_ = distinct
    if len(distinct) <= 7 and first in (0, 1) and not np.any(distinct % 1):
        sheet.remark("Used as numbers; if they are codes without an order, use --categorical", name)
        sheet.set(name, reason="A few whole numbers; if they are codes without an order, make it a category")
    elif len(distinct) > _FEW and first in (0, -1) and second - first > 0.7 * iqr(distinct):
        sheet.remark('These stand apart; if they mean "no value", use --missing', f"{name}={first:g}")


def ask_about_units(sheet: Sheet, name: str, values: Values, remedy: str) -> bool:
    """Stop at two clusters of values that lie over 25 times apart, unless among hundreds of features."""
    if len(sheet.columns) > 200 or name in sheet.questions or np.any(values < 0):
        return False
    if len(positive := np.unique(values[values > 0])) <= _FEW:
        return False
    at = np.argmax(positive[1:] / positive[:-1])
    if positive[at + 1] / positive[at] > max(25, positive[at] / positive[0], positive[-1] / positive[at + 1]):
        small, large = (values > 0) & (values <= positive[at]), values > positive[at]
        odd, usual = sorted((small, large), key=np.sum)
        problem = (
            f"seems to be in another unit than {np.median(values[usual]):g}, or to have a thousands point"
        )
        refuse(sheet, name, np.where(odd, problem, ""), remedy)
    return name in sheet.questions
