"""A case keeps its edit and its decision when its ID changes."""

import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from lungfeat import inspect
from tests.cohort.scans import density, edit_mask, holding
from tests.io.samples import chest_hu, chest_labels, ct_slices, save_dicom, save_volume

pytestmark = pytest.mark.usefixtures("in_tmp")


def listing():
    return inspect("export").assign(Mask="lungs.nii")


def state(run):
    return run.cases[["mask_source", "decision"]].T.to_dict("list")


@pytest.fixture
def reviewed(tmp_path, in_tmp):
    save_volume(tmp_path / "lungs.nii", chest_labels())
    save_dicom(tmp_path / "export" / "first", ct_slices(patient="0017"))
    edit_mask(density(listing()).mask_file("0017"))
    density(listing()).decide("0017", "reject", "motion")


def test_a_second_region(reviewed):
    assert state(density(listing(), roi=["lungs", 1])) == {
        "0017_lungs": ["edited", "reject"],
        "0017_1": ["user", ""],
    }


def test_a_second_visit(reviewed, tmp_path):
    save_dicom(tmp_path / "export" / "second", ct_slices(chest_hu() + 1, patient="0017", study=2))
    assert state(density(listing())) == {"0017_20210301": ["edited", "reject"], "0017_20210302": ["user", ""]}


def test_a_spreadsheet_that_drops_zeros(reviewed):
    assert state(density(listing().assign(ID=17))) == {"0017": ["edited", "reject"]}


def test_a_pseudonym_even_after_a_stop_at_any_step(reviewed, monkeypatch):
    for stop in range(12):
        run, writes = shutil.copytree("run", f"run{stop}"), itertools.count()

        def move(path, target, stop=stop, writes=writes):
            if next(writes) >= stop:
                raise KeyboardInterrupt
            os.replace(path, target)  # noqa: PTH105

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(Path, "replace", move)
            density(listing().assign(ID="S1"), run)
        assert state(density(listing().assign(ID="S1"), run)) == {"S1": ["edited", "reject"]}
    assert holding(Path(run), '"0017"') == []


def test_labels_of_separate_commands_add_up_and_a_scan_is_reviewed_whole(reviewed):
    rows = pd.concat([listing()] * 2).assign(Label=[1, 2])
    density(rows, "labels")
    Path("labels/review.csv").write_text("case_id,decision\n17,reject\n")
    assert state(density(rows[1:], "labels")) == {"0017_2": ["user", "reject"], "0017_1": ["user", "reject"]}


def test_a_mask_that_is_only_saved_again_stays_rejected(reviewed):
    run = density(listing(), "other")
    run.decide("0017", "reject")
    edit_mask(run.mask_file("0017"), slice(0))
    assert state(density(listing(), "other")) == {"0017": ["user", "reject"]}


def test_a_row_whose_id_became_a_date_is_found_by_its_mask(reviewed):
    density(listing().assign(ID="3-1"))
    pd.read_csv("run/cases.csv").assign(case_id="01-Mar", mine="x").to_csv("run/cases.csv", index=False)
    assert density(listing().assign(ID="3-1")).cases["mine"].to_dict() == {"3-1": "x"}
