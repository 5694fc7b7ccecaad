"""`lungfeat columns`."""

import logging
import os
from pathlib import Path

import pandas as pd

from lungfeat.api.replacing import check_replaceable, write_replaceable
from lungfeat.options.base import public
from lungfeat.options.data import DataOptions
from lungfeat.tables import Table
from lungfeat.tables.dictionary import dictionary_table
from lungfeat.tables.proposal import propose

logger = logging.getLogger(__name__)


@public
def columns(
    table: Table, *, output: str | os.PathLike[str] | None = None, options: DataOptions
) -> pd.DataFrame:
    """Propose a table's column dictionary, to correct and then give to `train` as `columns`.

    Parameters
    ----------
    table
        A file or a DataFrame, with a row for each patient or visit.
    output
        The file to write. One that was edited is never replaced.

    Returns
    -------
    pandas.DataFrame
        A row for each column. Where `train` would stop, its reason says what to settle.

    Examples
    --------
    >>> table = pd.DataFrame({"ID": ["P1", "P2", "P3", "P4"], "age": [61, 47, 70, 55], "copd": [1, 0, 0, 1]})
    >>> columns(table, label="copd")["role"].tolist()
    ['id', 'predictor', 'label']
    """
    if output is not None:
        check_replaceable(Path(output))
    sheet = propose(table, options, None).sheet
    for name, question in sheet.questions.items():
        sheet.set(name, reason=question)
        if name == sheet.one("label") and name not in sheet.faults:
            sheet.set(name, levels=None, level_names=())  # their order would answer the question
    for sentence in (*sheet.sentences(), *sheet.questions.values()):
        logger.warning("%s", sentence)
    dictionary = dictionary_table(sheet.columns.values())
    if output is not None:
        write_replaceable(dictionary, Path(output))
        logger.info("The dictionary is in %s. Correct it, and give it to train with --columns.", output)
    return dictionary
