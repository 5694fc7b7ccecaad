"""Completing a training table's dictionary, step by step: roles, rows, the outcome, predictors, screens."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import WINDOW_DAYS, DataOptions
from lungfeat.tables import grouping, joining, labels
from lungfeat.tables.names import fold, listing, matching
from lungfeat.tables.numbers import Values
from lungfeat.tables.predictors import DEFAULT_BLOCK, propose_predictor, propose_unit
from lungfeat.tables.reader import Table
from lungfeat.tables.roles import propose_roles
from lungfeat.tables.run import RunTables, SideBySide, identities
from lungfeat.tables.schema import Schema
from lungfeat.tables.screens import screen
from lungfeat.tables.sheet import UNLISTED, Sheet, open_sheet

SCANS_PATIENT, SCAN = "the scans' patient", "a scan"
_READ = "The columns' types and categories, and the rows that belong together, were read from all rows."
_SCREENED = (
    "Before any split, the table's columns were screened on all rows, with the label, for times of follow-up "
    "and for columns that define the label. This screen can only remove predictors."
)


@dataclass(frozen=True)
class Cohort:
    """The usable rows of a table, with their values."""

    sheet: Sheet
    schema: Schema
    run: RunTables | None
    case_ids: NDArray[np.object_]
    columns: list[Values]  # of the schema's variables
    y: Values
    time: Values | None
    screens: tuple[str, ...] = ()  # none outside training


def propose(table: Table, options: DataOptions, run: RunTables | None) -> Cohort:
    """A training table with its dictionary complete. What only the user can settle is in `sheet.questions`."""
    sheet = open_sheet(table, options)
    for role in ("label", "id", "date", "site", "time"):
        if len(names := sheet.named(role)) > 1:
            raise TableError(
                f"--columns gives the role {role} to {listing(names)}. Only one column can have it."
            )
    if (label := sheet.one("label")) is None:
        raise TableError(
            "Say which column to predict, with --label COLUMN or in the dictionary of --columns."
        )
    propose_roles(sheet)
    regions = () if run is None else joining.shared_regions(sheet, run)
    run = SideBySide(run, regions) if run is not None and regions else run
    run_columns = _run_columns(sheet, run, options)
    run, window = run if run_columns else None, WINDOW_DAYS if options.window is None else options.window
    labels.state_label(sheet, label, options, training=True)
    case_ids = usable_rows(sheet, label, run, window, options)
    y, time = _outcome(sheet, label, options)
    proposed = set(sheet.named(""))
    if unlisted := [name for name in sheet.named("") if sheet.columns[name].reason == UNLISTED]:
        raise TableError(
            f"--columns has no row for {listing(unlisted)}. Add rows (an empty role is proposed, and "
            f"* stands for all other columns), or use --drop or --keep."
        )
    columns = {name: propose_predictor(sheet, name) for name in sheet.named("", "predictor")}
    patient = patient_links(sheet, run, case_ids)[1]
    visits = pd.DataFrame({"patient": patient, "y": y}).dropna().sample(frac=1, random_state=0)
    rows = visits.drop_duplicates().index  # a patient's further visits prove nothing more
    if suspects := {
        name: values[rows]
        for name, values in columns.items()
        if name in proposed and sheet.columns[name].role == "predictor"
    }:
        screen(sheet, suspects, y[rows], None if time is None else time[rows])
    schema = _schema(sheet, label, run_columns, regions, window, options)
    values = [columns[variable.name] for variable in schema.variables]
    survival = time if schema.time_column else None
    return Cohort(
        sheet, schema, run, case_ids, values, y, survival, (_READ, _SCREENED) if suspects else (_READ,)
    )


def _run_columns(sheet: Sheet, run: RunTables | None, options: DataOptions) -> dict[str, list[str]]:
    """What --drop leaves of the run's blocks."""
    blocks = {} if run is None else {name: list(block.columns) for name, block in run.blocks().items()}
    whole = {fold(pattern) for pattern in options.drop} & blocks.keys()
    everything = [*sheet.columns, *(column for columns in blocks.values() for column in columns)]
    dropped = set(matching([each for each in options.drop if fold(each) not in whole], everything, "drop"))
    kept = {
        name: [c for c in columns if c not in dropped]
        for name, columns in blocks.items()
        if name not in whole
    }
    for name in sorted(
        set(sheet.named("", "predictor")).intersection(c for each in kept.values() for c in each)
    ):
        sheet.set_aside(name, "The run has features of the same name")
    return {name: columns for name, columns in kept.items() if columns}


