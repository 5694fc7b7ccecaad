"""An input's candidates as a table, which is also a manifest."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lungfeat.cohort.columns import TLC
from lungfeat.cohort.inventory import Candidate
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.io.grids import Layout
from lungfeat.io.names import without_file_names
from lungfeat.io.scans import open_scan_volume
from lungfeat.tables import read_table

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack

COLUMNS = (
    *("ID", "Chosen", "Reason", "Problems", "PatientID", "Date", "SeriesNumber", "Description", "Modality"),
    *("Kernel", "Thickness_mm", "Step_mm", "Coverage_mm", "Slices", "Pixel_mm", "Manufacturer", "Scanner"),
    *("Structures", "Image", "Series", "Mask", "Patient", "Label", "Label_channel"),
)
_ONLY_IF_GIVEN = ("Patient", "Label", "Label_channel")
_SETTINGS = ("ID", "Chosen", "Image", "Series", "Mask", "Date", "Kernel", "Scanner", *_ONLY_IF_GIVEN)


def list_candidates(candidates: list[Candidate], interpolate_gaps: bool) -> pd.DataFrame:
    table = pd.DataFrame([_row(each, interpolate_gaps) for each in candidates], columns=COLUMNS)
    table = table.drop(columns=[name for name in _ONLY_IF_GIVEN if not any(table[name])])
    return table.astype({"SeriesNumber": "Int64", "Slices": "Int64"})


def relative_to(table: pd.DataFrame, file: Path) -> pd.DataFrame:
    """The table with its paths as a manifest at `file` gives them."""

    def relative(text: str) -> str:
        path = Path(text)
        if not text or path.drive != file.absolute().drive:
            return text
        return Path(os.path.relpath(path.parent.resolve() / path.name, file.parent.resolve())).as_posix()

    return table.assign(Image=table["Image"].map(relative), Mask=table["Mask"].map(relative))


def check_replaceable(path: Path, table: pd.DataFrame) -> None:
    """An earlier listing may be replaced, but not one that the user has edited, nor any other file."""

    def settings(frame: pd.DataFrame) -> set[tuple[str, ...]]:
        return set(frame.reindex(columns=_SETTINGS).astype(object).fillna("").itertuples(index=False))

    if not path.exists():
        return
    with suppress(LungfeatError):
        old = read_table(path)
        if set(old.columns) <= set(COLUMNS) and settings(old) <= settings(table):
            return
    raise LungfeatError(
        f"{path.name} exists and holds other choices or other data. Delete it, or give another name."
    )


def _row(candidate: Candidate, interpolate_gaps: bool) -> dict[str, Any]:
    row: dict[str, Any] = {
        "ID": candidate.scan_id,
        "Chosen": "yes" if candidate.chosen else "no",
        "Reason": candidate.reason,
        "Problems": "",
        "Date": candidate.date,
        "Structures": "; ".join(name for each in candidate.structure_sets for name in each.shown),
        "Image": str(candidate.image),
        "Series": "",
        "Mask": str(candidate.mask or ""),
        "Patient": candidate.patient,
        "Label": candidate.label,
        "Label_channel": "" if candidate.channel is None else str(candidate.channel),
    }
    if candidate.stack:
        row |= _stack_facts(candidate.stack, candidate.chosen, interpolate_gaps)
    elif candidate.chosen and not candidate.problem:
        row |= _volume_facts(candidate.image)
    stated = {name if name == TLC else name.title(): value for name, value in candidate.stated.items()}
    row |= {name: value for name, value in stated.items() if not row.get(name)}
    return row | {"Problems": without_file_names(candidate.problem or row["Problems"])}


def _stack_facts(stack: "Stack", chosen: bool, interpolate_gaps: bool) -> dict[str, Any]:
    from lungfeat.io.dicom.choice import unsuitable

    tags = stack.tags
    facts = {
        "PatientID": "" if tags.id_is_personal else tags.patient_id,
        "SeriesNumber": tags.number,
        "Description": "" if tags.names_patient(tags.description) else tags.description,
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
        return {"Problems": error.message}
    step, pixel, _ = np.linalg.norm(layout.affine_lps[:3, :3], axis=0)
    return {"Slices": layout.shape[0], "Problems": _mended(layout, ())} | _lengths(
        step, step * layout.shape[0], pixel
    )


def _mended(layout: Layout, flags: tuple[str, ...]) -> str:
    flags += layout.flags
    return f"Readable, and flagged: {', '.join(flags)}." if flags else ""


def _lengths(step: float, coverage: float, pixel: float) -> dict[str, float]:
    return {"Step_mm": round(step, 3), "Coverage_mm": round(coverage, 1), "Pixel_mm": round(pixel, 3)}
