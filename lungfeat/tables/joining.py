"""Joining a table's rows to a run's scans: by ID, then by date, then by region."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.identifiers import is_patient_key, patient_key, safe_id
from lungfeat.tables.dates import read_dates
from lungfeat.tables.grouping import loose_key
from lungfeat.tables.headings import says
from lungfeat.tables.names import listing
from lungfeat.tables.numbers import Values
from lungfeat.tables.personal import personal_kind, without_names
from lungfeat.tables.reader import as_text
from lungfeat.tables.roles import visit_columns
from lungfeat.tables.run import RunTables, identities
from lungfeat.tables.sheet import Sheet

NO_ROW = "Scan without a row in the table"
Texts = NDArray[np.object_]


def _texts(column: pd.Series) -> Texts:
    return as_text(column).to_numpy(object, na_value="")


def shown_ids(sheet: Sheet, *private: str) -> pd.Series:
    """What outputs call each row: its ID or, if that is personal or missing, its number in the file."""
    name, numbers = sheet.one("id"), sheet.whole.index.astype(str).to_numpy(object)
    if name is None or personal_kind(name) or says(name, *private):
        if name:
            sheet.remark("Outputs show the row's number in place of these personal IDs", name)
        return pd.Series(numbers, sheet.whole.index, name="row", dtype=object)
    ids = without_names(_texts(sheet.whole[name]))
    if (ids == "").sum() > sheet.whole[name].isna().sum():
        sheet.remark("Outputs show the row's number in place of names", name)
    return pd.Series(np.where(ids == "", "row " + numbers, ids), sheet.whole.index, name=name, dtype=object)


def _match(ids: Texts, keys: Sequence[str]) -> Texts:
    """The key that each ID names, or "". A loose match counts only if nothing else could be meant."""
    safe, exact = [safe_id(each) for each in ids], set(keys)  # as `extract` names a case
    rivals = Counter(map(loose_key, exact))
    loose = {loose_key(key): key for key in exact.difference(safe) if rivals[loose_key(key)] == 1}
    found = [each if each in exact or not each else loose.get(loose_key(each), "") for each in safe]
    if any(map(is_patient_key, exact)):
        opaque = (key or patient_key(each) for key, each in zip(found, safe, strict=True))
        found = [key if key in exact else "" for key in opaque]
    return np.array(found, dtype=object)


def _route(sheet: Sheet, cases: pd.DataFrame) -> tuple[str, str, Texts]:
    """The table's column and the run's that join the most rows, and each row's key in the latter."""
    stated = [name for name in sheet.named("id") if sheet.columns[name].reason == "--id"]
    if not (names := stated or sheet.named("id") + sheet.named("patient")):
        raise TableError(
            "No column of the table holds IDs to join its rows to the scans. Name it with --id COLUMN."
        )
    order = ("patient", "scan_id", "case_id") if sheet.one("date") else ("scan_id", "case_id", "patient")
    best, most = None, 0
    for name, by in product(names, order):
        if most < sheet.whole[name].count():
            keys = _match(_texts(sheet.whole[name]), cases[by])
            if (count := int(np.count_nonzero(keys))) > most:
                best, most = (name, by, keys[sheet.whole.index.isin(sheet.frame.index)]), count
    if best is None:
        ours, theirs = listing(shown_ids(sheet), 3), listing(without_names(cases["case_id"].to_numpy()), 3)
        raise TableError(
            f"No ID in the table matches a scan. The table has {ours}; the run has {theirs}. "
            f"Name the right column with --id."
        )
    return best


def shared_regions(sheet: Sheet, run: RunTables) -> tuple[str, ...]:
    """The regions whose features go side by side, where a row names a scan that has several."""
    cases = identities(run)
    if cases["scan_id"].is_unique or _region_column(sheet, cases):
        return ()
    _, by, keys = _route(sheet, cases)
    if by == "case_id":
        return ()
    shares = cases["region"].value_counts() / cases["scan_id"].nunique()
    repeated = pd.Series(keys[keys != ""]).duplicated().mean() > 0.1 and not sheet.one("date")
    if shares.min() <= 0.5 or repeated:
        raise TableError(
            f"The scans have the regions {listing(shares.index)}, and the table does not say which a row means. "
            "Give it the run's case IDs, or a column called region. If its rows are visits, give their --date."
        )
    return tuple(sorted(shares.index))


