import pytest

from lungfeat.features.radiomics.names import FEATURES
from lungfeat.report.model.meanings import meaning


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("original_shape_Sphericity", "Roundness of the region"),
        (
            "wavelet-LLH_glcm_DifferenceAverage",
            "Contrast between neighbouring voxels in fine head-foot detail",
        ),
        ("rad_log-sigma-3-0-mm-3D_firstorder_Median", "Typical value in structures at a scale of 3 mm"),
        (
            "original_glszm_LargeAreaLowGrayLevelEmphasis",
            "Share of large, dark patches of like voxels in the scan",
        ),
        ("cnn_511_012", "The encoder's pattern 511, in the front, centre, upper part"),
        ("right_laa950_pct", "Share below -950 HU, %: right"),
        (
            "upper_third_perc15_corrected_hu",
            "Density at percentile 15 (low in emphysema), HU, after air calibration: upper third",
        ),
        ("left_lower_original_shape_Sphericity", "Roundness of the region: left lower"),
        ("FEV1", ""),
    ],
)
def test_names_in_plain_words(feature, words):
    assert meaning(feature) == words


def test_no_radiomics_feature_is_left_in_jargon():
    for family, names in FEATURES.items():
        for name in names:
            words = meaning(f"original_{family}_{name}")
            assert words[1:].islower(), (name, words)
