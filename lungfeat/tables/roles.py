"""Proposing the columns that say who a patient is, or when she came, and not how she is."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from lungfeat.errors import TableError
from lungfeat.tables import grouping
from lungfeat.tables.dates import is_date
from lungfeat.tables.headings import IDS, says
from lungfeat.tables.names import fold
from lungfeat.tables.numbers import NO_NUMBER, Values
from lungfeat.tables.personal import is_name, personal_kind
from lungfeat.tables.sheet import Sheet

Proposal = tuple[str, str]  # a role, and the reason
_DATES, _IDS = "They hold dates", "They hold IDs (--keep overrides)"
_REPEATS = "They repeat as patients do (--keep overrides)"
_CANDIDATES = 100  # columns whose repeats are examined


def propose_roles(sheet: Sheet, skip: Collection[str] = ()) -> None:
    """Give a role to every column without one that is no predictor, and keep personal details out."""
    candidates, dates = {}, []
    for name in (name for name in sheet.columns if name not in skip):
        values, cells = sheet.numbers(name)
        words = cells is not None and 2 * (cells["problem"] == NO_NUMBER).sum() > np.isfinite(values).sum()
        if reason := _personal(sheet, name, words):
            dates += [name] if reason == _DATES else []
        elif not (sheet.columns[name].role or sheet.columns[name].type):
            proposal = _text_role(sheet.cells(name)) if words else _number_role(name, values, sheet)
            if proposal:
                sheet.set_aside(name, proposal[1], proposal[0])
                dates += [name] if proposal[1].startswith(_DATES) else []
            elif len(candidates) < _CANDIDATES and grouping.could_be_patients(
                codes := _codes(sheet, name, values, words)
            ):
                candidates[name] = codes
    _choose_id(sheet)
    _choose_date(sheet, [name for name in dates if not says(name, "other day")])
    _find_patients(sheet, candidates)
    for name in sheet.named(""):
        if sheet.columns[name].reason == "--drop":
            sheet.set(name, role="ignore")


def _personal(sheet: Sheet, name: str, words: bool) -> str:
    """Set aside what no model may hold, whatever the options say. Return the reason."""
    variable, kind = sheet.columns[name], personal_kind(name)
    if not kind and words:
        sample = sheet.frame[name].dropna().iloc[:200]
        kind = "dates" if 2 * sum(bool(is_date(fold(cell))) for cell in sample) > len(sample) else ""
    if variable.reason == "--keep" and (kind or says(name, "case id", "patient id")):
        sheet.set(name, role="", reason="")
    elif kind and variable.role in ("predictor", "label", "site", "time"):
        raise TableError(
            f"{name} seems to hold {kind}, which no output may show, so it cannot be a {variable.role}."
        )
    if not kind or sheet.columns[name].role:
        return ""
    whole = says(name, "whole name") and _many(sheet.frame[name])
    sheet.set_aside(name, reason := f"They hold {kind}", "patient" if whole else "ignore")
    return reason


def _many(column: pd.Series) -> bool:
    """Whether there are enough different values for each to be a patient, as against a ward or a site."""
    return column.nunique() ** 2 >= max(column.count() / 2, 9)


def _headed_role(column: pd.Series) -> Proposal | None:
    name = str(column.name)
    if says(name, "case id", "patient id"):
        return "patient", _IDS
    if says(name, "scan id", "person", "record number", "any id") and _many(column):
        return "patient", _IDS
    return ("ignore", _IDS) if says(name, "scan id", "record number", "any id") else None


def _text_role(column: pd.Series) -> Proposal | None:
    counts, name = column.value_counts().loc[lambda counts: counts > 0], str(column.name)
    if proposal := _headed_role(column):
        return proposal
    named = np.mean([is_name(cell) for cell in counts.index[:200]]) >= 0.9 and not says(name, "thing")
    if named and (
        len(counts) > 5 or counts.index.str.contains("[,^]").all() or re.search("name|person", fold(name))
    ):
        return "patient" if _many(column) else "ignore", "They seem to hold names (--keep overrides)"
    coded = counts.index.str.fullmatch(r"[\w.\-]*\d[\w.\-]*").mean() >= 0.9
    common = counts[counts > 1]
    if (
        2 * common.sum() < counts.sum()
        or len(common) > 100
        or (coded and len(counts) > max(20, counts.sum() / 6))
    ):
        identifying = coded or (counts.max() > 1 and 2 * counts.sum() > len(column) and _many(column))
        return ("patient", _IDS) if identifying else ("ignore", "They hold free text (--keep overrides)")
    return None


def _number_role(name: str, values: Values, sheet: Sheet) -> Proposal | None:
    if name.startswith("diagnostics_"):
        return "ignore", "They hold PyRadiomics's diagnostics"
    if not len(known := values[~np.isnan(values)]):
        return None
    whole = known.min() >= 0 and not np.any(known % 1)  # radiomics has a feature called Id
    if whole and (proposal := _headed_role(sheet.cells(name))):
        return proposal
    if (known.min() > 3000 and says(name, "date")) or (whole and _are_days(np.unique(known))):
        return "ignore", f"{_DATES} as numbers (--keep overrides)"
    if not whole or len(distinct := np.unique(known)) < 4:
        return None
    if _tells_birth(values, sheet):
        return "ignore", "They seem to hold birth dates (--keep overrides)"
    if known.min() >= 1e6 and len(f"{known.min():.0f}") == len(f"{known.max():.0f}") and np.any(known % 100):
        return ("patient", _IDS) if len(distinct) >= 10 else None
    count, span = len(known), distinct[-1] - distinct[0] + 1
    dense = span <= 1.5 * count and (known.min() <= 1 or known.min() >= 1000 or count >= 100)
    if len(distinct) == count >= 10 and (says(name, "counter") or (dense and not says(name, "demographic"))):
        return "ignore", "They count the rows (--keep overrides)"
    return None


def _are_days(distinct: Values) -> bool:
    """A sheet's day counts from 2000 to 2039, or days written as digits alone, such as 31121950."""
    if len(distinct) < 4 or distinct[-1] < 1e5 or distinct[-1] >= 1e8:
        return len(distinct) >= 4 and distinct[0] >= 36_526 and distinct[-1] <= 51_136
    year = "%Y" if distinct[-1] >= 1e6 else "%y"
    digits = pd.Series(distinct[:200].astype(int).astype(str)).str.zfill(8 if year == "%Y" else 6)
    orders = (f"{year}%m%d", f"%d%m{year}", f"%m%d{year}")
    return any(pd.to_datetime(digits, format=order, errors="coerce").notna().mean() > 0.9 for order in orders)


