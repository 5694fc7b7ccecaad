"""Series that hold several acquisitions, spaced slices, other quantities, or headers that mislead."""

import numpy as np
import pydicom
import pytest
from pydicom import uid as uids

from lungfeat.io.scans import read_scan
from lungfeat.io.sources import ScanSource
from tests.io.samples import assert_same, chest_affine, chest_hu, ct_slices, refusal, save_dicom, uid

DERIVED = ["DERIVED", "PRIMARY", "AXIAL"]
MAPS = {
    "water": {"ImageType": [*DERIVED, "MAT_SPECIFIC"], "RescaleType": "MGML"},
    "material removed": {"ImageType": [*DERIVED, "MAT_REMOVED"], "RescaleType": "HU_MOD"},
    "described as VNC": {"SeriesDescription": "Thorax_VNC 1.0"},
    "DirectDensity": {"ConvolutionKernel": "Sd40f"},
}


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
@pytest.mark.parametrize("length", [12, 3])
def test_acquisitions_that_share_their_end_slices_are_one_scan(tmp_path, told_by, length):
    slices = []
    for number, start in enumerate(range(0, 22, length)):
        hu = chest_hu()
        hu[start] += 3 * bool(start)  # the later of the two slices at a seam
        tags = {told_by: number + 1} if told_by == "AcquisitionNumber" else {}
        slices += ct_slices(hu, first=100 * number + 1, **tags)[start : start + length + 1]
    scan = read_scan(save_dicom(tmp_path, slices))
    assert_same(scan)
    assert scan.flags == ()


@pytest.mark.parametrize(
    ("keyword", "count"),
    [
        ("NominalPercentageOfCardiacPhase", 14),
        ("NominalPercentageOfRespiratoryPhase", 3),
        ("TemporalPositionIdentifier", 2),
        ("TriggerTime", 3),
    ],
)
def test_of_interleaved_phases_the_first_is_taken(tmp_path, keyword, count):
    slices = []
    for place, phase in enumerate(np.random.default_rng(3).permutation(count).tolist()):
        for index, dataset in enumerate(
            ct_slices(chest_hu() + phase, first=100 * place, **{keyword: 5 * phase})
        ):
            dataset.InstanceNumber = index * count + place
            slices.append(dataset)
    scan = read_scan(save_dicom(tmp_path, slices))
    assert_same(scan)
    assert scan.flags == ("split_series",)


@pytest.mark.parametrize("kind", MAPS)
def test_true_units_are_preferred_and_a_map_alone_is_refused_or_flagged(tmp_path, kind):
    save_dicom(tmp_path, ct_slices(chest_hu() - 20, series=2, **MAPS[kind]), "map{}.dcm")
    if kind == "water":
        assert "material map" in refusal(tmp_path)
        assert "material map" in refusal(ScanSource(image=tmp_path, series="2"))
    else:
        assert read_scan(tmp_path).flags == ("modified_hu",)
    assert_same(read_scan(save_dicom(tmp_path, ct_slices(ImageType=[*DERIVED, "VMI"], RescaleType="HU"))))


def spaced_slices(heights_mm):
    slices = ct_slices(SliceThickness=1)[: len(heights_mm)]
    for dataset, height in zip(slices, heights_mm, strict=True):
        dataset.ImagePositionPatient[2] = str(height)
    return slices


