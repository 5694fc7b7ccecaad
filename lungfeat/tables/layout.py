"""Finding the table among a file's rows: below its title, without empty rows or footnotes."""

import logging
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lungfeat.errors import TableError
from lungfeat.tables.names import listing, tidy
from lungfeat.tables.writer import GUARDED

logger = logging.getLogger(__name__)

UNNAMED = "Unnamed: "  # then the column's position, as pandas writes it
HEAD_ROWS = 60  # among which the header is sought

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?").fullmatch


def as_columns(rows: list[list[str]]) -> pa.Table:
    columns = enumerate(zip(*rows, strict=True))
    return pa.table(
        {str(i): pa.array([cell or None for cell in cells], pa.large_string()) for i, cells in columns}
    )


def text_frame(table: pa.Table, top: int) -> pd.DataFrame:
    """The stripped cells below the header, which is row `top`, indexed by their row's number."""
    header = [clean(column.slice(top, 1).combine_chunks())[0].as_py() or "" for column in table.columns]
    columns = [clean(column.slice(top + 1).combine_chunks()) for column in table.columns]
    names = unique_names([tidy(name) for name in header], columns)
    named = {
        name: pd.arrays.ArrowStringArray(column)
        for name, column in zip(names, columns, strict=True)
        if name and (not name.startswith(UNNAMED) or column.null_count < len(column))
    }
    frame = pd.DataFrame(named, index=pd.RangeIndex(top + 2, len(table) + 1), copy=False)
    for row in ([""] * len(header), header):  # pasted exports repeat the header
        if len(found := _rows_equal(columns, row)):
            frame = frame.drop(found + top + 2)
    return _without_footnotes(frame)


def _rows_equal(columns: list[pa.Array], row: list[str]) -> np.ndarray:
    found = np.arange(len(columns[0]))
    for column, cell in zip(columns, row, strict=True):
        if len(found):
            found = found[np.asarray(pc.equal(column.take(found).fill_null(""), cell))]
    return found


def header_position(head: list[list[str]]) -> int:
    """The first row that is about as full as the fuller ones. Titles and headings of groups are sparser."""
    if not (places := [i for i, row in enumerate(head) if any(map(str.strip, row))]):
        raise TableError("it is empty.")
    rows = [head[i] for i in places]
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    starts = [next(i for i, cell in enumerate(row) if cell.strip()) for row in rows]
    sizes = sorted(map(len, filled))
    widest, margin = max(sizes[(3 * len(sizes) - 1) // 4], min(2, sizes[-1])), min(starts)
    at = next(
        i
        for i, cells in enumerate(filled)
        # A column of row names often has no heading.
        if len(cells) + (starts[i] == margin + 1) >= 0.8 * widest and len(cells) >= min(2, widest)
    )
    numbers = [cell for cell in filled[at] if _NUMBER(cell)]
    if numbers and at and 2 * len(filled[at - 1]) > widest and not any(map(_NUMBER, filled[at - 1])):
        return places[at - 1]  # this row is data, made wider than its header by remarks at the side
    if at + 1 < len(rows) and len(filled[at + 1]) > len(filled[at]) and filled[at + 1][0] == filled[at][0]:
        return places[at + 1]  # a header of two rows, whose plain headings are merged down through both
    if 2 * len(numbers) >= len(filled[at]) and not _counts_up(numbers):
        raise TableError("its first full row holds numbers, not names. Add a row that names the columns.")
    return places[at]


def _counts_up(numbers: list[str]) -> bool:
    """Whether these could name columns, as 0, 1, 2 or 2019, 2020 do."""
    whole = len(numbers) > 1 and all(number.isdigit() for number in numbers)
    return whole and all(int(b) - int(a) == 1 for a, b in pairwise(numbers))


def check_lengths(misfits: dict[int, list[str]], top: int, fitting: pa.Table) -> None:
    """Some programs leave off empty last cells. Other rows that do not fit the header are refused."""
    width, body = fitting.num_columns, {at: cells for at, cells in misfits.items() if at > top}
    wrong = [at for at, cells in body.items() if any(map(str.strip, cells[width:]))]
    short = [at for at, cells in body.items() if 1 < len(cells) < width]
    writes_empty_ends = pc.any(pc.and_(fitting[0].is_valid(), fitting[-1].is_null())).as_py()
    if wrong := wrong or (short if writes_empty_ends or short == [len(fitting) + len(misfits) - 1] else []):
        count = len(body[wrong[0]])
        cause = "A separator inside a value needs quotation marks" if count > width else "It may be cut off"
        raise TableError(
            f"row {wrong[0] + 1} has {count} cells but the header has {width}. {cause}; correct it."
        )
    if short:
        logger.warning("Rows %s end early; their last cells count as empty.", listing(at + 1 for at in short))


def check_quotes(table: pa.Table, delimiter: str) -> None:
    """Refuse a cell that has swallowed whole rows."""
    row = rf"(\n([^\n]*[{delimiter}]){{{min(table.num_columns - 1, 50)}}}[^\n]*\n)"
    for column in table.columns:
        if (at := pc.index(pc.match_substring_regex(column, row), True).as_py()) >= 0:
            raise TableError(f"row {at + 1} runs on into the next rows. Look for a stray quotation mark.")


def clean(cells: pa.Array) -> pa.Array:
    """Text without stray spaces or the writer's guard against formulas. Empty cells become missing."""
    if np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) > ord("'"):
        return cells  # ASCII without spaces or apostrophes, as most columns are
    cells = pc.utf8_trim(cells, " \t\r\n\xa0\u2009\u202f\u3000\ufeff\u200b\u200e\u200f")
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, GUARDED, r"\1")
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), pa.scalar(None, cells.type), cells)


def unique_names(names: list[str], columns: list[pa.Array] | list[pd.Series]) -> list[str | None]:
    """A name for each column, or None for an exact copy. Two different columns cannot share a name."""
    first: dict[str, int] = {}
    result: list[str | None] = []
    for position, name in enumerate(names):
        name = name or f"{UNNAMED}{position}"
        earlier = first.setdefault(name, position)
        if earlier != position and not columns[earlier].equals(columns[position]):
            raise TableError(
                f"columns {earlier + 1} and {position + 1} are both called {name!r}. Rename one."
            )
        result.append(name if earlier == position else None)
    return result


def _without_footnotes(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop closing remarks: lone cells of several words, set off from the table by an empty row."""
    end = keep = len(frame)
    while end > 1 and frame.shape[1] > 1 and pd.isna(frame.iat[end - 1, 1]):
        cells = frame.iloc[end - 1].dropna()
        if (
            len(cells) != 1
            or " " not in cells.iloc[0]
            or re.search(r"\.\w{2,4}$|[/\\]\S*[/\\]", cells.iloc[0])
        ):
            break  # data, or a path in a manifest
        end -= 1
        if frame.index[end] - frame.index[end - 1] > 1:
            keep = end
    return frame if keep == len(frame) else frame.iloc[:keep]