def _region_column(sheet: Sheet, cases: pd.DataFrame) -> str | None:
    """A column headed like a region that holds the run's, and no part of the country or outcome."""
    names = [name for name in sheet.columns if says(name, "region") and sheet.columns[name].role != "label"]
    regions = _region_keys(cases["region"])
    for name in names if cases["region"].any() else ():
        named = _region_keys(filter(None, _texts(sheet.frame[name])))
        if 2 * named.isin(regions).sum() > len(named):
            return name
    return None


def _region_keys(regions: Iterable[str]) -> pd.Index:
    return pd.Index([loose_key(region or "lungs") for region in regions], dtype=object)


def join(sheet: Sheet, run: RunTables, window: float) -> tuple[Texts, Texts]:
    """Each row's case ID, or None, and why the row has no features, or ""."""
    cases = identities(run)
    name, by, keys = _route(sheet, cases)
    rows = pd.DataFrame({"id": _texts(sheet.frame[name]), "key": keys}, dtype=object)
    if loose := sum(key not in ("", each) and not is_patient_key(key) for each, key in rows.to_numpy()):
        sheet.remark(
            "IDs that match only without letter case, punctuation or leading zeros", f"{loose} in {name}"
        )
    rows["repeated"] = rows["key"].duplicated(keep=False) & (keys != "")
    rows["day"] = _visit_days(sheet, cases, window, repeated=rows["repeated"].any())
    region = _region_column(sheet, cases)
    rows["region"] = _region_keys(_texts(sheet.frame[region])) if region else ""
    cases = cases.assign(
        day=_days(cases["scan_date"].to_numpy("datetime64[D]")), region=_region_keys(cases["region"])
    )
    candidates = defaultdict(list)
    for case in cases.sort_values("day").itertuples():
        candidates[getattr(case, by)].append(case)
    chosen = [_choose(row, candidates[row.key], window) for row in rows.itertuples()]
    case_ids, problems = np.array(chosen, dtype=object).reshape(-1, 2).T
    undated = (rows["repeated"] & rows["day"].isna() & rows["day"].notna().any()).to_numpy()
    return np.where(undated, np.array(None), case_ids), np.where(undated, "A visit without a date", problems)


def _days(dates: NDArray[np.datetime64]) -> Values:
    return (dates - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def _visit_days(sheet: Sheet, cases: pd.DataFrame, window: float, *, repeated: bool) -> Values | float:
    if not cases["scan_date"].any():
        return np.nan
    if date := sheet.one("date"):
        sheet.remark(f"Each row has its patient's nearest scan within {window:g} days (--window), by", date)
        return _days(read_dates(sheet.cells(date)))
    if repeated and (dates := visit_columns(sheet)):
        raise TableError(
            f"Patients have several rows. Say with --date which of {listing(dates)} is the visit's day."
        )
    return np.nan


def _choose(row: Any, cases: list[Any], window: float) -> tuple[str | None, str]:
    """Of a patient's cases, in order of time, the nearest usable one of the row's region."""
    if not row.key:
        return None, "No scan with this ID" if row.id else "No ID"
    if not (cases := [case for case in cases if row.region in ("", case.region)]):
        return None, "No such region in the scan"
    if not (cases := [case for case in cases if not abs(case.day - row.day) > window]):
        return None, f"No scan within {window:g} days (--window)"
    cases = [case for case in cases if not case.problem] or cases[:1]
    gaps = np.nan_to_num([abs(case.day - row.day) for case in cases], nan=np.inf)
    nearest = cases[gaps.argmin()]
    if sum(case.day == nearest.day or np.isinf(gaps.min()) for case in cases) > 1:
        return None, "Several scans could be meant (give the case's ID, or the visit's --date)"
    return nearest.case_id, nearest.problem
