"""What a rerun does. These folders hold one case each, which is worked on in the test's own process."""

import errno
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

from lungfeat import LungfeatError, Run, chest_phantom, extract, read_scan, write_mask, write_scan
from lungfeat.cohort import stages, tasks
from lungfeat.cohort.record import Record
from lungfeat.errors import ScanError, WeightsError
from lungfeat.segmenter.models import Segmenter
from tests.cohort.scans import QUICK, SHAPE, edit_mask, outputs, stamps, write_cohort


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    extract(write_cohort(folder, 1), folder / "run", **QUICK)
    return folder


@pytest.fixture
def here(finished, tmp_path, monkeypatch):
    """A moved copy of a finished run, with its scan, as the working directory."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "moved"))
    return tmp_path / "moved"


@pytest.fixture
def calls(monkeypatch):
    made = []
    for owner, name in (
        (Segmenter, "segment"),
        (stages.Stages, "radiomics_by_region"),
        (stages.Stages, "cnn"),
    ):
        real, stage = getattr(owner, name), name.split("_")[0]
        monkeypatch.setattr(
            owner, name, lambda *args, real=real, name=stage: made.append(name) or real(*args)
        )
    return made


def again(**changes):
    return extract("scans", "run", **QUICK | changes)


def test_the_folder_has_the_documented_layout(finished):
    run = Run.open(finished / "run")
    assert {name: table.shape for name, table in run.blocks().items()} == {
        "radiomics": (1, 107),
        "cnn": (1, 13_824),
        "density": (1, 139),
    }
    empty = [name for table in run.blocks().values() for name in table.columns[~np.isfinite(table).all()]]
    assert empty == ["lungs_laa950_upper_lower_ratio", "lungs_laa950_cluster_slope"]  # it has no emphysema
    assert pd.read_parquet(run.path / "radiomics.parquet").columns[:2].tolist() == [
        "case_id",
        "original_shape_Elongation",
    ]
    assert run.cases.loc["p0", ["status", "mask_source", "encoder"]].tolist() == [
        "ok",
        "network",
        "untrained",
    ]
    assert json.loads((run.path / "run.json").read_text())["format_version"] == 2
    assert run.mask_file("p0") == run.path / "masks" / "p0.nii.gz"
    assert "untrained" in (run.path / "report.html").read_text()


def test_a_finished_run_is_left_alone_even_when_moved(here, calls):
    before = outputs(here / "run"), stamps(here / "run")
    again()
    assert (outputs(here / "run"), stamps(here / "run"), calls) == (*before, [])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"encoder_box": "16x16x24"}, ["cnn"]),
        ({"params": {"setting": {"binWidth": 10}}}, ["radiomics"]),
        ({"features": "density", "params": None}, []),
    ],
)
def test_only_the_block_whose_settings_changed_is_redone(here, calls, change, expected):
    before = outputs(here / "run")
    again(**change)
    after = outputs(here / "run")
    assert calls == expected
    assert [name for name in before if name.endswith("parquet") and before[name] != after[name]] == [
        f"{name}.parquet" for name in expected
    ]


def test_a_changed_scan_is_redone(here, calls):
    write_scan("scans/p0.nii.gz", chest_phantom(SHAPE, 0.3)[0])
    assert again().block("density").loc["p0", "lungs_laa950_pct"] > 15
    assert calls == ["segment", "radiomics", "cnn"]


def test_an_edited_mask_is_noticed_used_and_kept(here, calls):
    volume = Run.open("run").block("density").loc["p0", "lungs_volume_ml"]
    edited = edit_mask(here / "run/masks/p0.nii.gz")
    with pytest.raises(LungfeatError, match="masks of p0 were edited"):
        Run.open("run").blocks()
    run = again()
    assert run.blocks()["density"].loc["p0", "lungs_volume_ml"] < 0.95 * volume
    assert run.cases.loc["p0", "mask_source"] == "edited"
    assert [(case.image.name, case.mask) for case in run.edited_cases()] == [
        ("p0.nii.gz", run.mask_file("p0"))
    ]
    calls.clear()
    again()
    assert calls == []
    (here / "run/store/p0.zip").unlink()  # not even the loss of our own notes lets it be overwritten
    assert again().cases.loc["p0", "mask_source"] == "edited"
    assert (here / "run/masks/p0.nii.gz").read_bytes() == edited


def test_deleting_an_edited_mask_brings_the_networks_back(here, finished):
    edit_mask(here / "run/masks/p0.nii.gz")
    again()
    (here / "run/masks/p0.nii.gz").unlink()
    again()
    assert outputs(here / "run") == outputs(finished / "run")


def test_a_mask_edited_while_its_case_is_computed_survives(here, monkeypatch):
    write_scan("scans/p0.nii.gz", chest_phantom(SHAPE, 0.3)[0])
    edited, real = [], stages.Stages.cnn
    monkeypatch.setattr(
        stages.Stages,
        "cnn",
        lambda *args: edited.append(edit_mask(here / "run/masks/p0.nii.gz")) or real(*args),
    )
    again()
    assert [(here / "run/masks/p0.nii.gz").read_bytes()] == edited


def test_an_unreadable_edit_fails_its_case_and_stays(here):
    (here / "run/masks/p0.nii.gz").write_bytes(b"half a file")
    run = again()
    assert "delete masks/p0.nii.gz" in run.failures["p0"]
    assert (here / "run/masks/p0.nii.gz").read_bytes() == b"half a file"
    assert run.block("density") is None


def test_a_hand_made_mask_rescues_a_case_in_which_no_lungs_are_found(here, monkeypatch):
    def blind(*args):
        raise ScanError("no lungs")

    shutil.rmtree("run")
    monkeypatch.setattr(Segmenter, "segment", blind)
    assert again().failures == {"p0": "no lungs"}
    write_mask("run/masks/p0.nii.gz", chest_phantom(SHAPE)[1], read_scan("scans/p0.nii.gz"))
    assert again().cases.loc["p0", ["status", "mask_source"]].tolist() == ["ok", "edited"]


@pytest.mark.parametrize(
    "name", ["store/p0.zip", "cnn.parquet", "cases.csv", "store/tables.json", "weights/*/segmenter.*"]
)
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damaged_files_are_made_again(here, finished, name, damage):
    (file,) = here.glob(f"run/{name}")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 0xFF
    file.write_bytes(data[: len(data) // 3] if damage == "cut" else data)
    again()
    assert outputs(here / "run") == outputs(finished / "run")
    assert file.read_bytes() == (finished / file.relative_to(here)).read_bytes()


def test_a_full_disk_loses_nothing(here, finished, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.rmtree("run")
    with monkeypatch.context() as patch, pytest.raises(LungfeatError, match="is full"):
        patch.setattr(Record, "write", full)
        again()
    assert Run.open("run").cases.loc["p0", "message"].startswith("Not extracted yet")
    again()
    assert outputs(here / "run") == outputs(finished / "run")


def test_a_stop_after_a_change_of_settings_leaves_no_old_features(here, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(tasks.Record, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        again(params={"setting": {"binWidth": 10}})
    assert Run.open("run").block("radiomics") is None


def test_earlier_cases_stay_but_are_never_mixed_with_other_settings(here):
    write_scan("other.nii.gz", chest_phantom(SHAPE, seed=5)[0])
    before = outputs(here / "run")
    with pytest.raises(LungfeatError, match="such as p0, and they were made with other settings"):
        extract("other.nii.gz", "run", **QUICK | {"encoder_box": "16x16x24"})
    assert outputs(here / "run") == before
    assert extract("other.nii.gz", "run", **QUICK).blocks()["cnn"].index.tolist() == ["other", "p0"]


def test_a_block_that_lacks_cases_is_not_handed_on(here):
    write_scan("scans/p1.nii.gz", chest_phantom(SHAPE, seed=5)[0])
    with pytest.raises(LungfeatError, match=r"radiomics\.parquet lacks p1"):
        again(features="density", params=None).blocks()


def test_csv_tables_are_kept_up_to_date(here):
    again(csv=True)
    run = again(params={"setting": {"binWidth": 10}})
    found = pd.read_csv("run/radiomics.csv", index_col="case_id")
    np.testing.assert_allclose(found, run.block("radiomics"), rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"encoder": "scans/p0.nii.gz"}, WeightsError, "not a PyTorch checkpoint"),
        ({"segmenter": "nothing.pth"}, WeightsError, "neither a file"),
        ({"features": "radiomics,texture"}, LungfeatError, "`features` is"),
        ({"shard": "0/4"}, LungfeatError, "from 1 to N"),
        ({"jobs": 0}, LungfeatError, "`jobs` is 0"),
        ({"device": "tpu"}, LungfeatError, "Unknown device"),
        ({"roi": 1}, LungfeatError, "Mask column"),
        (
            {"params": {"setting": {"nonsense": 1}}, "radiomics_engine": "pyradiomics"},
            LungfeatError,
            "nonsense",
        ),
    ],
)
def test_bad_usage_creates_nothing(here, options, error, message):
    with pytest.raises(error, match=message):
        extract("scans", "new", **QUICK | options)
    assert not (here / "new").exists()


@pytest.mark.parametrize("output", ["scans", "scans/p0.nii.gz"])
def test_something_else_is_not_overwritten(here, output):
    with pytest.raises(LungfeatError, match="not a run folder"):
        extract("scans", output, **QUICK)
    assert [file.name for file in (here / "scans").iterdir()] == ["p0.nii.gz"]


def test_a_newer_format_is_refused(here):
    (here / "run/run.json").write_text('{"format_version": 99}')
    with pytest.raises(LungfeatError, match="newer lungfeat"):
        again()


def test_an_unexpected_error_costs_a_row_and_leaks_no_path(here, monkeypatch):
    def broken(*args):
        raise RuntimeError("cannot use /data/Quillfeather_Zebedee/1.dcm")

    monkeypatch.setattr(stages.Stages, "cnn", broken)
    assert "Unexpected RuntimeError" in again(encoder_box="16x16x24").failures["p0"]
    assert not any(b"Quillfeather" in data for data in outputs(here / "run").values())
