"""Whose scan a case is, and what of that may be shown."""

import zipfile

import pandas as pd
import pytest

from lungfeat import LungfeatError, find_cases, inspect
from lungfeat.identifiers import is_patient_key, patient_key
from tests.cohort.scans import density, holding
from tests.io.samples import chest_hu, chest_labels, ct_slices, save_dicom, save_volume

pytestmark = pytest.mark.usefixtures("in_tmp")


def identities(source, **options):
    return [(case.case_id, case.patient, case.scan_date) for case in find_cases(source, **options)]


@pytest.fixture
def visits(tmp_path):
    for folder, patient, study in (("a1", "0017", 1), ("a2", "0017", 2), ("b", "0018", 1)):
        save_dicom(tmp_path / "export" / folder, ct_slices(patient=patient, study=study))
    return tmp_path / "export"


def test_visits_know_their_patient_and_date(visits):
    expected = [
        ("0017_20210301", "0017", "2021-03-01"),
        ("0017_20210302", "0017", "2021-03-02"),
        ("0018_20210301", "0018", "2021-03-01"),
    ]
    assert identities(visits, id_from="patient-date") == expected
    assert [found[1:] for found in identities(inspect(visits))] == [each[1:] for each in expected]


def test_under_pseudonyms_the_patient_is_an_opaque_key(visits):
    patients = [patient for _, patient, _ in identities(visits, id_from="folder")]
    assert patients == [patient_key("17"), patient_key("0017"), patient_key("0018")]
    assert len(set(patients)) == 2 and all(map(is_patient_key, patients))


def test_a_manifest_goes_before_dicom_and_fills_its_own_blanks(visits):
    rows = {"Image": ["export/a1", "export/a2", "export/b"], "ID": ["x", "y", "z"]}
    manifest = pd.DataFrame(rows | {"Patient": ["S1", None, "Jane Doe"], "Date": ["2001-02-03", None, None]})
    assert identities(manifest) == [
        ("x", "S1", "2001-02-03"),
        ("y", "S1", "2021-03-02"),
        ("z", patient_key("Jane Doe"), "2021-03-01"),
    ]


@pytest.mark.parametrize("saved", ["01/03/2021", "3/1/21", "01.03.2021"])
def test_dates_that_a_spreadsheet_has_rewritten_are_still_the_headers(visits, saved):
    assert identities(pd.DataFrame({"Image": ["export/b"], "Date": [saved]})) == [
        ("0018", "0018", "2021-03-01")
    ]


def test_an_ambiguous_date_is_refused_and_a_file_has_no_patient(tmp_path):
    save_volume(tmp_path / "a.nii")
    assert identities("a.nii") == [("a", "", "")]
    with pytest.raises(LungfeatError, match=r"Date, row 1.*day or the month"):
        find_cases(pd.DataFrame({"Image": ["a.nii"], "Date": ["01/03/2021"]}))


def test_a_placeholder_is_no_patient(tmp_path):
    for number in (1, 2):
        save_dicom(tmp_path / f"case{number}", ct_slices(patient="ANONYMOUS", study=number))
    assert [case.patient for case in find_cases(tmp_path, id_from="folder")] == ["", ""]


def test_names_in_files_and_headers_reach_no_output(tmp_path):
    save_volume(tmp_path / "Quillfeather.nii")
    save_volume(tmp_path / "Quillfeather_mask.nii", chest_labels()[:5, :5, :5])
    (tmp_path / "Quillfeather2.nii.gz").write_bytes(b"cut")
    rows = [("S1", "Quillfeather.nii", "Quillfeather_mask.nii"), ("S2", "Quillfeather2.nii.gz", "")]
    files = density(pd.DataFrame(rows, columns=["ID", "Image", "Mask"]), "out/files", report=True)
    assert list(files.failures) == ["S1", "S2"]
    tags = {"PatientName": "Quillfeather^Zebedee", "PatientBirthDate": "19470312"}
    save_dicom(
        tmp_path / "export",
        ct_slices(patient="QUILLFEATHER_19470312", SeriesDescription="CT 12.03.1947", **tags),
    )
    inspect("export", "out/series.csv")
    assert density("out/series.csv", "out/dicom", report=True).cases.index.tolist() == [
        patient_key("QUILLFEATHER_19470312")
    ]
    for word in ("Quillfeather", "QUILLFEATHER", "19470312", "12.03.1947"):
        assert holding(tmp_path / "out", word) == []
    assert not any(
        b"Quill" in zipfile.ZipFile(file).read("case.json") for file in tmp_path.glob("out/*/store/*.zip")
    )


def test_a_manifest_gives_kernels_and_named_columns_without_any_work(tmp_path, monkeypatch):
    save_volume(tmp_path / "a.nii", chest_hu())
    save_volume(tmp_path / "m.nii", chest_labels())
    manifest = pd.DataFrame({"Image": ["a.nii"], "Mask": "m.nii", "Reader": "R1", "Birth date": "1947-03-12"})
    assert "Reader" not in density(manifest).cases
    monkeypatch.setattr("lungfeat.cohort.worker.read_scan", None)
    cases = density(manifest.assign(Kernel="B70f", Patient="S1"), carry="reader").cases
    assert cases.loc["a", ["status", "kernel", "patient", "Reader"]].tolist() == ["ok", "B70f", "S1", "R1"]
    assert density(manifest.assign(Reader="R2")).cases.loc["a", ["patient", "Reader"]].tolist() == [
        "S1",
        "R2",
    ]
    with pytest.raises(LungfeatError, match="may identify patients"):
        density(manifest, carry="Birth date")


@pytest.mark.parametrize("heading", ["Patient", "patient_id", "Subject"])
def test_other_headings_name_the_patient_and_only_codes_are_shown(heading):
    names = ["S1", "Doe_Jane_19470312", "12345678"]
    rows = pd.DataFrame({"Image": ["S1_a.nii", "b.nii", "c.nii"], heading: names, "StudyDate": "2021-03-01"})
    assert [found[1:] for found in identities(rows)] == [
        (patient, "2021-03-01") for patient in ("S1", *map(patient_key, names[1:]))
    ]
