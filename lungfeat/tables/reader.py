"""One way in for every table: manifests, training tables and tables to predict."""

import csv
import os
import zipfile
import zlib
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from lungfeat.errors import TableError
from lungfeat.options.base import public
from lungfeat.tables import layout, limits, sources
from lungfeat.tables.names import tidy

Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_UNREADABLE = (OSError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile, CalamineError, pa.ArrowException)


@public
def read_table(path: str | os.PathLike[str], encoding: str | None = None) -> pd.DataFrame:
    """Read a CSV, TSV, spreadsheet or Parquet file, indexed by each row's number in it.

    Cells stay text, so IDs keep their zeros; only Parquet's numbers keep their type.

    Parameters
    ----------
    path
        The file. ``FILE.xlsx#SHEET`` names a sheet.
    encoding
        That of a text file without a byte-order mark, if it is not UTF-8.
    """
    file, sheet = _file_and_sheet(Path(path))
    try:
        if file.suffix.lower() in PARQUET:
            return _read_parquet(file)
        if file.suffix.lower() in WORKBOOKS:
            return sources.read_sheet(file, sheet)
        return sources.read_delimited(file, encoding)
    except TableError as error:
        raise TableError(f"{file.name}: {error.message}") from error
    except _UNREADABLE as error:
        raise TableError(
            f"{file.name} cannot be read: {error}. It may be damaged, locked by a password, "
            "or of another kind than its ending says. Save it again as CSV or .xlsx."
        ) from error


def as_table(table: Table, encoding: str | None = None) -> pd.DataFrame:
    """A file or a DataFrame in the form that `read_table` gives. A DataFrame is left unchanged."""
    return _tidy_frame(table) if isinstance(table, pd.DataFrame) else read_table(table, encoding)


def _file_and_sheet(path: Path) -> tuple[Path, str | None]:
    if path.is_file():
        return path, None
    book, _, sheet = str(path).rpartition("#")
    if book.lower().endswith(WORKBOOKS) and Path(book).is_file():
        return Path(book), sheet
    problem = "is not a file" if path.exists() else "does not exist"
    raise TableError(f"The table {path} {problem}. Name a CSV, TSV, .xlsx or Parquet file.")


def _read_parquet(path: Path) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return _tidy_frame(file.read().to_pandas())


def _tidy_frame(frame: pd.DataFrame) -> pd.DataFrame:
    limits.check_shape(*frame.shape)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.name is None and frame.index.inferred_type == "string":
        frame = frame.reset_index(names="", allow_duplicates=True)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    names = [
        tidy(" ".join(map(str, name)) if isinstance(name, tuple) else str(name)) for name in frame.columns
    ]
    columns = [_tidy_column(column) for _, column in frame.items()]
    named = zip(layout.unique_names(names, columns), columns, strict=True)
    frame = pd.DataFrame(
        {name: column.array for name, column in named if name}, index=frame.index, copy=False
    )
    return frame.dropna(how="all") if columns and columns[0].hasnans else frame


def _tidy_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column
    text = as_text(column)
    return text.astype("category") if isinstance(column.dtype, pd.CategoricalDtype) else text


def as_text(column: pd.Series) -> pd.Series:
    """Any column as stripped text, with empty cells missing."""
    values = column.astype(object)
    cells = [
        None if gone else sources.cell_text(v) or None for v, gone in zip(values, values.isna(), strict=True)
    ]
    cleaned = layout.clean(pa.array(cells, pa.large_string()))
    return pd.Series(pd.arrays.ArrowStringArray(cleaned), index=column.index, name=column.name)
