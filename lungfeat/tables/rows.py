"""Which rows are analysed, and why each of the others is not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions, split_pair
from lungfeat.tables import find_column, joining, optional_column
from lungfeat.tables.categories import locate, read_categories
from lungfeat.tables.names import fold, listing
from lungfeat.tables.run import RunTables

_SUMMARY_WORDS = frozenset(
    ("total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "sd", "std", "stdev")
) | {"min", "max", "count", "summe", "gesamt", "mittelwert", "合计", "总计", "平均", "平均值"}


@dataclass
class Ledger:
    """The rows of one table, each with the first reason found for leaving it out."""

    ids: NDArray[np.object_]
    reasons: NDArray[np.object_]
    steps: list[str]
    lone_scans: list[str]

    @classmethod
    def of(cls, ids: NDArray[np.object_]) -> Ledger:
        return cls(ids, np.full(len(ids), "", dtype=object), [], [])

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.reasons == ""

    def leave_out(self, rows: NDArray[np.bool_], reason: str) -> None:
        if (rows := rows & self.kept).any():
            self.reasons[rows] = reason
            self.steps.append(reason)

    def flow(self) -> dict[str, int]:
        steps = {reason: int((self.reasons == reason).sum()) for reason in self.steps}
        return {"Rows in the table": len(self.ids), **steps, "Analysed": int(self.kept.sum())}

    def left_out(self) -> pd.DataFrame:
        reasons = [*self.reasons[~self.kept], *[joining.NO_ROW] * len(self.lone_scans)]
        return pd.DataFrame(
            {"id": [*self.ids[~self.kept], *self.lone_scans], "reason": reasons}, dtype=object
        )

    def sentences(self) -> list[str]:
        return [
            f"{reason}: {len(ids):,} left out" + (f" ({listing(ids[ids != ''])})." if any(ids) else ".")
            for reason, ids in self.left_out().groupby("reason", sort=False)["id"]
        ]

    def require_rows(self) -> None:
        if not self.kept.any():
            raise TableError(
                f"No row of the table can be used. {' '.join(self.sentences()) or 'It has none.'}"
            )


def screen_rows(
    frame: pd.DataFrame,
    id_column: str | None,
    labelled: NDArray[np.bool_],
    options: DataOptions,
    *,
    strict: bool,
) -> Ledger:
    """Leave out totals, excluded rows, rows without a label, and a patient's row given twice."""
    ids = joining.shown_ids(frame, id_column)
    ledger = Ledger.of(np.where(ids == "", "row " + frame.index.astype(str).to_numpy(object), ids))
    ledger.leave_out(_summary_rows(frame), "A total or average, not a patient")
    for rule in options.exclude:
        ledger.leave_out(_excluded(frame, rule, strict=strict), "Excluded on request")
    ledger.leave_out(~labelled, "No label")
    if id_column is not None and not options.split_twins:
        repeated = (frame[id_column].duplicated(keep=False) & frame[id_column].notna()).to_numpy()
        copies = np.zeros(len(frame), dtype=bool)
        if repeated.any():
            copies[repeated] = pd.Series(map(repr, frame[repeated].to_numpy(object).tolist())).duplicated()
        ledger.leave_out(copies, "An exact copy of an earlier row, ID included")
    return ledger


def _summary_rows(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Closing rows that start with a word such as Total, which no row above them does."""
    rows = np.zeros(len(frame), dtype=bool)
    for at in range(len(frame) - 1, 0, -1):
        cell = frame.iat[at, 0]
        if (
            pd.isna(cell)
            or fold(str(cell)).rstrip(":") not in _SUMMARY_WORDS
            or (frame.iloc[:, 0] == cell).sum() > 1
        ):
            break
        rows[at] = True
    return rows


def _excluded(frame: pd.DataFrame, rule: str, *, strict: bool) -> NDArray[np.bool_]:
    name, value = split_pair(rule, "exclude", "COLUMN=VALUE")
    if not strict and optional_column(frame, name) is None:
        return np.zeros(len(frame), dtype=bool)
    codes, levels = read_categories(frame[find_column(frame, name)])
    position = locate([value], levels)[0]
    if position < 0 and strict:
        raise TableError(f"--exclude {rule!r} matches no row. Write the value as the table has it.")
    return (codes == position) & (position >= 0)


def join_scans(ledger: Ledger, ids: pd.Series, run: RunTables) -> tuple[NDArray[np.object_], int]:
    """Leave out rows without a usable scan. Return each row's case ID, and how many matched loosely."""
    texts = joining.id_texts(ids)
    positions, problems = joining.join(texts, run, private=joining.is_private(ids))
    for reason in (joining.NO_ID, joining.NO_SCAN, joining.FAILED, joining.UNUSABLE):
        ledger.leave_out(problems == reason, reason)
    ledger.lone_scans = list(run.cases.index.delete(np.unique(positions[positions >= 0])))
    case_ids = joining.case_ids_at(run, positions)
    return case_ids, int(((case_ids != texts) & (positions >= 0)).sum())
