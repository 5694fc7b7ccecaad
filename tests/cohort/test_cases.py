"""Finding cases, naming them, and noticing when they change."""

import json
import logging
import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lungfeat.cohort.case import Case
from lungfeat.cohort.cases import find_cases
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import safe_id
from lungfeat.io.scans import read_scan, write_scan
from tests.io.samples import (
    assert_same,
    chest_hu,
    chest_labels,
    chest_scan,
    ct_slices,
    refusal,
    save_dicom,
    save_volume,
    uid,
)


def ids(source, **options):
    return [case.case_id for case in find_cases(source, **options)]


def manifest(folder, text):
    (folder / "cases.csv").write_text(text, encoding="utf-8")
    return folder / "cases.csv"


def test_mixed_folder(tmp_path):
    save_volume(tmp_path / "a.1.nii.gz")
    save_volume(tmp_path / "deep" / "er" / "b.mhd")
    save_dicom(tmp_path / "Quillfeather", ct_slices(patient="007"))
    shutil.make_archive(
        tmp_path / "Zebedee", "zip", save_dicom(tmp_path / ".hidden", ct_slices(patient="008"))
    )
    (tmp_path / "pft.csv").write_text("ID,FEV1\n007,2.1\n")
    cases = find_cases(tmp_path)
    assert sorted(case.case_id for case in cases) == ["007", "008", "a.1", "b"]
    for case in cases:
        assert_same(read_scan(pickle.loads(pickle.dumps(case))))
        restored = Case.from_json(json.loads(json.dumps(case.to_json())))
        assert restored == case and "Quill" not in repr(case)
        assert restored.fingerprint() == case.fingerprint()
        assert_same(read_scan(restored))


def test_masks_and_earlier_runs_beside_the_scans_are_left_out(tmp_path, caplog):
    flat = chest_scan()
    flat.hu[...] = np.where(chest_labels() > 0, -850, 40)  # packs as well as a mask does
    write_scan(tmp_path / "flat.nrrd", flat)
    write_scan(tmp_path / "mask_study.nii.gz", flat)
    for name, dtype in {
        "a.nii.gz": "u1",
        "b.nii": "f4",
        "c.seg.nrrd": "u1",
        "d.mha": "u1",
        "labels/e.nrrd": "i2",
    }.items():
        save_volume(tmp_path / name, chest_labels().astype(dtype))
    save_volume(tmp_path / "probability.nii.gz", np.random.default_rng(0).random(flat.hu.shape))
    save_volume(tmp_path / "run" / "masks" / "x.nii.gz")
    (tmp_path / "run" / "run.json").write_text("{}")
    with caplog.at_level(logging.INFO):
        assert ids(tmp_path) == ["flat", "mask_study"]
    assert "Left out 6 mask files" in caplog.text


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_windowed_scan_is_refused_and_not_taken_for_a_mask(tmp_path, suffix):
    hu = np.interp(chest_hu(), [-1350, 150], [0, 255]).astype(np.uint8)
    hu[0] = 0
    save_volume(tmp_path / f"ct{suffix}", hu)
    assert "not in Hounsfield units" in refusal(*find_cases(tmp_path))


def test_each_broken_thing_costs_one_case_and_names_no_folder(tmp_path):
    save_volume(tmp_path / "good.nii")
    (tmp_path / "empty.nii.gz").touch()
    (tmp_path / "link.nrrd").symlink_to(tmp_path / "absent")
    (tmp_path / "Quillfeather.zip").write_bytes(b"PK\x03\x04 cut short")
    (tmp_path / "Quillfeather").mkdir()
    (tmp_path / "Quillfeather" / "Quillfeather.dcm").touch()
    shutil.make_archive(tmp_path / "Quillfeather 2", "zip", tmp_path, "good.nii")
    cases = find_cases(tmp_path)
    broken = [case for case in cases if case.case_id != "good"]
    assert len(cases) == 6 and len(broken) == 5
    assert not any("Quill" in case.case_id + refusal(case) or not case.fingerprint() for case in broken)


def test_last_slice_lost_from_a_folder_of_two_series_is_noticed(tmp_path):
    save_dicom(tmp_path, ct_slices(series=4) + ct_slices(), "IM{}")
    (tmp_path / "IM47").write_bytes(b"")
    assert "IM47" in refusal(tmp_path) and "IM47" in refusal(*find_cases(tmp_path))


def test_damaged_file_in_a_flat_export_spoils_no_other_patient(tmp_path):
    save_dicom(tmp_path, ct_slices() + ct_slices(patient="P002"))
    (tmp_path / "030.dcm").write_bytes((tmp_path / "030.dcm").read_bytes()[:200])
    first, second, damaged = find_cases(tmp_path)
    assert_same(read_scan(first))
    assert "missing slices" in refusal(second) and "030.dcm" in refusal(damaged)


@pytest.mark.parametrize("name", ["absent", "", "notes.pdf"])
def test_input_without_scans(tmp_path, name):
    (tmp_path / "notes.pdf").write_text("text")
    with pytest.raises(LungfeatError, match=r"does not exist|No scan was found"):
        find_cases(tmp_path / name)


def test_colliding_stems_are_an_error_that_folders_settle(tmp_path):
    save_volume(tmp_path / "p1" / "nifti" / "ct.nii")
    save_volume(tmp_path / "p2" / "CT.nrrd")
    with pytest.raises(LungfeatError, match=r"same case ID: CT, ct.*`id_from` folder"):
        find_cases(tmp_path)
    assert ids(tmp_path, id_from="folder") == ["p1", "p2"]
    assert ids(tmp_path / "p2", id_from="folder") == ["p2"]


