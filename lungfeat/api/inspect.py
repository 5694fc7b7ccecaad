"""`lungfeat inspect`."""

import logging
import os
from pathlib import Path

import pandas as pd

from lungfeat.cohort.cases import Input, find_candidates, has_rows
from lungfeat.cohort.inventory import make_ids_unique
from lungfeat.cohort.listing import check_replaceable, list_candidates, relative_to
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import colliding
from lungfeat.options.base import public
from lungfeat.options.scans import ReadingOptions
from lungfeat.tables import write_table

logger = logging.getLogger(__name__)


@public
def inspect(
    source: Input, output: str | os.PathLike[str] | None = None, *, reading: ReadingOptions
) -> pd.DataFrame:
    """List every series and volume file of `source`, with its problems and whether `extract` would take it.

    Parameters
    ----------
    source
        A scan, a folder of scans or a manifest.
    output
        A CSV file for the table. A file that is already there is kept unless it holds only rows of the new table.

    Returns
    -------
    pandas.DataFrame
        A manifest for `extract`, as the file is. To override a choice, edit its column Chosen.
    """
    path = None if output is None else Path(output)
    if path is not None and (path.suffix.lower() != ".csv" or path.is_dir()):
        raise LungfeatError(f"The output {path.name} must be a file whose name ends in .csv.")
    candidates = [each for each in find_candidates(source, reading) if each.chosen or not each.row]
    scans = {(each.scan_id, each.image, each.stack) for each in candidates if each.chosen}
    if shared := colliding(scan_id for scan_id, *_ in scans):
        logger.warning("%d IDs belong to several scans. Check the column ID against your table.", len(shared))
        if not has_rows(source):
            make_ids_unique(candidates)
    table = list_candidates(candidates, bool(reading.interpolate_gaps))
    if path is not None:
        saved = relative_to(table, path)
        check_replaceable(path, saved)
        write_table(saved, path)
    return table
