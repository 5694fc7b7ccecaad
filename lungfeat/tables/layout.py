"""Finding the table among a file's rows: below its title, without empty rows or footnotes."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lungfeat.errors import TableError
from lungfeat.tables import limits
from lungfeat.tables.names import listing, tidy
from lungfeat.tables.sources import Row
from lungfeat.tables.writer import GUARDED

logger = logging.getLogger(__name__)

UNNAMED = "Unnamed: "  # then the column's position, as pandas writes it

_HEADER_ROWS = 40
_BATCH_CELLS = 500_000
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?").fullmatch


def text_frame(rows: Iterable[Row], *, ragged: bool) -> pd.DataFrame:
    """A frame of stripped text, indexed by row number. With `ragged`, rows may differ in length."""
    filled = (row for row in rows if any(map(str.strip, row[1])))
    head = list(islice(filled, _HEADER_ROWS))
    if not head:
        raise TableError("it is empty.")
    limits.check_shape(1, max(len(cells) for _, cells in head))
    at = _header_position([cells for _, cells in head])
    header = head[at][1]
    body = (row for row in chain(head[at + 1 :], filled) if row[1] != header)  # pasted exports repeat it
    numbers, columns = _columns(_fitted(body, len(header)) if ragged else body, len(header))
    names = [re.sub(GUARDED, r"\1", tidy(name)) for name in header]
    named = {
        name: pd.arrays.ArrowStringArray(column)
        for name, column in zip(unique_names(names, columns), columns, strict=True)
        if name and (not name.startswith(UNNAMED) or column.null_count < len(column))
    }
    return _without_footnotes(pd.DataFrame(named, index=pd.Index(numbers, dtype=np.int64), copy=False))


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is about as full as the fuller ones. Titles and headings of groups are sparser."""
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
        return at - 1  # this row is data, made wider than its header by remarks at the side
    if at + 1 < len(rows) and len(filled[at + 1]) > len(filled[at]) and filled[at + 1][0] == filled[at][0]:
        return at + 1  # a header of two rows, whose plain headings are merged down through both
    if 2 * len(numbers) >= len(filled[at]) and not _counts_up(numbers):
        raise TableError("its first full row holds numbers, not names. Add a row that names the columns.")
    return at


def _counts_up(numbers: list[str]) -> bool:
    """Whether these could name columns, as 0, 1, 2 or 2019, 2020 do."""
    return (
        len(numbers) > 1
        and all(number.isdigit() for number in numbers)
        and all(int(b) - int(a) == 1 for a, b in pairwise(numbers))
    )


def _fitted(rows: Iterable[Row], width: int) -> Iterator[Row]:
    """Rows as long as the header. Some programs leave off empty last cells; other misfits are refused."""
    short: dict[int, int] = {}
    writes_empty_ends, number = False, 0
    for number, cells in rows:
        if len(cells) == width:
            writes_empty_ends = writes_empty_ends or not cells[-1]
        elif any(map(str.strip, cells[width:])):
            raise _misfit(number, len(cells), width)
        elif 1 < len(cells) < width:
            short[number] = len(cells)
        yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
    if short and (writes_empty_ends or list(short) == [number]):
        raise _misfit(*next(iter(short.items())), width)
    if short:
        logger.warning(
            "Rows %s are shorter than the header; their last cells count as empty.", listing(short)
        )


def _misfit(number: int, cells: int, width: int) -> TableError:
    cause = "A separator inside a value needs quotation marks" if cells > width else "It may be cut off"
    return TableError(
        f"row {number} has {cells} cells but the header has {width}. {cause}; correct that row."
    )


def _columns(rows: Iterable[Row], width: int) -> tuple[list[int], list[pa.Array]]:
    """Row numbers and cleaned columns. Cells are cleaned in bulk, so width costs no more than length."""
    numbers: list[int] = []
    batches = [pa.array([], pa.large_string())]
    rows = iter(rows)
    while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
        numbers += [number for number, _ in batch]
        limits.check_shape(len(numbers), width)
        batches.append(clean(pa.array([cells for _, cells in batch], pa.list_(pa.large_string())).flatten()))
    cells = pa.concat_arrays(batches)
    batches.clear()
    down = np.arange(len(numbers)) * width
    return numbers, [cells.take(down + column) for column in range(width)]


def clean(cells: pa.Array) -> pa.Array:
    """Text without stray spaces or the writer's guard against formulas. Empty cells become missing."""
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
