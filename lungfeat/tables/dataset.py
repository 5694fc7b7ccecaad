"""From a user's table, and optionally a run's features, to the arrays that a model learns from."""

from __future__ import annotations

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables import grouping, joining, labels
from lungfeat.tables.dates import read_dates
from lungfeat.tables.dictionary import dictionary_table
from lungfeat.tables.headings import says
from lungfeat.tables.names import find_column, listing, match_names
from lungfeat.tables.numbers import Values
from lungfeat.tables.personal import without_names
from lungfeat.tables.proposal import (
    SCAN,
    SCANS_PATIENT,
    Cohort,
    patient_links,
    propose,
    require_rows,
    usable_rows,
)
from lungfeat.tables.reader import Table
from lungfeat.tables.run import RunTables, identities
from lungfeat.tables.schema import Schema, site_names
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
        return replace(
            self, **arrays, **frames, cases=cases, keys={name: keys[at] for name, keys in self.keys.items()}
        )


def build_dataset(table: Table, options: DataOptions, run: RunTables | None = None) -> Dataset:
    """Read, join and screen a training table. `notes` says what was left out or read specially."""
    cohort = propose(table, options, run)
    cohort.sheet.require_answers()
    schema = cohort.schema
    if not schema.features:
        raise TableError(
            f"No column is left to predict {schema.label} from. {' '.join(cohort.sheet.sentences())}"
        )
    if shared := set(schema.table_blocks) & set(schema.run_blocks):
        raise TableError(f"The run has a block called {listing(shared)} already. Give --block another name.")
    if clashes := [name for name, count in Counter(schema.features).items() if count > 1]:
        raise TableError(
            f"A column and a category would both be called {listing(clashes)}. Rename the column."
        )
    return _announced(_assemble(cohort, options))


def build_labelled(
    table: Table, schema: Schema, options: DataOptions, run: RunTables | None = None
) -> Dataset:
    """Read other patients, and their outcomes, as a model's training table was read."""
    return _announced(_assemble(_new_cohort(table, schema, options, run), options))


def build_test_dataset(
    table: Table, training: Dataset, options: DataOptions, run: RunTables | None = None
) -> Dataset:
    """Read an external test table as `training` was read. It must hold other patients."""
    cohort = _new_cohort(table, training.schema, options, run)
    test = _assemble(cohort, options)
    for name, keys in test.keys.items():
        theirs = training.keys.get(
            str(training.schema.id_column) if name == cohort.sheet.one("id") else name, []
        )
        if (shared := pd.Series(keys).isin(set(theirs) - {None}).to_numpy()).any():
            raise TableError(
                f"{shared.sum()} rows of the test table share {name} with the training table "
                f"({listing(test.ids[shared], 5)}). Remove them; if they are other people, give them other IDs."
            )
    both = np.concatenate([training.X, test.X]).T, np.append(training.patient, test.patient + len(training.y))
    seen, new = np.split(grouping.twin_codes(*both), [len(training.y)])
    if not options.split_twins and (copies := np.isin(new, seen[seen >= 0])).any():
        cohort.sheet.leave_out(copies, "A copy of a training row")
        test = _assemble(
            _read_cohort(cohort.sheet, training.schema, cohort.run, cohort.case_ids[~copies]), options
        )
    return _announced(test)


def _new_cohort(table: Table, schema: Schema, options: DataOptions, run: RunTables | None) -> Cohort:
    sheet, scans = schema.open(table, options), schema.scans(run)
    label = find_column(
        sheet.frame,
        schema.label if match_names([options.label or schema.label], [schema.label]) else str(options.label),
    )
    labels.adopt_label(sheet, label, schema.columns[schema.label], options, published=schema.complete)
    if schema.time_column:
        sheet.set(find_column(sheet.frame, options.time or schema.time_column), role="time")
    case_ids = usable_rows(
        sheet, label, scans, schema.window if options.window is None else options.window, options
    )
    return _read_cohort(sheet, schema, scans, case_ids)


