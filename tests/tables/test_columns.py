"""Which columns become predictors, and what their cells mean."""

import numpy as np
import pandas as pd
import pytest

from lungfeat.errors import TableError
from lungfeat.model.rows import read_rows
from tests.realdata import data_file
from tests.tables.cohort import build, clinic, with_cells

FEATURES = ["age", "fev1", "sex=male", "smoking=current", "smoking=former", "smoking=never"]


def notes(dataset):
    return " ".join(dataset.notes)


def test_numbers_and_categories():
    table = with_cells(clinic(), "smoking", [None])
    dataset = build(table)
    assert list(dataset.X.columns) == FEATURES
    np.testing.assert_array_equal(dataset.X["sex=male"], table["sex"] == "male")
    np.testing.assert_array_equal(dataset.X["smoking=never"][1:], table["smoking"][1:] == "never")
    assert dataset.X.iloc[0, 3:].isna().all()
    assert dataset.notes == ()


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx", "parquet", "untidy"])
def test_every_format_gives_the_same_dataset(tmp_path, form):
    table, path = clinic(), tmp_path / f"t.{form}"
    if form == "xlsx":
        table.to_excel(path, index=False, startrow=2, startcol=1)
    elif form == "parquet":
        table.to_parquet(path)
    elif form == "untidy":
        untidy = with_cells(table, "copd", [f" {label.upper()} " for label in table["copd"][:20]])
        untidy = with_cells(untidy, "sex", [sex[0].upper() for sex in table["sex"][:20]])
        untidy.rename(columns={"copd": " COPD"}).to_csv(path)
    else:
        table.to_csv(path, index=False, **({"sep": ";", "decimal": ","} if form == "semicolons" else {}))
    clean, dataset = build(table), build(path)
    assert dataset.X.equals(clean.X)
    assert (list(dataset.y), list(dataset.ids)) == (list(clean.y), list(clean.ids))


def test_a_number_column_stays_numeric_and_its_oddities_are_named():
    dataset = build(with_cells(clinic(), "fev1", ["n/a", "?", "-", "<0.5", "2,5", "3 L"]))
    np.testing.assert_array_equal(dataset.X["fev1"][:6], [np.nan, np.nan, np.nan, 0.5, 2.5, 3])
    assert "'<0.5' as 0.5" in notes(dataset)


@pytest.mark.parametrize(("scale", "expected"), [(25, 65), (0.25, 0.65)])
def test_a_percentage_takes_its_columns_scale(scale, expected):
    table = clinic()
    assert (
        build(with_cells(table.assign(fev1=table["fev1"] * scale), "fev1", ["65%"])).X["fev1"][0] == expected
    )


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["2.1", "pending"], "fev1, row 2: 'pending'"),
        (["2 L", "900 mL"], "'900 mL' is not in L"),
        (["none"], "'none' is not a number.*--recode"),
        (["<3"], "'<3' says too little"),
        ([2900, 3100], "'2900' seems to be in another unit"),
    ],
)
def test_an_unreadable_number_is_an_error(cells, cause):
    with pytest.raises(TableError, match=cause):
        build(with_cells(clinic(), "fev1", cells))


def test_an_ambiguous_comma_is_an_error():
    with pytest.raises(TableError, match="age, row 1: '1,234'"):
        build(with_cells(clinic().drop(columns="fev1"), "age", ["1,234"]))


def test_codes_for_missing_values_and_for_categories():
    table = with_cells(clinic(), "age", [0, 0]).assign(pain=[1, 2, 3, 4] * 20)
    assert "age=0" in notes(build(table)) and "--categorical: pain" in notes(build(table))
    dataset = build(
        with_cells(table, "fev1", ["pending"]), missing=["age=0", "FEV*=pending"], categorical="pain"
    )
    assert dataset.X["age"].isna().sum() == 2 and np.isnan(dataset.X["fev1"][0])
    assert "pain=4" in dataset.X


def test_grades_and_answers():
    table = clinic().assign(stage=["1", "2", "3a", "3b"] * 20, cough=["Yes", "0", "no", "1"] * 20)
    dataset = build(table.assign(band=["<30", "30-39", "100+", "40-49"] * 20))
    levels = {variable.name: variable.levels for variable in dataset.schema.variables}
    assert levels["stage"] == ("1", "2", "3a", "3b")
    assert levels["band"] == ("<30", "30-39", "40-49", "100+")
    assert list(dataset.X["cough"][:4]) == [1, 0, 0, 1]


