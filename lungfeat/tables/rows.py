"""Which rows are analysed, why each of the others is not, and whose they are."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.tables import grouping, joining
from lungfeat.tables.categories import read_categories
from lungfeat.tables.dates import read_dates
from lungfeat.tables.headings import says
from lungfeat.tables.joining import Texts
from lungfeat.tables.personal import without_names
from lungfeat.tables.run import RunTables, identities
from lungfeat.tables.sheet import Sheet

_PATIENT, _SCAN = "the scans' patient", "a scan"
_VISIT_ID = r"^(.*\d\d)[-_ ./]([A-Za-z]+[-_ ]?\d{0,2}|\d|(?:19|20)\d\d(?:-?\d\d-?\d\d)?)$"


def keep_usable(sheet: Sheet, run: RunTables | None, window: float, *, copies: bool) -> None:
    """Leave out rows without a label or a scan and, unless `copies` are wanted, a patient's row given twice."""
    frame, problems = sheet.frame, pd.Series("", sheet.frame.index, dtype=object)
    if run is not None:
        case_ids, problems[:] = joining.join(sheet, run, window)
        sheet.case_ids = pd.Series(case_ids, frame.index, dtype=object)
    if (name := sheet.one("id")) and not copies:
        repeated = frame[frame[name].duplicated(keep=False) & frame[name].notna()]
        rows = pd.Series([*map(repr, repeated.to_numpy(object).tolist())], repeated.index, dtype=object)
        problems[rows.index[rows.duplicated()]] = "An exact copy of an earlier row, ID included"
    problems[read_categories(sheet.cells(sheet.label))[0] < 0] = "No label"
    for problem in filter(None, problems.unique()):
        sheet.leave_out((problems[sheet.frame.index] == problem).to_numpy(), problem)


def require_rows(sheet: Sheet) -> None:
    if sheet.frame.empty:
        reasons = " ".join(f"{reason}: {len(rows):,}." for reason, rows in sheet.left_out.items())
        raise TableError(f"No row of the table can be used. {reasons or 'It has none.'}")


def left_out(sheet: Sheet, ids: pd.Series, run: RunTables | None) -> pd.DataFrame:
    """The ID and the reason of every row that is left out, then of every scan of `run` without a row."""
    rows = sorted((row, reason) for reason, rows in sheet.left_out.items() for row in rows)
    listed = [(ids[row], reason) for row, reason in rows]
    if run is not None:
        lone = run.cases.index.difference(sheet.case_ids.dropna(), sort=False).to_numpy(object)
        listed += [(case_id, joining.NO_ROW) for case_id in without_names(lone)]
    return pd.DataFrame(listed, columns=["id", "reason"], dtype=object)


def patient_links(sheet: Sheet, run: RunTables | None) -> tuple[dict[str, Texts], grouping.Codes]:
    """Each row's key under everything that keeps rows in one fold, and a code for each row's patient."""
    keys = {name: grouping.patient_keys(sheet.cells(name)) for name in sheet.named("id", "patient")}
    for name in list(keys):
        keys |= _implied_patients(sheet.whole[name], sheet.whole.index.isin(sheet.frame.index))
    if run is not None:
        cases = identities(run).loc[sheet.cases]
        keys[_PATIENT] = cases["patient"].to_numpy(object, copy=True)
        keys[_PATIENT][keys[_PATIENT] == ""] = None
        keys[_SCAN] = np.where(cases["scan_key"] == "", cases["scan_id"], cases["scan_key"])
    wider = {
        name: grouping.patient_keys(sheet.cells(name))
        for name, each in sheet.columns.items()
        if each.same_fold
    }
    own = [name for name in keys if name not in wider and could_be_one_patient(sheet, name, keys[name])]
    return keys | wider, grouping.connect(len(sheet.frame), [pd.factorize(keys[name])[0] for name in own])


def could_be_one_patient(sheet: Sheet, name: str, keys: Texts) -> bool:
    """Whether rows of one inferred key agree in sex and age. If not, as for a doctor, they only share a fold."""
    if name in (_PATIENT, _SCAN) or (name in sheet.columns and name not in sheet.aside):
        return True
    if not pd.Series(keys).dropna().duplicated().any():
        return True
    for column in (column for column in sheet.columns if says(column, "demographic")):
        values, cells = sheet.numbers(column)
        if cells is not None and np.isnan(values).all():
            values = pd.Series(read_categories(sheet.cells(column))[0]).replace(-1, np.nan).to_numpy()
        steps = pd.Series(values).groupby(keys).diff().abs().dropna()
        if (steps > (0 if pd.Series(values).nunique() <= 3 else 12)).mean() > 0.2:
            return False
    return True


def _implied_patients(ids: pd.Series, kept: NDArray[np.bool_]) -> dict[str, Texts]:
    """Patients whose visits have IDs such as L001_V2, or whose ID stands in their first row alone."""
    if ids.dtype.kind == "O":
        stems = ids.astype(object).str.extract(_VISIT_ID)[0]
        if (
            stems.notna().mean() > 0.1
            and (stems := stems.fillna(ids.astype(object))).nunique() > ids.nunique() / 12
        ):
            return {f"the start of {ids.name}": grouping.patient_keys(stems[kept])}
    if ids.isna().mean() >= 0.2 and ids.dropna().is_unique and ids.notna().iloc[0]:
        return {f"the {ids.name} above": grouping.patient_keys(ids.ffill()[kept])}
    return {}


def tells_patients(name: str, keys: Texts) -> bool:
    """Whether these keys are known to be patients'. IDs that never repeat may be those of scans."""
    repeats = pd.Series(keys).dropna().duplicated().any()
    return name != _SCAN and bool(repeats or says(name, "patient id") or (name == _PATIENT and all(keys)))


def visit_dates(sheet: Sheet, run: RunTables | None) -> NDArray[np.datetime64]:
    """Each row's date, else its scan's, else NaT."""
    dates = np.full(len(sheet.frame), np.datetime64("NaT", "D"))
    if name := sheet.one("date"):
        with suppress(TableError):  # dates that choose scans were checked then; the others only order visits
            dates[:] = read_dates(sheet.cells(name))
    if run is None:
        return dates
    return np.where(
        np.isnat(dates), identities(run)["scan_date"][sheet.cases].to_numpy("datetime64[D]"), dates
    )
