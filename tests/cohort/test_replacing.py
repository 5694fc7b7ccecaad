"""Nothing in a run is replaced in silence."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from filelock import SoftFileLock

from lungfeat import LungfeatError, Run, chest_phantom, extract, forget, write_scan
from lungfeat.cohort import folder
from tests.cohort.scans import QUICK, SHAPE, density, edit_mask, outputs, stamps, write_cohort
from tests.io.samples import chest_hu, ct_slices, save_dicom
from tests.segmenter.helpers import SAMPLE

pytestmark = pytest.mark.usefixtures("in_tmp")

RUN, MASK = Path("run"), Path("run/masks/p0.nii.gz")


@pytest.fixture
def manifest(tmp_path):
    return write_cohort(tmp_path, 1, masks=True)


def test_another_study_under_a_known_id_is_refused_with_the_ways_out(tmp_path):
    save_dicom(tmp_path / "2021", ct_slices())
    save_dicom(tmp_path / "2023", ct_slices(chest_hu() + 5, study=2))
    density("2021")
    before = outputs(RUN)
    with pytest.raises(
        LungfeatError, match=r"another scan under the ID P001.*keep both.*forget run case=P001"
    ):
        density("2023")
    assert outputs(RUN) == before
    cases = density("2023", id_from="patient-date").cases
    assert cases["patient"].to_dict() == {"P001_20210302": "P001", "P001": "P001"}
    assert forget("run", "case=P001") == ["P001"]


def test_another_sites_file_is_refused_but_a_converted_copy_is_not(manifest):
    density("scans")
    write_scan("copy/p0.nrrd", chest_phantom(SHAPE, 0, seed=0)[0])
    edit_mask(MASK)
    assert density("copy").cases.loc["p0", "mask_source"] == "edited"
    write_scan("site/p0.nii.gz", chest_phantom(SHAPE, seed=9)[0])
    with pytest.raises(LungfeatError, match="another scan under the ID p0"):
        density("site")


def test_a_rerun_keeps_every_setting_that_it_is_not_given(manifest):
    options = QUICK | {"segmenter": shutil.copy(SAMPLE, "tuned.safetensors"), "fill_outside": -1000, "roi": 2}
    first = extract(manifest, "run", **options, id_from="patient-date")
    before = outputs(RUN), stamps(RUN)
    Path("tuned.safetensors").unlink()
    assert extract(manifest, "run").recipe == first.recipe
    assert extract(manifest, "run", params=QUICK["params"]).recipe == first.recipe
    assert (outputs(RUN), stamps(RUN)) == before
    changed = extract(manifest, "run", roi="lungs", segmenter="resunet", features="density").recipe
    assert (changed.roi, changed.segmenter["name"], changed.blocks) == ((), "resunet", first.recipe.blocks)


@pytest.mark.parametrize("record_is_lost", [False, True])
def test_an_edit_is_not_used_on_another_scan(manifest, record_is_lost):
    density(manifest)
    edited = edit_mask(MASK)
    density(manifest)
    if record_is_lost:
        Path("run/store/p0.zip").unlink()
    write_scan("scans/p0.nii.gz", chest_phantom(SHAPE, 0.2, seed=4)[0])
    for _ in range(2):
        assert "edited on another scan" in density(manifest).failures["p0"]
    assert MASK.read_bytes() == edited


@pytest.mark.parametrize("relabel", [lambda x: x > 0, lambda x: (x > 0) * 255, lambda x: (3 - x) % 3])
def test_an_edit_gets_its_sides_by_position(manifest, relabel):
    before = density(manifest).block("density")
    image = nibabel.load(MASK)
    nibabel.save(nibabel.Nifti1Image(relabel(image.get_fdata()).astype(np.uint8), image.affine), MASK)
    pd.testing.assert_frame_equal(density(manifest).block("density"), before)


@pytest.mark.parametrize("mishap", ["record lost", "store lost", "saved again"])
def test_an_untouched_mask_is_not_taken_for_an_edit(manifest, mishap):
    density("scans")
    if mishap == "record lost":
        Path("run/store/p0.zip").write_bytes(b"")
    elif mishap == "store lost":
        shutil.rmtree("run/store")
    else:
        edit_mask(MASK, slice(0))
    assert density(manifest).cases.loc["p0", "mask_source"] == "user"


def test_a_stop_between_record_and_mask_leaves_no_false_edit(manifest, monkeypatch):
    def move(path, target, real=Path.replace):
        if target.name == MASK.name:
            raise KeyboardInterrupt
        real(path, target)

    density("scans")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", move)
        density(manifest)
    assert density(manifest, roi=1).cases.loc["p0", "mask_source"] == "user"


def test_additions_to_cases_csv_last(manifest):
    density(manifest)
    edited = pd.read_csv("run/cases.csv").assign(usable=False, reader="by A", message="typed over")
    edited.to_csv("run/cases.csv", index=False)
    assert not Run.open("run").cases.loc["p0", "usable"]
    for options in ({}, {"features": "radiomics", "params": QUICK["params"]}, {}):
        case = density(manifest, **options).cases.loc["p0"]
        assert case[["reader", "usable", "decision", "message"]].tolist() == ["by A", False, "reject", ""]
    (copy,) = RUN.glob("cases-edited-*.csv")
    assert "typed over" in copy.read_text()


def test_ids_and_dates_survive_a_spreadsheet(tmp_path):
    before = density(save_dicom(tmp_path / "export", ct_slices(patient="0017"))).cases
    pd.read_csv("run/cases.csv").assign(scan_date="01/03/2021").to_csv("run/cases.csv", index=False, sep=";")
    pd.testing.assert_frame_equal(Run.open("run").cases, before)


@pytest.mark.parametrize("name", ["folder.lock", "shard-1-1.lock"])
def test_a_lock_that_was_left_is_named(manifest, monkeypatch, name):
    density(manifest)
    monkeypatch.setattr(folder, "FileLock", SoftFileLock)
    monkeypatch.setattr(folder, "LOCK_WAIT_S", 0.01)
    for lock in RUN.glob("store/*.lock"):
        lock.unlink()
    (RUN / "store" / name).write_text("1\nanother-machine\n")
    with pytest.raises(LungfeatError, match=f"without flock: delete run.store.{name}"):
        density(manifest)
    (RUN / "store" / name).unlink()
    assert not density(manifest).failures
