"""Tables as people save them: the one reader, and a writer that keeps text from becoming formulas."""

from lungfeat.tables.names import find_column, optional_column
from lungfeat.tables.reader import Table, as_table, read_table
from lungfeat.tables.writer import write_table

__all__ = ["Table", "as_table", "find_column", "optional_column", "read_table", "write_table"]
