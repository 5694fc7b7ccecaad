"""Reviewing, leaving out, forgetting and exporting."""

import os
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from lungfeat import LungfeatError, Run, chest_phantom, export, forget, write_scan
from lungfeat.cli import app
from lungfeat.cohort import forgetting
from tests.cohort.scans import QUICK, SHAPE, density, edit_mask, holding, outputs, write_cohort

REVIEW = Path("run/review.csv")
IDS = ["0017", "0017_20230301", "=GONE-1", "flagged"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two visits of one patient, another patient, and a mask that has lost a lung."""
    folder = tmp_path_factory.mktemp("decisions")
    manifest = pd.read_csv(write_cohort(folder, 4, masks=True))
    manifest = manifest.assign(ID=IDS, Patient=["0017", "0017", "S2", "S3"], Chosen="yes")
    manifest.assign(Date=["2021-03-01", "2023-03-01", "", ""]).to_csv(folder / "manifest.csv", index=False)
    edit_mask(folder / "drawn/p3.nii.gz", slice(0, 13))
    run = density(folder / "manifest.csv", folder / "run", csv=True)
    assert run.cases["usable"].tolist() == [True, True, True, False]
    return folder


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    return Run.open("run")


def usable(run):
    return run.cases.index[run.cases["usable"]].tolist()


def test_typed_decisions_hold_at_once_and_across_reruns(run):
    typed = "Case ID,Decision,mine\n17,Reject,x\nflagged,accept,y\n"
    REVIEW.write_text(typed)
    assert usable(run) == IDS[1:] and run.cases.loc["0017", "why_unusable"] == "Rejected in review"
    assert usable(density("manifest.csv")) == IDS[1:] and REVIEW.read_text() == typed
    assert pd.read_csv("run/cases.csv")["usable"].tolist() == [False, True, True, True]
    REVIEW.unlink()
    assert usable(run) == IDS[:3]


@pytest.mark.parametrize(
    "typed",
    [
        b"case_id,decision\nflagged,accept,a note without a heading\n",
        b"case_id,decision,note\n0017,accept,\nflagged,accept",
        b"case_id;decision;note\r\n flagged ; Accept ;\r\n;;\r\n",
        "case_id,decision,note\nflagged,accept,légère\n".encode("utf-16"),
    ],
)
def test_review_files_as_people_save_them(run, typed):
    REVIEW.write_text("case_id,decision,note\n")
    assert usable(run) == IDS[:3]
    REVIEW.write_bytes(typed)
    run.decide("0017", "reject")
    assert usable(run) == IDS[1:]
    assert (b"without a heading" in typed) == ("without a heading" in REVIEW.read_text("utf-8"))


def test_deciding_keeps_the_users_rows_and_columns(run, caplog):
    REVIEW.write_text("case_id,decision,mine\nelsewhere,reject,x\nflagged,,y\n")
    run.decide("flagged", "accept", "=1+1, and\nmore")
    run.decide("=GONE-1", "reject")
    run.decide("flagged", None)
    assert run.decisions().loc[["=GONE-1", "flagged"]].to_numpy().tolist() == [
        ["reject", ""],
        ["", "=1+1, and\nmore"],
    ]
    assert pd.read_csv(REVIEW)["mine"].fillna("").tolist() == ["x", "y", ""]
    assert "elsewhere" in caplog.text and ',"=' not in REVIEW.read_text()


@pytest.mark.parametrize("change", ["mask", "scan"])
@pytest.mark.parametrize("by_hand", [True, False])
def test_a_decision_lapses_and_can_be_made_again(run, change, by_hand):
    if by_hand:
        REVIEW.write_text("case_id,decision\nflagged,accept\n")
        os.utime(REVIEW, (1, 1))
    else:
        run.decide("flagged", "accept")
    if change == "mask":
        edit_mask(run.mask_file("flagged"), slice(13, 14))
        assert "flagged" not in usable(run)
    else:
        scan = chest_phantom(SHAPE, 0.3, seed=3)[0]
        scan.hu[...] += 1
        write_scan("scans/p3.nii.gz", scan)
    assert "flagged" not in usable(density("manifest.csv"))
    assert pd.read_csv(REVIEW).loc[0, "lapsed"] == "accept"
    pd.read_csv(REVIEW).assign(decision="accept").to_csv(REVIEW, index=False)
    assert "flagged" in usable(density("manifest.csv"))


def test_a_decision_on_an_edit_holds_once_the_edit_is_measured(run):
    edit_mask(run.mask_file("flagged"), slice(13, 14))
    run.decide("flagged", "accept")
    run.decide("0017", "accept")
    assert "flagged" in usable(density("manifest.csv"))
    assert [(case.case_id, case.patient) for case in run.reviewed_cases()] == [
        ("0017", "0017"),
        ("flagged", "S3"),
    ]


def test_a_mistyped_decision_stops_every_reader(run):
    REVIEW.write_text("case_id,decision\n0017,maybe\n")
    before = outputs(run.path)
    for read in (lambda: run.cases, lambda: density("manifest.csv"), lambda: forget(run, "S2")):
        with pytest.raises(LungfeatError, match="row 2: the decision is 'maybe'"):
            read()
    assert outputs(run.path) == before


def test_chosen_no_keeps_a_case_out_until_it_is_chosen_again(run):
    manifest = pd.read_csv("manifest.csv", dtype=str)
    manifest.assign(Chosen=["no", "yes", "yes", "yes"]).to_csv("declined.csv", index=False)
    result = CliRunner().invoke(app, ["extract", "declined.csv", "-o", "run"])
    assert "2 unusable" in result.output and "chosen is no in the manifest: 1" in result.output
    run.decide("0017", "accept")
    assert "0017" not in usable(density(manifest[1:]))
    assert "0017" in usable(density(manifest))


def test_a_moved_run_finds_its_scans_in_an_input(run):
    assert run.sources() == {}
    shutil.move("scans", "elsewhere")
    found = run.sources("elsewhere")
    assert {name: case.image.name for name, case in found.items()} == {
        n: f"p{i}.nii.gz" for i, n in enumerate(IDS)
    }
    scan, mask = run.read_case(found["0017"])
    assert mask.scheme == "sides" and mask.labels.shape == scan.hu.shape
    shutil.copy("elsewhere/p1.nii.gz", "elsewhere/p0.nii.gz")
    with pytest.raises(LungfeatError, match="not the one that was measured"):
        run.read_case(found["0017"])


def test_forgetting_leaves_no_trace_even_after_a_stop(run, monkeypatch):
    run.decide("=GONE-1", "reject", "withdrew")
    pd.read_csv("run/cases.csv", dtype=str).assign(mine="x").to_csv("run/cases.csv", index=False)
    monkeypatch.setenv("LUNGFEAT_CACHE", "cache")
    before = density("manifest.csv", report=True).block("density")
    assert len(holding(Path("run"), "GONE-1")) > 7 and holding(Path("cache"), "GONE-1")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(forgetting, "write_tables", None)
        forget("run", ["S2"])
    assert CliRunner().invoke(app, ["forget", "run", "S2"]).exit_code == 0
    assert holding(Path("run"), "GONE-1") == holding(Path("cache"), "GONE-1") == []
    pd.testing.assert_frame_equal(run.blocks()["density"], before.drop("=GONE-1"))


def test_forgetting_a_patient_a_case_or_nothing(run):
    before = outputs(run.path)
    with pytest.raises(LungfeatError, match="no case or patient 'S9'"):
        forget(run, ["S2", "S9"])
    assert outputs(run.path) == before
    assert forget(run, "0017") == IDS[:2]
    assert forget(run, ["patient=S2", "case=flagged"]) == IDS[2:]
    assert run.cases.empty and run.blocks() == {} and not any(run.path.glob("masks/*"))


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.parquet"])
def test_an_export_has_the_usable_cases_and_no_date(run, name):
    table = export(run, name)
    assert table["case_id"].tolist() == ["0017", "0017_date1", "=GONE-1"] and "scan_date" not in table
    assert {"contrast", "ctdivol_mgy", "position", "kernel", "patient"} <= set(table)
    if name.endswith("xlsx"):
        saved, columns = pd.read_excel(name, sheet_name=None, engine="openpyxl").values()
        assert openpyxl.load_workbook(name)["features"]["A4"].data_type == "s"
    else:
        saved, columns = getattr(pd, f"read_{name[4:]}")(name), pd.read_csv("out-columns.csv")
    assert columns["column"].tolist() == list(saved) and columns["definition"].notna().all()
    assert saved["lungs_mean_hu"].tolist() == pytest.approx(
        run.block("density")["lungs_mean_hu"][:3].tolist()
    )
    assert export(run, name, dates=True)["scan_date"].tolist() == ["2021-03-01", "2023-03-01", ""]
    Path(name).write_bytes(b"the user's own")
    with pytest.raises(LungfeatError, match="not an untouched export"):
        export(run, name)


def test_a_model_of_regions_refuses_lungs(run):
    labelled = pd.read_csv("manifest.csv", dtype=str)[:1].assign(Label=1)
    density(labelled, "regions", features="radiomics", params=QUICK["params"]).save_recipe("model")
    lungs = density(labelled.drop(columns="Label"), "lungs", features="radiomics", params=QUICK["params"])
    with pytest.raises(LungfeatError, match="trained on regions of masks"):
        lungs.require_recipe("model")


def test_cases_csv_in_another_language_with_a_typed_decision(run):
    cases = pd.read_csv("run/cases.csv", dtype=str).replace({"True": "VERDADEIRO", "False": "FALSO"})
    cases.assign(decision=["reject", "", "", "accept"]).to_csv("run/cases.csv", sep=";", index=False)
    assert usable(run) == usable(density("manifest.csv")) == IDS[1:]
    cases.assign(usable="perhaps").to_csv("run/cases.csv", index=False)
    with pytest.raises(LungfeatError, match="usable is 'perhaps'"):
        usable(run)


def test_an_export_leaves_out_dates_in_any_id_and_in_carried_columns(run):
    rows = pd.read_csv("manifest.csv", dtype=str)[:3].assign(Seen="2021-03-01")
    table = export(density(rows.assign(ID=["20210301_C", "B_01.03.2021", "20210301"]), "other", carry="Seen"))
    assert table["case_id"].tolist() == ["date1_C", "B_date1", "20210301"] and "Seen" not in table
