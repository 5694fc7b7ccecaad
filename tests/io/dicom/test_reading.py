"""One DICOM series, saved in every way that must give the same scan or a refusal."""

import copy
import shutil
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from lungfeat.cohort.cases import find_cases
from lungfeat.io import files
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Acquisition, Mask
from tests.io.samples import (
    SHAPE,
    abdomen_hu,
    assert_same,
    chest_affine,
    chest_hu,
    chest_labels,
    ct_slices,
    localiser,
    moved,
    refusal,
    reordered,
    save_dicom,
)
from tests.realdata import ct_folder


def test_plain_series(tmp_path):
    scan = read_scan(save_dicom(tmp_path / "患者 Müller (1)"))
    assert_same(scan)
    assert (
        scan.acquisition == Acquisition("Acme", "Ring 64", "B30f", 11.3, 120, contrast=False)
        and scan.flags == ()
    )


def test_shuffled_nested_and_among_stray_files(tmp_path):
    slices = ct_slices()
    for dataset in slices:
        dataset.InstanceNumber = 100 - dataset.InstanceNumber
    for count, index in enumerate(np.random.default_rng(0).permutation(len(slices))):
        save_dicom(tmp_path / f"d{count % 3}" / "x", [slices[index]], f"IM{count}")
    for name, content in {
        "README.txt": b"text",
        "notes.dcm": b"text",
        "empty.dcm": b"",
        "DICOMDIR": bytes(128) + b"DICM cut short",
        "Thumbs.db": bytes(400),
        "._IM1.dcm": b"x",
        "a.raw": b"\x08\0\0\0",
    }.items():
        (tmp_path / "d0" / "x" / name).write_bytes(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert_same(read_scan(tmp_path))
    assert len(find_cases(tmp_path)) == 1


def test_dicomdir(tmp_path):
    file_set = FileSet()
    for dataset in ct_slices():
        file_set.add(dataset)
    file_set.write(tmp_path)
    for source in (tmp_path, tmp_path / "DICOMDIR"):
        assert_same(read_scan(source))
        assert [case.case_id for case in find_cases(source)] == ["P001"]


def test_one_slice_stands_for_its_series(tmp_path):
    save_dicom(tmp_path)
    save_dicom(tmp_path, ct_slices(chest_hu() + 1, series=2), "other{}.dcm")
    assert_same(read_scan(tmp_path / "005.dcm"))
    assert_same(read_scan(*find_cases(tmp_path / "005.dcm")))


def test_zip_is_read_in_place_whatever_its_members_are_called(tmp_path):
    folder = save_dicom(tmp_path / "plain")
    with zipfile.ZipFile(tmp_path / "export.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for index, path in enumerate(folder.iterdir()):
            archive.writestr(f"{['a/b', '../..', '/root'][index % 3]}/{path.name}", path.read_bytes())
            archive.writestr(f"__MACOSX/a/._{path.name}", b"resource fork")
    shutil.rmtree(folder)
    assert_same(read_scan(tmp_path / "export.ZIP"))
    assert_same(read_scan(*find_cases(tmp_path)))
    assert [path.name for path in tmp_path.iterdir()] == ["export.ZIP"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_ARCHIVE_FILES", 10), ("MAX_ARCHIVE_BYTES", 10_000)])
def test_archive_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    assert "above the limit" in refusal(
        shutil.make_archive(tmp_path / "export", "zip", save_dicom(tmp_path / "a"))
    )


def test_voxel_limit(tmp_path):
    slices = ct_slices(Rows=60_000, Columns=60_000)
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = uid.RLELossless
        dataset.PixelData = encapsulate([bytes(64)])
    assert "60000 x 60000 x 24 voxels, above the limit" in refusal(save_dicom(tmp_path, slices))


def test_localiser_inside_the_series(tmp_path):
    assert_same(read_scan(save_dicom(tmp_path, ct_slices() + localiser())))


@pytest.mark.parametrize("new_uids", [False, True])
@pytest.mark.parametrize("which", [slice(3, 5), slice(None)])
def test_exact_copies_of_slices(tmp_path, new_uids, which):
    copies = ct_slices(first=101 if new_uids else 1)[which]
    scan = read_scan(save_dicom(tmp_path, ct_slices() + copies))
    assert_same(scan)
    assert scan.flags == ()


@pytest.mark.parametrize("first", [1, 101])
def test_different_slices_at_one_position_are_refused(tmp_path, first):
    other = ct_slices(chest_hu() + 1, first=first)[7:8]
    assert "different slices at one position" in refusal(save_dicom(tmp_path, ct_slices() + other))


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "AcquisitionTime", "InstanceNumber"])
@pytest.mark.parametrize("offset", [-26, -26.4, 21.5], ids=["abdomen", "abdomen between slices", "neck"])
def test_overlapping_acquisitions_are_split_and_the_chest_chosen(tmp_path, told_by, offset):
    one, two = ({told_by: value} if told_by != "InstanceNumber" else {} for value in ("11", "10"))
    longer = np.concatenate([abdomen_hu(), abdomen_hu()[:6]])
    first = 1 if offset > 0 else 101  # so that the couch turns back between the two
    slices = ct_slices(first=51, **one) + ct_slices(
        longer, moved(chest_affine(), (offset, 0, 0)), first=first, **two
    )
    scan = read_scan(save_dicom(tmp_path, slices))
    assert_same(scan)
    assert scan.flags == ("split_series",)


def test_two_phases_at_the_same_positions(tmp_path):
    slices = ct_slices(AcquisitionNumber=1) + ct_slices(
        chest_hu() + 30, first=101, AcquisitionNumber=2, ContrastBolusAgent="Iodine"
    )
    assert_same(read_scan(save_dicom(tmp_path, slices)))


def test_acquisitions_that_follow_each_other_are_one_scan(tmp_path):
    slices = ct_slices()
    for index, dataset in enumerate(slices):
        dataset.AcquisitionNumber = index // 8
    assert_same(read_scan(save_dicom(tmp_path / "whole", slices)))
    assert "missing slices" in refusal(save_dicom(tmp_path / "gap", slices[:8] + slices[9:]))


def test_missing_slices_are_refused_or_interpolated_on_request(tmp_path):
    slices = ct_slices()
    save_dicom(tmp_path, slices[:10] + slices[12:])
    assert "gap of 33.9 mm between z = -208.3 and -174.4 mm, where the usual step is 11.3" in refusal(
        tmp_path
    )
    scan = read_scan(*find_cases(tmp_path, interpolate_gaps=True))
    expected = chest_hu().astype(float)
    expected[10:12] = np.linspace(expected[9], expected[12], 4)[1:3]
    np.testing.assert_allclose(scan.hu, expected, atol=1e-3)
    np.testing.assert_allclose(scan.affine_lps, chest_affine(), atol=1e-5)
    assert scan.flags == ("interpolated_slices",)


def test_wide_gap_is_refused_even_on_request(tmp_path):
    slices = ct_slices()
    save_dicom(tmp_path, slices[:10] + slices[16:])
    message = refusal(*find_cases(tmp_path, interpolate_gaps=True))
    assert "gap of 79.1 mm" in message and "--interpolate-gaps" not in message


def test_uneven_steps_are_refused_but_rounded_positions_are_not(tmp_path):
    affine = chest_affine()
    affine[2, 0] = 0.625
    slices = ct_slices(affine=affine)
    for dataset in slices:
        dataset.ImagePositionPatient[2] = f"{dataset.ImagePositionPatient[2]:.1f}"
    assert read_scan(save_dicom(tmp_path, slices)).spacing_zyx_mm[0] == pytest.approx(0.625, rel=0.005)
    slices[5].ImagePositionPatient[2] = f"{slices[5].ImagePositionPatient[2] + 0.3:.1f}"
    assert "uneven steps" in refusal(save_dicom(tmp_path, slices))


def test_slice_beside_the_axis_is_refused(tmp_path):
    slices = ct_slices()
    slices[9].ImagePositionPatient[0] = "-150"
    assert "beside the others' axis" in refusal(save_dicom(tmp_path, slices))


@pytest.mark.parametrize("degrees", [20, -12])
def test_gantry_tilt_gives_the_true_volume_and_shape(tmp_path, degrees):
    angle = np.radians(degrees)
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [(0, 0, 4), (0, 3 * np.cos(angle), 3 * np.sin(angle)), (3, 0, 0), (-90, -90, -100)]
    )
    points = np.tensordot(affine[:3, :3], np.indices((50, 60, 60)), 1).T + affine[:3, 3]
    centre = affine[:3] @ [25, 30, 25, 1]
    ball = (np.linalg.norm(points - centre, axis=-1) < 50).T
    scan = read_scan(
        save_dicom(tmp_path / "ct", ct_slices(np.where(ball, -850, 40).astype(np.int16), affine))
    )
    found = np.argwhere(scan.hu == -850)
    assert scan.flags == ("gantry_tilt",)
    assert len(found) * scan.spacing_zyx_mm.prod() == pytest.approx(4 / 3 * np.pi * 50**3, rel=0.01)
    spread = np.linalg.eigvalsh(np.cov((found * scan.spacing_zyx_mm).T))  # from spacing alone, as features do
    assert spread.max() / spread.min() < 1.03
    np.testing.assert_allclose(scan.affine_lps[:3] @ [*found.mean(axis=0), 1], centre, atol=0.5)

    mask = Mask((scan.hu == -850).astype(np.uint8), "region")
    write_mask(tmp_path / "mask.nii.gz", mask, scan)
    np.testing.assert_array_equal(
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / "mask.nii.gz")), ball
    )
    np.testing.assert_array_equal(
        read_mask(tmp_path / "mask.nii.gz", scan, scheme="region").labels, mask.labels
    )


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize(
    "flips", [(1, 0, 1), (0, 1, 1), (1, 1, 0), (0, 0, 1)], ids=["feet first", "prone", "both", "mirrored"]
)
def test_patient_positions_and_masks_on_the_series_grid(tmp_path, order, flips):
    folder = save_dicom(tmp_path / "ct", ct_slices(*reordered(chest_hu(), order, flips)))
    scan = read_scan(folder)
    assert_same(scan)
    write_mask(tmp_path / "mask.nii.gz", Mask(chest_labels()), scan)
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    mask = SimpleITK.ReadImage(tmp_path / "mask.nii.gz")
    assert mask.IsSameImageGeometryAs(image, 1e-4)
    assert SimpleITK.GetArrayFromImage(image)[SimpleITK.GetArrayFromImage(mask) > 0].max() < -800


