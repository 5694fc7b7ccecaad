"""cases.csv: reading it with the decisions applied, and keeping what users have added to it."""

import json
import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from lungfeat.atomic import atomic_file
from lungfeat.cohort.columns import CASE_COLUMNS, NUMBER_COLUMNS, TRUTH
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.outputs import Output
from lungfeat.cohort.record import Record
from lungfeat.cohort.register import Register, read_register, write_register
from lungfeat.cohort.review import Review
from lungfeat.errors import LungfeatError, TableError
from lungfeat.identifiers import loose_id, restore_ids
from lungfeat.io.weights import sha256
from lungfeat.tables import find_column, read_table

logger = logging.getLogger(__name__)

EDITED_COPIES = "cases-edited-*.csv"
FAILED, DECLINED = "Scan failed", "Chosen is no in the manifest"
REJECTED, FLAGGED = "Rejected in review", "Mask unusable"


def case_file(folder: RunFolder) -> Output:
    return Output(folder.path / "cases.csv", folder.store)


def read_cells(path: Path, register: Register) -> pd.DataFrame:
    """The file as text, by case_id, with the IDs and dates that a spreadsheet has mangled put right."""
    cells = read_table(path).astype(object).fillna("")
    ids = restore_ids(cells.pop(find_column(cells, "case_id")), list(register))
    found = _found_by_mask(RunFolder(path.parent), ids, cells, register)
    cells = cells.set_axis(pd.Index([found.get(row, name) for row, name in enumerate(ids)], name="case_id"))
    cells = cells[~cells.index.duplicated() & (cells.index != "")]
    for column in {"patient", "scan_id", "scan_date"} & set(cells):
        true = [getattr(register.get(case_id), column, "") for case_id in cells.index]
        if column == "scan_date":
            mangled = ~cells[column].str.fullmatch(r"(\d{4}-\d\d-\d\d)?").to_numpy(bool)
        else:
            mangled = np.equal(cells[column].map(loose_id).tolist(), [*map(loose_id, true)], dtype=object)
        cells[column] = np.where(
            np.asarray(mangled, bool) | cells.index.isin(found.values()), true, cells[column]
        )
    return cells


def _found_by_mask(
    folder: RunFolder, ids: list[str], cells: pd.DataFrame, register: Register
) -> dict[int, str]:
    """By row, the cases whose IDs a spreadsheet has made into dates or rounded numbers, such as 3-1."""
    if "mask_sha256" not in cells or set(ids) <= set(register):
        return {}
    missing: dict[str, list[str]] = {}
    for case_id in set(register) - set(ids):
        if (record := folder.record(case_id)) and record.mask_sha256:
            missing.setdefault(record.mask_sha256, []).append(case_id)
    owners = [missing.get(sha256, []) for sha256 in cells["mask_sha256"]]
    return {row: names[0] for row, names in enumerate(owners) if len(names) == 1 and ids[row] not in register}


def read_cases(folder: RunFolder) -> pd.DataFrame:
    """cases.csv of any format, typed, with the decisions as they are now."""
    if not (folder.path / "cases.csv").exists():
        raise LungfeatError(
            f"{folder.path} is unfinished: it has no cases.csv. Run `lungfeat extract` again."
        )
    register, review = read_register(folder), Review(folder)
    cells, decisions = read_cells(folder.path / "cases.csv", register), review.decisions()
    review.warn_of_slips()
    decisions |= _typed_decisions(cells, decisions)
    regions = [register[case_id].region if case_id in register else "" for case_id in cells.index]
    format_1 = {
        "scan_id": cells.index,
        "region": regions,
        "chosen": "true",
        "passed_checks": cells.get("usable"),
    }
    cells = cells.assign(**{name: values for name, values in format_1.items() if name not in cells})
    cases = cells.reindex(columns=list(dict.fromkeys([*CASE_COLUMNS, *cells]))[1:], fill_value="").astype(str)
    for name in NUMBER_COLUMNS:
        cases[name] = pd.to_numeric(cases[name].str.replace(",", "."), errors="coerce").astype(float)
    return judged(
        cases.assign(chosen=_true(cases, "chosen"), passed_checks=_true(cases, "passed_checks")), decisions
    )


