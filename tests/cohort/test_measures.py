from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from lungfeat import LungfeatError, Mask, chest_phantom, forget, radiomics_features, write_mask, write_scan
from lungfeat.api.extract import extract_with_recipe
from lungfeat.features.icc import icc
from tests.cohort.scans import QUICK, SHAPE, density, stamps

FIRST_ORDER = {"features": "radiomics", "params": {"featureClass": {"firstorder": ["Mean", "Variance"]}}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def manifest(chests, **columns):
    for name, (scan, mask) in chests.items():
        write_scan(f"{name}.nii", scan)
        write_mask(f"{name}-mask.nii", mask, scan)
    paths = {"Image": [f"{name}.nii" for name in chests], "Mask": [f"{name}-mask.nii" for name in chests]}
    return pd.DataFrame({"ID": list(chests), **paths, **columns})


def test_wrong_air_is_flagged_once_and_corrected():
    scan, mask = chest_phantom(SHAPE, 0.3)
    rows = manifest({"true": (scan, mask), "off": (replace(scan, hu=scan.hu + 60), mask)})
    density(rows)
    run = density(rows, laa=-960)
    assert run.cases["flags"].str.count("air_calibration").tolist() == [0, 1] and run.cases["usable"].all()
    assert run.cases["air_hu"].tolist() == pytest.approx([-1000, -940], abs=1)
    assert "reads -940 HU" in run.findings("off")[-1]["message"]
    true, off = run.block("density").to_dict("records")
    assert off["lungs_laa960_pct"] < 1 < 20 < true["lungs_laa960_pct"]
    assert off["lungs_laa960_corrected_pct"] == pytest.approx(true["lungs_laa960_pct"], abs=0.5)
    assert "lungs_laa960_pct" in density(rows).block("density")


def test_a_manifests_lung_capacity_adjusts_perc15():
    rows = manifest({"a": chest_phantom(SHAPE)})
    assert "lungs_perc15_adjusted_hu" not in density(rows).block("density")
    for given in (rows.assign(TLC_L=6), rows):
        found = density(given).block("density").loc["a"]
        expected = (found["lungs_perc15_hu"] + 1000) * found["lungs_volume_ml"] / 6000 - 1000
        assert found["lungs_perc15_adjusted_hu"] == pytest.approx(expected)
    with pytest.raises(LungfeatError, match="litres"):
        density(rows.assign(TLC_L=98))


def test_kernels_are_said_then_matched_and_a_model_remembers(caplog):
    scan, mask = chest_phantom((8, 300, 300), 0.1)
    sharp = replace(scan, hu=(2 * scan.hu - ndimage.gaussian_filter(scan.hu, (0, 0.6, 0.6))).round())
    rows = manifest({"soft": (scan, mask), "sharp": (sharp, mask)}, Kernel=["B30f", "B60f"])
    plain = density(rows, "plain")
    assert "--match-kernel" in caplog.text and plain.cases["noise_hu"].is_monotonic_increasing
    caplog.clear()
    density(rows)
    density(rows, match_kernel=True)
    caplog.clear()
    run = density(rows)
    assert "--match-kernel" not in caplog.text and run.cases["sharpness"].equals(plain.cases["sharpness"])
    gaps = [np.ptp(each.block("density")["lungs_perc15_hu"].to_numpy()) for each in (plain, run)]
    assert gaps[1] < gaps[0] / 3
    run.save_recipe("model")
    with pytest.raises(LungfeatError, match="--match-kernel"):
        plain.require_recipe("model")
    new = extract_with_recipe("model", rows[1:], "new")
    assert new.block("density").loc["sharp"].equals(run.block("density").loc["sharp"])


def test_each_part_gets_what_its_own_mask_would():
    scan, mask = chest_phantom(SHAPE, 0.3)
    rows = manifest({"both": (scan, mask), "one": (scan, Mask(mask.labels * (mask.labels == 1), "sides"))})
    whole = density(rows, **FIRST_ORDER).block("radiomics")
    found = density(rows, regions="sides,zones", features="radiomics,density").blocks()
    radiomics = found["radiomics"]
    pd.testing.assert_frame_equal(radiomics[whole.columns], whole)
    assert (
        radiomics.shape == (2, 6 * whole.shape[1]) and radiomics.filter(like="left_").loc["one"].isna().all()
    )
    left = radiomics_features(scan, Mask(mask.labels == 2, "region"), FIRST_ORDER["params"])
    assert {name: radiomics.loc["both", f"left_{name}"] for name in left} == pytest.approx(left)
    assert radiomics["upper_third_original_firstorder_Mean"].tolist() == pytest.approx(
        found["density"]["upper_third_mean_hu"].tolist()
    )
    assert "five lobes" in density(rows, regions="lobes", features="radiomics").failures["both"]


@pytest.mark.parametrize("for_each_side", [True, False])
def test_a_users_own_zones_are_kept(for_each_side):
    scan, mask = chest_phantom(SHAPE, 0.3)
    heights = np.digitize(np.arange(SHAPE[0]), [9, 16])[:, None, None] + 1
    zones = np.uint8((mask.labels > 0) * heights + 3 * (mask.labels == 2) * for_each_side)
    run = density(manifest({"a": (scan, Mask(zones, "region"))}), regions="sides,zones", **FIRST_ORDER)
    means = run.block("radiomics").filter(like="Mean").loc["a"].rename(lambda name: name.split("_")[0])
    expected = {f"zone{n}": scan.hu[zones == n].mean() for n in range(1, zones.max() + 1)}
    expected |= {"original": scan.hu[zones > 0].mean()}
    expected |= {side: scan.hu[mask.labels == n].mean() for n, side in ((1, "right"), (2, "left"))}
    assert means.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"regions": "thirds", "features": "radiomics"}, "one or more of"),
        ({"regions": "sides"}, "Add radiomics"),
        ({"regions": "lobes", "features": "radiomics"}, "LTRCLobes"),
        ({"laa": -960, "features": "radiomics"}, "Add density"),
        ({"stability": True}, "at least 3"),
    ],
)
def test_what_cannot_be_done_is_refused_first(options, words, tmp_path):
    with pytest.raises(LungfeatError, match=words):
        density(manifest({"a": chest_phantom(SHAPE)}).drop(columns="Mask"), **options)
    assert not (tmp_path / "run" / "run.json").exists()


