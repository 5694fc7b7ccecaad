"""Manifests: tables with a row per scan or region, in PyRadiomics's batch form or as `inspect` writes them."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lungfeat.cohort.columns import CASE_COLUMNS, TLC, TRUTH
from lungfeat.cohort.inventory import Candidate, attach_structure_sets, file_id, folder_id, stack_id
from lungfeat.cohort.patients import shows_patient
from lungfeat.errors import LungfeatError, ScanError, TableError
from lungfeat.features.density_names import checked_tlc
from lungfeat.identifiers import patient_key, safe_id
from lungfeat.io.volumes import volume_suffix
from lungfeat.options.scans import ReadingOptions

if TYPE_CHECKING:
    import pandas as pd

    from lungfeat.io.dicom.stacks import Stack

HEADINGS = (
    *("Image", "Mask", "ID", "case_id", "Series", "Chosen"),
    *("Patient", "Date", "Label", "Label_channel", "Kernel", "Scanner", TLC),
)
_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".csv.zip"),
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet"),
)
_CHOSEN = TRUTH | {"x": True, "": False}
# Other usual headings. `inspect` fills PatientID from DICOM, so there it counts only for other files.
_OTHER_HEADINGS = {
    "PatientID": ("PatientID", "Subject", "SubjectID"),
    "Date": ("Date", "StudyDate", "ScanDate"),
}

Row = dict[str, str]


def is_manifest(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


def read_manifest(
    source: "Path | pd.DataFrame", reading: ReadingOptions, carry: Sequence[str], carried: Sequence[str]
) -> list[Candidate]:
    """A candidate for each row. IDs may still collide. A DataFrame's paths start at the working directory."""
    from lungfeat.tables import as_table, optional_column, read_table

    if isinstance(source, Path):
        name, folder, table = source.name, source.parent, read_table(source, reading.encoding)
    else:
        name, folder, table = "DataFrame", Path.cwd(), as_table(source)
    rows, carried = _rows(table, [*carry, *(name for name in carried if optional_column(table, name))])
    read = dict[Path, list["Stack"]]()  # the rows that `inspect` writes share one folder

    def stacks_of(path: Path) -> list["Stack"]:
        from lungfeat.io.dicom.series import all_stacks

        if path not in read:
            read[path] = all_stacks(path)
        return read[path]

    try:
        candidates = [_candidate(number, row, folder, reading, stacks_of) for number, row in rows.items()]
        _set_dates(candidates, [row["Date"] for row in rows.values()])
    except TableError as error:
        raise TableError(f"{name}, {error.message}") from None
    if not any(each.chosen for each in candidates):
        raise LungfeatError(f"The manifest {name} has no chosen row. Give it a row per scan, under Image.")
    for each, row in zip(candidates, rows.values(), strict=True):
        if row["PatientID"] and not each.patient and not (each.stack and "Reason" in table):
            is_shown = shows_patient(each.scan_id, row["PatientID"])  # else it may be the hospital's number
            each.patient = row["PatientID"] if is_shown else patient_key(row["PatientID"])
        each.stated = {key.lower(): row[key] for key in ("Kernel", "Scanner") if row[key]}
        each.stated |= {column: row[column] for column in carried}
        if row[TLC]:
            each.stated[TLC] = str(checked_tlc(row[TLC], f"{name}, row {each.row}: {TLC}"))
    attach_structure_sets(candidates, [stack for stacks in read.values() for stack in stacks])
    return candidates


def _rows(table: "pd.DataFrame", carry: Sequence[str]) -> tuple[dict[int, Row], list[str]]:
    """Each row's cells as text, by its number, and the headings that `carry` stands for."""
    from lungfeat.tables import find_column, optional_column
    from lungfeat.tables.personal import personal_kind
    from lungfeat.tables.reader import as_text

    find_column(table, "Image")
    carried = [find_column(table, name) for name in carry]
    for column in carried:
        if column in CASE_COLUMNS or personal_kind(column) or column.lower() in ("image", "mask"):
            why = "cases.csv has its own" if column in CASE_COLUMNS else "it may identify patients"
            raise TableError(f"--carry cannot copy the column {column!r}: {why}. Leave it out.")
    columns = {name: optional_column(table, name) for name in HEADINGS} | {name: name for name in carried}
    for name, headings in _OTHER_HEADINGS.items():
        columns[name] = next(filter(None, (optional_column(table, each) for each in headings)), None)
    cells = {name: as_text(table[column]).fillna("").tolist() for name, column in columns.items() if column}
    blank = dict.fromkeys((*HEADINGS, *_OTHER_HEADINGS), "") | {"Chosen": "yes"}
    rows = [blank | dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    return dict(zip(table.index, rows, strict=True)), carried


def _candidate(
    number: int, row: Row, folder: Path, reading: ReadingOptions, stacks_of: Callable[[Path], list["Stack"]]
) -> Candidate:
    if row["Chosen"].lower() not in _CHOSEN:
        raise TableError(f"row {number}: Chosen is {row['Chosen']!r}. Write yes or no.")
    channel = _whole(row["Label_channel"])
    if channel and not channel.isdecimal():
        raise TableError(f"row {number}: Label_channel is {channel!r}. Write a whole number, from 0.")
    image, given_id = _resolve(row["Image"], folder), safe_id(row["ID"] or row["case_id"])
    found = Candidate(image, f"row-{number}", _CHOSEN[row["Chosen"].lower()], "listed in the manifest")
    found.row, found.patient, found.label = number, row["Patient"], _whole(row["Label"])
    found.mask = _resolve(row["Mask"], folder) if row["Mask"] else None
    found.channel = int(channel) if channel else None
    if not row["Image"]:
        found.problem = f"Row {number} of the manifest has no Image. Fill it in, or delete the row."
    elif volume_suffix(image):
        found.scan_id = file_id(image)
    elif found.chosen or not given_id:
        from lungfeat.io.dicom.series import select

        try:
            found.stack = select(stacks_of(image), row["Series"], bool(reading.interpolate_gaps))
            found.scan_id = stack_id(found.stack, reading.id_from == "patient-date")
        except ScanError as error:
            found.problem = error.message
    if reading.id_from == "folder" and row["Image"]:
        found.scan_id = folder_id(image, folder if image.is_relative_to(folder) else image)
    found.scan_id = given_id or found.scan_id
    found.problem = found.problem if found.chosen else ""
    return found


def _whole(cell: str) -> str:
    """pandas saves 2 as 2.0 in a column that has empty cells."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def _set_dates(candidates: list[Candidate], cells: list[str]) -> None:
    """A date that only repeats the header's, in whatever form a spreadsheet has saved it, needs no reading."""
    import pandas as pd

    from lungfeat.tables.dates import read_dates

    def numbers(date: str) -> list[int]:
        return sorted(int(number) % 100 for number in re.findall(r"\d+", date))

    stated = {
        each.row: (each, cell)
        for each, cell in zip(candidates, cells, strict=True)
        if each.chosen
        and cell
        and not (each.date and numbers(cell) == numbers(each.date) and not cell[:4].isdecimal())
    }
    if stated:
        dates = read_dates(
            pd.Series({row: _whole(cell) for row, (_, cell) in stated.items()}, name="column Date")
        )
        for (each, _), date in zip(stated.values(), dates, strict=True):
            each.stated_date = "" if pd.isna(date) else str(date)


def _resolve(text: str, folder: Path) -> Path:
    """A path as the manifest gives it, which may have been typed on Windows."""
    return folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (Path's raises on "~name")
