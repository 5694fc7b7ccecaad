"""`lungfeat spirometry`."""

import logging
import os
from pathlib import Path

import pandas as pd

from lungfeat.api.replacing import check_replaceable, write_replaceable
from lungfeat.errors import TableError
from lungfeat.options.base import public
from lungfeat.options.spirometry import SpirometryOptions
from lungfeat.tables import Table, as_table
from lungfeat.tables.names import listing, match_names
from lungfeat.tables.personal import personal_kind
from lungfeat.tables.spirometry import reference_values

logger = logging.getLogger(__name__)


@public
def spirometry(
    table: Table, *, output: str | os.PathLike[str] | None = None, options: SpirometryOptions
) -> pd.DataFrame:
    """Add per cent of predicted, z-scores, lower limits of normal and the GOLD grade to a table.

    Parameters
    ----------
    table
        A file or a DataFrame with age, sex, height, FEV1 and FVC.
    output
        The file to write. One that was edited is never replaced.

    Returns
    -------
    pandas.DataFrame
        The table without its columns of names, birth dates and the like, and with the new ones.

    Examples
    --------
    >>> table = pd.DataFrame({"age": [65], "sex": ["M"], "height": [170], "FEV1": [1.3], "FVC": [3.1]})
    >>> spirometry(table)[["fev1_pct_pred", "gold_grade"]].to_dict("records")
    [{'fev1_pct_pred': 45.07, 'gold_grade': 3}]
    """
    if output is not None:
        check_replaceable(Path(output))
    frame = as_table(table, options.encoding)
    added = reference_values(frame, options)
    if taken := match_names(added.columns, list(frame.columns)):
        raise TableError(
            f"The table has the columns {listing(taken.values())} already. Rename or remove them."
        )
    if personal := list(filter(personal_kind, frame.columns)):
        logger.warning("%s can identify patients, and so is left out.", listing(personal))
    result = pd.concat([frame.drop(columns=personal), added], axis=1).reset_index(drop=True)
    if output is not None:
        write_replaceable(result, Path(output))
    equations = "GLI-2012" if options.ethnicity else "GLI Global (2022)"
    logger.info("%d of %d rows were graded by %s.", added["gold_grade"].count(), len(added), equations)
    return result
