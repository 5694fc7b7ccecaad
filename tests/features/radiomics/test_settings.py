import numpy as np
import pytest
import SimpleITK

from lungfeat import LungfeatError, Scan, radiomics_features
from lungfeat.errors import ScanError
from lungfeat.features.radiomics import RadiomicsSettings, engine
from lungfeat.features.radiomics.resample import itk_image
from tests.features.radiomics.oracle import assert_equals_pyradiomics, random_scan, two_blobs

SHAPE = (13, 30, 41)
CT_EXAMPLE = """
imageType:
  Original: {}
  LoG:
    sigma: [1.0, 2.0, 3.0, 4.0, 5.0]
  Wavelet: {}
featureClass:
  shape:
  firstorder:
  glcm: [Autocorrelation, JointAverage, Contrast, Imc1, Idmn, SumSquares]
  glrlm:
  glszm:
  gldm:
setting:
  interpolator: sitkBSpline
  resampledPixelSpacing: [1, 1, 1]
  padDistance: 10
  binWidth: 25
  voxelArrayShift: 1000
  label: 1
"""


def test_a_file_like_the_ct_example_gives_pyradiomics_values_for_both_lungs(tmp_path, caplog):
    (file := tmp_path / "ct.yaml").write_text(CT_EXAMPLE)
    scan, mask = random_scan(0, SHAPE), two_blobs(SHAPE)
    assert_equals_pyradiomics(scan, mask, file)
    volume = radiomics_features(scan, mask, file)["original_shape_VoxelVolume"]
    assert volume == pytest.approx(np.count_nonzero(mask.labels) * scan.spacing_zyx_mm.prod(), rel=0.05)
    assert "`label` is ignored" in caplog.text


@pytest.mark.parametrize(
    "setting",
    [
        {"binCount": 32},
        {"binCount": 1},
        {"binWidth": 7.3},
        {"binWidth": 12.5, "voxelArrayShift": 1000},
        {"resampledPixelSpacing": [1.5, 1.5, 0], "interpolator": "sitkLinear"},
        {"resampledPixelSpacing": [0, 0, 0.5]},
        {"resampledPixelSpacing": [0.7, 0.8, 2.5], "padDistance": 2},
        {"resampledPixelSpacing": [2, 2, 2], "interpolator": 1},
        {"resampledPixelSpacing": [1.1, 1.3, 1.7], "padDistance": 30},
        {"normalize": True, "normalizeScale": 100, "binWidth": 10},
        {"normalize": True, "normalizeScale": 50, "removeOutliers": 2.2, "resampledPixelSpacing": [1, 1, 1]},
        {"resegmentRange": [-800, -500]},
        {"resegmentRange": [-750]},
        {"resegmentRange": [-2, 1.5], "resegmentMode": "sigma"},
        {"resegmentRange": [-400, -1200], "resegmentShape": True},
        {"preCrop": True, "padDistance": 3},
    ],
    ids=str,
)
def test_settings_equal_pyradiomics(setting):
    types = {"Original": {}, "LoG": {"sigma": [1.5]}}
    assert_equals_pyradiomics(
        random_scan(1, SHAPE), two_blobs(SHAPE), {"setting": setting, "imageType": types}
    )


def test_relative_resegmentation_equals_pyradiomics():
    scan = Scan.from_array(random_scan(2, SHAPE).hu + 1200, (2, 1, 1))
    setting = {"resegmentRange": [0.4, 0.9], "resegmentMode": "relative"}
    assert_equals_pyradiomics(scan, two_blobs(SHAPE), {"setting": setting})


def test_resampling_keeps_the_fractions_of_a_scan_that_has_them():
    scan = Scan.from_array(random_scan(3, SHAPE).hu * 0.37, (2.5, 0.8, 0.7))
    assert_equals_pyradiomics(scan, two_blobs(SHAPE), {"setting": {"resampledPixelSpacing": [1, 1, 1]}})


@pytest.mark.parametrize(
    "types",
    [
        {"Square": {}, "SquareRoot": {}, "Logarithm": {}, "Exponential": {"binWidth": 0.001}},
        {"Gradient": {}},
        {"Gradient": {"gradientUseSpacing": False}},
        {"Wavelet": {"wavelet": "haar"}},
        {"Wavelet": {"wavelet": "bior2.4", "binCount": 16}},
        {"LoG": {"sigma": [1, 0.5]}, "Original": {"binWidth": 10}},
    ],
    ids=str,
)
def test_image_types_equal_pyradiomics(types):
    assert_equals_pyradiomics(random_scan(4, SHAPE), two_blobs(SHAPE, 1.2), {"imageType": types})