def _read_cohort(
    sheet: Sheet, schema: Schema, run: RunTables | None, case_ids: NDArray[np.object_]
) -> Cohort:
    require_rows(sheet)
    y = labels.read_outcome(sheet, str(sheet.one("label")))
    time = labels.read_time(sheet, str(sheet.one("time"))) if schema.time_column else None
    columns = schema.read(sheet)
    for name, faults in sheet.faults.items():  # leaving out a test set's extreme rows would flatter its score
        if (
            faults.str.contains("than the training values").all()
            and len(faults) < sheet.frame[name].count() / 10
        ):
            sheet.remark(
                "Far outside the training values, and scored as they are", f"{len(faults)} in {name}"
            )
            sheet.questions.pop(name, None)
    sheet.require_answers()
    return Cohort(sheet, schema, run, case_ids, columns, y, time)


def _assemble(cohort: Cohort, options: DataOptions) -> Dataset:
    sheet, schema, run = cohort.sheet, cohort.schema, cohort.run
    X, ids = schema.matrix(cohort.columns, run, cohort.case_ids), joining.shown_ids(sheet, "record number")
    keys, patient = patient_links(sheet, run, cohort.case_ids)
    groups, notes = _groups(X, schema, keys, patient, options)
    left_out = pd.concat(
        [
            pd.Series(dtype=object),
            *(pd.Series(reason, rows, object) for reason, rows in sheet.left_out.items()),
        ]
    ).sort_index()
    listed = pd.DataFrame({"id": ids[left_out.index], "reason": left_out}, dtype=object).reset_index(
        drop=True
    )
    if (
        run is not None
        and cohort.screens
        and len(lone := run.cases.index.difference(list(sheet.joined - {None}), sort=False))
    ):
        listed = pd.concat(
            [
                listed,
                pd.DataFrame(
                    {"id": without_names(lone.to_numpy(object)), "reason": joining.NO_ROW},
                    dtype=object,
                ),
            ],
            ignore_index=True,
        )
    counts = [
        f"{reason}: {count:,} left out."
        for reason, count in listed["reason"].value_counts(sort=False).items()
    ]
    if (name := sheet.one("id")) and (
        ids.name == "row" or ids.str.startswith("row ").sum() > sheet.whole[name].isna().sum()
    ):
        notes.append(f"{name} is personal, so outputs show each row's number in the file instead.")
    dates = np.full(len(X), np.datetime64("NaT", "D"))
    with suppress(TableError):  # dates that join nothing only put visits in order
        dates = read_dates(sheet.cells(name)) if (name := sheet.one("date")) else dates
    if run is not None:
        dates = np.where(
            np.isnat(dates), identities(run)["scan_date"][cohort.case_ids].to_numpy("datetime64[D]"), dates
        )
    told = [
        name
        for name, each in keys.items()
        if name != SCAN
        and (
            pd.Series(each).dropna().duplicated().any()
            or says(name, "patient id")
            or (name == SCANS_PATIENT and all(each))
        )
    ]
    return Dataset(
        X=X,
        y=cohort.y.astype(np.int64) if schema.classes else cohort.y,
        ids=ids[sheet.frame.index].to_numpy(object),
        groups=groups,
        site=site_names(sheet) if sheet.one("site") else None,
        schema=schema,
        table=pd.DataFrame(
            {v.name: v.show(values) for v, values in zip(schema.variables, cohort.columns, strict=True)},
            range(len(X)),
        ),
        cases=None if run is None else run.cases.loc[cohort.case_ids],
        flow={
            "Rows in the table": len(ids),
            **{reason: len(rows) for reason, rows in sheet.left_out.items()},
            "Analysed": len(X),
        },
        left_out=listed,
        notes=(*counts, *sheet.sentences(), *notes),
        patient=patient,
        dates=dates,
        time=cohort.time,
        screens=cohort.screens,
        grouped_by=tuple(told),
        dictionary=dictionary_table(sheet.columns.values()),
        keys=keys,
    )


def _groups(
    X: pd.DataFrame,
    schema: Schema,
    keys: dict[str, NDArray[np.object_]],
    patient: grouping.Codes,
    options: DataOptions,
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
    logger.info(
        "%d rows and %d features. %s: %s.%s",
        *dataset.X.shape,
        dataset.schema.label,
        sizes or "a measurement",
        positive,
    )
    return dataset
