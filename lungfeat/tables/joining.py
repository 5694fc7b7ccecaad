"""Joining a table's rows to a run's scans: by ID, then by date, then by region."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.identifiers import is_patient_key, patient_key, safe_id
from lungfeat.tables.dates import read_dates
from lungfeat.tables.grouping import loose_key
from lungfeat.tables.headings import says
from lungfeat.tables.names import listing, optional_column
from lungfeat.tables.personal import personal_kind, without_names
from lungfeat.tables.reader import as_text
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
        return pd.Series(numbers, sheet.whole.index, name="row", dtype=object)
    ids = without_names(_texts(sheet.whole[name]))
    return pd.Series(np.where(ids == "", "row " + numbers, ids), sheet.whole.index, name=name, dtype=object)


def _match(ids: Texts, keys: Sequence[str]) -> Texts:
    """The key that each ID names, or "". A loose match counts only if nothing else could be meant."""
    safe, exact = [safe_id(each) for each in ids], set(keys)  # as `extract` names a case
    rivals = Counter(map(loose_key, exact))
    loose = {loose_key(key): key for key in exact.difference(safe) if rivals[loose_key(key)] == 1}
    found = [each if each in exact or not each else loose.get(loose_key(each), "") for each in safe]
    if any(map(is_patient_key, exact)):
        found = [
            key or (patient_key(each) if patient_key(each) in exact else "")
            for key, each in zip(found, safe, strict=True)
        ]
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
    for name, by in ((name, by) for name in names for by in order):
        if (
            most < sheet.whole[name].count()
            and (count := ((keys := _match(_texts(sheet.whole[name]), cases[by])) != "").sum()) > most
        ):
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
    if (
        not cases["scan_id"].duplicated().any()
        or optional_column(sheet.frame, "region")
        or _route(sheet, cases)[1] == "case_id"
    ):
        return ()
    shares = cases["region"].value_counts() / cases["scan_id"].nunique()
    if shares.min() <= 0.5:
        raise TableError(
            f"The scans have different regions ({listing(shares.index)}), and the table does not say which it means. "
            "Give it a row for each region, with the run's case IDs or with a column called region."
        )
    return tuple(sorted(shares.index))


def join(sheet: Sheet, run: RunTables, window: float) -> tuple[Texts, Texts]:
    """Each row's case ID, or None, and why the row has no features, or ""."""
    cases = identities(run)
    name, by, keys = _route(sheet, cases)
    ids, date, region = _texts(sheet.frame[name]), sheet.one("date"), optional_column(sheet.frame, "region")
    if loose := sum(
        key not in ("", each) and not is_patient_key(key) for key, each in zip(keys, ids, strict=True)
    ):
        sheet.remark(
            "IDs that match a scan only without letter case, punctuation or leading zeros",
            f"{loose} in {name}",
        )
    days = np.full(len(ids), np.nan)
    if dated := bool(date and cases["scan_date"].any()):
        days = (read_dates(sheet.cells(str(date))) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        sheet.remark(
            f"Each row has its patient's nearest scan within {window:g} days (--window), by", str(date)
        )
    cases["day"] = (pd.to_datetime(cases["scan_date"]) - pd.Timestamp(0)).dt.days
    candidates: dict[str, list] = {}
    for case in cases.itertuples():
        candidates.setdefault(getattr(case, by), []).append(case)
    regions = _texts(sheet.frame[region]) if region and cases["region"].any() else np.full(len(ids), None)
    visits = Counter(keys) if dated else Counter()
    chosen = [
        _choose(candidates[key], day, place, window, lone=visits[key] <= 1)
        if key
        else (None, "No scan with this ID" if each else "No ID")
        for key, each, day, place in zip(keys, ids, days, regions, strict=True)
    ]
    return tuple(np.array(chosen, dtype=object).reshape(-1, 2).T)


def _choose(
    cases: list, day: float, region: str | None, window: float, *, lone: bool
) -> tuple[str | None, str]:
    """Of a patient's cases, the usable one of the region that is nearest in time."""
    if region is not None and not (
        cases := [c for c in cases if loose_key(c.region or "lungs") == loose_key(region or "lungs")]
    ):
        return None, "No such region in the scan"
    if np.isnan(day) and not lone and not np.isnan(cases[0].day):
        return None, "A visit without a date"
    if not (cases := [case for case in cases if not abs(case.day - day) > window]):
        return None, f"No scan within {window:g} days (--window)"
    cases = [case for case in cases if not case.problem] or cases[:1]
    gaps = np.nan_to_num([abs(case.day - day) for case in cases], nan=np.inf)
    nearest = sorted(
        (case for case, gap in zip(cases, gaps, strict=True) if gap == gaps.min()), key=lambda case: case.day
    )
    if len(nearest) > 1 and not nearest[0].day + 2 * gaps.min() == nearest[1].day != nearest[0].day:
        return None, "Several scans could be meant (give the case's ID, or the visit's --date)"
    return nearest[0].case_id, nearest[0].problem