def judged(cases: pd.DataFrame, decisions: Mapping[str, str]) -> pd.DataFrame:
    """The cases with `decision`, `usable` and `why_unusable`. Accepting a case overrides its flags alone."""
    decision = np.array([decisions.get(case_id, "") for case_id in cases.index], dtype=str)
    reasons = {
        FAILED: cases["status"] != "ok",
        DECLINED: ~cases["chosen"].astype(bool),
        REJECTED: decision == "reject",
        FLAGGED: ~cases["passed_checks"].astype(bool) & (decision != "accept"),
    }
    why = np.select([np.asarray(each, bool) for each in reasons.values()], list(reasons), "")
    return cases.assign(decision=decision, usable=why == "", why_unusable=why)


def remembered_records(folder: RunFolder) -> dict[str, Record]:
    """What cases.csv says about each mask and its scan, which stands in for a record that is lost."""
    records = {}
    with suppress(TableError):
        for case_id, row in read_cells(folder.path / "cases.csv", read_register(folder)).iterrows():
            mask = {name: row.get(name, "") for name in ("mask_source", "mask_scheme", "mask_sha256")}
            voxels = key if re.fullmatch("[0-9a-f]{16}", key := row.get("scan_key", "")) else ""
            records[str(case_id)] = Record(str(case_id), voxels=voxels, **mask)
    return records


def keep_additions(folder: RunFolder) -> None:
    """Before an edited cases.csv is replaced: keep a copy, its new columns, and its changes to `usable`."""
    file = case_file(folder)
    if not file.is_edited() or sha256(file.path) == _receipt_hash(folder):
        return
    copy = folder.path / EDITED_COPIES.replace("*", sha256(file.path)[:8])
    with atomic_file(copy) as scratch:
        shutil.copyfile(file.path, scratch)
    register, review = read_register(folder), Review(folder)
    decisions = review.decisions()
    with suppress(TableError):  # of a damaged file there is the copy
        cells = read_cells(file.path, register)
        cells = cells[cells.index.isin(register)]
        for case_id, row in cells.drop(columns=list(CASE_COLUMNS), errors="ignore").iterrows():
            entry = register[str(case_id)]
            entry.added = {
                str(name): cell for name, cell in row.items() if cell != entry.stated.get(str(name), "")
            }
        write_register(folder, register)
        for case_id, decision in _typed_decisions(_with_verdicts(cells, folder), decisions).items():
            review.decide(case_id, decision, None)
    file.adopt()
    logger.warning(
        "cases.csv was edited, and is kept as %s. Your own columns stay in cases.csv, and decisions in it "
        "move to review.csv. The other cells are written anew.",
        copy.name,
    )


def _typed_decisions(cells: pd.DataFrame, decisions: Mapping[str, str]) -> dict[str, str]:
    """Where the cells contradict `why_unusable`, the user has decided there. A later review.csv goes first."""
    if not {"usable", "why_unusable", "decision"} <= set(cells):
        return {}
    why, word = cells["why_unusable"], cells["decision"].str.lower()
    usable, chosen = _true(cells, "usable"), _true(cells, "chosen") if "chosen" in cells else True
    rejected = (why == "") & (word.str.startswith("reject") | ~(usable & chosen))
    accepted = why.isin((FLAGGED, REJECTED)) & (word.str.startswith("accept") | usable)
    written = word.where(word == "accept", "").where(why == "", "").mask(why == REJECTED, "reject")
    return {
        str(case_id): "reject" if rejected[case_id] else "accept"
        for case_id in cells.index[rejected | accepted]
        if decisions.get(str(case_id), "") == written[case_id]
    }


def _with_verdicts(cells: pd.DataFrame, folder: RunFolder) -> pd.DataFrame:
    """Format 1 does not say why a case is unusable, but its records do."""
    if "why_unusable" in cells:
        return cells

    def reasons() -> Iterator[str]:
        for record in map(folder.record, cells.index):
            yield FAILED if not record or record.error else "" if record.facts.get("usable") else FLAGGED

    return cells.assign(why_unusable=list(reasons()), decision="")


def _receipt_hash(folder: RunFolder) -> str:
    """The hash of the cases.csv that was written last, which is all that format 1 has noted."""
    try:
        return json.loads((folder.store / "tables.json").read_bytes())["files"]["cases.csv"]
    except (OSError, ValueError, KeyError):
        return ""


def _true(cells: pd.DataFrame, column: str) -> pd.Series:
    values = cells[column].str.lower().map(TRUTH)
    if len(unclear := cells.index[values.isna() & (cells.get("status") == "ok")]):
        raise TableError(
            f"cases.csv, case {unclear[0]}: {column} is {cells[column][unclear[0]]!r}. Write TRUE or FALSE."
        )
    return values.eq(True)
