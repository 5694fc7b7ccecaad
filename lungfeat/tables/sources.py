"""Delimited files and spreadsheets as frames of text."""

import csv
import gzip
import io
import logging
import re
import zipfile
from collections import Counter
from datetime import datetime, time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lungfeat.errors import TableError
from lungfeat.tables import layout, limits
from lungfeat.tables.names import listing, match_names
from lungfeat.tables.text import decode

logger = logging.getLogger(__name__)

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also occur inside numbers and names
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def cell_text(value: object) -> str:
    """A typed cell as a text file would hold it: the number 123.0 is `123`."""
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e16 and value == int(value):
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def read_delimited(path: Path, encoding: str | None) -> pd.DataFrame:
    """A CSV or TSV file, which may be gzipped or alone in a zip."""
    data = decode(_unpacked(path), encoding).encode()
    lines = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), layout.HEAD_ROWS))
    delimiter = _delimiter(lines)
    if b'"' in data and f'{delimiter} "'.encode() in data:  # the space would make the marks part of the cell
        data = re.sub(f'([{delimiter}]) +"(?!"[^{delimiter}\\r\\n])'.encode(), rb'\1"', data)
    head = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    top = layout.header_position(head)
    limits.check_shape(data.count(b"\n"), len(head[top]))
    return layout.text_frame(_split(data, delimiter, top, len(head[top])), top)


def _unpacked(path: Path) -> bytes:
    limits.check_bytes(path.stat().st_size)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
            if len(files) != 1 or files[0].flag_bits & 1:
                raise TableError("a zip must hold one CSV file, with no password. Unpack it.")
            limits.check_bytes(files[0].file_size)
            return archive.read(files[0])
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        data = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(data))
    return data


def _delimiter(lines: list[str]) -> str:
    """The character that splits the most lines into equally many cells."""
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines)).splitlines()
    counts = {d: Counter(line.count(d) for line in unquoted if d in line) for d in _DELIMITERS}
    return max(filter(counts.get, counts), key=lambda d: max(counts[d].values()), default=",")


def _split(data: bytes, delimiter: str, top: int, width: int) -> pa.Table:
    """Every row, at the width of the header, which is row `top`."""
    misfits: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[row.number - 1] = next(csv.reader([row.text], delimiter=delimiter))
        return "skip"

    schema, quoted = pa.schema((str(i), pa.large_string()) for i in range(width)), b'"' in data
    read = pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=2**30)
    parse = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False)
    parse.invalid_row_handler = set_aside
    convert = pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True)
    table = pyarrow.csv.read_csv(pa.py_buffer(data), read, parse, convert)
    if misfits:
        layout.check_lengths(misfits, top, table)
        fitted = layout.as_columns([(cells + [""] * width)[:width] for cells in misfits.values()])
        places = [*np.delete(np.arange(len(table) + len(misfits)), list(misfits)), *misfits]
        table = pa.concat_tables([table, fitted]).take(np.argsort(places))
    if quoted and len(table) < data.count(b"\n"):
        layout.check_quotes(table, delimiter)
    return table


def read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    """The named sheet, or the first visible one that holds a table."""
    _check_workbook(path)
    with CalamineWorkbook.from_path(path) as book:
        merges = path.suffix.lower() != ".ods"  # calamine does not read them there
        content = book.get_sheet_by_name(_sheet_name(book, sheet, path.name), load_merged_cells=merges)
    cells = content.to_python(skip_empty_area=False)
    limits.check_shape(len(cells), content.width, sheet=True)
    for (top, left), (bottom, _) in content.merged_cell_ranges if merges else ():
        for row in cells[top + 1 : bottom + 1]:  # such as one ID beside all of a patient's visits
            row[left : left + 1] = cells[top][left : left + 1]
    rows = [[cell_text(value) for value in row] for row in cells]
    top = layout.header_position(rows[: layout.HEAD_ROWS])
    return layout.text_frame(layout.as_columns(rows), top)


def _sheet_name(book: CalamineWorkbook, sheet: str | None, file: str) -> str:
    sheets = {s.name: s.visible for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet}
    names = [name for name in sheets if sheets[name] == SheetVisibleEnum.Visible]
    if sheet or not names:
        if not (found := match_names([sheet or ""], list(sheets))):
            raise TableError(f"name one of its sheets, as in {file}#SHEET. They are {listing(sheets)}.")
        return found[sheet or ""]
    if len(names) > 1:
        loaded = ((name, book.get_sheet_by_name(name, load_merged_cells=False)) for name in names)
        widths = {name: each.width for name, each in loaded if each.height > 1}
        names = [name for name in widths if widths[name] > 1] or list(widths) or names[:1]
    if others := listing(names[1:]):
        logger.warning("%s: reading the sheet %r, not %s. FILE#SHEET names another.", file, names[0], others)
    return names[0]


def _check_workbook(path: Path) -> None:
    """Refuse an oversized workbook from its directory and from the range that each sheet declares."""
    limits.check_bytes(path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and name.endswith(".xml"):
                with archive.open(name) as file:
                    found = _DIMENSION.search(file.read(4096))
                if found:
                    columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(found[1])))
                    limits.check_shape(int(found[2]), columns, sheet=True)
