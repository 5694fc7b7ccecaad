"""Numbers as people type them: 1,5 and 1.234,5, `n/a`, `<0.5`, `65%` and `72 kg`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lungfeat.tables.names import fold

# Folded spellings of "no value", in a column of any kind.
_SPELLINGS = (
    "|na|n/a|n.a.|n.a|n\\a|nan|<na>|null|missing|unknown|not available|not applicable|not done"
    "|not measured|not recorded|?|??|???|-|--|---|–|—|——|.|..|...|/|\\|*"
    "|#n/a|#na|#null!|#div/0!|#value!|#ref!|#num!|#name?|未知|不详|缺失|未测|未查"
)
MISSING = frozenset(_SPELLINGS.split("|"))
# These are categories in a column of words, but no number.
_NO_NUMBER = MISSING | {"none", "nd", "n.d.", "n/d", "inf", "-inf", "+inf", "infinity", "-infinity", "无"}
_COMMON_MISSING = pa.array(
    ["NA", "N/A", "n/a", "na", "?", "-", ".", "NULL", "null", "#N/A"], pa.large_string()
)

_CELL = re.compile(
    r"(?P<bound>[<>]=?|[≤≥~≈])? ?(?P<sign>[-+−–]?) ?(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)"
    r"(?P<power>e[-+]?\d+)? ?(?P<unit>%|[^\W\d]+[23]?(?:/[^\W\d]+[23]?)*\.?)?"
).fullmatch
_SPACED = re.compile(r"\d{1,3}(['’ ]\d{3})+([.,]\d+)?").fullmatch
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}").fullmatch  # 1,234: one and a bit, or over a thousand
_OTHER = {".": ",", ",": "."}


@dataclass
class Numbers:
    """A column read as numbers, with what was not plain. Dicts map a cell's text to its first position."""

    values: NDArray[np.float64]
    unreadable: dict[str, int] = field(default_factory=dict)
    ambiguous: dict[str, int] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # words that were read as missing
    altered: dict[str, float] = field(default_factory=dict)  # bounds, and marks unlike the table's
    units: NDArray[np.object_] | None = None  # of each cell, "" for none
    unread_cells: int = 0


def decimal_mark(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark of these columns, or None if they use both, or if every number allows both."""
    texts = [_arrow(column) for column in columns if column.dtype.kind == "O"]
    cells = pa.chunked_array(texts, pa.large_string())
    with_comma = cells.filter(pc.match_substring(cells, ","))
    if not pc.any(pc.match_substring_regex(with_comma, r"^[^\pL]*\d,\d")).as_py():
        return "."
    shown = [mark for mark, among in ((",", with_comma), (".", cells)) if _shows_mark(among, mark)]
    return shown[0] if len(shown) == 1 else None


def _shows_mark(cells: pa.ChunkedArray, mark: str) -> bool:
    d, t = re.escape(mark), re.escape(_OTHER[mark])
    forms = (
        rf"\d+{d}(\d\d?|\d{{4,}})|(0|\d{{4,}}){d}\d+|\d{{1,3}}({t}\d{{3}})+{d}\d+|\d{{1,3}}({t}\d{{3}}){{2,}}"
    )
    cells = cells.filter(pc.match_substring_regex(cells, "[.,]")) if len(cells) < 100_000 else cells
    return any(
        pc.any(
            pc.match_substring_regex(cells.slice(at, 100_000), rf"^[-+]?({forms})([eE][-+]?\d+)? ?%?$")
        ).as_py()
        for at in range(0, len(cells), 100_000)
    )


def read_numbers(column: pd.Series, mark: str | None) -> Numbers:
    """Read a column whose table has the decimal `mark`. Nothing is raised: the caller judges the result."""
    if column.dtype.kind in "iuf":
        return _finite(Numbers(column.to_numpy(np.float64, na_value=np.nan)))
    cells = _arrow(column)
    if (plain := _plain(cells, mark)) is not None:
        return _finite(Numbers(plain))
    gone = pc.is_in(cells, _COMMON_MISSING)
    if (plain := _plain(pc.if_else(gone, pa.scalar(None, cells.type), cells), mark)) is not None:
        return _finite(Numbers(plain, missing=cells.filter(gone).unique().to_pylist()))
    return _finite(_cell_by_cell(column, mark))


def _arrow(column: pd.Series) -> pa.Array:
    values = column.astype("string") if isinstance(column.dtype, pd.CategoricalDtype) else column
    cells = pa.array(values.array)
    return (cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells).cast(pa.large_string())


def _finite(numbers: Numbers) -> Numbers:
    if (infinite := np.isinf(numbers.values)).any():
        numbers.values = np.where(infinite, np.nan, numbers.values)
        numbers.missing.append("inf")
    return numbers


def _plain(cells: pa.Array, mark: str | None) -> NDArray[np.float64] | None:
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    try:
        numbers = (pc.replace_substring(cells, ",", ".") if mark == "," else cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.to_numpy(zero_copy_only=False)


def _cell_by_cell(column: pd.Series, table_mark: str | None) -> Numbers:
    codes, texts = pd.factorize(column)
    first = np.unique(codes, return_index=True)[1][-len(texts) :]
    cells = pa.chunked_array([_arrow(column)])
    shown = [mark for mark in ".," if _shows_mark(cells, mark)]
    mark = shown[0] if len(shown) == 1 else table_mark
    values, units = np.full(len(texts) + 1, np.nan), np.full(len(texts) + 1, "", dtype=object)  # last: empty
    unread = np.zeros(len(texts) + 1, dtype=bool)
    result = Numbers(values)
    for code, text in enumerate(texts):
        cell = _CELL(key := fold(text))
        if key in _NO_NUMBER:
            result.missing.append(text)
        elif cell and mark is None and "," in cell["digits"] and _EITHER(cell["digits"]):
            result.ambiguous[text] = int(first[code])
        elif cell and (digits := _digits(cell["digits"], mark or ".")) is not None:
            values[code] = float(("-" if cell["sign"] not in "+" else "") + digits + (cell["power"] or ""))
            units[code] = cell["unit"] or ""
            if cell["bound"] or _OTHER[table_mark or "."] in cell["digits"]:
                result.altered[text] = values[code]
        else:
            result.unreadable[text], unread[code] = int(first[code]), True
    result.values, result.unread_cells = values[codes], int(unread[codes].sum())
    result.units = units[codes] if any(units) else None
    return result


def _digits(text: str, mark: str) -> str | None:
    """`text` with a decimal point and no grouping. `mark` decides only where the text itself does not."""
    if _SPACED(text):
        return re.sub("['’ ]", "", text).replace(",", ".")
    for decimal in (mark, _OTHER[mark]):
        d, t = re.escape(decimal), re.escape(_OTHER[decimal])
        if re.fullmatch(rf"(\d*|[1-9]\d{{0,2}}({t}\d{{3}})+)({d}\d*)?", text):
            return text.replace(_OTHER[decimal], "").replace(decimal, ".")
    return None
