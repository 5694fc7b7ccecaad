"""Labels, joins, groups and test tables."""

import numpy as np
import pandas as pd
import pytest

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_test_dataset
from tests.tables.cohort import Scans, build, clinic, with_cells


@pytest.mark.parametrize(
    ("no", "yes", "positive"),
    [
        ("no", "yes", None),
        (0, 1.0, None),
        (False, True, None),
        ("否", "是", None),
        (2, 1, "1.0"),
        ("-", "+", "+"),
    ],
)
def test_the_positive_class_is_one(no, yes, positive):
    table = clinic()
    ill = table["copd"] == "yes"
    dataset = build(table.assign(copd=[yes if i else no for i in ill]), positive=positive)
    np.testing.assert_array_equal(dataset.y, ill)
    assert dataset.positive == dataset.classes[1]


def test_a_grade_with_a_cut_and_missing_labels():
    table = clinic().assign(mMRC=[0, 1, 2, "n/a", None] * 16)
    dataset = build(table, label="mmrc", label_cut=1)
    assert list(dataset.y[:3]) == [0, 1, 1] and dataset.positive == ">=1"
    assert dataset.flow == {"Rows in the table": 80, "No label": 32, "Analysed": 48}
    assert list(build(table, label="mMRC", label_cut=1, positive="below").y[:3]) == [1, 0, 0]


@pytest.mark.parametrize("code", ["99", "9", "-1"])
def test_a_cut_keeps_the_meaning_of_bounds_and_codes(code):
    dataset = build(
        clinic().assign(mMRC=["0", "1", "<2", "2", "3+", "4", code, "1"] * 10), label="mMRC", label_cut=2
    )
    assert list(dataset.y[:7]) == [0, 0, 0, 1, 1, 1, 0] and dataset.flow["No label"] == 10


def test_grades_measurements_and_survival():
    table = clinic()
    graded = build(table.assign(copd=["severe", "mild", "none", "moderate"] * 20), outcome="ordinal")
    assert graded.classes == ("none", "mild", "moderate", "severe") and list(graded.y[:4]) == [3, 1, 0, 2]
    measured = build(table.rename(columns={"fev1": "FEV1 (L)"}), label="FEV1 (L)")
    assert (measured.outcome, measured.classes, measured.schema.label_unit) == ("continuous", (), "L")
    np.testing.assert_array_equal(measured.y, table["fev1"])
    followed = build(table.assign(days=np.arange(80) * 7.5), time="days").take([3, 1])
    assert (followed.outcome, list(followed.time)) == ("survival", [22.5, 7.5]) and "days" not in followed.X


@pytest.mark.parametrize(
    ("cell", "cause"), [(-3, "negative"), (None, "missing"), (99999, "missing"), ("soon", "not a number")]
)
def test_times_that_cannot_be_used(cell, cause):
    with pytest.raises(TableError, match=f"days, row 1.*{cause}"):
        build(with_cells(clinic().assign(days=np.arange(80) * 7.5), "days", [cell]), time="days")


def test_a_label_of_survivors_needs_its_event_named():
    table = clinic().assign(days=np.arange(80) * 7.5).rename(columns={"copd": "alive"})
    with pytest.raises(TableError, match="which means the event"):
        build(table, label="alive", time="days")
    assert list(build(table, label="alive", time="days", positive="no").y) == list(table["alive"] == "no")


def test_merging_and_excluding_classes():
    table = clinic().assign(copd=["0=well", "0s=suspect", "II", "III"] * 20)
    dataset = build(table, merge="iii=II", exclude="copd=0s=suspect", positive="II")
    assert dataset.classes == ("0=well", "II") and list(dataset.y[:3]) == [0, 1, 1]
    assert build(table, merge=["0s=suspect=0=well", "II=late", "III=late"], positive="late").y.sum() == 40


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([1, 2] * 40, {}, "Say which"),
        ([1, 2] * 40, {"positive": "3"}, "no class of copd"),
        (["yes"] * 80, {}, "one class only"),
        (["yse"] + ["yes"] * 39 + ["no"] * 40, {}, "one row alone has the class 'yse'"),
        (np.linspace(0, 1, 80), {"outcome": "classes"}, "--label-cut"),
        (["<3", "1", "2", "4"] * 20, {"label_cut": 2}, "'<3' may lie on either side of 2"),
        (["good", "bad", "worse", "bad"] * 20, {"outcome": "ordinal"}, "order of"),
        ([2900, *np.linspace(1, 4, 79)], {}, "'2900.0' seems to be in another unit"),
        ([0, 1] * 40, {"outcome": "survival"}, "--time"),
        ([0, 1, 2, 1] * 20, {"time": "age"}, "--time needs two classes"),
        ([None] * 80, {}, "No row"),
        (list("abcd") * 20, {"positive": "a"}, "needs two classes"),
        (list("abcd") * 20, {"merge": "e=a"}, "names no label"),
        (list("abcd") * 20, {"exclude": "copd=e"}, "matches no row"),
    ],
)
def test_labels_that_cannot_be_used(labels, options, cause):
    with pytest.raises(TableError, match=cause):
        build(clinic().assign(copd=labels), **options)


