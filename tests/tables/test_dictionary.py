"""The column dictionary: proposed, edited, obeyed and stored."""

import numpy as np
import pandas as pd
import pytest

import lungfeat
from lungfeat.errors import LungfeatError, TableError
from lungfeat.model.rows import read_rows
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_dataset, build_labelled
from tests.tables.cohort import build, clinic, with_cells


def proposed(table, **options):
    return lungfeat.columns(table, **{"label": "copd", **options}).set_index("column")


def obeyed(table, dictionary, **options):
    return build_dataset(table, DataOptions(columns=dictionary.reset_index(), **options))


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_proposed_dictionary_gives_the_dataset_that_its_options_gave(tmp_path, separator):
    table = with_cells(clinic(), "age", [0, "never"]).assign(
        grade=["0=well; fit", "<2", ">=2", "-1"] * 20,
        tick=["x", None] * 40,
        family=np.arange(80) // 2,
        score=lambda t: t["fev1"] * 3,
    )
    options = {
        "label": "score",
        "label_cut": 7.5,
        "positive": "below",
        "missing": "age=0",
        "recode": "age=never=50",
    }
    options |= {"group": "family", "block": "pft=grade", "drop": "sex"}
    dictionary = lungfeat.columns(table, output=tmp_path / "columns.csv", **options)
    pd.read_csv(tmp_path / "columns.csv", dtype=str).to_csv(
        tmp_path / "saved.csv", sep=separator, index=False
    )
    first, again = build(table, **options), build_dataset(table, DataOptions(columns=tmp_path / "saved.csv"))
    assert again.X.equals(first.X) and again.blocks == first.blocks and "fev1" not in again.X
    assert (list(again.y), list(again.groups)) == (list(first.y), list(first.groups))
    assert again.dictionary.equals(dictionary) and dictionary["reason"].all()


def test_an_edited_dictionary_is_obeyed_exactly():
    table = clinic().assign(code=[1, 2, 3, 1] * 20, male=[0, 1] * 40, source=lambda t: t["copd"] == "yes")
    dictionary = proposed(table)
    assert dictionary.loc["source", "role"] == "ignore"
    dictionary.loc["source", "role"], dictionary.loc["age", "role"] = "predictor", "Ignore"
    dictionary.loc["code", ["type", "title", "levels"]] = "category", "Dust", "3=heavy; 2=some; 1=none"
    dictionary.loc["male", "levels"] = "0=woman; 1=man"
    dictionary.loc["fev1", ["title", "unit", "other_headings"]] = "FEV1", "L", "VEMS; FEV1 pre"
    dictionary.loc["copd", "levels"] = "yes=ill; no=well"
    dataset = obeyed(table, dictionary)
    schema = dataset.schema
    assert "source" in dataset.X and "age" not in dataset.X and list(dataset.y) == list(table["copd"] == "no")
    assert (schema.caption("code=3"), schema.caption("fev1")) == ("Dust: heavy", "FEV1 (L)")
    assert (schema.class_names, schema.columns["male"].level_names) == (("ill", "well"), ("woman", "man"))
    assert read_rows(schema, table.rename(columns={"fev1": "vems"})).X.equals(dataset.X)
    assert not any("with the label" in sentence for sentence in dataset.screens)
    assert "age" in obeyed(table, dictionary, keep="age").X


@pytest.mark.parametrize(
    ("row", "heading", "cell", "cause"),
    [
        ("age", "role", "feature", "age: 'feature' is no role"),
        ("age", "role", "label", "no type"),
        ("age", "levels", "1=young; 2=old", "Make its type category"),
        ("age", "recode", "never", "OLD=NEW"),
        ("smoking", "levels", "never; former", "'current' is none of the levels"),
        ("age", "rolle", "x", "heading 'rolle'"),
        ("aeg", "role", "predictor", "'aeg', which the table lacks.*'age'"),
        ("Name", "role", "predictor", "no output may show"),
    ],
)
def test_slips_in_a_dictionary_are_named(row, heading, cell, cause):
    dictionary = proposed(table := clinic().assign(Name="Doe"))
    dictionary.loc[row, heading] = cell
    with pytest.raises(TableError, match=cause):
        obeyed(table, dictionary)


def test_columns_that_a_dictionary_lacks_are_asked_about_or_covered_by_a_pattern():
    short = pd.DataFrame({"role": ["label", "predictor"]}, pd.Index(["copd", "age"], name="column"))
    with pytest.raises(TableError, match="no row for fev1, sex, smoking"):
        obeyed(clinic(), short)
    short.loc["*"], short.loc["s*"] = None, "ignore"
    assert list(obeyed(clinic(), short).X) == ["age", "fev1"]


def test_a_dictionary_serves_one_label():
    dictionary = proposed(clinic())
    with pytest.raises(TableError, match="made for the label copd"):
        obeyed(clinic(), dictionary, label="sex")
    dictionary.loc["copd", ["role", "type"]] = "ignore", ""
    with pytest.raises(TableError, match="--positive"):
        obeyed(clinic(), dictionary, label="sex")


def test_what_train_would_ask_is_a_reason_in_the_proposal():
    table = with_cells(clinic(), "fev1", ["pending"]).assign(copd=[1, 2] * 40)
    dictionary = proposed(table)
    assert (
        "'pending'" in dictionary.loc["fev1", "reason"] and "--positive" in dictionary.loc["copd", "reason"]
    )
    with pytest.raises(TableError, match=r"(?s)--positive.*'pending'"):
        obeyed(table, dictionary)


def test_an_edited_dictionary_is_never_replaced(tmp_path):
    for _ in range(2):
        proposed(clinic(), output=(path := tmp_path / "columns.csv"))
    path.write_text(edited := path.read_text().replace("predictor", "ignore", 1))
    with pytest.raises(LungfeatError, match="edited"):
        proposed(clinic(), output=path)
    assert path.read_text() == edited


def test_another_hospitals_label_may_have_another_heading_and_other_words():
    schema, table = build(clinic()).schema, clinic(30, seed=1)
    ill = table.pop("copd") == "yes"
    for label, options in (
        (np.where(ill, 1, 2), {"positive": 1}),
        (np.where(ill, 0.6, 0.8), {"label_cut": 0.7, "positive": "below"}),
    ):
        dataset = build_labelled(table.assign(result=label), schema, DataOptions("Result", **options))
        assert list(dataset.y) == list(ill)
