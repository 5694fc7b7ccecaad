"""Proposing the columns that say who a patient is, or when she came, and not how she is."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from lungfeat.errors import TableError
from lungfeat.tables import grouping
from lungfeat.tables.dates import is_date
from lungfeat.tables.headings import IDS, SURE_IDS, says
from lungfeat.tables.names import fold
from lungfeat.tables.numbers import NO_NUMBER, Values
from lungfeat.tables.personal import is_name, personal_kind
from lungfeat.tables.sheet import Sheet

Proposal = tuple[str, str]  # a role, and the reason
_DATES, _IDS = "Dates", "IDs (--keep overrides)"
_REPEATS = "Values that repeat as patients do (--keep overrides)"
_CANDIDATES = 100  # columns whose repeats are examined


def propose_roles(sheet: Sheet, skip: Collection[str] = ()) -> None:
    """Give a role to every column without one that is no predictor, and keep personal details out."""
    candidates: dict[str, grouping.Codes] = {}
    for name in (name for name in sheet.columns if name not in skip):
        values, cells = sheet.numbers(name)
        words = cells is not None and 2 * (cells["problem"] == NO_NUMBER).sum() > np.isfinite(values).sum()
        _keep_personal_out(sheet, name, words)
        if sheet.columns[name].role or sheet.columns[name].type:
            continue
        if proposal := _text_role(sheet.cells(name)) if words else _number_role(name, values, sheet):
            sheet.set_aside(name, proposal[1], proposal[0])
        elif len(candidates) < _CANDIDATES:
            codes = _codes(sheet, name) if words else pd.factorize(values, sort=True)[0]
            candidates |= {name: codes} if grouping.could_be_patients(codes) else {}
    _choose_id(sheet)
    _choose_date(sheet)
    if len(set(grouping.connect(len(sheet.frame), _patient_links(sheet)))) >= 0.9 * len(sheet.frame):
        _find_patients(sheet, candidates)
    for name in sheet.named(""):
        if sheet.columns[name].reason == "--drop":
            sheet.set(name, role="ignore")


def _keep_personal_out(sheet: Sheet, name: str, words: bool) -> None:
    """Set aside what no model may hold, whatever the options say."""
    variable, kind = sheet.columns[name], personal_kind(name)
    if not kind and words:
        sample = sheet.frame[name].dropna().iloc[:200]
        kind = "dates" if 2 * sum(bool(is_date(fold(cell))) for cell in sample) > len(sample) else ""
    if variable.reason == "--keep" and (kind or says(name, *SURE_IDS)):
        sheet.set(name, role="", reason="")
    elif kind and variable.role in ("predictor", "label", "site", "time"):
        raise TableError(
            f"{name} seems to hold {kind}, which no output may show, so it cannot be a {variable.role}."
        )
    if kind and not sheet.columns[name].role:
        whole = says(name, "whole name") and _many(sheet.frame[name])
        sheet.set_aside(name, kind.capitalize(), "patient" if whole else "ignore")


def _many(column: pd.Series) -> bool:
    """Whether there are enough different values for each to be a patient, as against a ward or a site."""
    return column.nunique() ** 2 >= max(column.count() / 2, 9)


def _headed_role(column: pd.Series) -> Proposal | None:
    name = str(column.name)
    if says(name, *SURE_IDS):
        return "patient", _IDS
    site = says(name, "thing") and not says(name, "record number") and 6 * column.nunique() < column.count()
    if says(name, "scan id", "person", "record number", "any id") and _many(column) and not site:
        return "patient", _IDS
    return ("ignore", _IDS) if says(name, "scan id", "record number", "any id") else None


def _text_role(column: pd.Series) -> Proposal | None:
    counts, name = column.value_counts().loc[lambda counts: counts > 0], str(column.name)
    if proposal := _headed_role(column):
        return proposal
    names = np.mean([is_name(cell) for cell in counts.index[:200]]) >= 0.9 and not says(name, "thing")
    names &= len(counts) > 5 or counts.index.str.contains("[,^]").all()
    if names or (
        says(name, "part of a name") and not says(name, "thing") and counts.index.str.istitle().all()
    ):
        return "patient" if _many(column) else "ignore", "Probably names (--keep overrides)"
    common, rows = counts[counts > 1], counts.sum()
    crowded = len(counts) > max(20, rows / 6) and counts.max() <= max(5, rows / 8) and not says(name, "thing")
    if crowded and counts.index.str.fullmatch(r"[\w.\-]+").mean() >= 0.9:
        return "patient", _IDS  # codes, pseudonyms or surnames
    if (
        2 * common.sum() < rows
        or len(common) > 100
        or (crowded and counts.index.str.contains(r"\d[:/]\d").all())
    ):
        return "ignore", "Free text (--keep overrides)"
    return None


def _number_role(name: str, values: Values, sheet: Sheet) -> Proposal | None:
    if name.startswith("diagnostics_"):
        return "ignore", "PyRadiomics's diagnostics"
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
        return "ignore", "Probably birth dates (--keep overrides)"
    return _serial_role(name, known, distinct)


def _serial_role(name: str, known: Values, distinct: Values) -> Proposal | None:
    """Whole numbers that were dealt out, and so are spread too evenly for a measurement."""
    count, low, span = len(known), distinct[0], distinct[-1] - distinct[0] + 1
    if len(distinct) < 10 or says(name, "demographic"):
        return None
    long = low >= (1e4 if len(distinct) == count >= 30 else 1e6)
    if (
        long
        and len(f"{low:.0f}") == len(f"{distinct[-1]:.0f}")
        and np.any(known % 100)
        and span > 1.5 * count
    ):
        return ("patient", _IDS) if low >= 1e8 or distinct.std() > 0.26 * span else None
    running = low <= 1 or low >= 1000 or count >= 100
    if len(distinct) == count and (says(name, "counter") or (running and span <= 1.5 * count)):
        return "ignore", "A count of the rows (--keep overrides)"
    if running and len(distinct) >= max(30, count / 2, 0.97 * span):
        return "patient", _REPEATS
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
    ages = [name for name in sheet.columns if re.match(r"(?i)(clin_)?(age|alter|年龄)(?![a-z])", name)]
    if not ages:
        return years is values and bool(np.nanmedian(years) < 1975)
    age = pd.Series(sheet.numbers(ages[0])[0])
    return bool((years + age).std() < age.std() / 2)


def _codes(sheet: Sheet, name: str) -> grouping.Codes:
    return pd.factorize(grouping.patient_keys(sheet.cells(name)), sort=True)[0]


def _choose_id(sheet: Sheet) -> None:
    """Of the proposed patient columns, the one that outputs call the rows by."""
    proposed = [
        name
        for name in sheet.named("patient")
        if name in sheet.aside or sheet.columns[name].reason == "--group"
    ]
    ranked = [name for kind in (*IDS, "counter") for name in proposed if says(name, kind)]
    if ranked and not sheet.one("id"):
        sheet.set(ranked[0], role="id", reason="Headed like an ID")


def visit_columns(sheet: Sheet) -> list[str]:
    """The unused columns of dates that may be those of visits."""
    dates = [name for name in sheet.named("ignore") if sheet.columns[name].reason.startswith(_DATES)]
    return [name for name in dates if not says(name, "other day")]


def _choose_date(sheet: Sheet) -> None:
    dates = [] if sheet.one("date") else [name for name in visit_columns(sheet) if name in sheet.aside]
    scans, visits = ([name for name in dates if says(name, kind)] for kind in ("scan date", "visit"))
    if len(likeliest := scans or visits or dates) == 1:
        sheet.set(likeliest[0], role="date", reason="The day of each visit")


def _patient_links(sheet: Sheet) -> list[grouping.Codes]:
    """The codes of the patient columns. A proposed one that cuts across the others loses its role."""
    codes = {name: _codes(sheet, name) for name in sheet.named("id", "patient")}
    doubtful = [name for name in codes if name in sheet.aside and not says(name, *SURE_IDS)]
    links = [codes[name] for name in codes if name not in doubtful]
    for name in sorted(doubtful, key=lambda name: -codes[name].max(initial=0)):
        if grouping.crosses(len(sheet.frame), links, codes[name]):
            sheet.set(name, role="ignore")
        else:
            links.append(codes[name])
    return links


def _find_patients(sheet: Sheet, candidates: dict[str, grouping.Codes]) -> None:
    """Group rows by the likeliest column that repeats as patients do. A measurement stays a predictor."""
    others = [*sheet.named("label"), *sheet.named("", "predictor")[:_CANDIDATES]] if candidates else []
    ranks = {name: _ranks(sheet, name) for name in others}
    for name in sorted(candidates, key=lambda name: (not _identifies(sheet, name), -candidates[name].max())):
        rest, numeric = [ranks[other] for other in ranks if other != name], sheet.numbers(name)[1] is None
        if grouping.repeats_as_patients(candidates[name], rest, numeric=numeric):
            if _identifies(sheet, name):
                sheet.set_aside(name, _REPEATS, "patient")
            else:
                sheet.set(name, same_fold=True)
            return


def _ranks(sheet: Sheet, name: str) -> Values:
    values, cells = sheet.numbers(name)
    ordered = values if cells is None else pd.factorize(sheet.frame[name], sort=True)[0]
    return pd.Series(ordered).rank(pct=True).to_numpy()


def _identifies(sheet: Sheet, name: str) -> bool:
    """Whether a column's values are codes, names or running numbers, as against measurements or kinds."""
    values, distinct = sheet.numbers(name)[0], sheet.frame[name].dropna().unique()
    if says(name, "thing", "demographic", "duration"):
        return False
    if np.isnan(values).mean() > 0.5:
        return not any(says(str(text), "thing") or re.search(r"\d/\d", str(text)) for text in distinct)
    low, high = np.nanmin(values), np.nanmax(values)
    running = high - low < 1.5 * len(distinct) and (low in (0, 1, 100, 101) or low >= 1000)
    return bool(not np.nansum(values % 1) and np.nansum(values % 10) and (running or low >= 10_000))
