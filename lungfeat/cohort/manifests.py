"""Manifests: tables with a row per scan, in PyRadiomics's batch form or as `inspect` writes them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lungfeat.cohort.inventory import Entry, file_id, folder_id, stack_id
from lungfeat.errors import ScanError, TableError
from lungfeat.identifiers import IdSource, safe_id
from lungfeat.io.volumes import volume_suffix

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack

_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".csv.gz",
    ".tsv.gz",
    ".csv.zip",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".parquet",
)
_CHOSEN = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0", ""), False
)


class _Row(NamedTuple):
    number: int
    image: str
    mask: str
    case_id: str
    series: str
    chosen: str


def is_manifest(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


def read_manifest(path: Path, id_from: IdSource, interpolate_gaps: bool) -> list[Entry]:
    """An entry for each chosen row. IDs may still collide."""
    stacks_of = cache(_stacks_of)  # the rows that `inspect` writes share one folder
    return [
        _entry(row, path.parent, id_from, interpolate_gaps, stacks_of)
        for row in _rows(path)
        if _is_chosen(row, path)
    ]


def _rows(path: Path) -> list[_Row]:
    import pandas as pd

    from lungfeat.tables import find_column, optional_column, read_table

    table = read_table(path)

    def cells(column: str | None, default: str = "") -> list[str]:
        if column is None:
            return [default] * len(table)
        return [
            "" if pd.isna(cell) else f"{cell:.17g}" if isinstance(cell, float) else str(cell).strip()
            for cell in table[column]
        ]

    columns = (
        cells(find_column(table, "Image")),
        cells(optional_column(table, "Mask")),
        cells(optional_column(table, "ID") or optional_column(table, "case_id")),
        cells(optional_column(table, "Series")),
        cells(optional_column(table, "Chosen"), "yes"),
    )
    return [_Row(*row) for row in zip(table.index, *columns, strict=True)]


def _is_chosen(row: _Row, path: Path) -> bool:
    if row.chosen.lower() not in _CHOSEN:
        raise TableError(f"{path.name}, row {row.number}: Chosen is {row.chosen!r}. Write yes or no.")
    return _CHOSEN[row.chosen.lower()]


def _entry(
    row: _Row,
    folder: Path,
    id_from: IdSource,
    interpolate_gaps: bool,
    stacks_of: Callable[[Path], list["Stack"]],
) -> Entry:
    image = _resolve(row.image, folder)
    entry = Entry(image, f"row-{row.number}", True, "listed in the manifest")
    entry.mask = _resolve(row.mask, folder) if row.mask else None
    if not row.image:
        entry.problem = f"Row {row.number} of the manifest has no Image. Fill it in, or delete the row."
    elif volume_suffix(image):
        entry.case_id = file_id(image)
    else:
        from lungfeat.io.dicom.series import select

        try:
            entry.stack = select(stacks_of(image), row.series, interpolate_gaps)
            entry.case_id = stack_id(entry.stack, id_from == "patient-date")
        except ScanError as error:
            entry.problem = str(error)
    if id_from == "folder" and row.image:
        entry.case_id = folder_id(image, folder if image.is_relative_to(folder) else image)
    entry.case_id = safe_id(row.case_id) or entry.case_id
    return entry


def _stacks_of(path: Path) -> list["Stack"]:
    from lungfeat.io.dicom.series import all_stacks

    return all_stacks(path)


def _resolve(text: str, folder: Path) -> Path:
    """A path as the manifest gives it, which may have been typed on Windows."""
    return folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (Path's raises on "~name")
