import numpy as np
import pytest

from lungfeat.errors import TableError
from lungfeat.learn.forms.basic import Impute
from lungfeat.model.rows import read_rows
from lungfeat.model.store import Model, load_model, saving
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_labelled
from tests.tables.cohort import Scans, build, clinic, with_cells


def test_a_stored_schema_reads_reordered_and_respelled_columns(tmp_path):
    table = with_cells(clinic(), "age", [0, "old"]).assign(cough=["yes", "no"] * 40)
    dataset = build(table, missing="age=0", recode="age=old=90")
    with saving(Model(dataset.schema, Impute(np.zeros(7))), tmp_path):
        pass
    stored = load_model(tmp_path).schema
    new = table.assign(sex=table["sex"].str[0], extra="x").drop(columns="copd").rename(columns=str.upper)
    prepared = read_rows(stored, new.iloc[:, ::-1])
    assert stored == dataset.schema
    assert prepared.X.equals(dataset.X) and list(prepared.ids) == list(table["ID"])


def test_missing_columns_are_all_named():
    with pytest.raises(TableError, match="lacks the model's columns age, sex"):
        read_rows(build(clinic()).schema, clinic().drop(columns=["age", "sex"]))


def test_a_missing_column_is_answered_with_the_nearest_heading():
    with pytest.raises(TableError, match="For fev1: Did you mean 'FEV1 pre'"):
        read_rows(build(clinic()).schema, clinic().rename(columns={"fev1": "FEV1 pre"}))


@pytest.mark.parametrize("cell", [3900, 0.0039, "3900 mL", "pending", "<3", -9, 999])
def test_a_value_that_cannot_be_meant_fails_its_row(cell):
    schema = build(with_cells(clinic(), "fev1", ["2.5 L"])).schema
    problems = read_rows(schema, with_cells(clinic(4, seed=1), "fev1", [cell, 0.7, 6.1])).problems
    assert problems[0].startswith("fev1: ") and list(problems[1:]) == ["", "", ""]


@pytest.mark.parametrize("factor", [1000, 0.001, 2.54**2])
def test_a_column_in_another_unit_fails_the_command(factor):
    new = clinic(12, seed=1)
    with pytest.raises(TableError, match=r"fev1, row 1.*another unit"):
        read_rows(schema := build(clinic()).schema, new := new.assign(fev1=new["fev1"] * factor))
    assert not any(read_rows(schema, new, options=DataOptions(keep="fev1")).problems)


def test_a_column_without_one_known_category_fails_the_command():
    with pytest.raises(TableError, match="'1' is none of the levels female, male"):
        read_rows(build(clinic()).schema, clinic(6).assign(sex=[1, 2] * 3))


@pytest.mark.parametrize("factor", [30, 1 / 30])
@pytest.mark.parametrize("options", [{"label": "fev1"}, {"label": "copd", "time": "fev1"}])
def test_an_outcome_in_another_unit_is_refused(options, factor):
    schema, new = build(clinic(), **options).schema, clinic(30, 1).assign(fev1=lambda t: t["fev1"] * factor)
    with pytest.raises(TableError, match=r"fev1, row 1.*another unit"):
        build_labelled(new, schema, DataOptions(**options))
    assert len(build_labelled(new, schema, DataOptions(**options, keep="fev1")).y) == 30


def test_a_thousands_point_that_nothing_explains_fails_its_row(tmp_path):
    (path := tmp_path / "new.csv").write_text(
        "ID;age;fev1;sex;smoking\na;60;3.900;m;never\nb;61;980;f;never\n"
    )
    schema = build(clinic().assign(fev1=lambda t: t["fev1"] * 1000)).schema
    assert [bool(problem) for problem in read_rows(schema, path).problems] == [True, False]


def test_an_empty_row_fails_although_an_empty_tick_means_no():
    table = clinic().assign(cough=["x", None] * 40)
    new = table[:2].copy()
    new.iloc[1, 1:] = None
    assert list(read_rows(build(table).schema, new).problems) == ["", "Every predictor is missing"]


def test_new_categories_and_empty_rows_are_flagged():
    table = with_cells(with_cells(clinic(3), "smoking", ["vapes"]), "sex", ["other"])
    table.loc[2, ["age", "fev1", "sex", "smoking"]] = None
    prepared = read_rows(build(clinic()).schema, table)
    np.testing.assert_array_equal(prepared.X.iloc[0, 2:], [np.nan, 0, 0, 0])
    assert list(prepared.warnings) == ["new category in sex; new category in smoking", "", ""]
    assert list(prepared.problems) == ["", "", "Every predictor is missing"]


def test_percentages_keep_the_scale_of_training():
    table = clinic()
    fractions, percentages = (
        table.assign(fev1=table["fev1"] / 4),
        table.assign(fev1=table["age"].astype(str) + "%"),
    )
    assert read_rows(build(fractions).schema, clinic(1).assign(fev1="65%")).X["fev1"].item() == 0.65
    assert read_rows(build(percentages).schema, clinic(1).assign(fev1=0.65)).X["fev1"].item() == 65
    with pytest.raises(TableError, match="is not a number"):
        read_rows(build(table).schema, clinic(1).assign(fev1="good"))


def test_every_input_row_and_scan_gets_a_row():
    table = clinic()
    ids = list(table["ID"])
    schema = build(table, Scans(ids)).schema
    prepared = read_rows(schema, table[:3], Scans(["new", ids[2], ids[1]], failed=(ids[1],)))
    assert list(prepared.ids) == [*ids[:3], "new"] and prepared.X["volume"][2] == 1
    assert list(prepared.problems) == [
        "No scan with this ID",
        "Scan failed",
        "",
        "Scan without a row in the table",
    ]
    with pytest.raises(TableError, match="needs CT features"):
        read_rows(schema, table)
    with pytest.raises(TableError, match="--table"):
        read_rows(schema, None, Scans(ids))


def test_a_model_of_scans_alone_needs_no_table():
    table = clinic()[["ID", "copd"]]
    prepared = read_rows(build(table, Scans(list(table["ID"]))).schema, None, Scans(["007", "7"]))
    assert list(prepared.ids) == ["007", "7"] and list(prepared.X["volume"]) == [0, 1]