def _item(**values):
    item = Dataset()
    item.update(values)
    return [item]


@pytest.mark.parametrize("compressed", [False, True])
def test_enhanced_multi_frame(tmp_path, compressed):
    slices, order = ct_slices(), np.random.default_rng(0).permutation(SHAPE[0])
    dataset = copy.deepcopy(slices[0])
    dataset.SOPClassUID, dataset.NumberOfFrames = uid.EnhancedCTImageStorage, len(order)
    dataset.SharedFunctionalGroupsSequence = _item(
        PlaneOrientationSequence=_item(ImageOrientationPatient=dataset.ImageOrientationPatient),
        PixelMeasuresSequence=_item(PixelSpacing=dataset.PixelSpacing, SliceThickness=11.3),
        CTReconstructionSequence=_item(ConvolutionKernel=["Br40d", "3"]),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=_item(ImagePositionPatient=slices[index].ImagePositionPatient),
            PixelValueTransformationSequence=_item(RescaleSlope=0.5, RescaleIntercept=-1100 - int(index)),
        )[0]
        for index in order
    ]
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
        "ConvolutionKernel",
    ):
        del dataset[keyword]
    dataset.PixelData = ((chest_hu()[order] + 1100 + order[:, None, None]) * 2).astype("<i2").tobytes()
    if compressed:
        dataset.compress(uid.RLELossless)
    scan = read_scan(save_dicom(tmp_path, [dataset]) / "000.dcm")
    assert_same(scan)
    assert scan.acquisition.kernel == "Br40d 3"
    (tmp_path / "000.dcm").write_bytes((tmp_path / "000.dcm").read_bytes()[:-500])
    assert "truncated" in refusal(tmp_path)


