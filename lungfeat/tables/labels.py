"""From a label column to an outcome: classes, grades, a measurement, or an event with its time."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables.categories import TRUTH, level_key, locate, read_categories
from lungfeat.tables.cells import FRACTION, read_values, refuse
from lungfeat.tables.headings import says
from lungfeat.tables.names import listing
from lungfeat.tables.numbers import Values
from lungfeat.tables.predictors import propose_missing_code, propose_unit
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.variables import Variable

MAX_CLASSES = 20
_SIDES = dict.fromkeys(("below", "low", "0", "no"), 0) | dict.fromkeys(("above", "high", "1", "yes"), 1)
_GRADES = ("none", "normal", "low", "mild", "medium", "moderate", "high", "severe", "very severe")


def state_label(sheet: Sheet, name: str, options: DataOptions, *, training: bool) -> None:
    """Put --merge and --label-cut into the label's entry."""
    for merge in options.merge:
        labels = read_categories(sheet.cells(name))[1]
        pairs = [(merge[:at], merge[at + 1 :].strip()) for at, char in enumerate(merge[:-1]) if char == "="]
        if found := [pair for pair in pairs if locate(pair[:1], labels)[0] >= 0][:1]:  # labels may hold = too
            sheet.set(name, recode=(*sheet.columns[name].recode, *found))
        elif training:
            raise TableError(f"--merge {merge!r} names no label as OLD=NEW. {name} holds {listing(labels)}.")
    if training and not sheet.columns[name].type:
        propose_missing_code(sheet, name, sheet.numbers(name)[0])
    if training and options.label_cut is not None:
        sheet.set(name, levels=_cut_levels(options), level_names=(), type="")


def adopt_label(sheet: Sheet, name: str, known: Variable, options: DataOptions, *, published: bool) -> None:
    """Read a new table's label as a model's was. Two classes of other names go by --positive or --label-cut."""
    own = sheet.columns[name]
    sheet.columns[name] = replace(known, name=name, missing=own.missing, recode=own.recode, reason=own.reason)
    state_label(sheet, name, options, training=False)
    levels = list(_cut_levels(options)) or read_categories(sheet.cells(name))[1]
    stated = options.label_cut is not None or published or locate([options.positive], levels)[0] >= 0
    if stated and len(levels) == len(known.levels or ()) == 2 and min(locate(levels, known.levels or ())) < 0:
        sheet.set(name, levels=_cut_levels(options) or None, level_names=())
        sheet.set(name, levels=tuple(levels if _positive(sheet, name, levels, options) else levels[::-1]))


def _cut_levels(options: DataOptions) -> tuple[str, ...]:
    return () if options.label_cut is None else (f"<{options.label_cut:.12g}", f">={options.label_cut:.12g}")


def cut_of(levels: tuple[str, ...] | None) -> float | None:
    """The number at which two levels such as `<2` and `>=2` meet."""
    found = re.fullmatch(r"<([-+\d.e]+) >=\1", " ".join(sorted(levels or ())))
    return float(found[1]) if found else None


def propose_outcome(sheet: Sheet, name: str, options: DataOptions) -> None:
    """Settle the kind of outcome, and the order of its classes. Of two, the second is positive."""
    variable, (values, _) = sheet.columns[name], sheet.numbers(name)
    kind = options.outcome or ("survival" if options.time else variable.type.replace("category", "classes"))
    distinct = np.unique(values[~np.isnan(values)])
    measured = variable.levels is None and len(distinct) > (
        MAX_CLASSES / 2 if np.any(distinct % 1) else MAX_CLASSES
    )
    kind = kind or ("survival" if sheet.one("time") else "continuous" if measured else "classes")
    if (kind == "survival" and not sheet.one("time")) or (options.time and kind != "survival"):
        raise TableError(
            "Survival takes the event as --label and its time as --time, and no other --outcome."
        )
    if kind == "continuous":
        if options.positive is not None or options.label_cut is not None:
            raise TableError(
                f"{name} is read as a measurement, which has no classes. Two need --label-cut alone."
            )
        sheet.set(name, type=kind, levels=None, level_names=())
        propose_unit(sheet, name)
        return
    levels = list(variable.levels or _found_levels(sheet, name, kind))
    if len(levels) != 2 and (options.positive is not None or kind == "survival"):
        raise TableError(
            f"{'--time' if kind == 'survival' else '--positive'} needs two classes, but {name} has {listing(levels)}. "
            "Make two with --merge OLD=NEW or --label-cut."
        )
    if kind == "survival" and says(name, "no event") and options.positive is None and not variable.levels:
        sheet.questions[name] = (
            f"{name} holds {listing(levels)}. Say which means the event with --positive VALUE."
        )
    elif len(levels) == 2 and _positive(sheet, name, levels, options) == 0:
        levels.reverse()
    names = dict(zip(variable.levels or (), variable.level_names, strict=False))
    sheet.set(
        name, type=kind, levels=tuple(levels), level_names=tuple(names.get(each, each) for each in levels)
    )


