import pytest
from typer.testing import CliRunner

from lungfeat.api.inspect import inspect
from lungfeat.cli import app
from lungfeat.cohort.cases import find_cases
from lungfeat.errors import LungfeatError
from lungfeat.io.scans import read_scan
from lungfeat.tables import read_table, write_table
from tests.io.samples import SECRETS, chest_labels, ct_slices, localiser, save_dicom, save_volume


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    sharp = ct_slices(
        patient="007", series=2, ConvolutionKernel="B70f", SeriesDescription="=Quillfeather 19470312"
    )
    save_dicom(root / "Quillfeather", localiser(patient="007", series=1) + sharp + ct_slices(patient="007"))
    gap = ct_slices(patient="008")
    save_dicom(root / "Zebedee", gap[:7] + gap[8:])
    save_volume(root / "a.nii.gz")
    save_volume(root / "a_mask.nii.gz", chest_labels())
    return root


def test_lists_everything(export):
    table = inspect(export)
    assert table[["ID", "Chosen", "Reason"]].to_numpy().tolist() == [
        ["a", "yes", "a volume file"],
        ["a_mask", "no", "a mask"],
        ["007", "no", "a localiser"],
        ["007", "no", "a sharper kernel"],
        ["007", "yes", "preferred: a softer kernel"],
        ["008", "yes", "the study's only axial chest CT"],
    ]
    facts = ["PatientID", "Date", "Kernel", "Thickness_mm", "Coverage_mm", "Slices", "Problems"]
    assert table.loc[4, facts].tolist() == ["007", "2021-03-01", "B30f", 11.3, 271.2, 24, ""]
    assert table.loc[0, "Coverage_mm"] == 271.2 and "missing slices" in table.loc[5, "Problems"]


def test_table_is_a_manifest_with_the_same_cases(export, tmp_path):
    inspect(export, tmp_path / "lists" / "series.csv")

    def facts(source):
        return [(case.case_id, case.series, case.fingerprint()) for case in find_cases(source)]

    assert facts(tmp_path / "lists" / "series.csv") == facts(export)


def test_choice_can_be_overridden_and_the_edit_is_never_overwritten(export, tmp_path):
    path = tmp_path / "series.csv"
    inspect(export, path)
    inspect(export, path)
    table = read_table(path)
    table["Chosen"] = ["No", "no", "no", "YES", "", "no"]
    write_table(table, path)
    with pytest.raises(LungfeatError, match="holds other choices"):
        inspect(export, path)
    assert read_scan(*find_cases(path)).acquisition.kernel == "B70f"


def test_other_files_are_not_overwritten(export, tmp_path):
    (tmp_path / "pft.csv").write_text("ID,FEV1\n007,2.1\n")
    for name in ("pft.csv", "pft.xlsx"):
        with pytest.raises(LungfeatError, match=name):
            inspect(export, tmp_path / name)
    assert (tmp_path / "pft.csv").read_text() == "ID,FEV1\n007,2.1\n"


def test_colliding_ids_are_made_unique_in_the_table(tmp_path):
    save_dicom(tmp_path / "in", ct_slices() + ct_slices(study=2))
    save_volume(tmp_path / "in" / "1" / "ct.nii")
    save_volume(tmp_path / "in" / "2" / "ct.nii")
    inspect(tmp_path / "in", tmp_path / "series.csv")
    names = [case.case_id for case in find_cases(tmp_path / "series.csv")]
    assert names[2:] == ["P001_20210301", "P001_20210302"] and len(set(names)) == 4


@pytest.mark.parametrize("series", ["1.2.3", ""])
def test_patients_who_share_a_series_uid_stay_apart_in_the_table(tmp_path, series):
    for patient in ("A", "B"):
        save_dicom(
            tmp_path / "in" / patient,
            ct_slices(patient=patient, SeriesInstanceUID=series, ConvolutionKernel=patient),
        )
    inspect(tmp_path / "in", tmp_path / "series.csv")
    assert [read_scan(case).acquisition.kernel for case in find_cases(tmp_path / "series.csv")] == ["A", "B"]


def test_command_shows_no_name_and_writes_no_formula(export, tmp_path, caplog):
    result = CliRunner().invoke(app, ["inspect", str(export), "-o", str(tmp_path / "series.csv")])
    assert result.exit_code == 0 and "6 listed, 3 chosen, 1 with problems" in result.output
    written = (tmp_path / "series.csv").read_text(encoding="utf-8")
    assert not any(
        word in written + result.output + caplog.text for word in ("Quill", "Zebedee", *SECRETS.values())
    )
    assert ",=" not in written and ',"=' not in written
