"""Predicting with a model of a table, and what its folder gives away."""

import shutil

import numpy as np
import pandas as pd
import pytest

import lungfeat
from lungfeat.errors import LungfeatError
from lungfeat.learn.forms.basic import Network
from lungfeat.model.prediction import predict_rows
from lungfeat.model.rows import read_rows
from lungfeat.model.store import Model
from tests.tables.cohort import Scans, build, clinic, with_cells

NAMES = [f"Zz{a}{b} Quux" for a in "abcdefghij" for b in "abcdefgh"]
TABLE = with_cells(clinic(), "copd", [None]).assign(
    case_id=lambda t: t["ID"],
    ID=NAMES,
    Patient=NAMES[:40] * 2,
    BDate=[f"{10 + i % 19}031950" for i in range(80)],
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return lungfeat.train(table=TABLE, label="copd", output=folder, cv=2, repeats=1, jobs=1).path


def holding(folder, text):
    return {
        path.relative_to(folder).parts[0]
        for path in folder.rglob("*.*")
        if text.encode() in path.read_bytes()
    }


def test_a_model_names_nobody_and_lists_patients_under_tables_alone(model, tmp_path):
    assert holding(model, "Quux") == holding(model, "031950") == set()
    assert holding(model, "P0-0") == {"tables"}
    shared = lungfeat.load_model(
        shutil.copytree(model, tmp_path / "m", ignore=shutil.ignore_patterns("tables"))
    )
    assert shared.predict(table=TABLE).equals(lungfeat.predict(model, table=TABLE))
    low, high = shared.profile.low[:2], shared.profile.high[:2]
    assert np.all(low < TABLE[["age", "fev1"]].min()) and np.all(high > TABLE[["age", "fev1"]].max())
    roles = pd.read_csv(model / "columns.csv").set_index("column")["role"]
    assert list(roles[["case_id", "Patient", "BDate", "age"]]) == ["id", "patient", "ignore", "predictor"]


def test_a_scans_flags_reach_its_prediction():
    table = clinic()[["ID", "copd"]]
    schema = build(table, Scans(list(table["ID"]))).schema
    scans = Scans(["a", "b"], facts={"flags": ["metal;pneumothorax", ""]})
    model = Model(schema, Network((np.zeros((3, 1)),), (np.zeros(1),)))
    results = predict_rows(model, read_rows(schema, None, scans))
    assert [warning.partition("flags: ")[2] for warning in results["warning"]] == ["metal, pneumothorax", ""]
    assert list(results["status"]) == ["ok", "ok"]


def test_names_under_id_reach_neither_training_outputs_nor_predictions(caplog):
    dataset = build(table := TABLE.drop(columns="case_id"))
    assert list(dataset.ids[:2]) == ["row 2", "row 3"] and list(dataset.left_out["id"]) == ["row 1"]
    assert list(read_rows(dataset.schema, table).ids[:2]) == ["row 1", "row 2"] and "Quux" not in caplog.text


@pytest.mark.parametrize("checksum", [True, False])
@pytest.mark.parametrize("edit", [{"status_reviewed": "seen"}, {"message": "seen"}, {"note": "seen"}])
def test_additions_to_predictions_are_never_lost(model, tmp_path, edit, checksum):
    for _ in range(2):
        lungfeat.predict(model, table=TABLE, output=(path := tmp_path / "out.csv"))
        if not checksum:
            (tmp_path / ".out.csv.sha256").unlink()
    pd.read_csv(path).assign(**edit).to_csv(path, index=False)
    with pytest.raises(LungfeatError, match="left as it is"):
        lungfeat.predict(model, table=TABLE, output=path)
    assert "seen" in path.read_text()


@pytest.mark.parametrize("name", ["out.xlsx", "folder", "file/out.csv"])
def test_the_output_is_checked_before_the_table_is_read(model, tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(LungfeatError, match="written as"):
        lungfeat.predict(model, table=tmp_path / "absent.csv", output=tmp_path / name)
