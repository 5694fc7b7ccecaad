"""`lungfeat export`."""

import os
from pathlib import Path

import pandas as pd

from lungfeat.cohort.exporting import export_files, export_tables, write_export
from lungfeat.cohort.run import Run
from lungfeat.cohort.settings import parse_blocks
from lungfeat.errors import LungfeatError
from lungfeat.options.base import public
from lungfeat.options.extraction import ExportOptions


@public
def export(
    run: str | os.PathLike[str] | Run, output: str | os.PathLike[str] | None = None, *, options: ExportOptions
) -> pd.DataFrame:
    """Put a run's usable cases in one table, with how each scan was acquired, and define every column.

    Parameters
    ----------
    run
        A run folder.
    output
        An .xlsx file, whose second sheet has the definitions, or a .csv or .parquet file, which gets them
        beside it as ``<name>-columns.csv``. Only an untouched export of this run is replaced.

    Returns
    -------
    pandas.DataFrame
        The table.
    """
    opened = Run.open(run)
    files = [] if output is None else export_files(opened, Path(output))
    blocks = opened.blocks()
    wanted = parse_blocks(options.features, blocks) if blocks else []
    if lacking := [name for name in wanted if name not in blocks]:
        raise LungfeatError(f"The run has no {lacking[0]} table. Give --features any of: {','.join(blocks)}.")
    table, definitions = export_tables(opened, {name: blocks[name] for name in wanted}, options.dates)
    if files:
        write_export(files, table, definitions)
    return table
