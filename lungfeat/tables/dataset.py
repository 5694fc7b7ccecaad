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
from lungfeat.tables import (
    Table,
    as_table,
    find_column,
    grouping,
    joining,
    labels,
    optional_column,
    personal,
    predictors,
    rows,
)
from lungfeat.tables.categories import locate
from lungfeat.tables.names import listing, match_names
from lungfeat.tables.numbers import decimal_mark
from lungfeat.tables.run import RunTables
from lungfeat.tables.schema import Schema, site_names
from lungfeat.tables.variables import Reading, read_variable

__all__ = ["DataOptions", "Dataset", "build_dataset", "build_test_dataset"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows. Nothing in them is imputed, scaled or selected: that happens inside each fold."""

    X: pd.DataFrame  # float64, NaN where missing; categories as indicators
    y: NDArray[np.int64]  # positions in `classes`; of two, 1 is positive
    ids: NDArray[np.object_]
    groups: NDArray[np.int64]  # equal for rows that must share a fold
    site: NDArray[np.object_] | None
    schema: Schema
    table: pd.DataFrame  # the table's predictors, with categories as text
    cases: pd.DataFrame | None  # the run's facts about each row's scan
    flow: dict[str, int]
    left_out: pd.DataFrame  # id, reason
    notes: tuple[str, ...]
    patients: dict[str, frozenset[object]] = field(default_factory=dict, repr=False)  # by column; never shown
    time: NDArray[np.float64] | None = None  # of follow-up, for survival
    screens: tuple[str, ...] = ()  # sentences for the methods text
    grouped_by: tuple[str, ...] = ()
    dictionary: pd.DataFrame | None = None

    @property
    def first_visits(self) -> NDArray[np.intp]:
        """The position of each patient's earliest row."""
        return np.sort(np.unique(self.groups, return_index=True)[1])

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

    def take(self, rows: ArrayLike) -> Dataset:
        """These rows, given as positions or as a mask."""
        at = np.asarray(rows)
        return replace(
            self,
            X=self.X.iloc[at].reset_index(drop=True),
            y=self.y[at],
            time=None if self.time is None else self.time[at],
            ids=self.ids[at],
            groups=self.groups[at],
            site=None if self.site is None else self.site[at],
            table=self.table.iloc[at].reset_index(drop=True),
            cases=None if self.cases is None else self.cases.iloc[at],
        )


@dataclass
class _Cohort:
    """The usable rows of a table, before its predictors are read."""

    frame: pd.DataFrame
    codes: NDArray[np.int64]
    labels: list[str]
    case_ids: list[object]
    patients: dict[str, NDArray[np.object_]]  # each row's keys, by column
    ledger: rows.Ledger
    reading: Reading
    notes: list[str]


def build_dataset(table: Table, options: DataOptions, run: RunTables | None = None) -> Dataset:
    """Read, join and screen a training table. `notes` says what was left out or read specially."""
    frame = as_table(table)
    label, site = _shown_column(frame, options.label), options.site and _shown_column(frame, options.site)
    group = options.group and find_column(frame, options.group)
    dropped, blocks = predictors.apply_drops(list(frame.columns), run, options)
    run = run if blocks else None
    id_column = joining.find_id_column(frame, options.id, {label}, run)
    if id_column == label:
        raise TableError(f"{label} cannot be both the label and the ID.")
    labels.check_merges(frame[label], options)
    cohort = _cohort(frame, label, (id_column, group), options, run, strict=True)
    y, classes = labels.choose_classes(cohort.codes, cohort.labels, label, options)
    run_columns = {name: list(block.columns) for name, block in blocks.items()}
    extracted = {column for columns in run_columns.values() for column in columns}
    for name in sorted(extracted.intersection(frame.columns)):
        cohort.reading.remark("Columns left out because the run has features of the same name", name)
    skipped = dropped | extracted | {name for name in (label, id_column, site, group) if name}
    columns = predictors.choose_predictors(cohort.frame, skipped, y, options, cohort.reading)
    schema = Schema(label, classes, tuple(columns), run_columns, id_column, site or None)
    _check_schema(schema, cohort.reading)
    return _announced(_assemble(cohort, schema, list(columns.values()), y, options, run))


def build_test_dataset(
    table: Table, training: Dataset, options: DataOptions, run: RunTables | None = None
) -> Dataset:
    """Read an external test table as `training` was read. It must hold other patients."""
    frame, schema = as_table(table), training.schema
    run = run if schema.run_columns else None
    id_column = schema.find_id_column(frame, None, run)
    group = options.group and optional_column(frame, options.group)
    cohort = _cohort(frame, find_column(frame, schema.label), (id_column, group), options, run, strict=False)
    _refuse_shared_patients(cohort, training, id_column)
    y = locate(cohort.labels, schema.classes)[cohort.codes]
    if strangers := sorted({cohort.labels[code] for code in cohort.codes[y < 0]}):
        raise TableError(
            f"The test table has the labels {listing(strangers)}, but the training table has "
            f"{listing(schema.classes)}. Spell them alike, or use --merge or --exclude."
        )
    columns = schema.find_variables(cohort.frame)
    values = [
        read_variable(v, column, cohort.reading) for v, column in zip(schema.variables, columns, strict=True)
    ]
    cohort.ledger.lone_scans = []  # the training rows' scans
    test = _assemble(cohort, schema, values, y, options, run)
    return _announced(test if options.split_twins else _without_training_twins(test, training, cohort.ledger))


def _shown_column(frame: pd.DataFrame, name: str) -> str:
    column = find_column(frame, name)
    if kind := personal.personal_kind(column):
        raise TableError(
            f"{column} seems to hold {kind}, which no output may show. If it does not, rename it."
        )
    return column


def _cohort(
    frame: pd.DataFrame,
    label: str,
    keys: tuple[str | None, str | None],
    options: DataOptions,
    run: RunTables | None,
    *,
    strict: bool,
) -> _Cohort:
    id_column, notes = keys[0], []
    missing = predictors.missing_codes(options, list(frame.columns), strict=strict)
    reading = Reading(decimal_mark(column for _, column in frame.items()), missing)
    codes, names = labels.read_labels(frame[label], options, reading)
    ledger = rows.screen_rows(frame, id_column, codes >= 0, options, strict=strict)
    case_ids = np.full(len(frame), None)
    if run is not None and id_column is not None:
        case_ids, loose = rows.join_scans(ledger, frame[id_column], run)
        if loose:
            notes.append(
                f"{loose} IDs match a scan only if letter case, punctuation and leading zeros are ignored."
            )
    if id_column is not None and joining.is_private(frame[id_column]):
        notes.append(f"{id_column} is personal, so outputs show each row's number in the file instead.")
    ledger.require_rows()
    kept = ledger.kept
    frame = frame if kept.all() else frame[kept]
    named = [*filter(None, keys), *grouping.patient_columns(frame, (*keys, label))]
    patients = {name: grouping.patient_keys(frame[name]) for name in named}
    return _Cohort(frame, codes[kept], names, list(case_ids[kept]), patients, ledger, reading, notes)


def _check_schema(schema: Schema, reading: Reading) -> None:
    if not schema.features:
        raise TableError(
            f"No column is left to predict {schema.label} from. {' '.join(reading.sentences())}".strip()
        )
    if shared := set(schema.table_blocks) & set(schema.run_blocks):
        raise TableError(f"The run has a block called {listing(shared)} already. Give --block another name.")
    if clashes := [name for name, count in Counter(schema.features).items() if count > 1]:
        raise TableError(
            f"A column and a category would both be called {listing(clashes)}. Rename the column."
        )


def _assemble(
    cohort: _Cohort,
    schema: Schema,
    values: list[NDArray[np.float64]],
    y: NDArray[np.int64],
    options: DataOptions,
    run: RunTables | None,
) -> Dataset:
    columns = list(zip(schema.variables, values, strict=True))
    parts = [np.concatenate([variable.encode(cells) for variable, cells in columns])] if columns else []
    if run is not None:
        parts.append(schema.scan_features(run, cohort.case_ids))
    cases = None if run is None else run.cases.loc[cohort.case_ids]
    site = optional_column(cohort.frame, schema.site_column) if schema.site_column else None
    groups = _groups(cohort, parts, options)
    return Dataset(
        X=schema.frame(parts),
        y=y.astype(np.int64),
        ids=cohort.ledger.ids[cohort.ledger.kept],
        groups=groups,
        site=None if site is None else site_names(cohort.frame[site]),
        schema=schema,
        table=pd.DataFrame(
            {variable.name: variable.show(cells) for variable, cells in columns}, range(len(y))
        ),
        cases=cases,
        flow=cohort.ledger.flow(),
        left_out=cohort.ledger.left_out(),
        notes=(*cohort.ledger.sentences(), *cohort.reading.sentences(), *cohort.notes),
        patients={name: frozenset(keys) - {None} for name, keys in cohort.patients.items()},
        grouped_by=tuple(cohort.patients),
    )


def _groups(cohort: _Cohort, parts: list[NDArray[np.float64]], options: DataOptions) -> NDArray[np.int64]:
    links = []
    for name, keys in cohort.patients.items():
        links.append(pd.factorize(keys)[0])
        if count := grouping.repeats(links[-1]):
            cohort.notes.append(
                f"{count:,} rows share their {name} with an earlier row; each set stays in one fold."
            )
    twins = [grouping.twin_codes(part) for part in parts]
    count = len(cohort.frame)
    visits, together = grouping.connect(count, links), grouping.connect(count, links + twins)
    if copies := int(visits.max() - together.max()):
        fate = "are split on request, which flatters scores" if options.split_twins else "stay in one fold"
        cohort.notes.append(f"{copies:,} rows repeat an earlier row's predictors; such twins {fate}.")
    return visits if options.split_twins else together


def _refuse_shared_patients(cohort: _Cohort, training: Dataset, id_column: str | None) -> None:
    spelled = match_names(cohort.patients, list(training.patients))
    for name, keys in cohort.patients.items():
        theirs = training.schema.id_column if name == id_column else spelled.get(name)
        known = training.patients.get(theirs or "", frozenset())
        if shared := [
            i for i, key in zip(cohort.ledger.ids[cohort.ledger.kept], keys, strict=True) if key in known
        ]:
            raise TableError(
                f"{len(shared)} rows of the test table share their {name} with the training table "
                f"({listing(shared, 5)}). Remove them; if they are other people, give them other IDs."
            )


def _without_training_twins(test: Dataset, training: Dataset, ledger: rows.Ledger) -> Dataset:
    codes = grouping.twin_codes(np.concatenate([training.X.to_numpy(), test.X.to_numpy()]).T)
    seen, new = codes[: len(training.y)], codes[len(training.y) :]
    if not (twins := np.isin(new, seen[seen >= 0])).any():
        return test
    told = ledger.sentences()
    ledger.leave_out(
        np.isin(np.arange(len(ledger.ids)), np.flatnonzero(ledger.kept)[twins]), "A copy of a training row"
    )
    ledger.require_rows()
    notes = (*ledger.sentences(), *test.notes[len(told) :])
    return replace(test.take(~twins), flow=ledger.flow(), left_out=ledger.left_out(), notes=notes)


def _announced(dataset: Dataset) -> Dataset:
    for note in dataset.notes:
        logger.warning("%s", note)
    counts = np.bincount(dataset.y, minlength=len(dataset.classes))
    sizes = ", ".join(f"{name} ({count:,})" for name, count in zip(dataset.classes, counts, strict=True))
    positive = "" if dataset.positive is None else f" The positive class is {dataset.positive}."
    logger.info("%d rows and %d features. %s: %s.%s", *dataset.X.shape, dataset.schema.label, sizes, positive)
    return dataset
