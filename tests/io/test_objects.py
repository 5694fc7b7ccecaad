"""SimpleITK, nibabel and MONAI objects, and bare arrays."""

import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
from monai.data import MetaTensor
from monai.transforms import LoadImage, Spacing

from lungfeat import Mask, Scan, density_features, radiomics_features, read_mask, read_scan, write_mask
from lungfeat.errors import MaskError, ScanError
from lungfeat.io.objects import scan_and_mask, to_metatensor, to_nibabel, to_simpleitk
from tests.io.samples import (
    AXES,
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
from tests.io.test_masks import FIVE, NODULE, SIDES, assert_mask

SCAN = chest_scan()
LOADERS = {
    "path": str,
    "SimpleITK": SimpleITK.ReadImage,
    "nibabel": nibabel.load,
    "MONAI": LoadImage(ensure_channel_first=True),
    "MONAI without a channel": LoadImage(),
}
TURNED = ((2, 0, 1), (True, False, True))


@pytest.fixture(params=LOADERS)
def load(request, tmp_path):
    def load(array, name="ct", axes=TURNED):
        return LOADERS[request.param](save_volume(tmp_path / f"{name}.nii.gz", *reordered(array, *axes)))

    return load


def test_every_kind_of_object_is_read_like_its_file(load):
    for axes in AXES[::7]:
        image = load(chest_hu(), axes=axes)
        assert_same(read_scan(image))
        assert_mask(read_mask(load(FIVE, "lobes"), image), FIVE, "lobes")


def test_features_are_equal_in_another_axis_order(load):
    params, clean = {"imageType": {"Original": {}}}, Mask(SIDES, "sides")
    image, binary = load(chest_hu()), load((SIDES > 0).astype(np.uint8), "mask", AXES[9])
    assert density_features(image, binary) == pytest.approx(
        density_features(SCAN, clean), rel=1e-12, nan_ok=True
    )
    assert radiomics_features(image, binary, params) == radiomics_features(SCAN, clean, params)
    assert density_features(image, load(NODULE.astype(np.uint8), "nodule"))["region_volume_ml"] == (
        pytest.approx(NODULE.sum() * SCAN.spacing_zyx_mm.prod() / 1000)
    )


def test_results_convert_back_onto_the_users_grid(tmp_path):
    ct = save_volume(tmp_path / "ct.nii", *reordered(chest_hu(), *TURNED))
    truth = save_volume(tmp_path / "truth.nii", *reordered(SIDES, *TURNED))
    scan, mask = read_scan(ct), Mask(SIDES, "sides")
    for path, arguments in ((ct, (scan,)), (truth, (mask, scan)), (truth, (mask, nibabel.load(ct)))):
        image, expected = to_simpleitk(*arguments), SimpleITK.ReadImage(path)
        assert image.IsSameImageGeometryAs(expected)
        np.testing.assert_array_equal(
            SimpleITK.GetArrayViewFromImage(image), SimpleITK.GetArrayViewFromImage(expected)
        )
        expected = nibabel.load(path)
        image, tensor = to_nibabel(*arguments), to_metatensor(*arguments)
        for voxels, affine in ((image.get_fdata(), image.affine), (tensor.numpy()[0], tensor.affine)):
            np.testing.assert_array_equal(voxels, expected.get_fdata())
            np.testing.assert_allclose(affine, expected.affine, atol=1e-4)
    with pytest.raises(MaskError, match="Give its scan"):
        to_nibabel(mask)


def test_scaled_nibabel_image_and_a_tensor_in_lps(tmp_path):
    image = nifti_image(chest_hu().astype(np.float32))
    image.set_data_dtype(np.int16)
    nibabel.save(image, tmp_path / "ct.nii")
    assert_same(read_scan(nibabel.load(tmp_path / "ct.nii")))
    affine = torch.from_numpy(chest_affine()[:, [2, 1, 0, 3]])
    tensor = MetaTensor(chest_hu().T[None, None].copy(), affine=affine)
    tensor.meta["space"] = "LPS"
    assert_same(read_scan(tensor))


def test_reading_leaves_the_users_voxels_alone():
    hu, labels = chest_hu().astype(np.float32), np.uint8([0, 2, 1])[SIDES]
    hu[:, 0, 0] = -3024
    scan = read_scan(nifti_image(hu))
    assert_mask(read_mask(nifti_image(labels), scan))
    assert_mask(scan_and_mask(scan, Mask(labels))[1])
    assert hu.min() == -3024 and np.array_equal(labels == 2, SIDES == 1)


def test_objects_that_would_be_misread_are_refused():
    tensor = to_metatensor(SCAN)
    assert "fourth axis of length 2" in refusal(torch.cat([tensor, tensor]))
    assert "batch of 2" in refusal(torch.stack([tensor, tensor]))
    assert "lazy transforms" in refusal(Spacing(8, lazy=True)(tensor))
    assert "not in Hounsfield units" in refusal(tensor / 1000)
    assert "Scan.from_array" in refusal(chest_hu())
    for bare in (
        SimpleITK.GetImageFromArray(chest_hu()),
        MetaTensor(chest_hu()),
        nibabel.Nifti1Image(chest_hu(), None),
    ):
        assert "without geometry" in refusal(bare)
    with pytest.raises(ScanError, match="without geometry"):
        density_features(SimpleITK.GetImageFromArray(chest_hu()), SimpleITK.GetImageFromArray(SIDES))
    with pytest.raises(MaskError, match="another axis order"):
        density_features(nifti_image(*reordered(chest_hu(), (0, 1, 2), (0, 0, 1))), Mask(SIDES))


def test_bare_constructors_refuse_images_and_other_shapes():
    for wrong in (
        torch.zeros(1, 4, 4, 4),
        np.zeros((4, 4)),
        to_simpleitk(SCAN),
        to_nibabel(SCAN),
        to_metatensor(SCAN)[0],
    ):
        with pytest.raises(ScanError, match="read_scan"):
            Scan.from_array(wrong, (1, 1, 1))
        with pytest.raises(MaskError, match="read_mask"):
            Mask(wrong)
    for spacing in ((1, 1), (1, 0, 1), (1, np.nan, 1)):
        with pytest.raises(ScanError, match="three lengths above 0"):
            Scan.from_array(chest_hu(), spacing)
    assert Scan.from_array(torch.ones(2, 3, 4), (1, 1, 1)).hu.shape == (2, 3, 4)


@pytest.mark.parametrize(
    ("labels", "expected", "scheme"),
    [
        (SIDES > 0, SIDES, "sides"),
        (255.0 * (SIDES > 0), SIDES, "sides"),
        (np.int64([0, 2, 1])[SIDES], SIDES, "sides"),
        (torch.from_numpy(FIVE), FIVE, "lobes"),
        (NODULE, NODULE, "region"),
        (256 * NODULE.astype(np.int16), NODULE, "region"),
        (np.where(NODULE, 7, SIDES), np.where(NODULE, 7, SIDES), "region"),
    ],
    ids=["binary", "0 and 255", "swapped", "lobes", "nodule", "above a byte", "other labels"],
)
def test_bare_labels_are_read_by_the_rules_of_files(tmp_path, labels, expected, scheme):
    assert_mask(read_mask(Mask(labels), SCAN), expected, scheme)
    assert density_features(SCAN, Mask(labels)) == density_features(SCAN, Mask(np.uint8(expected), scheme))
    write_mask(tmp_path / "m.nii", Mask(labels), SCAN)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "m.nii").get_fdata().T > 0, expected > 0)


def test_probabilities_are_no_labels():
    with pytest.raises(MaskError, match="probability map"):
        radiomics_features(SCAN, Mask((chest_labels() > 0) * np.linspace(0.1, 1, SIDES.shape[2])))


def test_arrays_need_no_file_format_library():
    program = (
        "import sys, lungfeat; scan, mask = lungfeat.chest_phantom((16, 32, 32));"
        "lungfeat.density_features(scan, lungfeat.Mask(mask.labels > 0));"
        "print(*{'SimpleITK', 'nibabel', 'pydicom', 'isal', 'monai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
