"""Which series of a study becomes the case."""

import numpy as np
import pytest

import lungfeat.io.dicom.index
from lungfeat.cohort.cases import find_candidates, find_cases
from lungfeat.errors import LungfeatError
from lungfeat.io.scans import read_scan
from lungfeat.options.scans import ReadingOptions
from tests.io.samples import (
    SECRETS,
    abdomen_hu,
    assert_same,
    chest_affine,
    chest_hu,
    ct_slices,
    localiser,
    moved,
    refusal,
    reordered,
    save_dicom,
    uid,
)
from tests.realdata import ct_folder

THIN = chest_affine() @ np.diag([0.5, 1, 1, 1])


def thin(hu=None, affine=THIN, **tags):
    return ct_slices((chest_hu() if hu is None else hu).repeat(2, axis=0), affine, series=2, **tags)


RIVALS = {
    "thicker slices": lambda: ct_slices(chest_hu()[::2], chest_affine() @ np.diag([2, 1, 1, 1]), series=2),
    "a sharper kernel": lambda: ct_slices(series=2, ConvolutionKernel="B70f"),
    "with contrast": lambda: thin(ContrastBolusAgent="Omnipaque"),
    "expiratory": lambda: thin(SeriesDescription="THORAX_EXP 1.0"),
    "derived, not original": lambda: thin(ImageType=["DERIVED", "SECONDARY", "AXIAL"]),
    "a projection": lambda: thin(SeriesDescription="Lung MIP"),
    "not CT (PT)": lambda: thin(Modality="PT"),
    "not the chest": lambda: thin(BodyPartExamined="HEAD"),
    "labelled as another body part": lambda: thin(SeriesDescription="Abdomen 1.0", BodyPartExamined="CHEST"),
    "less of the lungs in view": lambda: thin(
        abdomen_hu(), moved(THIN, (-40, 0, 0)), BodyPartExamined="CHEST"
    ),
    "not axial": lambda: ct_slices(*reordered(chest_hu(), (1, 0, 2), (False, True, False)), series=2),
    "a localiser": lambda: localiser(series=2),
    "a report or screen capture": lambda: ct_slices(
        chest_hu()[:3], series=2, PixelSpacing=None, ImageType=["DERIVED", "SECONDARY"]
    ),
    "fewer than 3 slices": lambda: thin()[:2],
    "faulty": lambda: [dataset for dataset in thin() if dataset.InstanceNumber != 9],
    "a later series number": lambda: ct_slices(chest_hu() + 1, series=4),
}


@pytest.mark.parametrize("reason", RIVALS)
def test_each_rule(tmp_path, reason):
    save_dicom(tmp_path, RIVALS[reason]() + ct_slices(BodyPartExamined="CHEST"))
    assert [entry.reason for entry in find_candidates(tmp_path, ReadingOptions()) if not entry.chosen] == [
        reason
    ]
    (case,) = find_cases(tmp_path)
    assert case.series == uid("P001", 1, 3)
    assert_same(read_scan(case))
    assert_same(read_scan(tmp_path))


@pytest.mark.parametrize(
    ("soft", "sharp"),
    [
        ("STANDARD", "LUNG"),
        ("B", "YB"),
        ("C", "L"),
        ("FC08", "FC51"),
        ("Br40d\\3", "Bl57d\\3"),
        ("I31f", "I70f"),
    ],
)
def test_makers_kernels(tmp_path, soft, sharp):
    slices = ct_slices(series=1, ConvolutionKernel=sharp) + ct_slices(series=2, ConvolutionKernel=soft)
    assert read_scan(save_dicom(tmp_path, slices)).acquisition.kernel == soft.replace("\\", " ")


def test_thin_part_of_the_lungs_loses_to_the_whole(tmp_path):
    assert_same(read_scan(save_dicom(tmp_path, ct_slices() + thin()[4:20])))


def test_chest_labelled_as_abdomen_is_still_taken(tmp_path):
    tracker = ct_slices(
        chest_hu()[10:13], moved(chest_affine(), (10, 0, 0)), series=1, BodyPartExamined="CHEST"
    )
    assert_same(read_scan(save_dicom(tmp_path, ct_slices(BodyPartExamined="ABDOMEN") + tracker)))


def test_faulty_chest_does_not_yield_to_a_sound_abdomen(tmp_path):
    chest = ct_slices()
    save_dicom(tmp_path, chest[:5] + chest[6:] + thin(abdomen_hu(), moved(THIN, (-40, 0, 0))))
    assert "series 3 has missing slices" in refusal(*find_cases(tmp_path))


def test_other_studies_of_a_patient_do_not_collide_with_the_chest(tmp_path):
    head, abdomen = (
        ct_slices(study=2, BodyPartExamined="HEAD"),
        ct_slices(study=3, BodyPartExamined="ABDOMEN"),
    )
    save_dicom(tmp_path, ct_slices(BodyPartExamined="CHEST") + head + abdomen)
    assert [case.series for case in find_cases(tmp_path)] == [uid("P001", 1, 3)]


def test_patient_without_a_ct_costs_a_row(tmp_path):
    save_dicom(
        tmp_path, ct_slices() + ct_slices(patient="P002", Modality="MR") + localiser(patient="P002", series=1)
    )
    good, bad = find_cases(tmp_path)
    assert_same(read_scan(good))
    assert bad.case_id == "P002" and "a localiser; not CT (MR)" in refusal(bad)


def test_path_of_several_studies_is_not_one_scan(tmp_path):
    assert "holds 2 studies" in refusal(save_dicom(tmp_path, ct_slices() + ct_slices(patient="P002")))


def test_structure_sets_alone_are_no_input(tmp_path):
    with pytest.raises(LungfeatError, match=r"no chest CT \(found: not CT \(SR\)\)"):
        find_cases(save_dicom(tmp_path, ct_slices(Modality="SR")[:1]))


def test_headers_are_remembered_without_the_patient(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGFEAT_CACHE", str(tmp_path / "cache"))
    folder = save_dicom(tmp_path / "Quillfeather", thin() + ct_slices())
    (first,) = find_cases(folder)
    (record,) = (tmp_path / "cache").rglob("*.json")
    assert not any(word in record.read_text() for word in ("Quill", "P001", "20210301", *SECRETS.values()))

    read, reader = [], lungfeat.io.dicom.index.read_frames
    monkeypatch.setattr(lungfeat.io.dicom.index, "read_frames", lambda *args: read.append(1) or reader(*args))
    (second,) = find_cases(folder)
    assert len(read) == 2 and second == first and second.fingerprint() == first.fingerprint()
    np.testing.assert_array_equal(read_scan(second).hu, read_scan(first).hu)

    record.write_text(record.read_text()[:100])
    assert find_cases(folder) == [first]
    (folder / "009.dcm").unlink()
    assert find_cases(folder)[0].series == uid("P001", 1, 3)


def test_real_scan_in_two_kernels_gives_one_case():
    (case,) = find_cases(ct_folder("lungdx-a0002"))
    assert case.case_id == "Lung_Dx-A0002" and read_scan(case).acquisition.kernel == "B40f"
