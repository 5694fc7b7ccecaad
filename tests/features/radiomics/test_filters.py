import numpy as np
import pytest
import pywt
import SimpleITK

from lungfeat.features.radiomics import laplacian, recursive
from lungfeat.features.radiomics.names import BANDS
from lungfeat.features.radiomics.region import FramedRegion
from lungfeat.features.radiomics.resample import itk_image
from lungfeat.features.radiomics.wavelet import wavelet_band
from tests.features.radiomics.oracle import random_scan, two_blobs

SHAPE = (41, 70, 131)


def laplacians(sigma, reach):
    scan, inside = random_scan(0, SHAPE), two_blobs(SHAPE, reach).labels > 0
    itk = SimpleITK.LaplacianRecursiveGaussian(itk_image(scan.hu, scan.affine_lps), sigma, True)
    ours = recursive.laplacian_of_gaussian(scan.hu, FramedRegion.of(inside), scan.spacing_zyx_mm, sigma)
    return ours, SimpleITK.GetArrayFromImage(itk)[inside]


@pytest.mark.parametrize("reach", [0.3, 1.3], ids=["cropped", "at the border"])
@pytest.mark.parametrize("sigma", [0.6, 1.0, 2.0, 5.0])
def test_a_small_regions_laplacian_has_itks_very_bits(sigma, reach):
    ours, theirs = laplacians(sigma, reach)
    assert np.mean(ours == theirs) > 0.99
    assert np.abs(ours - theirs).max() < 2e-5


@pytest.mark.parametrize("reach", [0.3, 1.3], ids=["cropped", "at the border"])
@pytest.mark.parametrize("sigma", [0.6, 1.0, 5.0])
def test_a_large_regions_laplacian_differs_by_rounding_alone(sigma, reach, monkeypatch):
    monkeypatch.setattr(laplacian, "LARGE_REGION_VOXELS", 0)
    np.testing.assert_allclose(*laplacians(sigma, reach), atol=4e-5, rtol=0)


@pytest.mark.parametrize("band", BANDS)
def test_wavelet_bands_equal_pywavelets(band):
    image, inside = random_scan(1, (9, 12, 15)).hu, two_blobs((9, 12, 15), 1.3).labels > 0
    bands = pywt.swtn(
        np.pad(image.astype(float), ((0, 1), (0, 0), (0, 1)), "wrap"), "coif1", 1, axes=(2, 1, 0)
    )[0]
    expected = bands[band.replace("L", "a").replace("H", "d")][:9, :, :15][inside]
    np.testing.assert_allclose(
        wavelet_band(image, FramedRegion.of(inside), "coif1", band), expected, atol=1e-10, rtol=0
    )