def _tells_birth(values: Values, sheet: Sheet) -> bool:
    """Whether years, or a sheet's day counts, fall as age rises."""
    years = values if np.nanmax(values) < 2100 else 1900 + values / 365.25
    if not (np.nanmin(years) >= 1900 and np.nanmax(years) < 2100):
        return False
    age = next(
        (name for name in sheet.columns if re.match(r"(?i)(clin_)?(age|alter|年龄)(?![a-z])", name)), None
    )
    if age is None:
        return years is values and bool(np.nanmedian(years) < 1975)
    return bool(pd.Series(years + sheet.numbers(age)[0]).std() < pd.Series(sheet.numbers(age)[0]).std() / 2)


def _codes(sheet: Sheet, name: str, values: Values, words: bool) -> grouping.Codes:
    return pd.factorize(grouping.patient_keys(sheet.cells(name)) if words else values, sort=True)[0]


def _choose_id(sheet: Sheet) -> None:
    """Of the proposed patient columns, the one that outputs call the rows by."""
    proposed = [name for name in sheet.named("patient") if sheet.columns[name].reason in (_IDS, "--group")]
    ranked = [name for kind in (*IDS, "counter") for name in proposed if says(name, kind)]
    if ranked and not sheet.one("id"):
        name = min(
            ranked, key=lambda name: fold(name) == "id" and any(fold(n).startswith("case") for n in ranked)
        )
        sheet.set(name, role="id", reason="It is headed like an ID")


def _choose_date(sheet: Sheet, dates: list[str]) -> None:
    visits = dates if len(dates) == 1 else [name for name in dates if says(name, "visit")]
    if len(visits) == 1 and not sheet.one("date"):
        sheet.set(visits[0], role="date", reason="It holds the day of each visit")


def _find_patients(sheet: Sheet, candidates: dict[str, grouping.Codes]) -> None:
    """Group rows by a column that repeats as patients do, unless it cuts across the patients known."""
    keys = {name: _codes(sheet, name, np.empty(0), True) for name in sheet.named("id", "patient")}
    doubtful = [
        n for n in keys if "(--keep" in sheet.columns[n].reason and not says(n, "case id", "patient id")
    ]
    links, count = [codes for name, codes in keys.items() if name not in doubtful], len(sheet.frame)
    for name in sorted(doubtful, key=lambda name: -keys[name].max(initial=0)):
        if grouping.crosses(count, links, keys[name]):
            sheet.set(name, role="ignore")
        else:
            links.append(keys[name])
    if not candidates or len(np.unique(grouping.connect(count, links))) < 0.9 * count:
        return
    ranks = {
        name: _ranks(sheet, name)
        for name in sheet.named("label") + sheet.named("", "predictor")[:_CANDIDATES]
    }
    found = [
        n
        for n, codes in candidates.items()
        if grouping.repeats_as_patients(
            codes, [ranks[o] for o in ranks if o != n], numeric=sheet.numbers(n)[1] is None
        )
    ]
    for name in sorted(found, key=lambda name: (not _identifies(sheet, name), -candidates[name].max()))[:1]:
        if _identifies(sheet, name):
            sheet.set_aside(name, _REPEATS, "patient")
        else:
            sheet.set(name, same_fold=True)


def _ranks(sheet: Sheet, name: str) -> Values:
    values, cells = sheet.numbers(name)
    return (
        pd.Series(values if cells is None else pd.factorize(sheet.frame[name], sort=True)[0])
        .rank(pct=True)
        .to_numpy()
    )


def _identifies(sheet: Sheet, name: str) -> bool:
    """Whether a column's values are codes, surnames or running numbers, as against measurements or kinds."""
    values, distinct = sheet.numbers(name)[0], sheet.frame[name].dropna().unique()
    if says(name, "thing", "demographic", "duration"):
        return False
    if np.isnan(values).mean() > 0.5:
        codes = [
            re.search(r"\d", cell) or (cell.istitle() and not says(cell, "thing"))
            for cell in map(str, distinct)
        ]
        return bool(np.mean([*map(bool, codes)]) >= 0.9)
    low, high = np.nanmin(values), np.nanmax(values)
    running = high - low < 1.5 * len(distinct) and (low in (0, 1, 100, 101) or low >= 1000)
    return bool(not np.nansum(values % 1) and np.nansum(values % 10) and (running or low >= 10_000))
