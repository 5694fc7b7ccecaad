"""force2D, distances and weightingNorm, against the live PyRadiomics."""

import numpy as np
import pytest

from lungfeat import Mask, radiomics_features
from lungfeat.errors import MaskError, ScanError
from tests.features.radiomics.oracle import assert_equals_pyradiomics, random_scan, two_blobs

SHAPE = (9, 15, 20)


@pytest.mark.parametrize("axis", range(3))
def test_force2d_with_filters(axis):
    images = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [1.0]}}
    params = {"setting": {"force2D": True, "force2Ddimension": axis}, "imageType": images}
    assert_equals_pyradiomics(random_scan(axis, SHAPE), two_blobs(SHAPE, 1.2), params)


@pytest.mark.parametrize(
    "setting",
    [
        {"distances": [2]},
        {"distances": [3, 1]},
        {"distances": [1, 12]},
        {"distances": [1, 2], "force2D": True},
        {"force2Ddimension": 1},
        *({"weightingNorm": norm} for norm in ("manhattan", "euclidean", "infinity", "no_weighting")),
        {"weightingNorm": "euclidean", "distances": [1, 2], "force2D": True, "force2Ddimension": 2},
        {"weightingNorm": "manhattan", "force2D": True, "resampledPixelSpacing": [1, 1, 0], "binCount": 12},
    ],
    ids=str,
)
def test_settings_equal_pyradiomics(setting):
    assert_equals_pyradiomics(random_scan(3, SHAPE), two_blobs(SHAPE), {"setting": setting})


@pytest.mark.parametrize(
    "setting", [{"force2D": True}, {"weightingNorm": "euclidean"}, {"distances": [2]}], ids=str
)
@pytest.mark.parametrize("kind", ["one slice", "scattered"])
def test_regions_with_directions_that_hold_no_pair(setting, kind):
    labels = np.random.default_rng(0).random(SHAPE) < (0.02 if kind == "scattered" else 0)
    labels[4, 3:9, 4:11] = True
    families = dict.fromkeys(["glcm", "gldm", "glrlm", "glszm", "ngtdm"])
    params = {"setting": setting, "featureClass": families}
    assert_equals_pyradiomics(random_scan(4, SHAPE), Mask(labels.astype(np.uint8)), params)


def test_a_region_without_neighbours_at_the_distance_names_the_setting():
    labels = np.zeros(SHAPE, np.uint8)
    labels[2:4, 2:4, 2:4] = 1
    with pytest.raises(MaskError, match="change force2D or distances"):
        radiomics_features(random_scan(0, SHAPE), Mask(labels), {"setting": {"distances": [5]}})


def test_too_large_a_glcm_is_refused():
    with pytest.raises(ScanError, match="too many for the GLCM"):
        radiomics_features(
            random_scan(0, SHAPE, spread=1000),
            two_blobs(SHAPE),
            {"setting": {"distances": [20], "binWidth": 1}},
        )
