from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lungfeat import Scan, chest_phantom, density_features, read_scan
from lungfeat.errors import ScanError
from lungfeat.features.kernel import Response, match_kernel, noise_hu
from lungfeat.features.survey import Survey
from tests.realdata import ct_folder

SCAN, MASK = chest_phantom((6, 400, 400), emphysema=0.15)


def blurred(scan, sigma_mm):
    return replace(
        scan, hu=ndimage.gaussian_filter(scan.hu, sigma_mm / scan.spacing_zyx_mm * [0, 1, 1]).round()
    )


def sharpness(scan):
    return Response.measure(Survey(scan)).sharpness


def test_noise_is_the_phantoms():
    assert noise_hu(Survey(SCAN)) == pytest.approx(14, rel=0.05)


def test_sharpness_falls_as_a_gaussian_says():
    expected = np.exp(-2 * np.pi**2 * 0.7**2 * np.mean(np.linspace(0.25, 0.45, 5) ** 2))
    assert sharpness(blurred(SCAN, 0.7)) / sharpness(SCAN) == pytest.approx(expected, rel=0.08)


def test_two_kernels_meet_at_the_reference():
    soft = replace(SCAN, hu=1.4 * SCAN.hu - 0.4 * blurred(SCAN, 1.5).hu)  # the phantom's own is under it
    sharp = replace(SCAN, hu=2 * soft.hu - blurred(soft, 0.6).hu)
    one, two = match_kernel(soft), match_kernel(sharp)
    assert [sharpness(one), sharpness(two)] == pytest.approx([1, 1], abs=0.05)
    assert (one.hu - two.hu).std() < (soft.hu - sharp.hu).std() / 8


def test_a_smooth_scan_is_not_sharpened():
    smooth = blurred(SCAN, 1.5)
    assert np.abs(match_kernel(smooth).hu - smooth.hu).mean() < 0.5


def test_disease_does_not_steer_the_filter():
    ill = SCAN.hu + (MASK.labels > 0) * np.random.default_rng(0).normal(-40, 80, SCAN.hu.shape)
    assert sharpness(replace(SCAN, hu=np.float32(ill))) == pytest.approx(sharpness(SCAN), rel=0.02)
    before, after = (density_features(scan, MASK)["lungs_mean_hu"] for scan in (SCAN, match_kernel(SCAN)))
    assert after == pytest.approx(before, abs=10)


@pytest.mark.parametrize("hu", [np.where(MASK.labels, SCAN.hu, -1024), SCAN.hu[:, :20, :20]])
def test_a_scan_without_a_chest_wall_is_refused(hu):
    with pytest.raises(ScanError, match="too little tissue"):
        match_kernel(Scan.from_array(hu, SCAN.spacing_zyx_mm))


def test_a_real_acquisition_in_two_kernels():
    scans = [read_scan(ct_folder("lungdx-a0002") / f"ct-{kernel}") for kernel in ("B40f", "B70f")]
    assert sharpness(scans[1]) > 2 * sharpness(scans[0])
    smooth = ndimage.uniform_filter(scans[0].hu, (1, 5, 5))
    lungs = ndimage.binary_fill_holes(smooth[15] > -500) & (smooth < -500)
    soft, sharp = (np.diff(match_kernel(scan).hu)[lungs[..., 1:]].std() for scan in scans)
    assert sharp == pytest.approx(soft, rel=0.05)
