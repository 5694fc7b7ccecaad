"""Completing a training table's dictionary, step by step: roles, rows, the outcome, predictors, screens."""

from dataclasses import dataclass, replace

import pandas as pd

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables import grouping, joining, labels, rows
from lungfeat.tables.cells import training_range
from lungfeat.tables.names import fold, listing, matching
from lungfeat.tables.numbers import Values
from lungfeat.tables.predictors import (
    DEFAULT_BLOCK,
    ask_about_units,
    propose_missing_code,
    propose_predictor,
    propose_unit,
)
from lungfeat.tables.reader import Table
from lungfeat.tables.roles import propose_roles
from lungfeat.tables.run import RunTables, SideBySide
from lungfeat.tables.schema import Schema
from lungfeat.tables.screens import screen
from lungfeat.tables.sheet import Sheet
from lungfeat.tables.stated import UNLISTED, open_sheet

_READ = "The columns' types and categories, and the rows that belong together, were read from all rows."
_SCREENED = (
    "Before any split, the table's columns were screened on all rows, with the label, for times of follow-up "
    "and for columns that define the label. This screen can only remove predictors."
)


@dataclass(frozen=True)
class Labelled:
    """The usable rows of a table, with their values."""

    sheet: Sheet
    schema: Schema
    run: RunTables | None
    columns: list[Values]  # of the schema's variables
    y: Values
    time: Values | None
    screens: tuple[str, ...] = ()  # none outside training


def propose(table: Table, options: DataOptions, run: RunTables | None) -> Labelled:
    """A training table with its dictionary complete. What only the user can settle is in `sheet.questions`."""
    sheet = open_sheet(table, options)
    _check_roles(sheet)
    if run is not None and not (cases := run.cases)["usable"].any():
        raise TableError(f"None of the run's {len(cases)} cases is usable. Its cases.csv says why.")
    propose_roles(sheet)
    regions = () if run is None else joining.shared_regions(sheet, run)
    run = SideBySide(run, regions) if run is not None and regions else run
    run_columns = _run_columns(sheet, run, options)
    run = run if run_columns else None
    labels.state_label(sheet, sheet.label, options, training=True)
    rows.keep_usable(sheet, run, options.days(), copies=options.split_twins)
    rows.require_rows(sheet)
    y, time = _outcome(sheet, options)
    columns, screened = _predictors(sheet, rows.patient_links(sheet, run)[1], y, time)
    schema = replace(_schema(sheet, options), run_columns=run_columns, regions=regions)
    values = [columns[variable.name] for variable in schema.variables]
    screens = (_READ, _SCREENED) if screened else (_READ,)
    return Labelled(sheet, schema, run, values, y, time if schema.time_column else None, screens)


def _check_roles(sheet: Sheet) -> None:
    for role in ("label", "id", "date", "site", "time"):
        if len(names := sheet.named(role)) > 1:
            raise TableError(f"--columns gives the role {role} to {listing(names)}. Only one may have it.")
    if not sheet.named("label"):
        raise TableError("Say which column to predict, with --label COLUMN or by its role in --columns.")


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
    extracted = {column for columns in kept.values() for column in columns}
    for name in filter(extracted.__contains__, sheet.named("", "predictor")):
        sheet.set_aside(name, "The run has features of the same name")
    return {name: columns for name, columns in kept.items() if columns}


def _outcome(sheet: Sheet, options: DataOptions) -> tuple[Values, Values | None]:
    label = sheet.label
    for name in sheet.named("label", "time"):
        if not sheet.columns[name].type:
            if name != label:
                propose_missing_code(sheet, name, sheet.numbers(name)[0])
            ask_about_units(sheet, name, sheet.numbers(name)[0], "--columns to state its type if it is right")
    labels.propose_outcome(sheet, label, options)
    y, variable, time = labels.read_outcome(sheet, label), sheet.columns[label], sheet.one("time")
    if variable.levels and label not in sheet.faults:
        labels.check_classes(y, label, variable.levels)
    if variable.levels is None:
        sheet.set(label, range=training_range(y))
    if time and variable.type == "survival":
        propose_unit(sheet, time)
        sheet.set(time, range=training_range(times := labels.read_time(sheet, time)))
        return y, times
    if time:
        sheet.remark(f"Not used, since the type of {label} is not survival", time)
    return y, sheet.numbers(time)[0] if time else None


def _predictors(
    sheet: Sheet, patients: grouping.Codes, y: Values, time: Values | None
) -> tuple[dict[str, Values], bool]:
    """The values of the predictors, and whether any were screened. Those that the user stated are not."""
    if unlisted := [name for name in sheet.named("") if sheet.columns[name].reason == UNLISTED]:
        raise TableError(
            f"--columns has no row for {listing(unlisted)}. Add rows (an empty role is proposed, "
            "and * stands for all other columns), or use --drop or --keep."
        )
    for name, dtype in sheet.frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and sheet.columns[name].role in ("", "predictor"):
            sheet.set(name, type=sheet.columns[name].type or "category")
    stated = set(sheet.named("predictor"))
    columns = {name: propose_predictor(sheet, name) for name in sheet.named("", "predictor")}
    visits = pd.DataFrame({"patient": patients, "y": y}).dropna().sample(frac=1, random_state=0)
    once = visits.drop_duplicates()  # where a label is the patient's, her further visits prove nothing more
    at = (once if len(once) < 1.25 * once["patient"].nunique() else visits).index.to_numpy()
    suspects = {name: columns[name][at] for name in sheet.named("predictor") if name not in stated}
    if suspects and len(at):
        screen(sheet, suspects, y[at], None if time is None else time[at])
    return columns, bool(suspects)


def _schema(sheet: Sheet, options: DataOptions) -> Schema:
    variables = [sheet.columns[name] for name in sheet.named("predictor")]
    stated = [rule.partition("=")[0].strip() for rule in options.block] + [each.block for each in variables]
    order = [*dict.fromkeys(block for block in stated if block != DEFAULT_BLOCK), DEFAULT_BLOCK]
    label = sheet.columns[sheet.label]
    return Schema(
        label.name,
        label.levels or (),
        tuple(sorted(variables, key=lambda each: order.index(each.block))),
        id_column=sheet.one("id"),
        site_column=sheet.one("site"),
        outcome=label.type,
        time_column=sheet.one("time") if label.type == "survival" else None,
        others=tuple(each for each in sheet.columns.values() if each.role != "predictor"),
        window=options.days(),
    )
