"""Proposing a predictor's type, levels, unit and missing code from its cells."""

import re

import numpy as np
import pandas as pd

from lungfeat.tables.categories import level_key, read_categories
from lungfeat.tables.cells import FRACTION, TICKS, all_answers, read_values, refuse, round_outwards
from lungfeat.tables.names import listing, matching  # noqa: F401
from lungfeat.tables.numbers import NO_NUMBER, Values
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.variables import OTHER

DEFAULT_BLOCK = "clinical"
_FEW = 10  # distinct numbers, up to which numbers among words are grades, such as 1, 2, 3a
_MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999, 99999)
_HEADED_UNIT = re.compile(
    r"(.+?) ?[(\[](%|[mcdkµu]?[lLgm]|mmHg|kPa|HU|years|months|days|[^\s()]+/[^\s()]+)[)\]]"
).fullmatch


def propose_predictor(sheet: Sheet, name: str) -> Values | None:
    """Complete a predictor's entry and return its values, or set the column aside."""
    stated, (values, cells) = sheet.columns[name], sheet.numbers(name)
    if np.isnan(values).all() and (cells is None or not cells["problem"].any()):
        sheet.set_aside(name, "They hold no values")
        return None
    kind = stated.type or _type(sheet, name, values, cells)
    if kind == "number" and not stated.role:
        propose_missing_code(sheet, name, values)
    if kind == "category" and not stated.levels and not _propose_levels(sheet, name):
        sheet.set_aside(name, "Hardly a value occurs twice, or over 100 do")
        return None
    if kind == "number" and (cells is not None or name[-1] in ")]"):
        propose_unit(sheet, name)
    sheet.set(
        name,
        role="predictor",
        type=kind,
        block=stated.block or DEFAULT_BLOCK,
        reason=stated.reason or f"Its cells read as the type {kind}",
    )
    values = read_values(sheet, name)
    if stated.levels and ((strays := sheet.frame[name][values < 0]).duplicated().any()):
        rows = sheet.frame[name].isin(strays[strays.duplicated()])
        refuse(
            sheet,
            name,
            np.where(rows, f"is none of the levels {listing(stated.levels)}", ""),
            "levels or recode in --columns",
        )
    if kind == "number" and len(distinct := np.unique(values[~np.isnan(values)])):
        low, high = (float(f"{end:.6g}") for end in round_outwards(distinct[0], distinct[-1]))
        sheet.set(name, range=(low, high), fraction=bool(np.abs(distinct).max() <= FRACTION))
        if not stated.role:
            _question_numbers(sheet, name, values, distinct)
    return values


def _type(sheet: Sheet, name: str, values: Values, cells: pd.DataFrame | None) -> str:
    if isinstance(sheet.frame[name].dtype, pd.CategoricalDtype) and not all_answers(sheet.cells(name)):
        return "category"
    if cells is None and not np.isin(values[~np.isnan(values)], (0, 1)).all():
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
    grades = (
        few and not (numbers["value"] % 1).any() and (len(words) or len(units) > 1 or units & set("abcd"))
    )
    if (
        grades
        or (few and numbers["bound"].any())
        or (len(words) >= len(numbers) and words.nunique() >= distinct > 0)
    ):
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
        written = (
            re.search(
                re.escape(unit), f"{name} {sheet.frame[name][cells['unit'] == unit].iloc[0]}", re.IGNORECASE
            )
            if len(unit) > 1
            else None
        )
        unit = written[0] if written else unit.replace("l", "L")
    title = headed[1] if headed and variable.title == name else variable.title
    sheet.set(name, unit=variable.unit or unit, title=title)


def propose_missing_code(sheet: Sheet, name: str, values: Values) -> None:
    """A number such as 999 that stands far from all the others means no value."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 3 or sheet.columns[name].type in ("classes", "ordinal", "continuous", "survival"):
        return
    for code, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        if (
            code in _MISSING_CODES and np.abs(rest - code).min() > np.ptp(rest) * (1 if code > 0 else 0.5)
        ) or (code in _MISSING_CODES[:4] and rest[0] >= 0):
            sheet.set(name, missing=(*sheet.columns[name].missing, f"{code:g}"))
            sheet.remark("Read as missing, since they stand far from the other values", f"{code:g} in {name}")


def _question_numbers(sheet: Sheet, name: str, values: Values, distinct: Values) -> None:
    """Name the numbers that may be no measurements, and stop at a column that seems to mix two units."""
    if 3 <= len(distinct) <= 7 and distinct[0] in (0, 1) and not np.any(distinct % 1):
        sheet.remark("Used as numbers; if they are codes without an order, use --categorical", name)
    if len(distinct) <= _FEW or distinct[0] < -1:
        return
    if distinct[0] in (0, -1) and distinct[1] - distinct[0] > 0.7 * np.ptp(
        np.quantile(distinct, [0.25, 0.75])
    ):
        sheet.remark(
            'These stand apart from their column; if they mean "no value", use --missing',
            f"{name}={distinct[0]:g}",
        )
    if distinct[0] < 0:
        return
    logs = np.log(positive := distinct[distinct > 0])
    gap = np.diff(logs).argmax()
    spread = max(np.ptp(logs[: gap + 1]), np.ptp(logs[gap + 1 :]), np.log(25))
    if len(sheet.columns) <= 200 and logs[gap + 1] - logs[gap] > spread and name not in sheet.questions:
        small = (values > 0) & (values <= positive[gap])
        odd = small if 2 * small.sum() < (values > 0).sum() else values > positive[gap]
        problem = (
            f"seems to be in another unit than {np.median(values[~odd & (values > 0)]):g}, or to hold a "
            f"thousands separator"
        )
        refuse(sheet, name, np.where(odd, problem, ""), "--keep if it is right")
        sheet.set(name, role="")
