"""A column's values, read as its entry in the dictionary says. A cell keeps its meaning, or is a fault."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lungfeat.tables.categories import TRUTH, level_key, locate, read_categories
from lungfeat.tables.names import fold, listing
from lungfeat.tables.numbers import Values
from lungfeat.tables.sheet import TRUSTED, Sheet
from lungfeat.tables.variables import OTHER, Variable

UNKNOWN_SITE = "(not stated)"
FRACTION = 2  # a percentage that is written as a fraction stays below this
MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999, 99999)
OFF_SCALE = "seems to be in another unit than the training values"
TICKS = dict.fromkeys(("x", "✓", "✔", "√", "+"), 1) | TRUTH


def read_values(sheet: Sheet, name: str) -> Values:
    """Numbers or, of categories, positions among the levels, with -1 for another. NaN where missing."""
    variable = sheet.columns[name]
    if variable.levels is None and variable.type not in ("yes/no", "tick"):
        values, cells = sheet.numbers(name)
        if cells is None or variable.type or not all_answers(sheet.cells(name)):
            return _measurements(sheet, name, values, cells)
    codes, levels = read_categories(sheet.cells(name))
    if variable.levels is not None:
        found = locate(levels, variable.levels)
        other = variable.levels.index(OTHER) if OTHER in variable.levels else -1
        return np.append(np.where(found < 0, other, found), np.nan)[codes]
    words = TICKS | {level_key(shown): answer for answer, shown in enumerate(variable.level_names)}
    answers = np.array([words.get(level_key(level), np.nan) for level in levels])
    values = np.append(answers, np.nan)[codes]
    refuse(sheet, name, np.where(np.isnan(values) & (codes >= 0), "is neither yes nor no", ""))
    return np.where(sheet.frame[name].isna(), 0, values) if variable.type == "tick" else values


def all_answers(column: pd.Series) -> bool:
    return all(level_key(level) in TRUTH for level in read_categories(column)[1])


def _measurements(sheet: Sheet, name: str, values: Values, cells: pd.DataFrame | None) -> Values:
    variable = sheet.columns[name]
    if cells is None or not (marked := (cells["unit"] != "").to_numpy()).any():
        if variable.unit == "%" and variable.range and not variable.fraction and _all_fractions(values):
            sheet.remark("Fractions are read as percentages, as in training", name)
            return values * 100
        if cells is None:
            return values
    unit = fold(variable.unit) or next(iter(cells["unit"][marked].mode()), "")
    if variable.fraction and variable.unit != "%":
        values = np.where(cells["unit"] == "%", values / 100, values)
    problems = cells["problem"].mask(marked & (cells["unit"] != unit), f"is not in {variable.unit or unit}")
    if variable.role == "predictor":
        problems = problems.mask(_loose_bounds(values, cells["bound"], variable.range), "says too little")
    refuse(sheet, name, problems)
    for at in np.flatnonzero((marked | (cells["bound"] != "")) & (problems == ""))[:1]:
        sheet.remark("Read as plain numbers", f"{sheet.frame[name].iloc[at]!r} as {values[at]:g} in {name}")
    return values


def _all_fractions(values: Values) -> bool:
    return bool(np.all(np.nan_to_num(np.abs(values)) <= FRACTION) and np.any(values % 1 > 0))


def _loose_bounds(values: Values, bounds: pd.Series, span: tuple[float, float] | None) -> NDArray[np.bool_]:
    """`<0.5` may stand for 0.5 at the end of a column's values, as a limit of detection does."""
    plain = np.linspace(*span) if span else np.sort(values[(bounds == "") & ~np.isnan(values)])
    below, above = np.searchsorted(plain, values), len(plain) - np.searchsorted(plain, values, "right")
    return np.select([bounds.str.startswith("<"), bounds != ""], [below, above]) > len(plain) / 4


def refuse(sheet: Sheet, name: str, problems: ArrayLike, remedy: str = "") -> None:
    """Note what is wrong with some of a column's cells; `problems` is "" for the others."""
    wrong = pd.Series(np.asarray(problems), sheet.frame.index, dtype=object).loc[lambda each: each != ""]
    if wrong.empty:
        return
    cells = sheet.frame[name][wrong.index].astype(object).map(lambda cell: f"'{str(cell)[:30]}'")
    faults = f"{name}: " + cells.astype(object) + " " + wrong
    sheet.faults[name] = sheet.faults.get(name, faults).combine_first(faults)
    first, *others = cells.drop_duplicates()
    also = f" (nor can {listing(others, 4)} be used)" if others else ""
    remedy = remedy or f'--recode "{name}=OLD=NEW", --missing "{name}=VALUE", --categorical or --drop'
    sheet.questions[name] = (
        f"{name}, row {wrong.index[0]}: {first} {wrong.iloc[0]}{also}. Correct the table, or use {remedy}."
    )


def site_names(sheet: Sheet) -> NDArray[np.object_] | None:
    if (name := sheet.one("site")) is None:
        return None
    codes, levels = read_categories(sheet.cells(name))
    return np.array([*levels, UNKNOWN_SITE], dtype=object)[codes]


def training_range(values: Values) -> tuple[float, float] | None:
    if np.isnan(values).all():
        return None
    low, high = round_outwards(np.nanmin(values), np.nanmax(values))
    return float(f"{low:.12g}"), float(f"{high:.12g}")


def refuse_off_scale(sheet: Sheet, name: str, values: Values, known: Variable, slack: float = 1) -> None:
    """Values far outside a model's training range are faults, like unreadable cells."""
    if known.range is None or sheet.columns[name].reason == TRUSTED:
        return
    far = off_scale(values, *known.range, slack)
    if known.role == "time" and np.fmax.reduce(values) < known.range[1] / 10:  # months for days
        far = ~np.isnan(values)
    if far.any():
        problem = f"{OFF_SCALE}, {known.range[0]:g} to {known.range[1]:g} {known.unit}".rstrip()
        refuse(
            sheet,
            name,
            np.where(far, problem, ""),
            f'--missing for a code, or --keep "{name}" if it is right',
        )


def round_outwards(low: Values | np.float64, high: Values | np.float64) -> tuple[Values, Values]:
    """Round numbers strictly beyond each range, so that they are no patient's own. Zero stays a limit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        step = 5 * 10 ** np.floor(np.log10(np.where(high > low, high - low, np.abs(high) + 1) / 20))
        fine = np.where(low > 0, np.minimum(step, 10 ** np.floor(np.log10(low / 2))), step)
        below, above = np.ceil(low / fine - 1 - 1e-9) * fine, np.floor(high / step + 1 + 1e-9) * step
    return np.where(low == 0, 0, below), above


def off_scale(values: Values, low: float, high: float, slack: float = 1) -> NDArray[np.bool_]:
    """Which values lie too far from a training range to be in its unit. All do, if their median does."""
    if 0 < high / 30 <= low:
        factor = max(2, high / low, slack)
        far = (values > high * factor) | ((values < low / factor) & (values != 0))
    else:
        far = np.maximum(values - high, low - values) > 30 * slack * (high - low)
    far |= np.isin(values, MISSING_CODES) & ((values > 2 * high - low) | (values < min(0, low) - 1))
    known = values[~np.isnan(values)]
    if len(np.unique(known)) >= 5 and (
        np.median(known) > 2 * abs(high) + abs(low) or 0 < np.median(known) < low / 2
    ):
        return ~np.isnan(values)
    return far
