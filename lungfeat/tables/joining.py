"""IDs: finding their column, and joining a table's rows to a run's scans."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.identifiers import safe_id
from lungfeat.tables import find_column, personal
from lungfeat.tables.layout import UNNAMED
from lungfeat.tables.names import fold, listing
from lungfeat.tables.numbers import MISSING, read_numbers
from lungfeat.tables.run import RunTables
from lungfeat.tables.sources import cell_text

NO_ID, NO_SCAN, NO_ROW = "No ID", "No scan with this ID", "Scan without a row in the table"
FAILED, UNUSABLE = "Scan failed", "Mask unusable"


def id_texts(column: pd.Series) -> NDArray[np.object_]:
    """A column's IDs as text, "" where there is none."""
    codes, values = pd.factorize(column)
    texts = [text if fold(text := cell_text(value)) not in MISSING else "" for value in values]
    return np.array([*texts, ""], dtype=object)[codes]


def loose_key(text: str) -> str:
    """What is left of an ID once a spreadsheet has had it: `00123`, `123.0` and `123` are one."""
    key = fold(text).lstrip("'")
    if number := re.fullmatch(r"0*(\d+?)([.,]0+)?", key):
        return number[1]
    return re.sub(r"[\W_]+", "-", key)


def find_id_column(
    frame: pd.DataFrame, name: str | None, taken: Collection[str], run: RunTables | None
) -> str | None:
    """The named column; else the one headed like an ID, which with a run must also match its scans."""
    if name is not None:
        return find_column(frame, name)
    ranks = {column: _id_rank(column) for column in frame.columns if column not in taken}
    ranked = sorted((c for c, rank in ranks.items() if rank is not None), key=lambda c: ranks[c] or 0)
    candidates = [column for column in ranked if _could_be_ids(frame[column], ranks[column] or 0)]
    if run is None:
        return next(iter(candidates), None)
    if not candidates:
        raise TableError(
            "No column of the table is called ID or case_id, so its rows cannot be joined to the scans. "
            "Name the column that holds the case IDs with --id COLUMN."
        )
    return max(candidates, key=lambda c: int((match_ids(id_texts(frame[c]), run.cases.index) >= 0).sum()))


def _id_rank(heading: str) -> int | None:
    if heading == f"{UNNAMED}0":
        return len(personal.ID_HEADINGS)
    words = personal.words(heading)
    return next((rank for rank, match in enumerate(personal.ID_HEADINGS) if match(words)), None)


def _could_be_ids(column: pd.Series, rank: int) -> bool:
    numbers = read_numbers(column, ".")
    if column.isna().all() or (
        not numbers.unreadable and 2 * np.sum(numbers.values % 1 > 0) > column.count()
    ):
        return False  # radiomics has a feature called Id
    if rank < len(personal.ID_HEADINGS) - 2:
        return True
    if column.nunique() <= column.count() / 2:
        return False
    # Under `Patient` or no heading, text without digits is likely a name; a bare counter is no ID.
    if rank == len(personal.ID_HEADINGS) and not numbers.unreadable:
        return False
    return not holds_names(column)


def holds_names(column: pd.Series) -> bool:
    """Whether a column that identifies rows does so in words without digits."""
    cells = [cell_text(cell) for cell in column.dropna().iloc[:200]]
    return 2 * sum(not any(map(str.isdigit, cell)) for cell in cells) > len(cells)


def is_private(column: pd.Series) -> bool:
    """Whether this column may join and group rows, but must not be shown."""
    heading = str(column.name)
    vague = heading.startswith(UNNAMED) or personal.ID_HEADINGS[-1](personal.words(heading))
    return bool(personal.personal_kind(heading) or (vague and holds_names(column)))


def shown_ids(frame: pd.DataFrame, id_column: str | None) -> NDArray[np.object_]:
    """What outputs call each row: its ID, or its number in the file."""
    if id_column is None or is_private(frame[id_column]):
        return frame.index.astype(str).to_numpy(object)
    return id_texts(frame[id_column])


def match_ids(ids: NDArray[np.object_], case_ids: Sequence[str]) -> NDArray[np.int64]:
    """Each ID's position among the cases, or -1. A loose match counts only if nothing else could be meant."""
    exact = {case_id: position for position, case_id in enumerate(case_ids)}
    safe = [safe_id(i) for i in ids]  # as `extract` names a case whose ID cannot be a file name
    given = set(safe)
    rivals = Counter(map(loose_key, case_ids))
    loose = {
        key: at for case, at in exact.items() if case not in given and rivals[key := loose_key(case)] == 1
    }
    return np.array([exact.get(i, loose.get(loose_key(i), -1)) if i else -1 for i in safe], dtype=np.int64)


def join(
    ids: NDArray[np.object_], run: RunTables, *, private: bool
) -> tuple[NDArray[np.int64], NDArray[np.object_]]:
    """Each row's position in `run.cases`, and why it has no features, or ""."""
    positions = match_ids(ids, run.cases.index)
    if np.all(positions < 0):
        examples = (
            "" if private else f" The table has {listing(ids, 3)}; the run has {listing(run.cases.index, 3)}."
        )
        raise TableError(
            f"No ID in the table matches a scan of the run.{examples} Name the right column with --id."
        )
    problems = np.append(scan_problems(run), NO_SCAN)[positions]
    problems[ids == ""] = NO_ID
    return positions, problems


def case_ids_at(run: RunTables, positions: NDArray[np.int64]) -> NDArray[np.object_]:
    """None for a position of -1."""
    return np.array([*run.cases.index, None], dtype=object)[positions]


def scan_problems(run: RunTables) -> NDArray[np.object_]:
    cases = run.cases
    return np.select([cases["status"] != "ok", ~cases["usable"].astype(bool)], [FAILED, UNUSABLE], "").astype(
        object
    )
