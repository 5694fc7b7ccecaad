"""A run's tables, put together from its records."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lungfeat import __version__
from lungfeat.atomic import atomic_file
from lungfeat.cohort.folder import TABLES, RunFolder
from lungfeat.cohort.recipe import BLOCKS, Recipe, digest
from lungfeat.cohort.record import Record
from lungfeat.features.encoder.identity import feature_names
from lungfeat.io.weights import sha256
from lungfeat.tables import write_table

NUMBER_COLUMNS = ("severity", "thickness_mm", "kvp", "pixel_mm", "step_mm")
COLUMNS = (
    *("case_id", "status", "message", "flags", "usable", "severity", "mask_source", "mask_scheme"),
    *("manufacturer", "scanner", "kernel", "thickness_mm", "kvp", "pixel_mm", "step_mm", "series"),
    *("encoder", "device", "mask_sha256"),
)
PENDING = "Not extracted yet. Run the command again."
ROWS_AT_ONCE = 512


def write_tables(
    folder: RunFolder,
    recipe: Recipe,
    asked: Recipe,
    fingerprints: dict[str, str],
    csv: bool,
    report: Callable[[], None],
) -> None:
    """Bring the tables and the report up to date: first the input's cases, then those of earlier commands.

    `recipe` is the folder's, `asked` has the blocks of this command, and `fingerprints` are its cases'.
    """
    rows, keys = [], []
    members = {block: list[str]() for block in recipe.blocks}
    names = {block: dict[str, None]() for block in recipe.blocks}  # in order of appearance
    for case_id in dict.fromkeys([*fingerprints, *folder.stored_ids()]):
        record, listed = folder.record(case_id) or Record(case_id), case_id in fingerprints
        held = [block for block in recipe.blocks if record.has(block, recipe)]
        if listed and (record.fingerprint != fingerprints[case_id] or not set(asked.blocks) <= set(held)):
            record.error = record.error or PENDING
        if not listed and (record.error or not held):
            continue
        rows.append(_row(record, recipe))
        for block in () if record.error else held:
            members[block].append(case_id)
            keys.append(record.keys[block])
            names[block] |= dict.fromkeys(() if block == "cnn" else getattr(record, block))
    state, receipt = digest(rows, keys, csv, __version__), folder.store / "tables.json"
    if receipt.exists() and receipt.read_bytes() == _receipt(folder, state):
        return
    for block in BLOCKS:
        parquet, text = folder.path / f"{block}.parquet", folder.path / f"{block}.csv"
        text.unlink(missing_ok=True)
        if not members.get(block):
            parquet.unlink(missing_ok=True)
            continue
        columns = feature_names(recipe.untrained_encoder) if block == "cnn" else list(names[block])
        _write_block(folder, block, members[block], columns, parquet)
        if csv:
            write_table(pd.read_parquet(parquet), text)
    write_table(pd.DataFrame(rows, columns=COLUMNS), folder.path / "cases.csv")
    report()
    with atomic_file(receipt) as scratch:
        scratch.write_bytes(_receipt(folder, state))


def _receipt(folder: RunFolder, state: str) -> bytes:
    files = {name: sha256(folder.path / name) for name in TABLES if (folder.path / name).exists()}
    return json.dumps({"state": state, "files": files}).encode()


def _row(record: Record, recipe: Recipe) -> dict[str, Any]:
    row = {"case_id": record.case_id, "status": "failed" if record.error else "ok", "message": record.error}
    if record.error:
        return row | {"usable": False}
    mask = {name: getattr(record, name) for name in ("mask_source", "mask_scheme", "mask_sha256")}
    return row | record.facts | mask | {"encoder": recipe.blocks.get("cnn", {}).get("name")}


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