def test_ticks_full_stops_infinities_and_day_counts():
    table = clinic().assign(cough=["x", None] * 40, wheeze=[1, None] * 40, seen=45_294 + 9 * np.arange(80))
    table = with_cells(with_cells(table, "sex", [table["sex"][0] + "."]), "fev1", ["inf"])
    dataset = build(table)
    assert list(dataset.X.columns) == [*FEATURES, "cough", "wheeze"] and np.isnan(dataset.X["fev1"][0])
    assert dataset.X["sex=male"].notna().all() and list(dataset.X["wheeze"][:2]) == [1, 0]
    new = with_cells(table, "cough", ["X", None, "yes", "no"])
    assert list(read_rows(dataset.schema, new).X["cough"][:4]) == [1, 0, 1, 0]


NAMES = [f"Zz{a}{b} Quux" for a in "abcdefghij" for b in "abcdefgh"]
PERSONAL = {
    "Name": NAMES,
    "PatientName": NAMES[:4] * 20,
    "姓名": NAMES[:4] * 20,
    "who": NAMES,
    "Patient": NAMES,
    "DOB": [f"19{50 + i % 4}-03-17" for i in range(80)],
    "出生日期": [19500317 + 10_000 * (i % 4) for i in range(80)],
    "birth_year": [1950 + i % 4 for i in range(80)],
    "b": [f"17/03/19{50 + i % 4}" for i in range(80)],
    "seen": pd.to_datetime([f"19{50 + i % 4}-03-17" for i in range(80)]),
    "BDate": [f"{10 + i % 4}031950" for i in range(80)],
    "x7": [int(f"{10 + i % 9}031950") for i in range(80)],
    "last": [f"Quux{letter}" for letter in "abcd"] * 20,
    "carer": NAMES[:10] * 8,
    "AccessionNumber": [7770001 + 13 * i % 80 for i in range(80)],
}


@pytest.mark.parametrize("heading", PERSONAL)
def test_personal_columns_reach_nothing(heading, caplog):
    table = clinic().drop(columns="ID").assign(**{heading: PERSONAL[heading]})
    dataset = build(with_cells(table, "copd", [None]))
    assert list(dataset.X.columns) == FEATURES and heading in notes(dataset)
    outputs = [
        dataset.table.to_csv(),
        dataset.left_out.to_csv(),
        repr(dataset.schema),
        dataset.dictionary.to_csv(),
        caplog.text,
    ]
    outputs += [*dataset.ids, *read_rows(dataset.schema, table).ids]
    assert not any(secret in " ".join(outputs) for secret in ("Quux", "195", "77700"))


def test_a_personal_column_may_be_the_key_but_is_never_shown(caplog):
    table = clinic().drop(columns="ID").assign(Name=NAMES[:40] * 2)
    dataset = build(table, id="name", keep="*")
    assert list(dataset.groups[:40]) == list(dataset.groups[40:])
    assert list(dataset.ids[:2]) == ["1", "2"] and "Quux" not in caplog.text
    with pytest.raises(TableError, match="no output may show"):
        build(table, site="Name")


def test_ids_and_dates_are_left_out_but_lookalikes_are_not():
    rng = np.random.default_rng(1)
    unwanted = {
        "No.": range(1, 81),
        "UR": rng.choice(np.arange(100_000, 999_999), 80, replace=False),
        "hospital_id": rng.integers(1, 9, 80),
        "scan date": 45_000 + np.arange(80) // 3,
    }
    wanted = {"glcm_Id": rng.random(80), "birth weight": rng.random(80), "NO": rng.integers(5, 40, 80)}
    dataset = build(clinic().assign(**unwanted, **wanted, **{"drug name": ["a", "b"] * 40}))
    assert list(dataset.X.columns) == [*FEATURES, *wanted, "drug name=b"]
    assert "hospital_id" in build(clinic().assign(**unwanted), keep="hospital_id").X


