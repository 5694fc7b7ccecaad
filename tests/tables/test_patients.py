"""Whose row it is: patients, their visits, their scans and their regions."""

import numpy as np
import pandas as pd
import pytest

from lungfeat.errors import TableError
from lungfeat.identifiers import patient_key
from lungfeat.model.rows import read_rows
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_test_dataset
from tests.tables.cohort import Scans, build, clinic, with_cells

WHO = np.repeat(np.arange(40), 3)
NUMBERS = np.random.default_rng(0).choice(np.arange(10_000, 30_000), 40, replace=False)[WHO]
CODES = [f"S{number}" for number in NUMBERS]


def visits():
    """Three rows of each patient, in no order, with a case ID each."""
    rng = np.random.default_rng(0)
    table = clinic(40).iloc[WHO].drop(columns="ID").assign(who=WHO, case_id=[f"c{i}" for i in range(120)])
    return table.assign(fev1=(table["fev1"] + rng.normal(0, 0.1, 120)).round(3))


@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        *(
            (heading, CODES)
            for heading in ("Patient ID", "sid", "subj_id", "study_id", "ID", "PatientenID", "q")
        ),
        *((heading, NUMBERS) for heading in ("PTID", "subj", "Hospital number", "NHS number", "v2")),
        ("subject", WHO + 1),
        ("v2", WHO + 1),
        ("v2", [f"Zz{chr(97 + who % 20)}{chr(97 + who // 20)}" for who in WHO]),
    ],
)
def test_a_column_that_repeats_as_patients_do_groups_them_under_any_heading(heading, ids):
    table = visits().assign(**{heading: ids}).sample(frac=1, random_state=0)
    dataset = build(table.drop(columns="who"))
    assert list(pd.factorize(dataset.groups)[0]) == list(pd.factorize(table["who"])[0])
    assert heading not in dataset.table and heading in dataset.grouped_by


@pytest.mark.parametrize(
    ("ids", "groups"),
    [
        ([*CODES[:105], *["NA"] * 15], 50),
        (["unknown"] * 15 + CODES[15:], 50),
        ([f"S{i // 12}" for i in range(120)], 10),
    ],
)
@pytest.mark.parametrize("heading", ["Patient ID", "q"])
def test_missing_cells_and_many_visits(heading, ids, groups):
    assert len(set(build(clinic(120).assign(**{heading: ids})).groups)) == groups


@pytest.mark.parametrize(
    "columns",
    [
        {"ID": [f"L{who:03}_V{i % 3}" for i, who in enumerate(WHO)]},
        {"ID": [code if i % 3 == 0 else None for i, code in enumerate(CODES)]},
        {"q": [f"AB{chr(65 + who % 20)}{chr(65 + who // 20)}" for who in WHO]},
    ],
)
def test_visits_that_ids_only_imply(columns):
    dataset = build(clinic(120).assign(**columns))
    assert list(dataset.groups) == list(WHO) and list(dataset.table) == ["age", "fev1", "sex", "smoking"]


@pytest.mark.parametrize("heading", ["Site_ID", "Consultant", "Patient No"])
def test_rows_that_differ_in_sex_and_age_are_not_one_patient_and_hide_no_leak(heading):
    shared = [f"Zz{letter} Quux" for letter in "abcdefghijklmno"] if heading == "Consultant" else range(15)
    table = clinic(300).assign(**{heading: [*shared] * 20}, copd=lambda t: t["fev1"] < 2.4)
    dataset = build(table)
    assert len(dataset.first_visits) == 300 and list(dataset.table) == ["age", "sex", "smoking"]


def test_a_running_number_of_patients_of_whom_few_return():
    dataset = build(clinic(120).assign(lfd=[*range(1, 101), *range(1, 101, 5)]))
    assert len(set(dataset.groups)) == 100 and "lfd" not in dataset.X


def test_a_dropped_patient_column_still_groups_and_a_visits_number_does_not():
    table = pd.DataFrame({"Patient ID": np.repeat(np.arange(12), 10), "exam id": np.tile(np.arange(10), 12)})
    dataset = build(table.join(clinic(120).drop(columns="ID")), drop="Patient ID")
    assert len(set(dataset.groups)) == 12


def test_a_measurement_that_tells_the_patients_groups_them_and_stays():
    dataset = build(visits().assign(height=(160 + 0.37 * WHO).round(2)).drop(columns="who"))
    assert len(set(dataset.groups)) == 40 and "height" in dataset.X


def test_equal_coarse_visits_do_not_chain_patients():
    rng = np.random.default_rng(0)
    arm = rng.choice(["placebo", "low", "high"], 40)[WHO]
    table = pd.DataFrame({"ID": CODES, "arm": arm, "active": arm != "placebo", "week": [0, 2, 6] * 40})
    assert len(set(build(table.assign(copd=rng.integers(0, 2, 120))).groups)) == 40