def test_deprecated_features_come_when_named():
    names = {
        "shape": ["Compactness1", "Compactness2", "SphericalDisproportion"],
        "firstorder": ["StandardDeviation"],
    }
    assert_equals_pyradiomics(random_scan(5, SHAPE), two_blobs(SHAPE), {"featureClass": names})


def test_spelling_out_defaults_gives_the_same_settings():
    verbose = {
        "setting": {
            "binWidth": 25.0,
            "force2D": False,
            "distances": [1],
            "weightingNorm": None,
            "correctMask": True,
        }
    }
    assert RadiomicsSettings.load(verbose) == RadiomicsSettings.load({})


@pytest.mark.parametrize(
    "params",
    [
        {"setting": {"gldm_a": 1}},
        {"imageType": {"Original": {"force2D": True}}},
        {"setting": {"binwidth": 5}},
        {"imageType": {"LBP3D": {}}},
        {"imageType": {"Wavelet": {"level": 2}}},
        {"imageType": {"Original": {"normalize": True}}},
        {"featureClass": {"shape2D": None}},
        {"featureClass": {"glcm": ["Dissimilarity"]}},
    ],
    ids=str,
)
def test_what_we_do_not_cover_names_the_other_engine(params):
    with pytest.raises(LungfeatError, match="--radiomics-engine pyradiomics"):
        RadiomicsSettings.load(params)


def test_the_other_engine_takes_what_ours_does_not():
    scan, mask, params = random_scan(6, SHAPE), two_blobs(SHAPE), {"featureClass": {"gldm": None}}
    lenient = RadiomicsSettings.load(params | {"setting": {"gldm_a": 1}}, "pyradiomics")
    name = "original_gldm_LargeDependenceEmphasis"
    assert radiomics_features(scan, mask, lenient)[name] > radiomics_features(scan, mask, params)[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setting: {binWidth: -3}", "binWidth is -3, but must be a number above 0"),
        ("setting: {binWidth: '25 HU'}", "must be a number"),
        ("setting: {resampledPixelSpacing: 1}", "three sizes"),
        ("setting: {wavelet: wiggle}", "discrete wavelet"),
        ("setting: {distances: [0, 1]}", "whole numbers of voxels from 1 to 20"),
        ("setting: {distances: [1.5]}", "whole numbers of voxels from 1 to 20"),
        ("setting: {force2Ddimension: 3}", "0, 1 or 2"),
        ("setting: {weightingNorm: [euclid]}", "one of manhattan"),
        ("imageType: {LoG: {}}", "LoG has no sigma"),
        ("binWidth: 25", "binWidth is not a section"),
        ("featureClass: {glcm: Contrast}", "a list of their names"),
        ("just words", "key: value"),
        ("setting: [", "cannot be read as YAML"),
    ],
)
def test_bad_files_name_their_fault(tmp_path, text, message):
    (file := tmp_path / "params.yaml").write_text(text)
    with pytest.raises(LungfeatError, match=message):
        RadiomicsSettings.load(file)


def test_resampling_to_too_many_voxels_is_refused():
    with pytest.raises(ScanError, match="coarser spacing"):
        radiomics_features(
            random_scan(0, SHAPE), two_blobs(SHAPE), {"setting": {"resampledPixelSpacing": [0.001] * 3}}
        )


@pytest.mark.parametrize(
    ("setting", "shift", "differs"),
    [
        ({}, 0, True),
        ({}, 0.25, False),
        ({"normalize": True}, 0, False),
        ({"resampledPixelSpacing": None}, 0, False),
    ],
)
def test_a_float_file_gets_a_notice_just_when_pyradiomics_would_differ(
    setting, shift, differs, tmp_path, caplog
):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    scan, mask, files = random_scan(0, SHAPE), two_blobs(SHAPE), [str(tmp_path / f"{n}.nrrd") for n in "ab"]
    for file, voxels in zip(files, (scan.hu + shift, np.minimum(mask.labels, 1)), strict=True):
        SimpleITK.WriteImage(itk_image(voxels, scan.affine_lps), file)
    setting = {key: value for key, value in ({"resampledPixelSpacing": [1.1] * 3} | setting).items() if value}
    params = {"setting": setting, "featureClass": {"firstorder": ["Minimum"]}}
    engine._warn_of_floats.cache_clear()
    ((name, ours),) = radiomics_features(*files, params).items()
    assert (
        ours != pytest.approx(float(RadiomicsFeatureExtractor(params).execute(*files)[name]), rel=1e-6)
    ) == differs
    assert ("floating-point file" in caplog.text) == differs