def test_the_labels_own_source_is_left_out():
    rng = np.random.default_rng(2)
    table = clinic(300).assign(fvc=lambda t: (t["fev1"] / rng.uniform(0.5, 0.9, 300)).round(2))
    ill = table["fev1"] / table["fvc"] < 0.7
    table = table.assign(
        copd=ill,
        ratio=(table["fev1"] / table["fvc"]).round(2),
        diagnosis=np.where(ill, rng.choice(["COPD", "emphysema"], 300), rng.choice(["asthma", "well"], 300)),
        gold=np.where(ill, rng.integers(1, 5, 300), np.nan),
        marker=ill + rng.normal(0, 0.4, 300),
    ).sort_values("copd")
    dataset = build(table)
    assert list(dataset.table.columns) == ["age", "sex", "smoking", "marker"]
    assert "define the label" in notes(dataset)
    assert "ratio" in build(table, keep="ratio").X


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["<65", "≥65"], ("<65", "≥65")),
        (["<18.5", "18.5-25", ">25", ">25"], ("<18.5", "18.5-25", ">25")),
        (["0", "1", "2", "3", ">3"], ("0", "1", "2", "3", ">3")),
        (["none", "1", "2", "2"], ("1", "2", "none")),
    ],
)
def test_bands_and_words_among_counts_are_categories(cells, levels):
    dataset = build(clinic().assign(band=np.resize(cells, 80)))
    assert dataset.schema.columns["band"].levels == levels
    assert list(dataset.table["band"][: len(cells)]) == cells


def test_a_word_can_be_recoded_as_a_number():
    dataset = build(with_cells(clinic(), "age", ["Never"]), recode="age=never=0")
    assert dataset.X["age"][0] == 0 and dataset.X["age"].notna().all()


def test_a_code_far_from_the_other_values_is_missing():
    dataset = build(with_cells(with_cells(clinic(), "age", [999, 99]), "fev1", [-9]))
    np.testing.assert_array_equal(dataset.X[["age", "fev1"]][:1], [[np.nan, np.nan]])
    assert dataset.X["age"][1] == 99 and "999 in age" in notes(dataset)


def test_amounts_of_money_are_numbers():
    dataset = build(clinic().assign(cost=[f"${800 + 37 * i:,}" for i in range(80)]))
    assert list(dataset.X["cost"]) == [800 + 37 * i for i in range(80)]
    assert dataset.schema.caption("cost") == "cost ($)"


def test_real_data_is_not_dropped_on_weak_evidence():
    rng = np.random.default_rng(0)
    sizes = [16, 15, 11, 9, 7, 6, 5, 5, 2, 1, 1, 1, 1]
    table = clinic().assign(
        dx=np.repeat([f"kind {letter}" for letter in "abcdefghijklm"], sizes),
        year=rng.integers(1985, 2005, 80),
        fvc=np.sort(rng.choice(np.arange(1500, 5000), 80, replace=False)),
        volume=rng.normal(5e6, 8e5, 80).round(),
        work=np.resize([f"{place} Miner" for place in ["Coal", "Tin", "Salt", "Gold", "Lead", "Iron"]], 80),
        cat=np.sort(rng.integers(0, 25, 80)),
    )
    dataset = build(table)
    assert {"dx", "year", "fvc", "volume", "work", "cat"} <= set(dataset.table) and len(
        set(dataset.groups)
    ) == 80


def test_blocks_and_drops():
    table = clinic().rename(columns={"fev1": "pft_fev1 [L]"})
    dataset = build(table, block=["pft=PFT_*"], drop=["smok*"])
    assert dataset.blocks == {"pft": ["pft_fev1 [L]"], "clinical": ["age", "sex=male"]}
    assert "pft" not in " ".join(build(table, drop="pft_fev1 [L]").X.columns)
    with pytest.raises(TableError, match="--drop 'fvc' matches no column"):
        build(table, drop="fvc")
    with pytest.raises(TableError, match="No column is left"):
        build(table, drop="*")


def test_the_traps_of_real_tables():
    heart = build(data_file("tables/heart1190.csv"), label="target")
    assert len(set(heart.groups)) == 918 and "cholesterol=0" in notes(heart)
    assert "leak the label: ALP" in notes(build(data_file("tables/hcvdat0.csv"), label="Category"))
    nhanes = build(data_file("tables/nhanes_lung_2007_2012.csv.gz"), label="obstruction")
    assert not {"SEQN", "pft_ratio", "pft_fev1_l", "pft_fvc_l"} & set(nhanes.X.columns)
    radiomics = build(data_file("tables/Huang2023.csv.gz"), label="Target")
    assert radiomics.X.shape == (212, 855) and len(set(radiomics.patient)) == 212
    with pytest.raises(TableError, match="--positive"):
        build(data_file("tables/ilpd.csv"), label="Label")