def test_visits_of_one_patient_are_an_error_that_dates_settle(tmp_path):
    save_dicom(tmp_path, ct_slices() + ct_slices(study=2))
    with pytest.raises(LungfeatError, match=r"same case ID: P001.*`id_from` patient-date"):
        find_cases(tmp_path)
    assert ids(tmp_path, id_from="patient-date") == ["P001_20210301", "P001_20210302"]
    save_dicom(tmp_path / "more", ct_slices(study=3, StudyDate="20210302"))
    assert len(set(ids(tmp_path, id_from="patient-date"))) == 3


@pytest.mark.parametrize("patient", ["", "ANON"])
@pytest.mark.parametrize("same_uids", [False, True])
def test_anonymised_patients_are_never_merged(tmp_path, patient, same_uids):
    for number in (1, 2):
        save_dicom(
            tmp_path / f"case{number}",
            ct_slices(chest_hu() + number, patient=patient, study=1 if same_uids else number),
        )
    cases = find_cases(tmp_path, id_from="folder")
    assert [case.case_id for case in cases] == ["case1", "case2"]
    assert_same(read_scan(cases[1]), chest_hu() + 2)
    if patient or same_uids:
        with pytest.raises(LungfeatError, match="`id_from` folder"):
            find_cases(tmp_path)
    else:
        assert [name[:6] for name in ids(tmp_path)] == ["study-", "study-"]


def test_patient_id_in_another_character_set(tmp_path):
    assert ids(save_dicom(tmp_path, ct_slices(patient="患者/1", SpecificCharacterSet="GB18030"))) == [
        "患者_1"
    ]


@settings(derandomize=True, database=None)
@given(
    st.text(min_size=1, max_size=300)
    | st.sampled_from(["..", ".", "../x", "/etc/x", "a\\b", "NUL", "é" * 200])
)
def test_ids_stay_inside_their_folder(text):
    name = safe_id(text)
    assert not set(name) & set("/\\:\0") and not name.startswith(".") and len(name.encode()) <= 150
    assert safe_id(name) == name and name.upper() != "NUL"


def test_manifest(tmp_path, monkeypatch):
    save_volume(tmp_path / "data" / "a.nii")
    save_dicom(tmp_path / "data" / "Quillfeather", ct_slices() + ct_slices(chest_hu() + 1, series=4))
    path = manifest(
        tmp_path,
        "id, IMAGE ,mask,Series\n00123,data/a.nii,data/m.nii,\n../up,data\\a.nii,,\n,data/a.nii,,\n"
        f",data/Quillfeather,,\nfour,data/Quillfeather,,4\nuid,data,,{uid('P001', 1, 4)}\n"
        "gone,data/Quillfeather2,,\nnine,data/Quillfeather,,9\nblank,,,\n",
    )
    monkeypatch.chdir(tmp_path / "data")
    cases = {case.case_id: case for case in find_cases(os.path.relpath(path))}
    assert list(cases) == ["00123", "_._up", "a", "P001", "four", "uid", "gone", "nine", "blank"]
    assert cases["00123"].mask == tmp_path / "data" / "m.nii" and cases["a"].mask is None
    for name, hu in {
        "00123": None,
        "_._up": None,
        "P001": None,
        "four": chest_hu() + 1,
        "uid": chest_hu() + 1,
    }.items():
        assert_same(read_scan(cases[name]), hu)
    assert "does not exist" in refusal(cases["gone"]) and "Quill" not in refusal(cases["gone"])
    assert "no series 9" in refusal(cases["nine"]) and "Row 10" in refusal(cases["blank"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ID,Image\na/b,1.nii\nA_b,2.nii\n", "same case ID: A_b, a_b.*its own ID"),
        ("ID,Path\na,1.nii\n", "Image"),
        ("Image,Chosen\n1.nii,maybe\n", "row 2: Chosen is 'maybe'"),
        ("Image,Chosen\n1.nii,no\n", "no chosen row"),
    ],
)
def test_bad_manifests(tmp_path, text, message):
    with pytest.raises(LungfeatError, match=message):
        find_cases(manifest(tmp_path, text))


def _change_a_byte(path, at=-1):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    later = path.stat().st_mtime_ns + 10**6
    path.write_bytes(data)
    os.utime(path, ns=(later, later))


def test_fingerprints_follow_content_and_not_place(tmp_path):
    root = tmp_path / "before"
    save_dicom(root / "dicom")
    shutil.make_archive(root / "zipped", "zip", save_dicom(tmp_path / "z", ct_slices(patient="P002")))
    save_volume(root / "detached.mhd")
    save_volume(root / "large.nii", chest_hu().repeat(20, axis=0))

    def prints():
        return {case.case_id: case.fingerprint() for case in find_cases(root)}

    first = prints()
    root = root.rename(tmp_path / "after")
    save_dicom(root / "dicom", ct_slices(patient="P003"), "new{}.dcm")
    assert first.items() < prints().items()
    assert prints()["P001"] == find_cases(root / "dicom", interpolate_gaps=True)[0].fingerprint()
    _change_a_byte(root / "dicom" / "007.dcm")
    _change_a_byte(root / "detached.raw")
    _change_a_byte(root / "large.nii", 900_000)
    assert {name for name, value in prints().items() if first.get(name) == value} == {"P002"}


def test_fingerprint_covers_the_mask_and_interpolation(tmp_path):
    slices = ct_slices()
    (case,) = find_cases(save_dicom(tmp_path / "ct", slices[:4] + slices[5:]))
    masked = replace(case, mask=save_volume(tmp_path / "m.nii", chest_labels()))
    prints = [case.fingerprint(), replace(case, interpolate_gaps=True).fingerprint(), masked.fingerprint()]
    _change_a_byte(masked.mask)
    assert len({*prints, masked.fingerprint()}) == 4