def test_a_row_of_totals_is_no_patient():
    table = pd.concat([clinic(), pd.DataFrame([{"ID": "Mean", "age": 62.5, "copd": 0.5}])])
    assert build(table).flow["Analysed"] == 80


def test_a_last_patient_may_be_called_max():
    table = clinic()
    assert build(table.replace("P0-079", "Max")).flow["Analysed"] == 80
    extremes = pd.DataFrame([{"ID": "Max", **table[["age", "fev1"]].max(), "copd": "yes"}])
    assert build(pd.concat([table, extremes])).flow["Analysed"] == 80


def test_punctuation_and_the_id_na_join():
    table = with_cells(clinic(), "ID", ["P007", "NA", "1-23"])
    dataset = build(table, Scans(["P-007", "NA", "12-3", *table["ID"][3:]]))
    assert list(dataset.cases.index[:3]) == ["P-007", "NA", "P0-003"]


def test_ids_join_however_a_spreadsheet_wrote_them():
    table = with_cells(clinic(), "ID", ["123", "124.0", " lung1-001", "12/34", "007", "7"])
    run = Scans([*table["ID"][:5:-1], "00123", "124", "LUNG1-001", "12_34", "007"])
    dataset = build(table, run)
    assert list(dataset.X["volume"][:6]) == [74, 75, 76, 77, 78, 73]
    assert dataset.left_out.to_numpy().tolist() == [["7", "No scan with this ID"]]
    assert list(dataset.blocks) == ["clinical", "radiomics", "density"]


def test_every_row_and_scan_that_is_left_out_is_listed():
    table = clinic()
    ids = list(table["ID"])
    run = Scans([*ids[1:], "lone"], failed=(ids[2],), unusable=(ids[3],))
    dataset = build(with_cells(table, "ID", [ids[0], None]), run)
    assert dataset.left_out.to_numpy().tolist() == [
        [ids[0], "No scan with this ID"],
        ["row 2", "No ID"],
        [ids[2], "Scan failed"],
        [ids[3], "Mask unusable"],
        [ids[1], "Scan without a row in the table"],
        ["lone", "Scan without a row in the table"],
    ]
    assert dataset.flow["Analysed"] == 76 and list(dataset.cases.index) == list(dataset.ids)


def test_a_join_that_cannot_work_says_why():
    with pytest.raises(TableError, match=r"table has P0-000.*run has a, b"):
        build(clinic(), Scans(["a", "b"]))
    with pytest.raises(TableError, match="--id COLUMN"):
        build(clinic().drop(columns="ID"), Scans(["a", "b"]))


def test_run_features_can_be_dropped():
    table = clinic()
    dataset = build(table, Scans(list(table["ID"])), drop=["density", "ener*"])
    assert dataset.schema.run_columns == {"radiomics": ["volume"]}


def test_repeats_never_multiply_rows_and_share_a_group():
    table = clinic()
    again = pd.concat([table, table[:1], table[1:2].assign(fev1=1.0)])
    dataset = build(again, Scans(list(table["ID"])))
    assert len(dataset.y) == 81 and dataset.groups[80] == dataset.groups[1]
    assert len(set(dataset.groups)) == 80


def test_twins_visits_and_families_are_chained():
    table = clinic().assign(family=[f"F{i}" for i in range(80)], patient_id=range(100, 180))
    table.loc[1, ["age", "fev1", "sex", "smoking"]] = table.loc[0, ["age", "fev1", "sex", "smoking"]]
    table.loc[2, "family"], table.loc[3, "patient_id"] = "F1", 102
    table = pd.concat([table, table[70:].assign(ID=None, family=None, patient_id=None)])
    groups = build(table, group="family").groups
    assert len(set(groups[:4])) == 1 and len(set(groups)) == 77
    assert len(set(build(table, group="family", split_twins=True).groups)) == 88


def test_equal_rows_of_a_few_coarse_columns_are_not_twins():
    assert len(set(build(clinic(), drop=["age", "fev1"]).groups)) == 80


def test_a_site_is_no_predictor():
    dataset = build(clinic().assign(centre=["North", "north ", "South", None] * 20), site="Centre")
    assert len(set(dataset.site)) == 3 and not any("centre" in name for name in dataset.X.columns)


def test_a_test_table_is_read_as_the_training_table_was():
    training, table = build(clinic()), clinic(30, seed=1)
    shuffled = table.iloc[:, ::-1].assign(copd=(table["copd"] == "yes").astype(int))
    test = build_test_dataset(shuffled, training, DataOptions("copd"))
    assert test.X.equals(build(table).X) and list(test.y) == list(table["copd"] == "yes")
    with pytest.raises(TableError, match="'maybe' is none of the classes"):
        build_test_dataset(with_cells(table, "copd", ["maybe"]), training, DataOptions("copd"))


def test_a_test_table_holds_no_training_patient():
    training = build(clinic())
    with pytest.raises(TableError, match=r"2 rows.*P0-000, P0-001"):
        build_test_dataset(pd.concat([clinic(30, 1), clinic()[:2]]), training, DataOptions("copd"))
    copies = pd.concat([clinic(30, 1), clinic()[:9].assign(ID=list("abcdefghi"))])
    assert build_test_dataset(copies, training, DataOptions("copd")).flow["A copy of a training row"] == 9
