"""Numbers as people type them: 1,5 and 1.234,5, `n/a`, `<0.5`, `65%` and `72 kg`."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lungfeat.tables.names import fold

Values = NDArray[np.float64]

# Folded spellings of "no value", in a column of any kind.
_SPELLINGS = (
    "|na|n/a|n.a.|n.a|n\\a|nan|<na>|null|missing|unknown|not available|not applicable|not done"
    "|not measured|not recorded|?|??|???|-|--|---|–|—|——|.|..|...|/|\\|*"
    "|#n/a|#na|#null!|#div/0!|#value!|#ref!|#num!|#name?|未知|不详|缺失|未测|未查"
)
MISSING = frozenset(_SPELLINGS.split("|"))
NO_NUMBER = "is not a number"
_AMBIGUOUS = "may hold a decimal comma or a thousands separator, and no other cell tells which"
_MISSING_CELLS = pa.array(sorted(MISSING), pa.large_string())

_CELL = re.compile(
    r"(?P<bound>[<>]=?|[≤≥])?[~≈]? ?(?P<sign>[-+−–]?) ?(?P<currency>[$€£¥])? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<power>e[-+]?\d+)?(?P<plus>\+)? ?"
    r"(?P<unit>[%$€£¥]|°?[^\W\d]+[23]?(?:/[^\W\d]+[23]?)*\.?)?"
).fullmatch
_SPACED = re.compile(r"\d{1,3}(['’ ]\d{3})+([.,]\d+)?").fullmatch
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}").fullmatch  # 1,234: one and a bit, or over a thousand
_OTHER = {".": ",", ",": "."}


class Cell(NamedTuple):
    value: float = np.nan
    bound: str = ""  # <, <=, > or >=
    unit: str = ""
    problem: str = ""


def decimal_mark(frame: pd.DataFrame) -> str | None:
    """The decimal mark of a table, or None if it uses both, or if every number allows both."""
    texts = [_arrow(column) for _, column in frame.items() if column.dtype.kind == "O"]
    cells = pa.chunked_array(texts, pa.large_string())
    with_comma = cells.filter(pc.match_substring(cells, ","))
    if not pc.any(pc.match_substring_regex(with_comma, r"^[^\pL]*\d,\d")).as_py():
        return "."
    shown = [mark for mark, among in ((",", with_comma), (".", cells)) if _shows_mark(among, mark)]
    return shown[0] if len(shown) == 1 else None


def _shows_mark(cells: pa.ChunkedArray, mark: str) -> bool:
    d, t = re.escape(mark), re.escape(_OTHER[mark])
    forms = rf"\d+{d}(\d\d?|\d{{4,}})|(0|\d{{4,}}){d}\d+|\d{{1,3}}({t}\d{{3}})+({d}\d+|{t}\d{{3}})"
    pattern = rf"^[-+]?({forms})([eE][-+]?\d+)? ?%?$"
    pieces = (cells.slice(at, 100_000) for at in range(0, len(cells), 100_000))
    return any(pc.any(pc.match_substring_regex(piece, pattern)).as_py() for piece in pieces)


def read_numbers(column: pd.Series, mark: str | None) -> tuple[Values, pd.DataFrame | None]:
    """A column's numbers and, unless all are plain, a `Cell` for each row. `mark` is the table's."""
    if (values := plain_numbers(column, mark)) is not None:
        return values, None
    codes, texts = pd.factorize(column)
    shown = [each for each in ".," if _shows_mark(pa.chunked_array([_arrow(column)]), each)]
    cells = [_cell(fold(text), shown[0] if len(shown) == 1 else mark) for text in texts]
    rows = pd.DataFrame([*cells, Cell()]).iloc[codes].set_axis(column.index)
    return rows["value"].to_numpy(), rows


def plain_numbers(column: pd.Series, mark: str | None) -> Values | None:
    """The numbers of a column that holds nothing else but missing cells."""
    numeric = column.dtype.kind in "iuf"
    values = column.to_numpy(np.float64, na_value=np.nan) if numeric else _cast(_arrow(column), mark)
    return None if values is None else np.where(np.isinf(values), np.nan, values)


def _arrow(column: pd.Series) -> pa.Array:
    values = column.astype("string") if isinstance(column.dtype, pd.CategoricalDtype) else column
    cells = pa.array(values.array)
    return (cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells).cast(pa.large_string())


def _cast(cells: pa.Array, mark: str | None) -> Values | None:
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    with suppress(pa.ArrowInvalid):
        filled = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING_CELLS), None, cells)
        return filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _cell(text: str, mark: str | None) -> Cell:
    if text in MISSING or text.lstrip("+-") in ("inf", "infinity"):
        return Cell()
    if not (found := _CELL(text)) or (digits := _digits(found["digits"], mark or ".")) is None:
        return Cell(problem=NO_NUMBER)
    if mark is None and not found["currency"] and "," in found["digits"] and _EITHER(found["digits"]):
        return Cell(problem=_AMBIGUOUS)
    value = float(("" if found["sign"] in "+" else "-") + digits + (found["power"] or ""))
    bound = ">=" if found["plus"] else (found["bound"] or "").replace("≤", "<=").replace("≥", ">=")
    return Cell(value, bound, found["unit"] or found["currency"] or "")


def _digits(text: str, mark: str) -> str | None:
    """`text` with a decimal point and no grouping. `mark` decides only where the text itself does not."""
    if _SPACED(text):
        return re.sub("['’ ]", "", text).replace(",", ".")
    for decimal in (mark, _OTHER[mark]):
        d, t = re.escape(decimal), re.escape(_OTHER[decimal])
        if re.fullmatch(rf"(\d*|[1-9]\d{{0,2}}({t}\d{{3}})+)({d}\d*)?", text):
            return text.replace(_OTHER[decimal], "").replace(decimal, ".")
    return None