def _found_levels(sheet: Sheet, name: str, kind: str) -> list[str]:
    levels = read_categories(sheet.cells(name))[1]
    if len(levels) > MAX_CLASSES:
        raise TableError(
            f"{name} has {len(levels):,} different values, and a label may have {MAX_CLASSES} classes. "
            f"Use --merge or --label-cut."
        )
    if kind == "ordinal" and all(level_key(level) in _GRADES for level in levels):
        return sorted(levels, key=lambda level: _GRADES.index(level_key(level)))
    numbered = all(re.search(r"\d|\b(I+|IV)[A-Ca-c]?$|^[A-E]$", level) for level in levels)
    if kind == "ordinal" and len(levels) > 2 and not numbered:
        sheet.questions[name] = (
            f"The order of {listing(levels)} in {name} is not known. "
            f"List them under levels in --columns, from low to high."
        )
    return levels


def _positive(sheet: Sheet, name: str, levels: list[str], options: DataOptions) -> int:
    answers, cut = [TRUTH.get(level_key(level)) for level in levels], cut_of(tuple(levels)) is not None
    if options.positive is not None:
        if (position := locate([options.positive], levels)[0]) >= 0:
            return int(position)
        if cut and (side := _SIDES.get(level_key(options.positive))) is not None:
            return levels.index(sorted(levels)[side])
        allowed = "'below' or 'above'" if cut else f"{levels[0]!r} or {levels[1]!r}"
        raise TableError(f"--positive {options.positive!r} is no class of {name}. Give {allowed}.")
    if sheet.columns[name].levels or set(answers) == {0, 1}:
        return 1 if sheet.columns[name].levels else answers.index(1)
    sheet.questions[name] = (
        f"{name} holds {levels[0]!r} and {levels[1]!r}. Say which means the disease or the event "
        "with --positive VALUE."
    )
    return 1


def read_outcome(sheet: Sheet, name: str) -> Values:
    """The measurements, or each row's position among the label's levels; NaN for a cell at fault."""
    levels = sheet.columns[name].levels
    if levels is None:
        return read_values(sheet, name)
    if (cut := cut_of(levels)) is None:
        codes = read_values(sheet, name)
        problems = np.where(codes < 0, f"is none of the classes {listing(levels)}", "")
        refuse(sheet, name, problems, "--merge or --exclude")
        return np.where(codes < 0, np.nan, codes)
    values, cells = sheet.numbers(name)
    if cells is not None:
        values = np.where((cells["unit"] == "%") & (abs(cut) <= FRACTION), values / 100, values)
        bound = cells["bound"].to_numpy()
        values = np.where(bound == "<", np.nextafter(values, -np.inf), values)
        unclear = np.where(values >= cut, np.isin(bound, ("<", "<=")), np.isin(bound, (">", ">=")))
        problems = cells["problem"].mask(unclear, f"may lie on either side of {cut:g}")
        mixed = (cells["unit"] != "") & (cells["unit"] != cells["unit"].max())
        refuse(sheet, name, problems.mask(mixed, "is in another unit than others"), "--merge or --missing")
    return np.where(np.isnan(values), np.nan, (values >= cut) == levels[1].startswith(">"))


def check_classes(y: Values, name: str, levels: tuple[str, ...]) -> None:
    counts = pd.Series(np.bincount(y[~np.isnan(y)].astype(int), minlength=len(levels)), levels)
    if (counts > 0).sum() == 1:
        raise TableError(
            f"All {counts.sum()} usable rows have {name} {counts.idxmax()}: one class only. A model needs two. "
            "If an empty cell means the other class, fill it in."
        )
    if counts.min() < 2:
        raise TableError(
            f"In {name}, {'one row alone' if counts.min() else 'no row'} has the class {counts.idxmin()!r}, too "
            f"few to learn from. Correct it, or use --merge, --exclude, --label-cut or --outcome continuous."
        )


def read_time(sheet: Sheet, name: str) -> Values:
    """The time to each row's event, or to the end of its follow-up."""
    time = read_values(sheet, name)
    if name not in sheet.faults:
        problems = np.select([np.isnan(time), time < 0], ["is a missing time", "is a negative time"], "")
        refuse(sheet, name, problems, "--exclude to leave those patients out")
    if name not in sheet.faults and time.min() >= 36_526 and time.max() <= 51_136:
        sheet.questions[name] = f"{name} seems to hold dates, as a sheet counts them. Give --time a duration."
    return time
