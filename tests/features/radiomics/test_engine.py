import json

import numpy as np
import pytest

from lungfeat import Mask, Scan, radiomics_features, read_mask, read_scan
from lungfeat.errors import MaskError, ScanError
from lungfeat.features.radiomics import RadiomicsSettings, engine, measure, radiomics_by_region
from tests.features.radiomics.oracle import assert_equal, assert_equals_pyradiomics, random_scan, two_blobs
from tests.realdata import ct_folder, data_file

ORIGINAL = {"imageType": {"Original": {}}}
TEXTURE_ONLY = {"featureClass": dict.fromkeys(["firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"])}


@pytest.mark.parametrize(
    ("name", "image", "mask"),
    [("lidc-0002", "dicom", "threshold_mask.nii.gz"), ("lung1-001", "ct.nii", "lungs.nii.gz")],
)
def test_real_scans_equal_the_reference_values(name, image, mask):
    expected = json.loads(data_file(f"reference/pyradiomics_{name}.json").read_text())
    scan = read_scan(ct_folder(name) / image)
    found = radiomics_features(scan, read_mask(ct_folder(name) / mask, scan))
    assert list(found) == list(expected)
    assert len(found) == 1316
    assert_equal(found, expected)


@pytest.mark.parametrize(
    ("seed", "shape", "reach"),
    [(0, (12, 22, 30), 0.8), (1, (13, 21, 33), 0.8), (2, (11, 19, 27), 1.3), (3, (14, 20, 26), 1.3)],
    ids=["even", "odd", "odd at the border", "even at the border"],
)
def test_random_volumes_equal_pyradiomics(seed, shape, reach):
    assert_equals_pyradiomics(random_scan(seed, shape), two_blobs(shape, reach))


def test_stretches_longer_than_the_counters_scratch_rows():
    scan = random_scan(4, (5, 7, 700), spread=8)
    assert_equals_pyradiomics(scan, Mask(np.ones(scan.hu.shape, np.uint8)), ORIGINAL)


@pytest.mark.parametrize("noise", [0, 5], ids=["constant", "within a bin"])
def test_one_grey_level(noise):
    hu = -810 + np.random.default_rng(0).integers(-noise, noise + 1, (9, 15, 21))
    assert_equals_pyradiomics(Scan.from_array(hu, (1, 1, 1)), two_blobs(hu.shape), ORIGINAL)


def test_more_than_255_levels():
    scan = random_scan(5, (12, 22, 30), spread=100)
    mask = two_blobs(scan.hu.shape)
    assert len(np.unique(scan.hu[mask.labels > 0])) > 255
    assert_equals_pyradiomics(scan, mask, ORIGINAL | {"setting": {"binWidth": 1}})


def test_metal_far_above_the_other_levels():
    scan = random_scan(6, (12, 22, 30))
    scan.hu[5:7, 10:12, 8] = [[12_000, 11_000], [9_000, 12_010]]
    assert_equals_pyradiomics(scan, two_blobs(scan.hu.shape), ORIGINAL)


@pytest.mark.parametrize("axis", range(3))
def test_a_region_one_voxel_thick(axis):
    scan, labels = random_scan(7, (9, 9, 9)), np.zeros((9, 9, 9), np.uint8)
    np.moveaxis(labels, axis, 0)[4, 1:8, 2:7] = 1
    assert_equals_pyradiomics(scan, Mask(labels), ORIGINAL)


@pytest.mark.parametrize(("seed", "share"), [(0, 0.6), (1, 0.2), (2, 0.04), (3, 0.02)])
def test_scattered_voxels_with_directions_that_hold_no_pair(seed, share):
    scan = random_scan(seed, (6, 9, 11))
    labels = np.random.default_rng(seed).random(scan.hu.shape) < share
    labels[2, 3, 4:7] = True
    assert_equals_pyradiomics(scan, Mask(labels.astype(np.uint8)), TEXTURE_ONLY)


def test_diameters_and_axes_of_a_ragged_region():
    scan = random_scan(8, (12, 17, 19))
    names = [f"Maximum2DDiameter{plane}" for plane in ("Row", "Column", "Slice")]
    names += ["Maximum3DDiameter", "MajorAxisLength", "MinorAxisLength", "LeastAxisLength", "VoxelVolume"]
    assert_equals_pyradiomics(
        scan, Mask((scan.hu > -560).astype(np.uint8)), {"featureClass": {"shape": names}}
    )


