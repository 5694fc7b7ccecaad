import json

import numpy as np
import pytest

from lungfeat.errors import LungfeatError, TableError
from lungfeat.tables.schema import Schema
from tests.tables.cohort import Scans, build, clinic, with_cells


def test_a_stored_schema_reads_reordered_and_respelled_columns():
    table = with_cells(clinic(), "age", [0]).assign(cough=["yes", "no"] * 40)
    dataset = build(table, missing="age=0")
    stored = json.loads(json.dumps(dataset.schema.to_json()))
    new = table.assign(sex=table["sex"].str[0], extra="x").drop(columns="copd").rename(columns=str.upper)
    prepared = Schema.from_json(stored).prepare(new.iloc[:, ::-1])
    assert prepared.X.equals(dataset.X) and list(prepared.ids) == list(table["ID"])
    with pytest.raises(LungfeatError, match="newer"):
        Schema.from_json(stored | {"format": 99})


def test_missing_columns_are_all_named():
    with pytest.raises(TableError, match="lacks the model's columns age, sex"):
        build(clinic()).schema.prepare(clinic().drop(columns=["age", "sex"]))


def test_new_categories_and_empty_rows_are_flagged():
    table = with_cells(with_cells(clinic(3), "smoking", ["vapes"]), "sex", ["other"])
    table.loc[2, ["age", "fev1", "sex", "smoking"]] = None
    prepared = build(clinic()).schema.prepare(table)
    np.testing.assert_array_equal(prepared.X.iloc[0, 2:], [np.nan, 0, 0, 0])
    assert list(prepared.warnings) == ["new category in sex; new category in smoking", "", ""]
    assert list(prepared.problems) == ["", "", "Every predictor is missing"]


def test_percentages_keep_the_scale_of_training():
    table = clinic()
    fractions, percentages = (
        table.assign(fev1=table["fev1"] / 4),
        table.assign(fev1=table["age"].astype(str) + "%"),
    )
    assert build(fractions).schema.prepare(clinic(1).assign(fev1="65%")).X["fev1"].item() == 0.65
    assert build(percentages).schema.prepare(clinic(1).assign(fev1=0.65)).X["fev1"].item() == 65
    with pytest.raises(TableError, match="should hold numbers"):
        build(table).schema.prepare(clinic(1).assign(fev1="good"))


def test_every_input_row_and_scan_gets_a_row():
    table = clinic()
    ids = list(table["ID"])
    schema = build(table, Scans(ids)).schema
    prepared = schema.prepare(table[:3], Scans(["new", ids[2], ids[1]], failed=(ids[1],)))
    assert list(prepared.ids) == [*ids[:3], "new"] and prepared.X["volume"][2] == 1
    assert list(prepared.problems) == [
        "No scan with this ID",
        "Scan failed",
        "",
        "Scan without a row in the table",
    ]
    with pytest.raises(TableError, match="needs CT features"):
        schema.prepare(table)
    with pytest.raises(TableError, match="--table"):
        schema.prepare(None, Scans(ids))


def test_a_model_of_scans_alone_needs_no_table():
    table = clinic()[["ID", "copd"]]
    prepared = build(table, Scans(list(table["ID"]))).schema.prepare(None, Scans(["007", "7"]))
    assert list(prepared.ids) == ["007", "7"] and list(prepared.X["volume"]) == [0, 1]
