"""NIfTI, NRRD and MetaImage scans."""

import gzip
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from lungfeat.errors import LungfeatError
from lungfeat.io.scans import read_scan, write_scan
from tests.io.samples import (
    AXES,
    SHAPE,
    SPACING,
    abdomen_hu,
    assert_same,
    chest_affine,
    chest_hu,
    chest_labels,
    chest_scan,
    nifti_image,
    refusal,
    reordered,
    save_volume,
)
from tests.realdata import ct_folder, data_file


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_all_48_axis_orders(tmp_path, suffix):
    for order, flips in AXES:
        assert_same(read_scan(save_volume(tmp_path / f"ct{suffix}", *reordered(chest_hu(), order, flips))))


@pytest.mark.parametrize("suffix", [".nii", ".NII.GZ", ".nhdr", ".mhd", ".nrrd"])
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.float64])
def test_storage_types_and_non_ascii_paths(tmp_path, suffix, dtype):
    path = save_volume(tmp_path / "肺 é dir" / f"ct 1{suffix.lower()}", chest_hu().astype(dtype))
    assert_same(read_scan(path.rename(path.with_name(f"ct 1{suffix}"))))


@pytest.mark.parametrize(("slope", "intercept"), [(1, -1024), (0.5, -1100), (0.1, -1024.3)])
def test_scaled_storage(tmp_path, slope, intercept):
    image = nifti_image(np.round((chest_hu() - intercept) / slope).astype(np.uint16))
    image.header.set_slope_inter(slope, intercept)
    nibabel.save(image, tmp_path / "ct.nii")
    assert_same(read_scan(tmp_path / "ct.nii"))


def test_scale_chosen_by_the_writer_gives_whole_units_back(tmp_path):
    image = nifti_image(chest_hu().astype(np.float32))
    image.set_data_dtype(np.int16)
    nibabel.save(image, tmp_path / "ct.nii")
    assert nibabel.load(tmp_path / "ct.nii").dataobj.slope < 0.1
    assert_same(read_scan(tmp_path / "ct.nii"))


def test_fractional_units_are_kept(tmp_path):
    hu = (chest_hu() + np.random.default_rng(0).integers(0, 8, SHAPE) / 8).astype(np.float32)
    image = nifti_image((hu * 8).astype(np.int16))
    image.header.set_slope_inter(0.125, 0)
    nibabel.save(image, tmp_path / "ct.nii")
    assert_same(read_scan(tmp_path / "ct.nii"), hu)


@pytest.mark.parametrize("kind", ["big-endian", "nifti-2", "qform only", "metres"])
def test_header_variants(tmp_path, kind):
    image = nifti_image(chest_hu())
    if kind == "big-endian":
        image = nibabel.Nifti1Image(image.dataobj, image.affine, image.header.as_byteswapped(">"))
    elif kind == "nifti-2":
        image = nibabel.Nifti2Image(image.dataobj, image.affine)
    elif kind == "qform only":
        image.set_qform(image.affine, 1)
        image.set_sform(None, 0)
    else:
        image = nibabel.Nifti2Image(image.dataobj, np.diag([1e-3, 1e-3, 1e-3, 1]) @ image.affine)
        image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "ct.nii.gz")
    assert_same(read_scan(tmp_path / "ct.nii.gz"))


def test_oblique_scan_keeps_its_voxels_and_spacing(tmp_path):
    affine = chest_affine()
    affine[:3, :3] = Rotation.from_euler("xyz", [7, -4, 11], degrees=True).as_matrix() @ affine[:3, :3]
    for suffix in (".nii", ".nrrd"):
        scan = read_scan(save_volume(tmp_path / f"ct{suffix}", affine=affine))
        np.testing.assert_array_equal(scan.hu, chest_hu())
        np.testing.assert_allclose(scan.spacing_zyx_mm, np.float32(SPACING), rtol=1e-14)


def test_axes_a_little_off_orthogonal(tmp_path):
    affine = chest_affine()
    affine[0, 1], affine[1, 0] = 0.01, 0.02
    path = save_volume(tmp_path / "ct.nii", affine=affine)
    with pytest.raises(RuntimeError, match="orthonormal"):
        SimpleITK.ReadImage(path)
    scan = read_scan(path)
    np.testing.assert_array_equal(scan.hu, chest_hu())
    np.testing.assert_allclose(scan.spacing_zyx_mm, SPACING, rtol=1e-5)
    assert scan.flags == ()


