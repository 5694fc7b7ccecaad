"""From a user's table, and optionally a run's features, to the arrays that a model learns from."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables import grouping, joining, labels, rows
from lungfeat.tables.cells import OFF_SCALE, refuse_off_scale, site_names
from lungfeat.tables.dictionary import dictionary_table
from lungfeat.tables.joining import Texts
from lungfeat.tables.names import find_column, listing, name_key
from lungfeat.tables.numbers import Values
from lungfeat.tables.proposal import Labelled, propose
from lungfeat.tables.reader import Table
from lungfeat.tables.run import RunTables
from lungfeat.tables.schema import Schema
from lungfeat.tables.sheet import Sheet

__all__ = ["DataOptions", "Dataset", "build_dataset", "build_labelled", "build_test_dataset"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows. Nothing in them is imputed, scaled or selected: that happens inside each fold."""

    X: pd.DataFrame  # float64, NaN where missing; categories as indicators
    y: NDArray  # positions in `classes`, of which the second of two is positive; or measurements
    ids: NDArray[np.object_]
    groups: NDArray[np.int64]  # equal for rows that must share a fold
    site: NDArray[np.object_] | None
    schema: Schema
    table: pd.DataFrame  # the table's predictors, with categories as text
    cases: pd.DataFrame | None  # the run's facts about each row's scan
    flow: dict[str, int]
    left_out: pd.DataFrame  # id, reason
    notes: tuple[str, ...]  # which name no patient
    patient: NDArray[np.int64]  # equal for the rows of one patient
    dates: NDArray[np.datetime64]  # NaT where not known
    time: Values | None = None  # of follow-up, for survival
    screens: tuple[str, ...] = ()  # for the methods text: what looked at all rows
    grouped_by: tuple[str, ...] = ()  # what tells the patients, if anything does
    dictionary: pd.DataFrame | None = None
    keys: dict[str, NDArray[np.object_]] = field(default_factory=dict, repr=False)  # by column; never shown

    @property
    def outcome(self) -> str:
        return self.schema.outcome

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def positive(self) -> str | None:
        return self.schema.positive

    @property
    def blocks(self) -> dict[str, list[str]]:
        return self.schema.blocks

    @property
    def first_visits(self) -> NDArray[np.intp]:
        """The position of each patient's earliest row."""
        order = np.argsort(self.dates, kind="stable")
        return np.sort(order[np.unique(self.patient[order], return_index=True)[1]])

    def take(self, rows: ArrayLike) -> Dataset:
        """These rows, given as positions or as a mask."""
        at = np.asarray(rows)
        arrays = {name: each[at] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        frames = {name: getattr(self, name).iloc[at].reset_index(drop=True) for name in ("X", "table")}
        cases = None if self.cases is None else self.cases.iloc[at]
        keys = {name: each[at] for name, each in self.keys.items()}
        return replace(self, **arrays, **frames, cases=cases, keys=keys)


def build_dataset(table: Table, options: DataOptions, run: RunTables | None = None) -> Dataset:
    """Read, join and screen a training table. `notes` says what was left out or read specially."""
    labelled = propose(table, options, run)
    sheet, schema = labelled.sheet, labelled.schema
    sheet.require_answers()
    if not schema.features:
        raise TableError(f"No column is left to predict {schema.label} from. {' '.join(sheet.sentences())}")
    if shared := set(schema.table_blocks) & set(schema.run_blocks):
        raise TableError(f"The run has a block called {listing(shared)} already. Give --block another name.")
    if clashes := [name for name, count in Counter(schema.features).items() if count > 1]:
        raise TableError(f"A column and a category are both called {listing(clashes)}. Rename the column.")
    return _announced(_assemble(labelled, options))


def build_labelled(
    table: Table, schema: Schema, options: DataOptions, run: RunTables | None = None
) -> Dataset:
    """Read other patients, and their outcomes, as a model's training table was read."""
    sheet = _open_labelled(table, schema, options, run := schema.scans(run))
    return _announced(_assemble(_read_labelled(sheet, schema, run), options))


def build_test_dataset(
    table: Table, training: Dataset, options: DataOptions, run: RunTables | None = None
) -> Dataset:
    """Read an external test table as `training` was read. It must hold other patients."""
    schema = training.schema
    sheet = _open_labelled(table, schema, options, run := schema.scans(run))
    test = _assemble(_read_labelled(sheet, schema, run), options)
    for name, keys in test.keys.items():
        known = set(training.keys.get(str(schema.id_column) if name == sheet.one("id") else name, ())) - {
            None
        }
        if shared := [shown for shown, key in zip(test.ids, keys, strict=True) if key in known]:
            raise TableError(
                f"{len(shared)} rows of the test table share {name} with the training table "
                f"({listing(shared, 5)}). Remove them; if they are other people, give them other IDs."
            )
    patients = np.append(training.patient, test.patient + len(training.y))
    seen, new = np.split(
        grouping.twin_codes(np.concatenate([training.X, test.X]).T, patients), [len(training.y)]
    )
    if not options.split_twins and (copies := np.isin(new, seen[seen >= 0])).any():
        sheet.leave_out(copies, "A copy of a training row")
        test = _assemble(_read_labelled(sheet, schema, run), options)
    return _announced(test)


def _open_labelled(table: Table, schema: Schema, options: DataOptions, run: RunTables | None) -> Sheet:
    sheet, wanted = schema.open(table, options), options.label or schema.label
    label = find_column(sheet.frame, schema.label if name_key(wanted) == name_key(schema.label) else wanted)
    labels.adopt_label(sheet, label, schema.columns[schema.label], options, published=schema.complete)
    if schema.time_column:
        sheet.set(find_column(sheet.frame, options.time or schema.time_column), role="time")
    rows.keep_usable(sheet, run, options.days(schema.window), copies=options.split_twins)
    return sheet


def _read_labelled(sheet: Sheet, schema: Schema, run: RunTables | None) -> Labelled:
    rows.require_rows(sheet)
    sheet.faults.clear()
    y, columns = labels.read_outcome(sheet, sheet.label), schema.read(sheet)
    refuse_off_scale(sheet, sheet.label, y, schema.columns[schema.label])
    time = None
    if schema.time_column:
        time = labels.read_time(sheet, name := str(sheet.one("time")))
        refuse_off_scale(sheet, name, time, schema.columns[schema.time_column])
    for name, faults in sheet.faults.items():  # leaving out a test set's extreme rows would flatter its score
        if faults.str.contains(OFF_SCALE).all() and len(faults) < sheet.frame[name].count() / 10:
            sheet.remark(
                "Far outside the training values, and scored as they are", f"{len(faults)} in {name}"
            )
            del sheet.questions[name]
    sheet.require_answers()
    return Labelled(sheet, schema, run, columns, y, time)


def _assemble(labelled: Labelled, options: DataOptions) -> Dataset:
    sheet, schema, run = labelled.sheet, labelled.schema, labelled.run
    X, ids = schema.matrix(labelled.columns, run, sheet.cases), joining.shown_ids(sheet, "record number")
    keys, patient = rows.patient_links(sheet, run)
    groups, notes = _groups(X, schema, keys, patient, options)
    left_out = rows.left_out(sheet, ids, run if labelled.screens else None)
    counts = [f"{reason}: {count:,} left out." for reason, count in Counter(left_out["reason"]).items()]
    steps = {reason: len(numbers) for reason, numbers in sheet.left_out.items()}
    shown = {
        each.name: each.show(values) for each, values in zip(schema.variables, labelled.columns, strict=True)
    }
    return Dataset(
        X=X,
        y=labelled.y.astype(np.int64) if schema.classes else labelled.y,
        ids=ids[sheet.frame.index].to_numpy(object),
        groups=groups,
        site=site_names(sheet),
        schema=schema,
        table=pd.DataFrame(shown, range(len(X))),
        cases=None if run is None else run.cases.loc[sheet.cases],
        flow={"Rows in the table": len(ids), **steps, "Analysed": len(X)},
        left_out=left_out,
        notes=(*counts, *sheet.sentences(), *notes),
        patient=patient,
        dates=rows.visit_dates(sheet, run),
        time=labelled.time,
        screens=labelled.screens,
        grouped_by=tuple(name for name in keys if rows.tells_patients(name, keys[name])),
        dictionary=dictionary_table(sheet.columns.values()),
        keys={
            name: each
            for name, each in keys.items()
            if name == schema.id_column or rows.could_be_one_patient(sheet, name, each)
        },
    )


def _groups(
    X: pd.DataFrame, schema: Schema, keys: dict[str, Texts], patient: grouping.Codes, options: DataOptions
) -> tuple[grouping.Codes, list[str]]:
    links, notes = [pd.factorize(each)[0] for each in keys.values()], []
    for name, codes in zip(keys, links, strict=True):
        if count := (codes >= 0).sum() - codes.max() - 1:
            notes.append(f"{count:,} rows share {name} with an earlier row; each set stays in one fold.")
    parts = np.split(X.to_numpy().T, [sum(len(variable.features) for variable in schema.variables)])
    twins = [grouping.twin_codes(part, patient) for part in parts if len(part)]
    visits, together = grouping.connect(len(X), links), grouping.connect(len(X), links + twins)
    if copies := visits.max() - together.max():
        fate = "are split on request, which flatters scores" if options.split_twins else "stay in one fold"
        notes.append(f"{copies:,} rows repeat an earlier row's predictors; such twins {fate}.")
    return visits if options.split_twins else together, notes


def _announced(dataset: Dataset) -> Dataset:
    for reason, ids in dataset.left_out.groupby("reason", sort=False)["id"]:
        logger.warning("%s: %s left out (%s).", reason, f"{len(ids):,}", listing(ids))
    for note in dataset.notes[dataset.left_out["reason"].nunique() :]:
        logger.warning("%s", note)
    sizes = ", ".join(f"{name} ({np.sum(dataset.y == code):,})" for code, name in enumerate(dataset.classes))
    positive = "" if dataset.positive is None else f" The positive class is {dataset.positive}."
    summary = f"{dataset.schema.label}: {sizes or 'a measurement'}.{positive}"
    logger.info("%d rows and %d features. %s", *dataset.X.shape, summary)
    return dataset
