"""A run's tables, put together from its records."""

import json
import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lungfeat import __version__
from lungfeat.atomic import atomic_file
from lungfeat.cohort.casetable import case_file, judged
from lungfeat.cohort.columns import CASE_COLUMNS
from lungfeat.cohort.folder import TABLES, RunFolder
from lungfeat.cohort.recipe import BLOCKS, Recipe, digest
from lungfeat.cohort.record import Record
from lungfeat.cohort.register import Register, Registration
from lungfeat.cohort.review import Review
from lungfeat.cohort.run import Run
from lungfeat.cohort.stability import write_stability
from lungfeat.features.density_names import FIRST_MEASURES
from lungfeat.features.encoder.identity import feature_names
from lungfeat.identifiers import few, is_patient_key, patient_key
from lungfeat.io.weights import sha256
from lungfeat.tables import write_table

logger = logging.getLogger(__name__)

PENDING = "Not extracted yet. Run the command again."
ROWS_AT_ONCE = 512


def write_tables(run: Run, register: Register, asked: Collection[str], report: Callable[[Run], None]) -> None:
    """Bring the tables and the report up to date. A listed case that lacks one of the blocks `asked` is pending."""
    folder, recipe, rows, keys = RunFolder(run.path), run.recipe, {}, []
    outdated, repeated = [], []
    members = {block: list[str]() for block in recipe.blocks}
    names = {block: dict[str, None]() for block in recipe.blocks}  # in order of appearance
    for case_id, entry in register.items():
        record = folder.record(case_id) or Record(case_id)
        held = [block for block in recipe.blocks if record.has(block, recipe)]
        needed = {"listed": asked, "earlier": ()}.get(entry.state, recipe.blocks)
        if entry.mask_key not in ("", record.mask_key) or not held or not set(needed) <= set(held):
            record.error = record.error or PENDING
        if entry.state == "superseded" or (record.error and entry.state != "listed"):
            continue
        rows[case_id] = _row(record, entry, recipe)
        for block in () if record.error else held:
            members[block].append(case_id)
            keys.append(record.keys[block])
            names[block] |= dict.fromkeys(() if block == "cnn" else getattr(record, block))
            if record.has_repeats(block):
                repeated.append((case_id, block))
            if block == "density" and record.lacks_measures:
                outdated.append(case_id)
    if outdated:
        names["density"] = dict.fromkeys(filter(FIRST_MEASURES.fullmatch, names["density"]))
    stability = folder.input_options().get("stability", False)
    review, receipt = Review(folder), folder.store / "tables.json"
    state = digest(
        [*rows.items()],
        keys,
        review.decisions(),
        review.notes(),
        folder.has_csv(),
        stability and [repeated],
        __version__,
    )
    if receipt.exists() and receipt.read_bytes() == _receipt(folder, state):
        return
    for block in BLOCKS:
        columns = feature_names(recipe.untrained_encoder) if block == "cnn" else list(names.get(block, ()))
        _replace_block(folder, block, members.get(block, []), columns)
    cases = judged(_case_table(rows), review.decisions()).reset_index()
    case_file(folder).write(lambda path: write_table(cases, path))
    if outdated:
        logger.warning(
            "The density table gains its newer measures once %s are in the input of `extract` again.",
            few(outdated),
        )
    write_stability(run, repeated if stability else None)
    report(run)
    with atomic_file(receipt) as scratch:
        scratch.write_bytes(_receipt(folder, state))


def _receipt(folder: RunFolder, state: str) -> bytes:
    files = {name: sha256(folder.path / name) for name in TABLES if (folder.path / name).exists()}
    return json.dumps({"state": state, "files": files}).encode()


def _row(record: Record, entry: Registration, recipe: Recipe) -> dict[str, Any]:
    """What the scan's file says goes before what a manifest states."""
    row = entry.stated | entry.added | {"status": "failed" if record.error else "ok", "message": record.error}
    row |= {name: getattr(entry, name) for name in ("patient", "scan_date", "region", "scan_id")}
    row |= {"chosen": entry.state != "declined", "passed_checks": False}
    if record.error:
        return row
    row |= {
        name: value
        for name, value in record.facts.items()
        if name in CASE_COLUMNS and value not in (None, "")
    }
    row |= {name: getattr(record, name) for name in ("mask_source", "mask_scheme", "mask_sha256")}
    encoder = recipe.blocks.get("cnn", {}).get("name")
    return row | {
        "passed_checks": row["usable"],
        "scan_key": record.voxels or entry.files_key,
        "encoder": encoder,
    }


def _case_table(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """A patient who is hidden in one case is hidden in all, so that a patient has one spelling."""
    columns = list(dict.fromkeys([*CASE_COLUMNS, *(name for row in rows.values() for name in row)]))[1:]
    cases = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="case_id"), columns)
    if keys := set(filter(is_patient_key, cases["patient"])):
        cases["patient"] = [key if (key := patient_key(each)) in keys else each for each in cases["patient"]]
    return cases


def _replace_block(folder: RunFolder, block: str, case_ids: list[str], names: list[str]) -> None:
    parquet, text = folder.path / f"{block}.parquet", folder.path / f"{block}.csv"
    text.unlink(missing_ok=True)
    if not case_ids:
        parquet.unlink(missing_ok=True)
        return
    _write_block(folder, block, case_ids, names, parquet)
    if folder.has_csv():
        write_table(pd.read_parquet(parquet), text)


def _write_block(folder: RunFolder, block: str, case_ids: list[str], names: list[str], path: Path) -> None:
    """A few hundred rows at a time, so that memory does not grow with the cohort."""
    dtype = np.float32 if block == "cnn" else np.float64
    schema = pa.schema([("case_id", pa.string()), *((name, pa.from_numpy_dtype(dtype)) for name in names)])
    options = {
        "use_dictionary": False,
        "write_statistics": False,
        "compression": "none",
        "store_schema": False,
    }
    with atomic_file(path) as scratch, pq.ParquetWriter(scratch, schema, **options) as writer:
        for start in range(0, len(case_ids), ROWS_AT_ONCE):
            ids = case_ids[start : start + ROWS_AT_ONCE]
            columns = np.empty((len(names), len(ids)), dtype)
            for row, case_id in enumerate(ids):
                record = folder.record(case_id)
                columns[:, row] = record.values(block, names) if record else np.nan
            flat = pa.array(columns.ravel())
            arrays = [flat.slice(n * len(ids), len(ids)) for n in range(len(names))]
            writer.write_batch(pa.record_batch([pa.array(ids, pa.string()), *arrays], schema=schema))
