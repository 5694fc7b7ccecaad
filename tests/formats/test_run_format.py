"""Never remake these samples: every later release must open them as they are."""

import itertools
import json
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from lungfeat import Run, extract, load_segmenter, read_scan, write_scan
from lungfeat.cohort.folder import RunFolder
from lungfeat.features.radiomics import RadiomicsSettings
from tests.cohort.scans import _in_this_process as in_this_process


def test_a_run_of_version_1_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("run-1.zip"), tmp_path / "run")
    run = Run.open(tmp_path / "run")
    blocks = run.blocks()
    assert run.cases.loc["p0", ["status", "usable", "mask_source"]].tolist() == ["ok", True, "user"]
    assert blocks["density"].loc["p0", "lungs_volume_ml"] == pytest.approx(4838.90625)
    assert blocks["radiomics"].loc["p0", "original_firstorder_Mean"] == pytest.approx(-853.8196745)
    assert blocks["cnn"].loc["p0"].astype(float).sum() == pytest.approx(36905.694)
    assert run.preview("p0")[8:12] == b"WEBP"
    assert load_segmenter(run.recipe.segmenter_in(run.path)).sha256 == run.recipe.segmenter["sha256"]
    # Its stored case still counts as done, and today's reading of its parameters gives the same ones.
    assert all(RunFolder(run.path).record("p0").has(block, run.recipe) for block in blocks)
    assert (
        RadiomicsSettings.load({"imageType": {"Original": {}}}).params
        == run.recipe.blocks["radiomics"]["params"]
    )


def unpacked(name, folder):
    """A sample that comes with its scans: two, of which p0 has an edited mask."""
    shutil.unpack_archive(Path(__file__).with_name(name), folder)
    return folder / "manifest.csv", folder / "run"


def kept(run):
    files = [*run.glob("masks/*"), run / "radiomics.parquet"]
    return {file.name: file.read_bytes() for file in files if file.exists()}


def assert_only_gained(run, blocks):
    for name, table in Run.open(run).blocks().items():
        assert_frame_equal(table[blocks[name].columns], blocks[name], rtol=1e-14, atol=0)
    assert Run.open(run).block("density").filter(like="_sd_hu").notna().any(axis=1).all()
    assert Run.open(run).cases["air_hu"].between(-1005, -995).all()


@pytest.fixture
def no_work(monkeypatch):
    """Only densitometry may run."""
    monkeypatch.setattr("lungfeat.cohort.batch.run_locally", in_this_process)
    monkeypatch.delattr("lungfeat.cohort.stages.Stages._run")


def test_version_1_claims_no_patient_and_migrates_by_densitometry_alone(tmp_path, no_work):
    manifest, run = unpacked("run-1-edited.zip", tmp_path)
    before, blocks = kept(run), Run.open(run).blocks()
    assert Run.open(run).cases[["patient", "usable"]].to_numpy().tolist() == [["", True]] * 2
    cases = extract(manifest, run).cases
    assert cases[["patient", "scan_date", "mask_source"]].to_numpy().tolist() == [
        ["", "", "edited"],
        ["0017", "2021-03-01", "user"],
    ]
    assert json.loads((run / "run.json").read_text())["format_version"] == 2
    assert kept(run) == before and not list(run.glob("cases-*"))
    assert_only_gained(run, blocks)


def test_an_older_run_gains_no_column_that_some_of_its_cases_would_lack(tmp_path, no_work, caplog):
    manifest, run = unpacked("run-1-edited.zip", tmp_path)
    before, part = Run.open(run).block("density"), manifest.with_name("part.csv")
    part.write_text("\n".join(manifest.read_text().splitlines()[:2]))
    assert_frame_equal(extract(part, run).block("density"), before, rtol=1e-14, atol=0)
    assert "newer measures once 0017" in caplog.text


def test_a_stop_at_any_write_of_the_migration_loses_nothing(tmp_path, monkeypatch, no_work):
    monkeypatch.setattr("lungfeat.api.extract.write_report", lambda run: None)
    results = []
    for stop in itertools.count():
        manifest, run = unpacked("run-1-edited.zip", tmp_path / str(stop))
        text = (
            (run / "cases.csv").read_text().replace("case_id,", "mine,case_id,").replace("\np0,", "\nx,p0,")
        )
        (run / "cases.csv").write_text(text.replace("\n0017,", "\n,0017,").replace(",True,", ",False,", 1))
        before, writes, stopped = kept(run), itertools.count(), True

        def move(path, target, stop=stop, writes=writes):
            if next(writes) >= stop:  # as after a kill, no later write succeeds either
                raise KeyboardInterrupt
            os.replace(path, target)  # noqa: PTH105

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", move)
            extract(manifest, run)
            stopped = False
        assert Run.open(run).cases["usable"].tolist() == [False, True] and len(Run.open(run).blocks()) == 2
        assert extract(manifest, run).cases.loc["p0", ["mine", "decision"]].tolist() == ["x", "reject"]
        assert kept(run) == before
        results.append((run / "cases.csv").read_bytes())
        if not stopped:
            break
    assert len(results) > 8 and len(set(results)) == 1


def test_a_run_of_version_2_opens_whole_and_only_gains_measures(tmp_path, no_work):
    manifest, run = unpacked("run-2.zip", tmp_path)
    before, cases, blocks = kept(run), Run.open(run).cases, Run.open(run).blocks()
    assert cases[["patient", "region", "mask_source", "decision", "Reader"]].to_dict("split")["data"] == [
        ["S1", "1", "edited", "accept", "R1"],
        ["S1", "2", "user", "", "R1"],
        ["0017", "1", "user", "reject", "R2"],
        ["0017", "2", "user", "", "R2"],
    ]
    assert Run.open(run).blocks()["density"].loc["p0_2", "region_volume_ml"] == pytest.approx(
        2252.812500000002
    )
    assert Run.open(run).findings("p0_2")[0]["name"] == "thick_slices"
    known = cases.dropna(axis=1, how="all")
    assert extract(manifest, run).cases[known.columns].equals(known) and kept(run) == before
    assert_only_gained(run, blocks)


@pytest.mark.parametrize("offset", [0, 1])
def test_an_edit_of_version_1_stays_with_its_scan_when_the_files_change(tmp_path, offset):
    manifest, run = unpacked("run-1-edited.zip", tmp_path)
    scan = read_scan(tmp_path / "scans/p0.nii.gz")
    scan.hu[...] += offset
    write_scan(tmp_path / "p0.nrrd", scan)
    manifest.write_text("ID,Image\np0,p0.nrrd\n")
    record = RunFolder(run).record("p0")
    replace(record, own_mask=False).write(run / "store/p0.zip")
    case = extract(manifest, run, device="cpu").cases.loc["p0"]
    assert "another scan" in case["message"] if offset else case["mask_source"] == "edited"