def test_shear_between_slices_is_corrected_and_shear_within_them_refused(tmp_path):
    affine = chest_affine()
    affine[1, 0] = SPACING[1]  # each slice lies one row further back
    scan = read_scan(save_volume(tmp_path / "ct.nii", *reordered(chest_hu(), (2, 0, 1), (1, 1, 0), affine)))
    assert scan.flags == ("gantry_tilt",)
    np.testing.assert_allclose(scan.spacing_zyx_mm, SPACING, rtol=1e-6)
    for z, plane in enumerate(chest_hu()):
        np.testing.assert_array_equal(scan.hu[z, z : z + SHAPE[1]], plane)
    assert (scan.hu[0, SHAPE[1] :] == -1024).all()
    affine[0, 1] = 1.0
    assert "“ct.nii” has sheared axes" in refusal(save_volume(tmp_path / "ct.nii", affine=affine))


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_fourth_axis(tmp_path, suffix):
    volume = SimpleITK.ReadImage(save_volume(tmp_path / "ct.mha"))

    def save(length):
        path = tmp_path / f"four{suffix}"
        if suffix == ".nii":
            nibabel.save(nifti_image(np.stack([chest_hu()] * length)), path)
        else:
            SimpleITK.WriteImage(SimpleITK.JoinSeries([volume] * length), path)
        return path

    assert_same(read_scan(save(1)))
    assert "fourth axis of length 2" in refusal(save(2))


def test_channels_are_refused(tmp_path):
    assert "fourth axis of length 3" in refusal(
        save_volume(tmp_path / "a.nrrd", np.stack([chest_hu()] * 3, -1))
    )


def _with_padding(hu, value):
    hu[:, :3, :4] = hu[:, -2:, -5:] = value
    return hu


NOT_HOUNSFIELD = {
    "offset": lambda hu: hu + 1024,
    "offset with padding": lambda hu: _with_padding(hu + 1024, -2000),
    "offset twice": lambda hu: hu - 1024,
    "windowed": lambda hu: np.interp(hu, [-1350, 150], [0, 255]).astype(np.uint8),
    "soft-tissue window": lambda hu: hu.clip(-160, 240),
    "clipped at -500": lambda hu: hu.clip(-500, 800),
    "clipped at -900": lambda hu: hu.clip(-900, 1000),
    "clipped at -960": lambda hu: hu.clip(-960),
    "clipped, with padding": lambda hu: _with_padding(hu.clip(-900), -2000),
    "clipped in soft tissue": lambda hu: hu.clip(None, 40),
    "normalised": lambda hu: ((hu - hu.mean()) / hu.std()).astype(np.float32),
    "mri": lambda hu: (np.abs(hu + 1000) * 0.6).astype(np.uint16),
    "mask": lambda hu: chest_labels(),
}


@pytest.mark.parametrize("kind", NOT_HOUNSFIELD)
@pytest.mark.parametrize("lungs", [True, False])
def test_other_units_are_refused(tmp_path, kind, lungs):
    message = refusal(save_volume(tmp_path / "ct.nii", NOT_HOUNSFIELD[kind](chest_hu())), lungs=lungs)
    assert "“ct.nii” is not in Hounsfield units" in message and "original DICOM" in message


def test_clipping_at_air_and_poor_calibration_are_read_and_clipped_bone_is_flagged(tmp_path):
    for hu in (chest_hu().clip(-1000), chest_hu().clip(-1010) + 40):
        assert read_scan(save_volume(tmp_path / "ct.nii", hu)).flags == ()
    hu = chest_hu()
    hu[:, 30:34, 22:26] += 370
    assert read_scan(save_volume(tmp_path / "ct.nii", hu.clip(-1000, 400))).flags == ("clipped_bone",)


def test_small_crop_is_refused_only_if_normalised_or_offset(tmp_path):
    affine = chest_affine() @ np.diag([0.1, 0.1, 0.1, 1])
    hu = np.random.default_rng(0).integers(10, 90, (16, 16, 16)).astype(np.int16)
    assert read_scan(save_volume(tmp_path / "ct.nii", hu, affine), lungs=False).hu.max() == 89
    for wrong in (hu + 1024, (hu - hu.mean()) / hu.std()):
        assert "not in Hounsfield" in refusal(save_volume(tmp_path / "ct.nii", wrong, affine), lungs=False)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("lungs", [True, False])
def test_one_voxel_that_is_no_number_is_refused(tmp_path, value, lungs):
    hu = chest_hu().astype(np.float32)
    hu[3, 5, 7] = value
    assert "NaN or infinity in 1 voxels" in refusal(save_volume(tmp_path / "ct.nii", hu), lungs=lungs)


def test_no_lungs_in_view_is_refused_unless_a_region_is_measured(tmp_path):
    path = save_volume(tmp_path / "ct.nii", abdomen_hu())
    assert "no lungs in view" in refusal(path)
    assert_same(read_scan(path, lungs=False), abdomen_hu())
    offset = np.tile(abdomen_hu() + 1024, (1, 2, 2))
    assert "not in Hounsfield units" in refusal(save_volume(path, offset), lungs=False)


def test_scan_cropped_to_the_lungs_is_read(tmp_path):
    hu = chest_hu()[2:22, 9:30, 6:41]
    np.testing.assert_array_equal(read_scan(save_volume(tmp_path / "ct.nii", hu)).hu, hu)