@pytest.mark.parametrize("interpolate_gaps", [False, True])
@pytest.mark.parametrize("offsets", [(0, 10), (0, 1), (0, 1, 2)], ids=["single", "pairs", "threes"])
def test_spaced_hrct_is_measured_on_its_own_slices(tmp_path, offsets, interpolate_gaps):
    heights = [20 * group + offset for group in range(24 // len(offsets)) for offset in offsets]
    save_dicom(tmp_path, spaced_slices(heights))
    scan = read_scan(ScanSource(image=tmp_path, interpolate_gaps=interpolate_gaps))
    np.testing.assert_array_equal(scan.hu, chest_hu())
    assert scan.flags == ("spaced_slices",) and scan.spacing_zyx_mm[0] == pytest.approx(20 / len(offsets))


def test_gaps_in_spaced_hrct_are_not_filled_with_blends(tmp_path):
    slices = spaced_slices(range(0, 240, 10))
    save_dicom(tmp_path, slices[:10] + slices[11:])
    assert "missing slices" in refusal(tmp_path)
    scan = read_scan(ScanSource(image=tmp_path, interpolate_gaps=True))
    np.testing.assert_array_equal(scan.hu, chest_hu()[[*range(10), 9, *range(11, 24)]])


def test_a_study_uid_of_its_own_in_each_slice(tmp_path):
    slices = ct_slices()
    for index, dataset in enumerate(slices):
        dataset.StudyInstanceUID, dataset.FrameOfReferenceUID = uid("study", index), uid("frame", index)
    assert_same(read_scan(save_dicom(tmp_path, slices)))


def test_a_series_uid_of_its_own_in_each_slice_is_named(tmp_path):
    slices = ct_slices()
    for index, dataset in enumerate(slices):
        dataset.SeriesInstanceUID = uid("series", index)
    assert "its own SeriesInstanceUID" in refusal(save_dicom(tmp_path, slices))


def test_decimal_commas(tmp_path):
    slices = ct_slices((chest_hu() + 1024) * 2, RescaleSlope="0.5", RescaleIntercept="-1024.0")
    for path in save_dicom(tmp_path, slices).iterdir():
        data, dataset = path.read_bytes(), pydicom.dcmread(path)
        for keyword in ("PixelSpacing", "ImagePositionPatient", "RescaleSlope", "RescaleIntercept"):
            element = dataset.get_item(keyword)
            start, stop = element.value_tell, element.value_tell + element.length
            data = data[:start] + element.value.replace(b".", b",") + data[stop:]
        path.write_bytes(data)
    assert_same(read_scan(tmp_path))


def save_declaring(folder, slices, syntax, implicit_vr):
    """Files whose header names `syntax`, however their bytes are written."""
    for index, dataset in enumerate(slices):
        dataset.preamble, dataset.file_meta.TransferSyntaxUID = bytes(128), "1.2.3." + "4" * 18
        path = folder / f"{index}.dcm"
        pydicom.dcmwrite(path, dataset, implicit_vr=implicit_vr, little_endian=True, force_encoding=True)
        path.write_bytes(path.read_bytes().replace(b"1.2.3." + b"4" * 18, syntax.encode().ljust(24, b"\0")))
    return folder


@pytest.mark.parametrize(
    ("syntax", "implicit_vr"),
    [
        (uids.ExplicitVRLittleEndian, True),
        (uids.ImplicitVRLittleEndian, False),
        (uids.JPEGLosslessSV1, False),
    ],
)
def test_transfer_syntax_that_disagrees_with_the_bytes(tmp_path, syntax, implicit_vr):
    assert_same(read_scan(save_declaring(tmp_path, ct_slices(), syntax, implicit_vr)))


@pytest.mark.parametrize("syntax", [uids.ExplicitVRBigEndian, uids.DeflatedExplicitVRLittleEndian])
def test_transfer_syntax_that_no_library_sees_through_is_named(tmp_path, syntax):
    assert "wrong transfer syntax" in refusal(save_declaring(tmp_path, ct_slices()[:1], syntax, False))
    assert "disagrees with its bytes" in refusal(save_dicom(tmp_path, ct_slices()[1:]))


def test_compressed_pixels_declared_as_plain_are_refused_as_such(tmp_path):
    slices = ct_slices()
    for dataset in slices:
        dataset.compress(uids.RLELossless)
        dataset["PixelData"].is_undefined_length = True
    assert "holds compressed pixels" in refusal(
        save_declaring(tmp_path, slices, uids.ExplicitVRLittleEndian, False)
    )


def test_contrast_dose_and_position(tmp_path):
    slices = ct_slices(affine=chest_affine(), ContrastBolusAgent="Iodine", PatientPosition="FFP", Exposure=80)
    for index, dataset in enumerate(slices):
        dataset.CTDIvol = 4.0 + index % 2
    found = read_scan(save_dicom(tmp_path, slices)).acquisition
    assert (found.contrast, found.position, found.ctdivol_mgy, found.exposure_mas) == (True, "FFP", 4.5, 80)
