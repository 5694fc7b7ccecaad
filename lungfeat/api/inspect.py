"""Listing what an export holds."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lungfeat.cohort.cases import find_entries
from lungfeat.cohort.inventory import Entry, make_ids_unique
from lungfeat.cohort.manifests import is_manifest
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import IdSource, colliding
from lungfeat.io.grids import Layout
from lungfeat.io.scans import open_scan_volume
from lungfeat.tables import read_table, write_table

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack

logger = logging.getLogger(__name__)

COLUMNS = (
    *("ID", "Chosen", "Reason", "Problems", "PatientID", "Date", "SeriesNumber", "Description", "Modality"),
    *("Kernel", "Thickness_mm", "Step_mm", "Coverage_mm", "Slices", "Pixel_mm", "Manufacturer", "Scanner"),
    *("Image", "Series", "Mask"),
)


def inspect(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    id_from: IdSource = "patient",
    interpolate_gaps: bool = False,
) -> pd.DataFrame:
    """List every series and volume file of `source`, with its problems and whether `extract` would take it.

    Parameters
    ----------
    output
        A CSV file for the table, which is a manifest for `extract`. To override a choice, edit its
        column Chosen. A file that is already there is kept unless it holds only rows of the new table.
    id_from, interpolate_gaps
        As for `extract`.
    """
    path = None if output is None else Path(output)
    if path is not None and (path.suffix.lower() != ".csv" or path.is_dir()):
        raise LungfeatError(f"The output {path.name} must be a file whose name ends in .csv.")
    entries = find_entries(source, id_from, interpolate_gaps)
    if shared := colliding(entry.case_id for entry in entries if entry.chosen):
        logger.warning("%d IDs belong to several scans. Check the column ID against your table.", len(shared))
        if not is_manifest(Path(source)):
            make_ids_unique(entries)
    table = pd.DataFrame([_row(entry, path, interpolate_gaps) for entry in entries], columns=COLUMNS)
    table = table.astype({"SeriesNumber": "Int64", "Slices": "Int64"})
    if path is not None:
        _check_replaceable(path, table)
        write_table(table, path)
    return table


def _check_replaceable(path: Path, table: pd.DataFrame) -> None:
    """An earlier listing may be replaced, but not one that the user has edited, nor any other file."""
    if not path.exists():
        return

    def decisions(frame: pd.DataFrame) -> set[tuple[str, ...]]:
        return set(frame[["ID", "Chosen", "Image", "Series", "Mask"]].fillna("").itertuples(index=False))

    try:
        old = read_table(path)
        if set(old.columns) <= set(COLUMNS) and decisions(old.reindex(columns=COLUMNS)) <= decisions(table):
            return
    except LungfeatError:
        pass
    raise LungfeatError(
        f"{path.name} exists and holds other choices or other data. Delete it, or give another name."
    )


def _row(entry: Entry, output: Path | None, interpolate_gaps: bool) -> dict[str, Any]:
    row = {
        "ID": entry.case_id,
        "Chosen": "yes" if entry.chosen else "no",
        "Reason": entry.reason,
        "Image": _relative(entry.image, output),
        "Mask": _relative(entry.mask, output) if entry.mask else "",
        "Series": "",
        "Problems": "",
    }
    if entry.stack:
        row |= _stack_facts(entry.stack, entry.chosen, interpolate_gaps)
    elif entry.chosen and not entry.problem:
        row |= _volume_facts(entry.image)
    return row | ({"Problems": entry.problem} if entry.problem else {})


def _stack_facts(stack: "Stack", chosen: bool, interpolate_gaps: bool) -> dict[str, Any]:
    from lungfeat.io.dicom.choice import unsuitable
    from lungfeat.io.dicom.headers import redact

    tags = stack.tags
    facts = {
        "PatientID": tags.patient_id,
        "Date": f"{tags.date[:4]}-{tags.date[4:6]}-{tags.date[6:]}" if len(tags.date) == 8 else tags.date,
        "SeriesNumber": tags.number,
        "Description": redact(tags.description, tags.secrets),
        "Modality": tags.modality,
        "Kernel": tags.kernel,
        "Thickness_mm": tags.thickness_mm,
        "Slices": len(stack.frames),
        "Manufacturer": tags.manufacturer,
        "Scanner": tags.scanner,
        "Series": stack.key,
    }
    if stack.has_geometry and tags.pixel_mm:
        facts |= _lengths(stack.step_mm, stack.coverage_mm, tags.pixel_mm[0])
    if chosen or not unsuitable(stack):
        facts["Problems"] = stack.problem(interpolate_gaps) or _mended(stack.layout, stack.flags())
    return facts


def _volume_facts(path: Path) -> dict[str, Any]:
    try:
        layout = open_scan_volume(path)[1]
    except ScanError as error:
        return {"Problems": str(error)}
    step, pixel, _ = np.linalg.norm(layout.affine_lps[:3, :3], axis=0)
    return {"Slices": layout.shape[0], "Problems": _mended(layout, ())} | _lengths(
        step, step * layout.shape[0], pixel
    )


def _mended(layout: Layout, flags: tuple[str, ...]) -> str:
    flags += layout.flags
    return f"Readable, and flagged: {', '.join(flags)}." if flags else ""


def _lengths(step: float, coverage: float, pixel: float) -> dict[str, float]:
    return {"Step_mm": round(step, 3), "Coverage_mm": round(coverage, 1), "Pixel_mm": round(pixel, 3)}


def _relative(path: Path, output: Path | None) -> str:
    """A path as a manifest at `output` gives it."""
    if output is None or path.drive != output.absolute().drive:
        return str(path)
    return Path(os.path.relpath(path.parent.resolve() / path.name, output.parent.resolve())).as_posix()
