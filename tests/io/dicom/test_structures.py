"""RTSTRUCT and DICOM SEG."""

import highdicom
import numpy as np
import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import ExplicitVRLittleEndian, RLELossless, RTStructureSetStorage
from skimage.measure import find_contours, points_in_poly

from lungfeat.errors import MaskError
from lungfeat.io.dicom.contours import fill_polygon
from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from tests.io.samples import (
    SECRETS,
    chest_affine,
    chest_hu,
    chest_labels,
    chest_scan,
    ct_slices,
    decimals,
    moved,
    reordered,
    save_dicom,
    save_volume,
    uid,
)
from tests.realdata import ct_folder

LABELS = chest_labels()
TUMOUR = np.zeros(LABELS.shape, bool)
TUMOUR[10:13, 17:21, 12:16] = True
STRUCTURES = {"GTV-1": TUMOUR, "Lung_L": LABELS == 2, "Lung_R": LABELS == 1, "Body": chest_hu() > -2000}


def _dataset(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def save_rtstruct(path, structures, affine=None, frame=None, level=0.5):
    affine = chest_affine() if affine is None else affine
    dataset = _dataset(
        **SECRETS, Modality="RTSTRUCT", SOPClassUID=RTStructureSetStorage, SOPInstanceUID=uid("rt")
    )
    dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
    for number, (name, inside) in enumerate(structures.items(), 1):
        contours = [
            _dataset(
                ContourGeometricType="CLOSED_PLANAR",
                ContourData=decimals(np.ravel([affine[:3] @ [z, y - 1, x - 1, 1] for y, x in outline[:-1]])),
            )
            for z, plane in enumerate(inside)
            for outline in find_contours(np.pad(plane, 1), level)
        ]
        reference = frame or uid("P001", 1, "frame")
        dataset.StructureSetROISequence.append(
            _dataset(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=reference)
        )
        dataset.ROIContourSequence.append(_dataset(ReferencedROINumber=number, ContourSequence=contours))
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def save_seg(path, structures, kind="BINARY", slices=None, syntax=ExplicitVRLittleEndian):
    segments = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Organ, codes.SCT.Lung, "MANUAL")
        for number, name in enumerate(structures, 1)
    ]
    pixels = np.stack(list(structures.values()), axis=-1)
    highdicom.seg.Segmentation(
        slices or ct_slices(), pixels.astype(np.float32 if kind == "FRACTIONAL" else np.uint8), kind, segments,
        uid("seg"), 9, uid("seg", 1), 1, "Acme", "Painter", "1", "1", transfer_syntax_uid=syntax,
    ).save_as(path)  # fmt: skip
    return path


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_scan(save_dicom(tmp_path_factory.mktemp("ct")))


def mask_refusal(path, scan, **options):
    with pytest.raises(MaskError) as caught:
        read_mask(path, scan, **options)
    return str(caught.value)


@pytest.mark.parametrize("save", [save_rtstruct, save_seg])
def test_lungs_by_name_and_a_region_by_name_or_number(tmp_path, scan, save):
    path = save(tmp_path / "structures", STRUCTURES)
    mask = read_mask(path, scan)
    assert mask.scheme == "sides" and np.array_equal(mask.labels, LABELS)
    for roi in ("gtv-1", 1, "1"):
        region = read_mask(path, scan, roi=roi)
        assert region.scheme == "region" and np.array_equal(region.labels, TUMOUR)
    assert "1 (GTV-1), 2 (Lung_L)" in mask_refusal(path, scan, roi="Heart")


@pytest.mark.parametrize("save", [save_rtstruct, save_seg])
def test_on_a_converted_scan_in_another_axis_order(tmp_path, save):
    scan = read_scan(save_volume(tmp_path / "ct.nii", *reordered(chest_hu(), (2, 0, 1), (True, True, False))))
    np.testing.assert_array_equal(read_mask(save(tmp_path / "a.dcm", STRUCTURES), scan).labels, LABELS)


@pytest.mark.parametrize(
    "structures",
    [
        {"Lungs": LABELS > 0, "Lung nodule": TUMOUR, "Lungs-GTV": LABELS > -1},
        {"Left lung": LABELS == 1, "Right lung": LABELS == 2},
        {"LUNG_TOTAL": LABELS > 0, "LungR": LABELS == 1, "Lt Lung": LABELS == 2},
        {"Lungs": LABELS > 0, "Lunge links": LABELS == 2},
    ],
    ids=["one structure", "misnamed sides", "whole and sides", "whole and one side"],
)
def test_sides_come_from_position(tmp_path, scan, structures):
    np.testing.assert_array_equal(
        read_mask(save_rtstruct(tmp_path / "a.dcm", structures), scan).labels, LABELS
    )


def test_lung_whose_name_is_not_understood_is_not_dropped(tmp_path, scan):
    path = save_rtstruct(tmp_path / "a.dcm", {"Lung_R": LABELS == 1, "Lung_L_new": LABELS == 2})
    assert "2 (Lung_L_new)" in mask_refusal(path, scan)


