"""Which columns are predictors, and in which block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.options.data import DataOptions, split_pair
from lungfeat.tables import leaks, personal
from lungfeat.tables.names import fold, glob_columns, matching
from lungfeat.tables.run import RunTables
from lungfeat.tables.variables import Reading, Values, Variable, infer_variable

DEFAULT_BLOCK = "clinical"


def missing_codes(
    options: DataOptions, names: Sequence[str], *, strict: bool = True
) -> dict[str, tuple[str, ...]]:
    codes: dict[str, tuple[str, ...]] = {}
    for rule in options.missing:
        pattern, value = split_pair(rule, "missing", "COLUMN=VALUE")
        for name in matching([pattern], names, "missing") if strict else glob_columns(pattern, names):
            codes[name] = (*codes.get(name, ()), value)
    return codes


def apply_drops(
    names: list[str], run: RunTables | None, options: DataOptions
) -> tuple[set[str], dict[str, pd.DataFrame]]:
    """The table's columns that --drop names, and what it leaves of the run's blocks."""
    blocks = {} if run is None else run.blocks()
    whole = {fold(pattern) for pattern in options.drop} & blocks.keys()
    everything = names + [column for block in blocks.values() for column in block.columns]
    dropped = set(matching([p for p in options.drop if fold(p) not in whole], everything, "drop"))
    blocks = {
        name: block.loc[:, ~block.columns.isin(dropped)]
        for name, block in blocks.items()
        if name not in whole
    }
    return dropped, {name: block for name, block in blocks.items() if block.shape[1]}


def choose_predictors(
    frame: pd.DataFrame, skipped: set[str], y: NDArray[np.int64], options: DataOptions, reading: Reading
) -> dict[Variable, Values]:
    """The table's predictors, block by block. Every column that is left out gets a remark."""
    names = list(frame.columns)
    categorical = set(matching(options.categorical, names, "categorical"))
    keep = set(matching(options.keep, names, "keep"))
    block_of = _blocks(names, options)
    columns = {}
    for name, column in frame.items():
        if name in skipped:
            continue
        found = _unfit(name) or infer_variable(
            column, reading, categorical=name in categorical, keep=name in keep
        )
        if isinstance(found, str):
            numbers = found == "dates" and pd.to_numeric(column, errors="coerce").notna().any()
            undo = " (--keep overrides)" if found.startswith("IDs") or numbers else ""
            reading.remark(f"Columns left out because they hold {found}{undo}", name)
        else:
            columns[replace(found[0], block=block_of.get(name, DEFAULT_BLOCK))] = found[1]
    leaks.remark_on_codes(columns, reading)
    if suspects := {variable: values for variable, values in columns.items() if variable.name not in keep}:
        sources = leaks.label_sources(suspects, y, reading)
        columns = {variable: values for variable, values in columns.items() if variable.name not in sources}
        for source in dict.fromkeys(sources.values()):
            reading.remark("Columns left out because they give the label away (--keep overrides)", source)
    order = list(dict.fromkeys([*block_of.values(), DEFAULT_BLOCK]))
    return dict(sorted(columns.items(), key=lambda item: order.index(item[0].block)))


def _unfit(name: str) -> str | None:
    return "PyRadiomics's diagnostics" if name.startswith("diagnostics_") else personal.personal_kind(name)


def _blocks(names: list[str], options: DataOptions) -> dict[str, str]:
    """The block of each column that --block names. The first rule that matches wins."""
    block_of: dict[str, str] = {}
    for rule in options.block:
        block, pattern = split_pair(rule, "block", "NAME=GLOB")
        for name in matching([pattern], names, "block"):
            block_of.setdefault(name, block)
    return block_of