def test_stability_is_kept_up_to_date_and_uses_real_repeats(monkeypatch):
    monkeypatch.setattr("lungfeat.cohort.stability.SAMPLE_SCANS", 4)
    chests = {f"s{n}": chest_phantom(SHAPE, 0.12 * (n // 2), seed=n) for n in range(10)}
    dates = ["2020-01-01", "2020-01-08"] * 4 + ["2020-01-01", "2021-01-01"]
    rows = manifest(chests, Patient=[f"P{n // 2}" for n in range(10)], Date=dates)
    assert density(rows).stability() is None
    run = density(rows, stability=True)
    table = run.stability().set_index("feature")
    assert table.index.tolist() == list(run.block("density")) and table["icc"].max() <= 1
    laa, volume = table.loc["lungs_laa950_pct"], table.loc["lungs_volume_ml"]
    assert (laa["perturbed_scans"], laa["repeat_pairs"]) == (4, 4) and laa["icc_low"] < laa["icc"] > 0.85
    expected = icc(run.block("density")["lungs_volume_ml"].to_numpy()[:8].reshape(4, 2, 1))[0, 0]
    assert volume["repeat_icc"] == pytest.approx(expected, abs=1e-4)
    assert volume["icc"] == min(volume["repeat_icc"], volume["perturbation_icc"])
    before = stamps(run.path)
    assert density(rows).stability().equals(run.stability()) and stamps(run.path) == before
    assert "lungs_laa900_pct" in density(rows, laa=900).stability().dropna()["feature"].tolist()
    forget(run, "P0")
    assert run.stability()["repeat_pairs"][0] == 3
    assert density(rows[2:], stability=False).stability() is None


def test_each_region_and_block_has_its_own_stability(monkeypatch):
    monkeypatch.setattr("lungfeat.features.perturbation.MASK_CHANGES", (0, 1))
    rows = manifest({f"s{n}": chest_phantom(SHAPE, 0.2 * n, seed=n) for n in range(3)})
    options = QUICK | FIRST_ORDER | {"features": "radiomics,cnn", "roi": [1, 2]}
    table = density(rows, stability=True, **options).stability()
    assert table.groupby(["block", "region"]).size().to_dict() == {
        (block, region): count for block, count in (("cnn", 13_824), ("radiomics", 2)) for region in "12"
    }
    assert (table["perturbed_scans"] == 3).all() and table.groupby("block")["icc"].count().all()
