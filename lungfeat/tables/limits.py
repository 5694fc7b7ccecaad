"""The largest table that is read. 5,000 patients with all 15,151 features are well inside."""

from lungfeat.errors import TableError

MAX_BYTES = 2 * 2**30  # of text, after unpacking
MAX_ROWS = 5_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 50_000_000  # a sheet is held whole, empty cells too


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(
            f"it holds over {MAX_BYTES / 2**30:g} GiB once unpacked, which is the limit. "
            "Keep the rows and columns that you need, or save it as Parquet."
        )


def check_shape(rows: int, columns: int, *, sheet: bool = False) -> None:
    cells = MAX_SHEET_CELLS if sheet else MAX_CELLS
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > cells:
        raise TableError(
            f"it spans {rows:,} rows and {columns:,} columns, and the limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {cells:,} cells. Copy the part that you need to a new file."
        )
