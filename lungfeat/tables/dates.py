"""Dates as people type them."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.tables.names import fold
from lungfeat.tables.numbers import MISSING
from lungfeat.tables.sources import cell_text

_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
is_date = re.compile(
    r"((19|20)\d\d ?[-/.年] ?\d\d? ?([-/.月] ?\d\d?日?|月)|(19|20)\d\d[-/](0\d|1[0-2])"
    r"|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})"
    rf"|(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH}[- ,]*(\d\d?(st|nd|rd|th)?,? )?(\d\d|\d{{4}}))([ t,].*)?"
).fullmatch
_YEAR_LAST = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b.*"


def read_dates(column: pd.Series) -> NDArray[np.datetime64]:
    """Each cell's day, NaT where there is none. A sheet's day counts are understood too."""
    texts = column.astype(object).map(lambda cell: fold(cell_text(cell)), na_action="ignore").fillna("")
    texts = texts.mask(texts.isin(MISSING), "").str.replace(r"(?<=\d)[t ]\d\d?:.*|日", "", regex=True)
    order = r"\3/\1/\4" if _day_first(texts) else r"\1/\3/\4"
    written = texts.str.replace("[年月]", "-", regex=True).str.replace(_YEAR_LAST, order, regex=True)
    counts = pd.to_numeric(texts.str.extract(r"^(\d{5})(?:\.\d+)?$")[0])
    dates = pd.to_datetime(written.where(counts.isna()), format="mixed", errors="coerce")
    dates = dates.fillna(pd.Timestamp("1899-12-30") + pd.to_timedelta(counts, "D"))
    whole = written.str.contains(r"\d{5}|\w+\W+\w+\W+\w+")  # a month or a year alone is not a day
    if len(wrong := texts.index[(dates.isna() | ~whole) & (texts != "")]):
        raise TableError(f"{column.name}, row {wrong[0]}: this is not a date. Write it as 2024-03-31.")
    return dates.to_numpy("datetime64[D]")


def _day_first(texts: pd.Series) -> bool:
    parts = texts.str.extract(_YEAR_LAST).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    day_first, month_first = (first > 12).any() or (parts[1] == ".").any(), (second > 12).any()
    if day_first == month_first and len(unclear := parts.index[first != second]):
        raise TableError(
            f"{texts.name}, row {unclear[0]}: the cells do not tell whether the day or the month comes first. "
            "Write dates as 2024-03-31, or save the table as .xlsx."
        )
    return bool(day_first)
