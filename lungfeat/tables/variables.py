"""A table's columns as numbers or categories, read the same way in training and in prediction."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.tables import personal
from lungfeat.tables.categories import TRUTH, level_key, locate, read_categories
from lungfeat.tables.names import listing
from lungfeat.tables.numbers import Numbers, read_numbers
from lungfeat.tables.reader import as_text

MAX_LEVELS = 100
OTHER = "(other)"
_TICKS = dict.fromkeys(("x", "✓", "✔", "√", "+", *(word for word, answer in TRUTH.items() if answer)), 1)
_FEW = 10  # distinct numbers, up to which numbers among words are grades, such as 1, 2, 3a
_FRACTION = 2  # a percentage that is written as a fraction stays below this

Values = NDArray[
    np.float64
]  # numbers; of categories, the level's position, or -1 for another; NaN if missing


@dataclass(frozen=True)
class Variable:
    """A predictor column of the user's table."""

    name: str
    block: str = ""
    levels: tuple[str, ...] | None = None  # None for numbers
    missing: tuple[str, ...] = ()  # codes that mean "no value"
    unit: str = ""  # if the cells spelled it out
    fraction: bool = False  # no value was above 2, so 65% means 0.65
    ticked: bool = False  # every filled cell was a tick, so an empty one means no
    title: str = ""
    level_names: tuple[str, ...] = ()  # what to show for each level, or for 0 and 1
    range: tuple[float, float] | None = None  # of the training rows, rounded outwards

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name)
        object.__setattr__(self, "level_names", self.level_names or self.levels or ())

    @property
    def caption(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def features(self) -> list[str]:
        """Its columns of X: itself, or an indicator for each level. Two levels need one."""
        if self.levels is None:
            return [self.name]
        return [
            f"{self.name}={level}" for level in (self.levels[1:] if len(self.levels) == 2 else self.levels)
        ]

    def encode(self, values: Values) -> NDArray[np.float64]:
        """Shape (features, rows)."""
        if self.levels is None:
            return values[None]
        if len(self.levels) == 2:
            return np.where(values < 0, np.nan, values)[None]
        return np.where(np.isnan(values), np.nan, values == np.arange(len(self.levels))[:, None])

    def show(self, values: Values) -> NDArray[np.generic]:
        """The numbers, or the levels as text."""
        if self.levels is None:
            return values
        return np.array([*self.levels, None, OTHER], dtype=object)[np.nan_to_num(values, nan=-2).astype(int)]


@dataclass
class Reading:
    """How one table's cells are read, and what the user should be told about them."""

    mark: str | None
    missing: dict[str, tuple[str, ...]] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=dict)  # a sentence's opening, and its items

    def codes(self, column: pd.Series) -> tuple[str, ...]:
        return self.missing.get(str(column.name), ())

    def remark(self, opening: str, item: str) -> None:
        self.remarks.setdefault(opening, []).append(item)

    def sentences(self) -> list[str]:
        return [f"{opening}: {listing(items, 12)}." for opening, items in self.remarks.items()]


def infer_variable(
    column: pd.Series, reading: Reading, *, categorical: bool, keep: bool
) -> tuple[Variable, Values] | str:
    """The column as a predictor, or else what it holds that makes it none."""
    name = str(column.name)
    numbers = _numbers(column, reading)
    present = numbers.values[~np.isnan(numbers.values)]
    words = bool(numbers.unreadable or numbers.units is not None)
    if not (len(present) or words or numbers.ambiguous):
        return "no values"
    if (words or np.all(present == 1)) and _only_ticks(column):
        reading.remark("Read as ticks, where an empty cell means no", name)
        return Variable(name, ticked=True), column.notna().to_numpy(np.float64)
    if words and personal.holds_dates(name, column):
        return "dates"
    if not (keep or categorical) and (kind := _identifying(column, present, words)):
        return kind
    if categorical or isinstance(column.dtype, pd.CategoricalDtype) or _is_text(numbers, present):
        if not categorical and len(present) >= numbers.unread_cells > 0 and not _answers(column, reading):
            reading.remark("Read as categories, since they mix a few numbers with words", name)
        return _category(column, reading, forced=categorical or keep)
    values = _checked(numbers, column, reading, like_fraction=None)
    unit = next(filter(None, numbers.units), "") if numbers.units is not None else ""
    fraction = bool(np.nanmax(np.abs(values)) <= _FRACTION)
    return Variable(name, missing=reading.codes(column), unit=unit, fraction=fraction), values


def _only_ticks(column: pd.Series) -> bool:
    """Imputing would turn a column of `x` and empty cells into a constant."""
    return column.isna().mean() >= 0.1 and all(level_key(cell) in _TICKS for cell in column.dropna().unique())


def _identifying(column: pd.Series, present: Values, words: bool) -> str | None:
    name = str(column.name)
    if words:
        return "IDs" if personal.has_id_heading(name) else None
    if not len(present):
        return None
    return personal.numbered_kind(name, present)


def _is_text(numbers: Numbers, present: Values) -> bool:
    """Whether a column holds categories, as against numbers with some slips among them."""
    if numbers.ambiguous:
        return False
    distinct = np.unique(present) if numbers.unreadable or numbers.units is not None else present
    grades = len(distinct) <= _FEW and bool(np.all(distinct == np.round(distinct)))
    if numbers.unreadable:
        measured = not grades and (
            len(distinct) > len(numbers.unreadable) or len(present) > numbers.unread_cells
        )
        return not measured
    units = set() if numbers.units is None else set(numbers.units) - {""}
    return grades and (len(units) > 1 or bool(units & set("abcd")))