@pytest.mark.parametrize(
    "setting",
    [{}, {"force2D": True}, {"resegmentRange": [-800, 0]}, {"resampledPixelSpacing": [1.5] * 3}],
    ids=str,
)
@pytest.mark.parametrize("names", [("lungs", "left", "upper", "nodule"), ("left", "upper")])
def test_several_regions_equal_each_by_itself(setting, names, monkeypatch):
    monkeypatch.setattr(engine, "SHARING_VOXELS", 100)
    scan, labels = random_scan(3, (12, 22, 30)), two_blobs((12, 22, 30), 1.1).labels
    upper, nodule = (
        labels * (np.arange(12) > 6)[:, None, None],
        np.pad(np.ones((3, 4, 4)), [(0, 9), (0, 18), (0, 26)]),
    )
    parts = {"lungs": labels, "left": labels == 2, "upper": upper, "nodule": nodule}
    masks = {name: Mask(parts[name].astype(np.uint8), "region") for name in names}
    params = {"imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0]}}, "setting": setting}
    found = radiomics_by_region(scan, masks, params)
    assert list(found) == list(names)
    for name, mask in masks.items():
        assert found[name] == pytest.approx(radiomics_features(scan, mask, params), rel=1e-5, abs=1e-7)


def test_several_regions_are_filtered_once(monkeypatch):
    monkeypatch.setattr(engine, "SHARING_VOXELS", 100)
    filtered, real = [], measure.image_values
    monkeypatch.setattr(
        measure, "image_values", lambda *given: filtered.append(given[1].name) or real(*given)
    )
    scan, labels = random_scan(3, (12, 22, 30)), two_blobs((12, 22, 30)).labels
    radiomics_by_region(scan, {str(side): Mask((labels == side).view(np.uint8)) for side in (1, 2)})
    assert len(filtered) == len(set(filtered)) == 14
    with pytest.raises(MaskError, match="Region middle: The mask is empty"):
        radiomics_by_region(scan, {"middle": Mask(0 * labels)})


def test_threads_change_nothing():
    scan = random_scan(9, (40, 60, 80))
    mask = two_blobs(scan.hu.shape, 1.0)
    assert radiomics_features(scan, mask, threads=3) == radiomics_features(scan, mask, threads=1)


def test_fill_outside_hides_the_chest_wall_from_the_filters():
    scan, other, mask = random_scan(1, (12, 22, 30)), random_scan(2, (12, 22, 30)), two_blobs((12, 22, 30))
    other.hu[mask.labels > 0] = scan.hu[mask.labels > 0]
    filled = RadiomicsSettings.load(fill_outside=-1024)
    by_hand = Scan(np.where(mask.labels, scan.hu, np.float32(-1024)), scan.affine_lps)
    assert radiomics_features(scan, mask, filled) == radiomics_features(other, mask, filled)
    assert radiomics_features(scan, mask, filled) == radiomics_features(by_hand, mask)
    assert radiomics_features(scan, mask) != radiomics_features(other, mask)


@pytest.mark.parametrize(
    ("voxels", "message"),
    [([], "empty"), ([(2, 2, 2)], "1 voxels"), ([(1, 1, 1), (3, 3, 3), (5, 1, 4)], "No two voxels")],
)
def test_regions_without_texture_are_refused(voxels, message):
    labels = np.zeros((7, 7, 7), np.uint8)
    for voxel in voxels:
        labels[voxel] = 1
    with pytest.raises(MaskError, match=message):
        radiomics_features(random_scan(0, labels.shape), Mask(labels))


def test_a_mask_on_another_grid_is_refused():
    with pytest.raises(MaskError, match="read_mask"):
        radiomics_features(random_scan(0, (7, 7, 7)), two_blobs((7, 9, 9)))


@pytest.mark.parametrize("setting", [{"binWidth": 1e-9}, {"binCount": 10**9}])
def test_too_many_levels_are_refused(setting):
    with pytest.raises(ScanError, match="grey levels, and the limit is"):
        radiomics_features(random_scan(0, (9, 9, 9)), two_blobs((9, 9, 9)), {"setting": setting})
