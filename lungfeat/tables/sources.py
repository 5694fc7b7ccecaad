"""Rows of text from delimited files and from spreadsheets."""

import csv
import gzip
import io
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lungfeat.errors import TableError
from lungfeat.tables import limits
from lungfeat.tables.names import listing, match_names
from lungfeat.tables.text import decode

logger = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # its number in the file, and its cells

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also occur inside numbers and names
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 1_000_000
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def cell_text(value: object) -> str:
    """A typed cell as a text file would hold it: the number 123.0 is `123`."""
    if isinstance(value, float | np.floating) and abs(float(value)) < 1e16 and value == int(value):
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def text_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """The rows of a CSV or TSV file, which may be gzipped or alone in a zip."""
    data = decode(_unpacked(path), encoding).encode()
    delimiter = _delimiter(data)
    limits.check_shape(data.count(b"\n"), 1)
    if (cells := data.count(delimiter.encode())) > limits.MAX_CELLS:
        lines = data.count(b"\n") or 1
        limits.check_shape(lines, cells // lines + 1)
    reader = csv.reader(_lines(data), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"row {line} cannot be split ({error}). Look for a stray quotation mark.") from error


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


def _unpacked(path: Path) -> bytes:
    limits.check_bytes(path.stat().st_size)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
            if len(files) != 1 or files[0].flag_bits & 1:
                raise TableError(
                    "a zip must hold one CSV file, with no password. Unpack it and name the table."
                )
            limits.check_bytes(files[0].file_size)
            return archive.read(files[0])
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with path.open("rb") as packed:
        packed.seek(-4, io.SEEK_END)
        stated = int.from_bytes(packed.read(), "little")  # modulo 4 GiB, so the read is bounded too
    if stated <= 1032 * path.stat().st_size:  # deflate packs no tighter; more means a damaged file
        limits.check_bytes(stated)
    with gzip.open(path) as file:
        data = file.read(limits.MAX_BYTES + 1)
    limits.check_bytes(len(data))
    return data


def _delimiter(data: bytes) -> str:
    """The character that splits the most of the first lines into equally many cells."""
    sample = list(islice(io.StringIO(_lines(data).read(_SAMPLE_CHARACTERS), newline=None), _SAMPLE_LINES))
    if any("\0" in line for line in sample):
        raise UnicodeError
    unquoted = re.sub(r'"[^"]*"', "", "".join(sample)).splitlines()

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        return max(counts.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """The rows of the named sheet, or of the first visible one that holds a table."""
    _check_workbook(path)
    with CalamineWorkbook.from_path(path) as book:
        sheets = [
            about.name
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and (sheet or about.visible == SheetVisibleEnum.Visible)
        ]
        chosen = _named_sheet(sheet, sheets) if sheet else _first_table(book, sheets, path)
        merges = path.suffix.lower() != ".ods"  # calamine does not read them there
        content = book.get_sheet_by_name(chosen, load_merged_cells=merges)
    cells = content.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in content.merged_cell_ranges if merges else ():
        for row in cells[top + 1 : bottom + 1]:  # such as one ID beside all of a patient's visits
            row[left : left + 1] = cells[top][left : left + 1]
    for number, row in enumerate(cells, 1):
        yield number, [cell_text(value) for value in row]


def _named_sheet(sheet: str, sheets: list[str]) -> str:
    if not (found := match_names([sheet], sheets)):
        raise TableError(f"it has no sheet {sheet!r}. Its sheets are {listing(sheets)}.")
    return found[sheet]


def _first_table(book: CalamineWorkbook, sheets: list[str], path: Path) -> str:
    if not sheets:
        raise TableError("it has no visible sheet. Name one, as in FILE.xlsx#SHEET.")
    if len(sheets) == 1:
        return sheets[0]
    loaded = ((name, book.get_sheet_by_name(name, load_merged_cells=False)) for name in sheets)
    filled = {name: sheet.width for name, sheet in loaded if sheet.height > 1}
    tables = [name for name, width in filled.items() if width > 1] or list(filled) or sheets[:1]
    if len(tables) > 1:
        logger.warning(
            "%s: reading the sheet %r and not %s. For another, write %s#SHEET.",
            *(path.name, tables[0], listing(tables[1:]), path.name),
        )
    return tables[0]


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
