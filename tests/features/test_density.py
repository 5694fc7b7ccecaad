import numpy as np
import pytest
from scipy import stats

from lungfeat import LungfeatError, Mask, Scan, density_features
from lungfeat.features.density_names import density_meaning

HU = [-1000, -951, -950, -911, -910, -601, -600, -250, -249, 22]


def features(labels, scheme="sides"):
    scan = Scan.from_array(np.array([[[*HU, 500]]]), (10, 20, 5))  # 1 mL a voxel
    return density_features(scan, Mask(np.array([[[*labels, 0]]], np.uint8), scheme))


def test_values_and_their_thresholds():
    found = features([1] * 4 + [2] * 6)
    expected = {"volume_ml": 10, "mass_g": 3.6, "mean_hu": -640, "laa950_pct": 20, "laa910_pct": 40}
    expected |= {"perc15_hu": -950.65, "haa_pct": 20}
    assert {name: found[f"lungs_{name}"] for name in expected} == pytest.approx(expected)
    assert (found["right_laa950_pct"], found["left_laa950_pct"]) == (50, 0)
    assert found["right_mass_g"] + found["left_mass_g"] == pytest.approx(3.6)


def test_lobes_add_up_to_the_correct_sides():
    found = features([1, 2, 2, 3, 4, 4, 5, 5, 5, 5], "lobes")
    assert [
        found[f"{part}_volume_ml"] for part in ("left", "right", "left_upper", "right_lower")
    ] == pytest.approx([3, 7, 1, 4])


def test_a_missing_lung_has_no_volume_and_no_density():
    found = features([1] * 10)
    assert found["left_volume_ml"] == 0
    assert np.isnan(found["left_mean_hu"])


def test_a_region_is_not_called_lungs():
    assert {name.split("_")[0] for name in features([1] * 10, "region")} == {"region"}


def cylinder(slices=9, radius_mm=40):
    """A lung of -850 HU in soft tissue, on voxels of 5 × 1 × 1 mm, and each pixel's distance from its axis."""
    distance = np.hypot(*(np.indices((101, 101)) - 50))
    labels = np.repeat([distance <= radius_mm], slices, axis=0).astype(np.uint8)
    return np.where(labels, -850.0, 40.0), labels, distance


def measured(hu, labels, **options):
    return density_features(Scan.from_array(hu, (5, 1, 1)), Mask(labels, "sides"), **options)


@pytest.mark.parametrize("step", [1, 0.37])
def test_the_histogram_gives_what_numpy_and_scipy_give(step):
    hu, labels, _ = cylinder()
    hu[:] = np.float32(-1020 + step * np.random.default_rng(0).gamma(2, 90, hu.shape).round())
    found, values = measured(hu, labels, laa=[-960, "900"]), hu[labels > 0]
    expected = {
        "mean_hu": values.mean(),
        "perc15_hu": np.percentile(values, 15),
        "sd_hu": values.std(),
        "skewness": stats.skew(values),
        "kurtosis": stats.kurtosis(values),
        **{f"laa{limit}_pct": 100 * np.mean(values < -limit) for limit in (960, 950, 900, 856)},
    }
    assert {name: found[f"lungs_{name}"] for name in expected} == pytest.approx(expected, rel=1e-12)


def test_thirds_have_equal_volumes_and_count_from_the_top():
    hu, labels, _ = cylinder(5)
    labels[1:, :, 50:], labels[0, :, 50] = 0, 0  # a whole slice under four halves
    hu[0, :50], hu[3:] = -980, -990
    found = measured(hu, labels)
    assert len({found[f"{third}_third_volume_ml"] for third in ("upper", "middle", "lower")}) == 1
    assert (found["upper_third_mean_hu"], found["middle_third_mean_hu"]) == (-990, -850)
    assert found["lungs_laa950_upper_lower_ratio"] == pytest.approx(2, rel=0.02)


def test_the_rind_is_the_outer_centimetre_whatever_holes_the_mask_has():
    hu, labels, distance = cylinder()
    hu[:, distance < 29], labels[:, distance < 2] = -960, 0
    found = measured(hu, labels)
    assert found["core_volume_ml"] == pytest.approx(np.pi * (30**2 - 2**2) * 45 / 1000, rel=0.02)
    assert found["core_volume_ml"] + found["rind_volume_ml"] == pytest.approx(found["lungs_volume_ml"])
    assert found["rind_laa950_pct"] == 0 and found["core_laa950_pct"] > 90


def test_vessels_are_counted_but_neither_a_mass_nor_the_pleura():
    hu, labels, distance = cylinder()
    hu[:, distance < 10] = hu[:, distance > 39] = hu[:, 25:28, 40:43] = hu[4, 70:72, 30:60] = 30
    assert measured(hu, labels)["lungs_vessel_volume_ml"] == pytest.approx((9 * 9 + 60) * 0.005)


def test_the_cluster_slope_is_the_exponent_of_the_sizes():
    hu, labels = np.full((1, 520, 20), -850.0), np.ones((1, 520, 20), np.uint8)
    for row, size in enumerate([16, *[8] * 3, *[4] * 12, *[2] * 48, *[1] * 192]):  # 256 / size² are as large
        hu[0, 2 * row, :size] = -990
    assert measured(hu, labels)["lungs_laa950_cluster_slope"] == pytest.approx(2)


def test_perc15_at_total_lung_capacity_is_the_same_for_any_breath():
    found = []
    for slices in (6, 9):
        hu, labels, _ = cylinder(slices, 49)
        hu[labels > 0] = -1000 + 900 / slices
        found.append(measured(hu, labels, tlc_l=np.pi * 49**2 * 75e-6)["lungs_perc15_adjusted_hu"])
    assert found == pytest.approx([-940, -940], abs=0.3)


@pytest.mark.parametrize(("options", "words"), [({"laa": [-95]}, "whole HU"), ({"tlc_l": 6200}, "litres")])
def test_a_setting_in_another_unit_is_refused(options, words):
    with pytest.raises(LungfeatError, match=words):
        measured(*cylinder()[:2], **options)


def test_every_measure_has_a_meaning():
    assert all(map(density_meaning, measured(*cylinder()[:2], tlc_l=6)))
