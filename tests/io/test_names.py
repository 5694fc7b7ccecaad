"""Telling what identifies a patient from what does not."""

import pytest

from lungfeat.io.names import is_personal_id, named, redact, secrets_of, without_file_names


@pytest.mark.parametrize(
    ("patient_id", "name", "accession", "is_personal"),
    [
        ("SURNAME_0001", "Surname^Given", "", True),
        ("PRUEFNAME", "Prüfname^Given", "", True),
        ("X12.03.1947", "", "", True),
        ("1203471234", "", "", True),
        ("ACC7734901", "Surname^Given", "ACC7734901", True),
        ("0017", "Surname^Given", "17", False),
        ("LUNG1-001", "LUNG1-001", "LUNG1-001", False),
        ("Lung_Dx-A0002", "Lung_Dx-A0002", "", False),
        ("ANON004", "Anon^Patient", "ANON004", False),
        ("CLINIC9", "Li^Given", "", False),
    ],
)
def test_personal_ids(patient_id, name, accession, is_personal):
    assert is_personal_id(patient_id, name, "19470312", accession) == is_personal


def test_other_spellings_are_redacted():
    secrets = secrets_of("Prüfname^Given", "19470312", "")
    assert redact("Thorax PRUEFNAME prufname 12.03.1947 03/12/1947", secrets) == "Thorax * * * *"


def test_file_names_can_be_left_out():
    assert without_file_names(f"{named('The scan', 'Sur”name.nii')} is cut.") == "The scan is cut."
