import errno
import hashlib
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.models import ridge_logistic
from lungfeat.learn.classifier import FusionClassifier
from lungfeat.learn.forms.base import freeze
from lungfeat.learn.forms.basic import Chain, Impute, Network
from lungfeat.learn.fusion import BlockFusion
from lungfeat.model.store import ARRAYS, Model, load_model, saving
from lungfeat.tables.schema import Schema, Variable

SCHEMA = Schema("outcome", ("no", "yes"), tuple(Variable(name, "clinical") for name in "abcd"))


def save(folder, slope, files=("report.html",)):
    form = Chain((Impute(np.zeros(4)), Network((np.full((4, 1), slope),), (np.zeros(1),))))
    with saving(Model(SCHEMA, form, description=str(slope)), folder) as scratch:
        for name in files:
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(str(slope))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def edit_manifest(folder, old, new):
    text = (folder / "model.json").read_text()
    assert old in text
    (folder / "model.json").write_text(text.replace(old, new))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        FusionClassifier(cv=3),
        ridge_logistic(),
        make_pipeline(BlockFusion(), MLPClassifier((5, 3), "tanh", max_iter=5)),
        make_pipeline(BlockFusion(local="all"), SelectKBest(k=2), LogisticRegression()),
    ],
)
def test_a_reloaded_model_predicts_as_the_estimator(estimator, classes, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(90) % classes
    X = np.where(rng.random((90, 4)) < 0.1, np.nan, rng.normal(size=(90, 4)) + y[:, None])
    with saving(Model(SCHEMA, freeze(estimator.fit(X[:60], y[:60]))), tmp_path):
        pass
    np.testing.assert_allclose(
        load_model(tmp_path).form.apply(X[60:]), estimator.predict_proba(X[60:]), atol=1e-12
    )


def test_an_estimator_without_a_form_is_refused():
    with pytest.raises(LungfeatError, match="CategoricalNB has no stored form"):
        freeze(CategoricalNB())


def test_replacing_a_model_removes_its_files_and_keeps_the_users(tmp_path):
    save(tmp_path, 1.0, ["report.html", "figures/old.svg"])
    (tmp_path / "figures" / "mine.svg").write_text("mine")
    save(tmp_path, 2.0)
    assert load_model(tmp_path).description == "2.0"
    assert set(contents(tmp_path)) - {".lock"} == {
        "model.json",
        ARRAYS,
        "columns.csv",
        "report.html",
        "figures/mine.svg",
    }


def test_a_kill_at_any_step_leaves_the_old_model_or_the_new(tmp_path, monkeypatch):
    """The folder is copied before each change to the disk, as a kill would leave it."""
    folder, snapshots = tmp_path / "model", []
    save(folder, 1.0, ["report.html", "figures/old.svg"])
    old = contents(folder)

    def watched(function):
        def call(*arguments, **options):
            snapshots.append(shutil.copytree(folder, tmp_path / str(len(snapshots))))
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        save(folder, 2.0, ["report.html", "tables/new.csv"])
    new, found = contents(folder), set()
    for snapshot in snapshots:
        found.add(description := load_model(snapshot).description)
        visible = {name: data for name, data in contents(snapshot).items() if not name.startswith(".partial")}
        assert visible | {".lock": b""} == (old if description == "1.0" else new) | {".lock": b""}
        save(snapshot, 2.0, ["report.html", "tables/new.csv"])
        assert contents(snapshot) == new
    assert found == {"1.0", "2.0"}


def test_a_full_disk_keeps_the_old_model(tmp_path, monkeypatch):
    save(tmp_path, 1.0)
    before = contents(tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LungfeatError, match="is full"):
        save(tmp_path, 2.0)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "model.json", "sub/run.json"])
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(LungfeatError, match="-o"):
            save(target, 1.0)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_manifest_cannot_have_files_outside_its_folder_removed(tmp_path):
    (tmp_path / "precious").write_text("kept")
    save(tmp_path / "model", 1.0)
    edit_manifest(tmp_path / "model", '"report.html"', '"../precious"')
    save(tmp_path / "model", 2.0)
    assert (tmp_path / "precious").read_text() == "kept"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 3', "Upgrade lungfeat"),
        ('"form": "impute"', '"form": "os.system"', "this release lacks"),
        ('"fill"', '"filling"', "damaged"),
        ('"array": "1"', '"array": "0"', "damaged"),
        ("{", "", "damaged"),
    ],
)
def test_a_changed_manifest_is_refused(tmp_path, old, new, message):
    save(tmp_path, 1.0)
    edit_manifest(tmp_path, old, new)
    with pytest.raises(LungfeatError, match=message):
        load_model(tmp_path)


def test_a_model_that_predicts_otherwise_than_when_saved_is_refused(tmp_path, monkeypatch):
    save(tmp_path, 1.0)
    monkeypatch.setattr(Impute, "apply", lambda self, X: X / 2)
    with pytest.raises(LungfeatError, match="check rows"):
        load_model(tmp_path)


def test_a_pickle_in_place_of_the_arrays_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    save(tmp_path, 1.0)
    stated = json.loads((tmp_path / "model.json").read_text())["arrays_sha256"]
    (tmp_path / ARRAYS).write_bytes(pickle.dumps(Payload()))
    edit_manifest(tmp_path, stated, hashlib.sha256((tmp_path / ARRAYS).read_bytes()).hexdigest())
    with pytest.raises(LungfeatError, match="damaged"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()