def _answers(column: pd.Series, reading: Reading) -> bool:
    return all(level_key(level) in TRUTH for level in read_categories(column, reading.codes(column))[1])


def _category(column: pd.Series, reading: Reading, *, forced: bool) -> tuple[Variable, Values] | str:
    name, missing = str(column.name), reading.codes(column)
    codes, levels = read_categories(column, missing)
    if not levels:
        return "no values"
    if all(level_key(level) in TRUTH for level in levels):
        answers = np.array([*(TRUTH[level_key(level)] for level in levels), np.nan])
        return Variable(name, missing=missing), answers[codes]
    counts = np.bincount(codes[codes >= 0])
    # A value that one row alone has teaches nothing, and may be somebody's name.
    common = np.flatnonzero(counts > (0 if forced else 1))
    crowded = len(levels) > max(4, counts.sum() / 2) or len(levels) > max(_FEW, counts.sum() / 6)
    if not len(common) or len(common) > MAX_LEVELS or (not forced and (crowded or _like_names(levels))):
        return "IDs or free text"
    if len(common) < len(levels):
        reading.remark("Categories that occur in one row only are pooled", name)
    positions = np.append(np.full(len(levels), -1.0), np.nan)
    positions[common] = np.arange(len(common))
    return Variable(name, levels=tuple(levels[i] for i in common), missing=missing), positions[codes]


def _like_names(levels: list[str]) -> bool:
    """`Doe^Jane`, as DICOM writes a person, or `Doe, Jane`."""
    return all(re.fullmatch(r"[^\W\d]+\^.*|[A-Z][^\W\d]+, [A-Z][^\W\d]+", level) for level in levels)


def read_variable(variable: Variable, column: pd.Series, reading: Reading) -> Values:
    """A new table's column, read as the training table's was."""
    reading.missing[str(column.name)] = variable.missing
    if variable.ticked:
        answers = column.astype(object).map(
            lambda cell: _TICKS.get(key := level_key(cell), TRUTH.get(key, cell))
        )
        column = as_text(answers.where(column.notna(), 0))
    if variable.levels is not None:
        codes, levels = read_categories(column, variable.missing)
        return np.append(locate(levels, variable.levels), np.nan)[codes]
    numbers = _numbers(column, reading)
    if numbers.unreadable and _answers(column, reading):
        codes, levels = read_categories(column, variable.missing)
        return np.array([*(TRUTH[level_key(level)] for level in levels), np.nan])[codes]
    values = _checked(numbers, column, reading, like_fraction=variable.fraction, unit=variable.unit)
    if variable.unit == "%" and not variable.fraction and numbers.units is None and _all_fractions(values):
        reading.remark("Fractions are read as percentages, as in training", variable.name)
        return values * 100
    return values


def _all_fractions(values: Values) -> bool:
    return bool(np.all(np.nan_to_num(np.abs(values)) <= _FRACTION) and np.any(values % 1 > 0))


def read_strictly(column: pd.Series, reading: Reading, *, like_fraction: bool | None = None) -> Values:
    """A column that must hold numbers."""
    return _checked(_numbers(column, reading), column, reading, like_fraction=like_fraction)


def _numbers(column: pd.Series, reading: Reading) -> Numbers:
    if codes := reading.codes(column):
        positions, levels = read_categories(column)
        column = column.mask(np.append(locate(levels, codes) >= 0, False)[positions])
    return read_numbers(column, reading.mark)


def _checked(
    numbers: Numbers, column: pd.Series, reading: Reading, *, like_fraction: bool | None, unit: str = ""
) -> Values:
    """The values, once every cell is accounted for."""
    name = column.name
    for text, at in numbers.ambiguous.items():
        raise TableError(
            f"{name}, row {column.index[at]}: {text!r} may hold a decimal comma or a thousands separator, "
            "and no other cell tells which. Write it with a decimal point and no separator, "
            "or save the table as .xlsx."
        )
    if numbers.unreadable:
        cells = [f"{text[:30]!r} (row {column.index[at]})" for text, at in numbers.unreadable.items()]
        raise TableError(
            f"{name} should hold numbers, but has {listing(cells, 4)}. Correct or empty those cells, "
            f'or use --missing "{name}=VALUE", --categorical or --drop.'
        )
    if numbers.missing:
        reading.remark("Read as missing", f"{' '.join(map(repr, numbers.missing))} in {name}")
    for text, value in list(numbers.altered.items())[:2]:
        reading.remark("Read as plain numbers", f"{text!r} as {value:g} in {name}")
    if numbers.units is None:
        return numbers.values
    return _without_units(numbers.values, numbers.units, str(name), reading, like_fraction, unit)


def _without_units(
    values: Values,
    units: NDArray[np.object_],
    name: str,
    reading: Reading,
    like_fraction: bool | None,
    unit: str,
) -> Values:
    if len(found := {*units, unit} - {""}) > 1:
        raise TableError(
            f"{name} mixes the units {listing(sorted(found))}. Convert it to one, and write plain numbers."
        )
    marked = units != ""
    if like_fraction is None:
        bare = np.abs(values[~marked & ~np.isnan(values)])
        like_fraction = bool(
            bare.any() and bare.max() <= _FRACTION and np.abs(values[marked]).max() > _FRACTION
        )
    scale = 100 if found == {"%"} and like_fraction and unit != "%" else 1
    example = values[marked][0]
    reading.remark(
        "Read as plain numbers", f"'{example:g}{units[marked][0]}' as {example / scale:g} in {name}"
    )
    return np.where(marked, values / scale, values)
