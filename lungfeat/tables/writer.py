"""Tables for a spreadsheet to open."""

import os
import re
from pathlib import Path

import pandas as pd

from lungfeat.atomic import atomic_file
from lungfeat.errors import TableError

# Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
_RISKY = r"['\s]*[-=+@]"
GUARDED = f"^'({_RISKY})"
_risky = re.compile(_RISKY).match
_plain_number = re.compile(r"-\d+(\.\d+)?([eE][-+]?\d+)?").fullmatch
_UNWRITTEN = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".gz", ".zip")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() in _UNWRITTEN:
        raise TableError(f"{path.name}: tables are written as .csv, .tsv or .parquet. Excel opens .csv.")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame` without its index, atomically: as CSV, or as TSV or Parquet if the name ends so."""
    check_suffix(path := Path(path))
    suffix = path.suffix.lower()
    with atomic_file(path) as scratch:
        if suffix in (".parquet", ".pq"):
            frame.to_parquet(scratch, index=False)
            return
        text = _guarded(frame).to_csv(
            index=False, sep="\t" if suffix == ".tsv" else ",", lineterminator="\r\n"
        )
        # Excel needs the byte-order mark to see UTF-8; plain ASCII spares scripts the mark.
        scratch.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.rename(columns=_guard).copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = [_guard(cell) for cell in frame.iloc[:, position]]
            safe.isetitem(position, pd.Series(cells, dtype=object).array)
    return safe


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _risky(cell) and not _plain_number(cell) else cell