def _compress(dataset, syntax, scratch):
    if syntax in (uid.RLELossless, uid.JPEGLSLossless):
        dataset.compress(syntax)
        return
    writer = SimpleITK.ImageFileWriter()
    writer.SetFileName(str(scratch))
    writer.UseCompressionOn()
    writer.SetCompressor("JPEG2000" if syntax == uid.JPEG2000Lossless else "JPEG")
    writer.Execute(SimpleITK.GetImageFromArray(dataset.pixel_array))
    packed = pydicom.dcmread(scratch)
    assert packed.file_meta.TransferSyntaxUID == syntax
    dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = packed["PixelData"], syntax


SYNTAXES = [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("signed", [True, False])
def test_compressed_syntaxes(tmp_path, syntax, signed):
    slices = (
        ct_slices() if signed else ct_slices((chest_hu() + 1024).astype(np.uint16), RescaleIntercept=-1024)
    )
    for dataset in slices:
        _compress(dataset, syntax, tmp_path / "scratch.dcm")
    folder = save_dicom(tmp_path / "ct", slices)
    assert_same(read_scan(folder))
    (folder / "023.dcm").write_bytes((folder / "023.dcm").read_bytes()[:-100])
    assert "023.dcm" in refusal(folder) and "truncated" in refusal(folder)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, None]
)
def test_uncompressed_syntaxes_and_files_without_a_preamble(tmp_path, syntax):
    for index, dataset in enumerate(ct_slices()):
        if syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = chest_hu()[index].astype(">i2").tobytes()
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
        else:
            del dataset.file_meta
        pydicom.dcmwrite(
            tmp_path / f"I{index}",
            dataset,
            implicit_vr=None if syntax else True,
            enforce_file_format=bool(syntax),
        )
    assert_same(read_scan(tmp_path))


