"""Spirometry beside the Global Lung Function Initiative's reference equations."""

import logging
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lungfeat.errors import TableError
from lungfeat.options.spirometry import SpirometryOptions
from lungfeat.tables.categories import TRUTH, level_key, synonyms
from lungfeat.tables.names import find_column, fold, listing, name_key, optional_column
from lungfeat.tables.numbers import MISSING, decimal_mark, read_numbers

logger = logging.getLogger(__name__)

GROUPS = ("caucasian", "african_american", "northeast_asian", "southeast_asian", "other")  # GLI's 1 to 5
FIXED_RATIO = 0.7
GOLD_LIMITS_PCT = (80, 50, 30)


@dataclass(frozen=True)
class Quantity:
    heading: str  # a pattern for its letters and digits
    limits: tuple[float, float]
    units: dict[str, float]  # each one's size in the first


_VOLUME = {"L": 1, "mL": 0.001}
QUANTITIES = {
    "age": Quantity("(age|年龄)(y|yrs?|years?|岁)?", (3, 95), {"years": 1}),
    "height": Quantity("(height|ht|身高)(c?m)?", (80, 230), {"cm": 1, "m": 100}),
    "fev1": Quantity("(pft|pre|post)?fev1(pre|post)?(m?l)?", (0.15, 8), _VOLUME),
    "fvc": Quantity("(pft|pre|post)?fvc(pre|post)?(m?l)?", (0.2, 10), _VOLUME),
}
_SEX = "sex|gender|male|female|性别"


def reference_values(table: pd.DataFrame, options: SpirometryOptions) -> pd.DataFrame:
    """For each row: per cent of predicted, z-scores, lower limits of normal and the GOLD grade."""
    people = pd.DataFrame({name: _measurements(table, name, getattr(options, name)) for name in QUANTITIES})
    people["sex"] = _is_male(table, options)
    if options.ethnicity:
        people["ethnicity"] = _groups(table, options.ethnicity)
    if (swapped := people["fev1"] > people["fvc"]).mean() > 0.5:
        raise TableError("FEV1 is above FVC in most rows. Check which columns --fev1 and --fvc name.")
    _set_aside(people, swapped, ["fev1", "fvc"], "FEV1 is above FVC")
    people["fev1_fvc"] = (people["fev1"] / people["fvc"]).round(10)  # 2.1 / 3 is not under 0.7
    found = pd.concat([_against_reference(people, name) for name in ("fev1", "fvc", "fev1_fvc")], axis=1)
    ratio, percent = people["fev1_fvc"], found["fev1_pct_pred"]
    grade = 1 + sum(percent < limit for limit in GOLD_LIMITS_PCT)
    findings = {
        "gold_grade": (ratio < FIXED_RATIO) * grade,
        "prism": (ratio >= FIXED_RATIO) & (percent < GOLD_LIMITS_PCT[0]),
        "obstruction_lln": ratio < found["fev1_fvc_lln"],
    }
    known = ratio.notna() & percent.notna()
    return found.round(4).assign(
        fev1_fvc_ratio=ratio.round(4),
        **{name: each.astype("Int64").where(known) for name, each in findings.items()},
    )


def _against_reference(people: pd.DataFrame, name: str) -> pd.DataFrame:
    import pyspiro

    by_group = "ethnicity" in people
    equations = pyspiro.GLI_2012() if by_group else pyspiro.BOWERMAN_2022()
    found = equations.compute(
        people.dropna(subset=["age", "height", "sex", name, *(["ethnicity"] if by_group else [])]),
        equations.Parameters[name.replace("_", "").upper()],
        value_col=name,
        ethnicity_col="ethnicity" if by_group else None,
        metrics=("percent", "zscore", "lln"),
    )
    columns = [f"{name}_{kind}" for kind in ("pct_pred", "z", "lln")]
    return found.astype("Float64").astype(float).set_axis(columns, axis=1).reindex(people.index)


def _column(table: pd.DataFrame, option: str, given: str | None, heading: str) -> str:
    if given:
        return find_column(table, given)
    found = [name for name in table if re.fullmatch(heading, re.sub(r"[^\w%/]|_", "", fold(name)))]
    if len(found) != 1:
        cause = f"could be any of {listing(found)}" if found else f"is none of {listing(table.columns, 15)}"
        raise TableError(f"The column of {option} {cause}. Name it with --{option}.")
    return found[0]


def _measurements(table: pd.DataFrame, name: str, given: str | None) -> pd.Series:
    """In the quantity's first unit. The column's unit is the one in which its median is possible."""
    quantity = QUANTITIES[name]
    column, (low, high) = _column(table, name, given, quantity.heading), quantity.limits
    values, cells = read_numbers(table[column], decimal_mark(table))
    if cells is not None and (unread := (cells["problem"] != "") | (cells["bound"] != "")).any():
        raise TableError(
            f"{column} holds no plain number in row {listing(table.index[unread])}. Correct or empty it."
        )
    values = pd.Series(values, table.index)
    median = values[values > 0].median()
    scale = next((size for size in quantity.units.values() if low <= median * size <= high), None)
    if scale is None:
        raise TableError(
            f"{column} is typically {median:g}, which is no {name} in {' or '.join(quantity.units)}. "
            f"Convert it, or name another column with --{name}."
        )
    values = values * scale
    reason = f"{column} is outside {low:g} to {high:g} {next(iter(quantity.units))}"
    _set_aside(frame := values.to_frame(name), (values < low) | (values > high), [name], reason)
    return frame[name]


def _set_aside(people: pd.DataFrame, rows: pd.Series, columns: list[str], reason: str) -> None:
    if rows.any():
        logger.warning(
            "%s in row %s, so what depends on that is left empty.", reason, listing(people.index[rows])
        )
        people.loc[rows, columns] = np.nan


def _keys(column: pd.Series) -> pd.Series:
    keys = column.map(level_key, na_action="ignore")
    return keys[keys.notna() & ~keys.isin(MISSING)]


def _is_male(table: pd.DataFrame, options: SpirometryOptions) -> pd.Series:
    """Numbers are never guessed at: 1 is a man in some tables and a woman in others."""
    column = _column(table, "sex", options.sex, _SEX)
    keys = _keys(table[column])
    keys = keys.replace(synonyms(set(keys)))
    levels = set(keys)
    if options.male is not None:
        male = level_key(options.male)
        male = male if male in levels else synonyms({male}).get(male, male)
    elif levels <= set(map(str, TRUTH.values())):
        male = {"male": "1", "female": "0"}.get(name_key(column), "")
    else:
        male = "male" if levels <= {"male", "female"} else ""
    if not male or len(levels - {male}) > 1:
        raise TableError(
            f"{column} holds {listing(sorted(levels))}. It needs two values at most, and --male to say which is men's."
        )
    return (keys == male).astype(float).reindex(table.index)


def _groups(table: pd.DataFrame, given: str) -> pd.Series:
    codes = {name_key(group): code for code, group in enumerate(GROUPS, 1)}
    column = optional_column(table, given)
    names = _keys(table[column]) if column else pd.Series(given, table.index)
    found = names.map(lambda name: codes.get(name_key(name.replace("-", ""))))
    if found.isna().any():
        raise TableError(
            f"--ethnicity gives {listing(names[found.isna()].unique())}, but GLI-2012's groups are {listing(GROUPS)}. "
            "Give one of them, or a column that holds them."
        )
    return found.reindex(table.index)