def test_a_structure_on_one_slice_and_an_empty_one_are_read(tmp_path, scan):
    nodule = TUMOUR.copy()
    nodule[11:] = False
    file = save_rtstruct(tmp_path / "rs.dcm", {"GTV-1": nodule, "GTV-2": np.zeros_like(nodule)})
    assert nodule.any(axis=(1, 2)).sum() == 1
    np.testing.assert_array_equal(read_mask(file, scan, roi="GTV*").labels != 0, nodule)


def test_holes_stay_open(tmp_path, scan):
    path = save_rtstruct(tmp_path / "a.dcm", {"Lungs": (LABELS > 0) & ~TUMOUR})
    np.testing.assert_array_equal(read_mask(path, scan).labels, LABELS * ~TUMOUR)


def test_no_lung_structure_lists_the_others_without_the_patient(tmp_path, scan):
    path = save_rtstruct(tmp_path / "RS.Quillfeather.dcm", {"GTV Zebedee": TUMOUR, "Cord": TUMOUR})
    assert mask_refusal(path, scan).startswith(
        "The mask “RS.*.dcm” has no structure named plainly as a lung, such as Lung_L. It has: 1 (GTV *), 2 (Cord)"
    )


def test_structures_of_another_scan_are_refused(tmp_path, scan):
    lungs = {"Lungs": LABELS > 0}
    assert "another scan" in mask_refusal(save_rtstruct(tmp_path / "a", lungs, frame=uid("other")), scan)
    assert "another scan" in mask_refusal(
        save_seg(tmp_path / "b", lungs, slices=ct_slices(patient="P002")), scan
    )
    for offset in ((0.5, 0, 0), (10, 0, 0), (0, 80, 0)):
        affine = moved(chest_affine(), offset)
        for path in (
            save_rtstruct(tmp_path / "c", lungs, affine),
            save_seg(tmp_path / "d", lungs, slices=ct_slices(affine=affine)),
        ):
            assert "Scan: 48 x 40 x 24 voxels" in mask_refusal(path, chest_scan())


def test_structures_of_a_thicker_series_are_refused(tmp_path, scan):
    affine, lungs = chest_affine() @ np.diag([2, 1, 1, 1]), {"Lungs": LABELS[::2] > 0}
    assert "thicker slices" in mask_refusal(save_rtstruct(tmp_path / "a", lungs, affine), scan)
    assert "slices" in mask_refusal(
        save_seg(tmp_path / "b", lungs, slices=ct_slices(chest_hu()[::2], affine)), scan
    )


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [("FRACTIONAL", ExplicitVRLittleEndian), ("LABELMAP", ExplicitVRLittleEndian), ("LABELMAP", RLELossless)],
)
def test_other_kinds_of_seg(tmp_path, scan, kind, syntax):
    path = save_seg(
        tmp_path / "a.dcm", {"Segment 1": LABELS == 2, "Segment 2": LABELS == 1}, kind, syntax=syntax
    )
    np.testing.assert_array_equal(read_mask(path, scan).labels, LABELS)


def test_seg_whose_frames_do_not_fill_whole_bytes(tmp_path):
    slices = ct_slices(chest_hu()[:, :39, :47])
    scan = read_scan(save_dicom(tmp_path / "ct", slices))
    path = save_seg(tmp_path / "a.dcm", {"Lung": LABELS[:, :39, :47] > 0}, slices=slices)
    np.testing.assert_array_equal(read_mask(path, scan).labels, LABELS[:, :39, :47])


def test_probability_seg_is_refused(tmp_path, scan):
    path = save_seg(tmp_path / "a.dcm", {"Lung": (LABELS > 0) * 0.8}, "FRACTIONAL")
    assert "probability map, with values from 0.8" in mask_refusal(path, scan)


@pytest.mark.parametrize("save", [save_rtstruct, save_seg])
@pytest.mark.parametrize("share", [0.3, 0.7, 0.99])
def test_truncated_file_is_refused(tmp_path, scan, save, share):
    path = save(tmp_path / "a.dcm", {"Lung_L": LABELS == 2, "Lung_R": LABELS == 1})
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    assert "truncated" in mask_refusal(path, scan)


def test_other_files_are_no_masks(tmp_path, scan):
    assert "RTSTRUCT or DICOM SEG" in mask_refusal(save_dicom(tmp_path) / "000.dcm", scan)
    assert "No such file" in mask_refusal(tmp_path / "absent.dcm", scan)


def test_polygon_filling_equals_scikit_image():
    rng = np.random.default_rng(0)
    centres = np.indices((20, 30)).reshape(2, -1).T
    for count in range(3, 40):
        points = rng.uniform(-5, 35, (count, 2))
        np.testing.assert_array_equal(fill_polygon(points, (20, 30)).ravel(), points_in_poly(centres, points))


def test_real_rtstruct_gives_the_published_masks():
    folder = ct_folder("lung1-001")
    scan = read_scan(folder / "ct.nii")
    pairs = [
        (read_mask(folder / "rtstruct.dcm", scan), read_mask(folder / "lungs.nii.gz", scan), side)
        for side in (1, 2)
    ]
    pairs.append(
        (
            read_mask(folder / "rtstruct.dcm", scan, roi="GTV-1"),
            read_mask(folder / "tumour.nii.gz", scan, roi=1),
            1,
        )
    )
    for ours, theirs, label in pairs:
        one, other = ours.labels == label, theirs.labels == label
        assert 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other)) >= 0.99