def test_slope_differing_by_slice_on_unsigned_pixels(tmp_path):
    slopes = np.resize([1, 0.5, 0.5, 0.25, 0.07], SHAPE[0])
    slices = ct_slices(
        np.round((chest_hu() + 1024) / slopes[:, None, None]).astype(np.uint16), RescaleIntercept=-1024
    )
    for dataset, slope in zip(slices, slopes, strict=True):
        dataset.RescaleSlope = slope
    assert_same(read_scan(save_dicom(tmp_path, slices)))


def test_bits_above_those_stored_are_ignored(tmp_path):
    assert_same(
        read_scan(save_dicom(tmp_path, ct_slices(chest_hu() & 0x0FFF | 0x2000, BitsStored=12, HighBit=11)))
    )


@pytest.mark.parametrize(
    ("stored", "dtype", "tag"),
    [
        (-2000, np.int16, None),
        (-2000, np.int16, -2000),
        (-976, np.int16, None),
        (-100, np.int16, -100),
        (63536, np.uint16, 63536),
    ],
)
def test_padding_with_and_without_its_tag(tmp_path, stored, dtype, tag):
    values, expected = (chest_hu() + 1024).astype(dtype), chest_hu()
    values[:, :4, :3], expected[:, :4, :3] = stored, -1024
    slices = ct_slices(values, RescaleIntercept=-1024)
    for dataset in slices if tag else ():
        dataset.add_new("PixelPaddingValue", "SS" if dtype == np.int16 else "US", tag)
    assert_same(read_scan(save_dicom(tmp_path, slices)), expected)


def test_padding_tag_that_names_tissue_is_not_believed(tmp_path):
    slices = ct_slices()
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "SS", 40)
    assert_same(read_scan(save_dicom(tmp_path, slices)))


@pytest.mark.parametrize("name", ["000.dcm", "011.dcm", "023.dcm"])
def test_file_truncated_anywhere_is_refused(tmp_path, name):
    data = (save_dicom(tmp_path) / name).read_bytes()
    for size in (*range(0, 1200, 37), 3000, len(data) - 2):
        (tmp_path / name).write_bytes(data[:size])
        (case,) = find_cases(tmp_path)
        message = refusal(case)
        assert name in message and "truncated" in message, size


@pytest.mark.parametrize("keyword", ["PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient"])
@pytest.mark.parametrize("which", [slice(None), slice(23, None)], ids=["all", "the last"])
def test_missing_geometry_is_refused(tmp_path, keyword, which):
    slices = ct_slices()
    for dataset in slices[which]:
        del dataset[keyword]
    assert keyword in refusal(*find_cases(save_dicom(tmp_path, slices)))


def test_slice_without_pixels_is_refused(tmp_path):
    slices = ct_slices()
    del slices[23].PixelData
    assert "023.dcm" in refusal(save_dicom(tmp_path, slices))


def test_messages_hold_no_name_birth_date_or_accession_number(tmp_path):
    folder = save_dicom(tmp_path / "Quillfeather", name="QUILLFEATHER_ZEBEDEE.19470312.ACC7734901.{:03}.IMA")
    path = sorted(folder.iterdir())[4]
    for size in (-2, 3000, 150):
        path.write_bytes(path.read_bytes()[:size])
        assert "*_*.*.*.004.IMA" in refusal(folder) and "quill" not in refusal(folder).lower()


def test_lossy_compression_is_flagged(tmp_path):
    assert read_scan(save_dicom(tmp_path, ct_slices(LossyImageCompression="01"))).flags == (
        "lossy_compression",
    )


def test_real_series_equals_simpleitk_and_its_nifti(tmp_path):
    folder = ct_folder("lidc-0002") / "dicom"
    scan = read_scan(folder)
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    SimpleITK.WriteImage(image, tmp_path / "ct.nii")
    assert np.array_equal(scan.hu, SimpleITK.GetArrayViewFromImage(image).clip(-1024))
    converted = read_scan(tmp_path / "ct.nii")
    assert np.array_equal(scan.hu, converted.hu) and np.array_equal(scan.affine_lps, converted.affine_lps)
