"""New patients as a stored model's rows, each with what prevents or qualifies its prediction."""

import logging

import numpy as np
import pandas as pd

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables import Table, joining
from lungfeat.tables.cells import UNKNOWN_SITE, site_names
from lungfeat.tables.numbers import Values
from lungfeat.tables.run import RunTables, identities
from lungfeat.tables.schema import NewRows, Schema
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.variables import OTHER

logger = logging.getLogger(__name__)

NO_VALUES = "Every predictor is missing"


def read_rows(
    schema: Schema, table: Table | None, run: RunTables | None = None, options: DataOptions | None = None
) -> NewRows:
    """Read new patients. Columns may come in any order and letter case; others are ignored."""
    run, id_column = schema.scans(run), "case_id"
    rows, columns = pd.DataFrame(columns=["id", "problem", "warning", "case_id", "site"]), []
    has_site = False
    if table is not None or schema.variables:
        sheet = schema.open(table, options := options or DataOptions())
        columns, ids, has_site = schema.read(sheet), joining.shown_ids(sheet), bool(sheet.one("site"))
        rows = _judged(schema, sheet, columns).assign(id=ids, case_id=None, site=site_names(sheet))
        id_column = str(ids.name)
        if run is not None:
            rows["case_id"], problems = joining.join(sheet, run, options.days(schema.window))
            rows["problem"] = rows["problem"].mask(problems != "", problems)
        for sentence in sheet.sentences():
            logger.warning("%s", sentence)
    if run is not None:
        lone = _lone_scans(schema, run, rows["case_id"])
        rows = pd.concat([rows, lone], ignore_index=True)
        columns = [np.append(values, np.full(len(lone), np.nan)) for values in columns]
    return NewRows(
        X=schema.matrix(columns, run, rows["case_id"]),
        ids=rows["id"].to_numpy(object),
        id_column=id_column,
        problems=rows["problem"].to_numpy(object),
        warnings=rows["warning"].to_numpy(object),
        site=rows["site"].to_numpy(object) if has_site else None,
        cases=None if run is None else run.cases.reindex(rows["case_id"]),
    )


def _judged(schema: Schema, sheet: Sheet, columns: list[Values]) -> pd.DataFrame:
    """Each row's `problem` and `warning`. A column that is wrong throughout stops the command."""
    rows = pd.DataFrame("", sheet.frame.index, ["problem", "warning"], dtype=object)
    for name, faults in sheet.faults.items():
        if len(faults) == sheet.frame[name].count() and (len(faults) > 1 or len(rows) == 1):
            raise TableError(sheet.questions[name])
        rows.loc[faults.index, "problem"] += "; " + faults
    empty = np.full(len(rows), bool(columns))
    for variable, values in zip(schema.variables, columns, strict=True):
        empty &= sheet.frame[variable.name].isna().to_numpy() if variable.type == "tick" else np.isnan(values)
        if schema.complete:
            levels = "" if variable.levels is None else f" ({', '.join(variable.levels)})"
            rows.loc[~(values >= 0), "problem"] += f"; no valid {variable.name}{levels}"
        elif np.isnan(values).all():
            sheet.remark("Empty, so filled with typical training values", variable.name)
        elif variable.levels is not None:
            rows.loc[variable.show(values) == OTHER, "warning"] += f"; new category in {variable.name}"
    empty &= rows["problem"].eq("").to_numpy() | schema.complete
    if schema.run_columns:
        rows.loc[empty, "warning"] = "every value of the table is missing, so the scan alone decides"
    else:
        rows.loc[empty, "problem"] = NO_VALUES
    return rows.apply(lambda texts: texts.str.removeprefix("; "))


def _lone_scans(schema: Schema, run: RunTables, joined: pd.Series) -> pd.DataFrame:
    lone = identities(run).drop(joined.dropna().unique())
    problem = joining.NO_ROW if schema.variables else lone["problem"]
    return lone[["case_id"]].assign(
        id=lone["scan_id" if schema.regions else "case_id"], problem=problem, warning="", site=UNKNOWN_SITE
    )
