"""One table of a run's usable cases, with the definition of each column."""

import logging
import re
from pathlib import Path

import pandas as pd

from lungfeat.cohort.columns import ACQUISITION, CASE_COLUMNS, define_feature
from lungfeat.cohort.folder import TABLES, RunFolder
from lungfeat.cohort.outputs import Output
from lungfeat.cohort.register import read_register
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError
from lungfeat.tables import write_table
from lungfeat.tables.dates import is_date

logger = logging.getLogger(__name__)

SUFFIXES = (".xlsx", ".csv", ".parquet")
SHEET_COLUMNS = 16_384  # Excel's limit
_DATE = r"(19|20)\d\d[-.]?(0\d|1[0-2])[-.]?([0-2]\d|3[01])|\d\d?[-._]\d\d?[-._](19|20)\d\d"
_DATED_ID = re.compile(rf"(?!\d+$)(?P<start>|.*?[_ -])(?P<date>{_DATE})(?P<end>\D.*|)")
_FACTS = ("patient", "scan_date", "region", "flags", "decision", "mask_source", *ACQUISITION)


def export_tables(
    run: Run, blocks: dict[str, pd.DataFrame], dates: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cases, and a row for each of their columns."""
    cases = run.cases.query("usable")
    if cases.empty:
        raise LungfeatError(
            f"{run.path} has no usable case. The column why_unusable of its cases.csv says why."
        )
    stated = {name for entry in read_register(RunFolder(run.path)).values() for name in entry.stated}
    carried = [name for name in cases if name in stated and name not in CASE_COLUMNS]
    if dated := [name for name in carried if not dates and any(map(is_date, cases[name].str.lower()))]:
        logger.info("Left out %s, for holding dates. --dates keeps them.", ", ".join(dated))
        carried = [name for name in carried if name not in dated]
    facts = [name for name in _FACTS if dates or name != "scan_date"]
    table = pd.concat(
        [cases[facts + carried], *(block.loc[cases.index] for block in blocks.values())], axis=1
    )
    if not dates:
        table = table.rename(index=_ids_without_dates(run.cases.index))
    definitions = [
        *((name, "case", CASE_COLUMNS[name]) for name in ("case_id", *facts)),
        *((name, "manifest", "Copied from the manifest") for name in carried),
        *((name, block, define_feature(block, name)) for block, values in blocks.items() for name in values),
    ]
    table = table.copy().rename_axis("case_id").reset_index()
    return table, pd.DataFrame(definitions, columns=["column", "group", "definition"])


def _ids_without_dates(ids: pd.Index) -> dict[str, str]:
    """An ID such as 0017_20210301 becomes 0017_date1, by the order of the dates that follow 0017."""
    matches = [match for case_id in ids if (match := _DATED_ID.fullmatch(case_id))]
    dates: dict[str, set[str]] = {}
    for match in matches:
        dates.setdefault(match["start"], set()).add(match["date"])
    if matches:
        logger.info("Dates in IDs are replaced by their order. --dates keeps them.")
    return {
        match[
            0
        ]: f"{match['start']}date{sorted(dates[match['start']]).index(match['date']) + 1}{match['end']}"
        for match in matches
    }


def export_files(run: Run, path: Path) -> list[Output]:
    """A workbook holds the definitions in a second sheet. Other formats get a file beside them."""
    if path.suffix.lower() not in SUFFIXES:
        raise LungfeatError(f"-o is {path.name}, but must end in one of: {', '.join(SUFFIXES)}.")
    if path.resolve().parent == run.path.resolve() and path.name.lower() in (*TABLES, "review.csv"):
        raise LungfeatError(f"{path.name} is one of the run's own files. Give another -o.")
    paths = [path] if path.suffix.lower() == ".xlsx" else [path, path.with_name(f"{path.stem}-columns.csv")]
    files = [Output(each, RunFolder(run.path).store / "exports") for each in paths]
    for file in files:
        if file.is_foreign() or file.is_edited():
            raise LungfeatError(
                f"{file.path} exists, and is not an untouched export of this run. Move it, or give another -o."
            )
    return files


def write_export(files: list[Output], table: pd.DataFrame, definitions: pd.DataFrame) -> None:
    if len(files) == 2:
        files[0].write(lambda path: write_table(table, path))
        files[1].write(lambda path: write_table(definitions, path))
    elif table.shape[1] > SHEET_COLUMNS:
        raise LungfeatError(
            f"The table has {table.shape[1]:,} columns, and a sheet holds {SHEET_COLUMNS:,}. "
            "Pick fewer with --features, or end -o in .csv or .parquet."
        )
    else:
        files[0].write(lambda path: _write_workbook(path, {"features": table, "columns": definitions}))


def _write_workbook(path: Path, sheets: dict[str, pd.DataFrame]) -> None:
    """Row by row, which takes a fraction of pandas's time and memory. Text is never taken for a formula."""
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 1)
            sheet.set_column(0, table.shape[1] - 1, 40 if name == "columns" else 16)
            for row, cells in enumerate([table.columns, *table.to_numpy(object)]):
                for column, cell in enumerate(cells):
                    if isinstance(cell, str):
                        if cell:
                            sheet.write_string(row, column, cell)
                    elif not pd.isna(cell):
                        sheet.write_number(row, column, cell)