@pytest.mark.parametrize("padding", [-1500, -2000, -2048, -3024, -32768])
def test_padding_becomes_air_but_noise_and_metal_stay(tmp_path, padding):
    hu = chest_hu()
    hu[5, 20, 14], hu[6, 20, 24] = -1190, 30000
    scan = read_scan(save_volume(tmp_path / "ct.nii", _with_padding(hu.copy(), padding)))
    assert_same(scan, _with_padding(hu, -1024))


def test_missing_geometry_is_never_taken_for_1_mm(tmp_path):
    nibabel.save(nibabel.Nifti1Image(chest_hu(), None), tmp_path / "none.nii")
    nibabel.save(nibabel.Nifti1Image(chest_hu(), np.eye(4)), tmp_path / "identity.nii")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(chest_hu()), tmp_path / "bare.mha")
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 48 40 24\nspacings: 7 7 11\nendian: little\nencoding: raw\n\n"
    (tmp_path / "undirected.nrrd").write_bytes(header.encode() + chest_hu().tobytes())
    for path in tmp_path.iterdir():
        assert f"“{path.name}” was saved without geometry" in refusal(path)


@pytest.mark.parametrize(("pixdim", "cause"), [(0, "no valid voxel spacing"), (700, "Check the spacing")])
def test_impossible_spacing_is_refused(tmp_path, pixdim, cause):
    image = nifti_image(chest_hu())
    image.set_qform(image.affine, 1)
    image.set_sform(None, 0)
    data = bytearray(image.to_bytes())
    data[80:84] = np.float32(pixdim).tobytes()
    (tmp_path / "ct.nii").write_bytes(data)
    assert cause in refusal(tmp_path / "ct.nii")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_truncated_file_is_refused_without_naming_its_folder(tmp_path, suffix, share):
    path = save_volume(tmp_path / "Quillfeather" / f"ct{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    assert refusal(path).startswith(f"The scan “ct{suffix}” is truncated")
    assert "Quillfeather" not in refusal(path) + refusal(path.with_name(f"absent{suffix}"))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_damaged_compressed_file_is_refused(tmp_path, suffix, damage):
    path = tmp_path / f"ct{suffix}"
    write_scan(path, chest_scan())
    data = path.read_bytes()
    path.write_bytes(data[:-900] if damage == "cut" else data[:-900] + bytes(20) + data[-880:])
    assert "damaged" in refusal(path)


def test_one_flipped_bit_in_a_gzip_is_noticed(tmp_path):
    data = bytearray(gzip.compress(nifti_image(chest_hu()).to_bytes(), compresslevel=0))
    data[5000] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(data)
    assert "damaged" in refusal(tmp_path / "ct.nii.gz")


def test_voxel_limit_is_checked_before_allocating(tmp_path):
    header = nifti_image(chest_hu()).header
    header.set_data_shape((4000, 4000, 4000))
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    text = "ObjectType = Image\nNDims = 3\nDimSize = 4000 4000 4000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "huge.mha").write_text(text)
    tracemalloc.start()
    messages = [refusal(path) for path in tmp_path.iterdir()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all("4000 x 4000 x 4000 voxels, above the limit" in message for message in messages), messages
    assert peak < 2**24


def test_reading_holds_one_copy_of_the_volume(tmp_path):
    hu = np.kron(chest_hu(), np.ones((6, 7, 6))).astype(np.float64)
    path = save_volume(tmp_path / "ct.nii", *reordered(hu, (2, 1, 0), (True, False, True)))
    tracemalloc.start()
    scan = read_scan(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * scan.hu.nbytes


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_scan_is_written_back_on_its_own_grid(tmp_path, suffix):
    source = save_volume(tmp_path / "in.nii", *reordered(chest_hu(), (1, 2, 0), (True, True, False)))
    write_scan(tmp_path / f"out{suffix}", read_scan(source))
    before, after = SimpleITK.ReadImage(source), SimpleITK.ReadImage(tmp_path / f"out{suffix}")
    assert after.IsSameImageGeometryAs(before) and after.GetPixelID() == SimpleITK.sitkInt16
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(after), SimpleITK.GetArrayFromImage(before))


def test_writing_keeps_fractions_and_refuses_other_endings(tmp_path):
    scan = chest_scan()
    scan.hu[0, 0, 0] = -1000.5
    write_scan(tmp_path / "ct.nii.gz", scan)
    assert_same(read_scan(tmp_path / "ct.nii.gz"), scan.hu)
    with pytest.raises(LungfeatError, match="must end in"):
        write_scan(tmp_path / "ct.png", scan)


def test_real_noise_below_air_is_kept():
    path = ct_folder("train") / "lidc-0003.nii"
    stored = np.asarray(nibabel.load(path).dataobj).T
    hu = read_scan(path).hu
    assert -1500 < hu.min() < -1024
    np.testing.assert_array_equal(hu, np.where(stored == -2048, -1024, stored))


def test_ibsi_phantom_is_read_as_a_region():
    assert read_scan(data_file("reference/ibsi/phantom.nii.gz"), lungs=False).hu.max() == 9