def usable_rows(
    sheet: Sheet, label: str, run: RunTables | None, window: float, options: DataOptions
) -> NDArray[np.object_]:
    """Leave out rows without a label or a scan, and a patient's row given twice. Return the others' case IDs."""
    case_ids, problems = np.full(len(sheet.frame), None), np.full(len(sheet.frame), "", dtype=object)
    if run is not None:
        case_ids, problems = joining.join(sheet, run, window)
        sheet.joined = frozenset(case_ids)
    if (name := sheet.one("id")) and not options.split_twins:
        repeated = (sheet.frame[name].duplicated(keep=False) & sheet.frame[name].notna()).to_numpy()
        copies = pd.Series(
            map(repr, sheet.frame[repeated].to_numpy(object).tolist()), dtype=object
        ).duplicated()
        problems[np.flatnonzero(repeated)[copies]] = "An exact copy of an earlier row, ID included"
    problems[labels.unlabelled(sheet, label)] = "No label"
    rows = sheet.frame.index
    for problem in filter(None, pd.unique(problems)):
        sheet.leave_out(sheet.frame.index.isin(rows[problems == problem]), problem)
    require_rows(sheet)
    return case_ids[problems == ""]


def require_rows(sheet: Sheet) -> None:
    if sheet.frame.empty:
        reasons = " ".join(f"{reason}: {len(rows):,}." for reason, rows in sheet.left_out.items())
        raise TableError(f"No row of the table can be used. {reasons or 'It has none.'}")


def _outcome(sheet: Sheet, label: str, options: DataOptions) -> tuple[Values, Values | None]:
    labels.propose_outcome(sheet, label, options)
    y, variable, time = labels.read_outcome(sheet, label), sheet.columns[label], sheet.one("time")
    if variable.levels and label not in sheet.faults:
        labels.check_classes(y, label, variable.levels)
    if time and variable.type == "survival":
        propose_unit(sheet, time)
        return y, labels.read_time(sheet, time)
    if time:
        sheet.remark(f"Not used, since the type of {label} is not survival", time)
    return y, sheet.numbers(time)[0] if time else None


def patient_links(
    sheet: Sheet, run: RunTables | None, case_ids: NDArray[np.object_]
) -> tuple[dict[str, NDArray[np.object_]], grouping.Codes]:
    """Each row's key under everything that keeps rows in one fold, and a code for each row's patient."""
    names = [name for name, each in sheet.columns.items() if each.same_fold or each.role in ("id", "patient")]
    keys = {name: grouping.patient_keys(sheet.cells(name)) for name in names}
    if run is not None:
        cases = identities(run).loc[case_ids]
        keys[SCANS_PATIENT] = np.where(cases["patient"] == "", None, cases["patient"].map(grouping.loose_key))
        keys[SCAN] = np.where(cases["scan_key"] == "", cases["scan_id"], cases["scan_key"])
    own = [
        pd.factorize(keys[name])[0] for name in keys if name not in names or not sheet.columns[name].same_fold
    ]
    return keys, grouping.connect(len(sheet.frame), own)


def _schema(
    sheet: Sheet,
    label: str,
    run_columns: dict[str, list[str]],
    regions: tuple[str, ...],
    window: float,
    options: DataOptions,
) -> Schema:
    variables = [sheet.columns[name] for name in sheet.named("predictor")]
    stated = [rule.partition("=")[0].strip() for rule in options.block] + [each.block for each in variables]
    order = [*dict.fromkeys(block for block in stated if block != DEFAULT_BLOCK), DEFAULT_BLOCK]
    target = sheet.columns[label]
    return Schema(
        label,
        target.levels or (),
        tuple(sorted(variables, key=lambda each: order.index(each.block))),
        run_columns,
        sheet.one("id"),
        sheet.one("site"),
        outcome=target.type,
        time_column=sheet.one("time") if target.type == "survival" else None,
        others=tuple(each for each in sheet.columns.values() if each.role != "predictor"),
        regions=regions,
        window=window,
    )