def test_a_test_table_keeps_other_patients_whose_answers_are_equal_by_chance():
    def questionnaire(n, first):
        rng = np.random.default_rng(first)
        answers = np.round(rng.normal(1, 1.5, (n, 1)) + rng.normal(0, 0.5, (n, 5))).clip(0, 5)
        facts = {"age": rng.integers(45, 80, n), "sex": rng.integers(0, 2, n), "copd": rng.integers(0, 2, n)}
        return pd.DataFrame(answers).add_prefix("item").assign(ID=first + np.arange(n), **facts)

    test = build_test_dataset(questionnaire(500, 5001), build(questionnaire(1000, 1)), DataOptions("copd"))
    assert len(test.y) == 500


def scans(**facts):
    return Scans([f"c{i}" for i in range(120)], facts=facts)


@pytest.mark.parametrize("patients", [CODES, [*map(patient_key, CODES)]])
def test_the_runs_patients_share_a_fold_and_cannot_be_an_external_test(patients):
    table, run = clinic(120).assign(ID=scans().ids), scans(patient=patients)
    dataset = build(table, run)
    assert list(dataset.groups) == list(WHO) and dataset.grouped_by == ("the scans' patient",)
    with pytest.raises(TableError, match="2 rows of the test table share the scans' patient"):
        build_test_dataset(table[61:], build(table[:61], run), DataOptions("copd"), run)


def test_nothing_is_claimed_of_a_run_that_does_not_know_its_patients():
    assert build(clinic(120).assign(ID=scans().ids), scans(patient="")).grouped_by == ()


@pytest.mark.parametrize("patients", [CODES, [*map(patient_key, CODES)]])
def test_a_visit_gets_its_patients_nearest_scan_within_the_window(patients):
    run = scans(patient=patients, scan_date=["2015-03-01", "2023-01-01", "2023-06-01"] * 40)
    table = clinic(120).assign(ID=CODES, **{"Visit date": ["20.04.2023", "01.03.2019", "15.02.2015"] * 40})
    dataset = build(table, run)
    assert list(dataset.cases.index[:4]) == ["c2", "c0", "c5", "c3"]
    assert dataset.flow["No scan within 180 days (--window)"] == 40
    assert list(dataset.first_visits[:2]) == [1, 3] and list(dataset.take([1, 0]).first_visits) == [0]
    assert list(build(table, run, window=2000).cases.index[:3]) == ["c2", "c1", "c0"]
    assert list(read_rows(dataset.schema, table, run).X["volume"].fillna(-1)[:3]) == [2, -1, 0]


def test_of_several_dates_the_visits_must_be_named():
    run = scans(patient=CODES, scan_date=["2015-03-01", "2023-01-01", "2023-06-01"] * 40)
    table = clinic(120).assign(ID=CODES, seen=run.facts["scan_date"], phoned="2020-01-01")
    with pytest.raises(TableError, match="--date which of seen, phoned"):
        build(table, run)
    dataset = build(with_cells(table, "seen", [None]), run, date="seen")
    assert list(dataset.cases.index) == run.ids[1:] and dataset.flow["A visit without a date"] == 1


def test_without_a_date_no_scan_of_several_is_chosen():
    run = scans(patient=CODES, scan_date=["2015-03-01", "2023-01-01", "2023-06-01"] * 40)
    with pytest.raises(TableError, match=r"Several scans could be meant.*--date"):
        build(clinic(40).assign(ID=CODES[::3]), run)


def test_the_regions_of_a_scan_stand_side_by_side_or_have_a_row_each():
    run = scans(scan_id=CODES, scan_key=CODES, region=["", "GTV", "ring"] * 40)
    wide = build(table := clinic(40).assign(ID=CODES[::3]), run)
    assert list(wide.X.loc[1, ["volume", "volume@GTV", "volume@ring"]]) == [3, 4, 5] and wide.left_out.empty
    assert read_rows(wide.schema, table, run).X.equals(wide.X)
    for rows in ({"ID": run.ids}, {"ID": CODES, "Region": ["lungs", "gtv", "ring"] * 40}):
        long = build(clinic(120).assign(**rows), run)
        assert list(long.X["volume"]) == list(range(120)) and list(long.groups) == list(WHO)


def test_a_row_for_each_nodule_never_gets_all_of_them():
    run = scans(scan_id=CODES, region=["1", "2", "3"] * 40)
    table = clinic(120).assign(ID=CODES)
    assert list(build(table.assign(Label=[3, 2, 1] * 40), run).X["volume"][:3]) == [2, 1, 0]
    with pytest.raises(TableError, match="column called region"):
        build(table, run)
    schema = build(table[::3][["ID", "copd"]], run).schema
    assert sorted(read_rows(schema, None, run).ids) == sorted(CODES[::3])


def test_regions_that_differ_between_scans_need_a_row_each():
    run = scans(scan_id=CODES, region=[f"nodule {i % 7}" for i in range(120)])
    with pytest.raises(TableError, match="column called region"):
        build(clinic(40).assign(ID=CODES[::3]), run)
