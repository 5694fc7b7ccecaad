from dataclasses import replace

import numpy as np
import pytest

from lungfeat import Scan, chest_phantom, density_features, read_mask, read_scan
from lungfeat.features.calibration import Calibration
from lungfeat.features.survey import Survey
from tests.realdata import ct_folder

SCAN, MASK = chest_phantom((24, 180, 180), emphysema=0.1)
MOVES = {
    "all raised": lambda hu, by: hu + by,
    "all lowered": lambda hu, by: hu - by,
    "water stays": lambda hu, by: (hu * (1 - by / 1000)).round(),
}


def calibration(hu, scan=SCAN):
    return Calibration.measure(Survey(replace(scan, hu=hu)))


def test_the_phantom_reads_true():
    found = calibration(SCAN.hu)
    assert (found.air_hu, found.trachea_hu, found.tissue_hu) == pytest.approx((-1000, -1000, 48), abs=3)
    assert found.fault is None


def test_padding_and_a_blanket_are_not_air():
    hu = SCAN.hu + 40
    hu[:, :6], hu[:, 26:28] = -1024, -800
    assert calibration(hu).air_hu == pytest.approx(-960, abs=1)


def test_the_trachea_stands_in_where_the_picture_has_no_room_air():
    found = calibration(SCAN.hu[:, 36:140, 20:160] + 90)
    assert np.isnan(found.air_hu) and found.fault[0] == "in the trachea"
    assert found.corrected(np.array([-934, 139])) == pytest.approx([-1000, 45], abs=3)


def test_lung_in_the_corner_of_a_cropped_picture_is_not_room_air():
    for crop in (SCAN.hu[:, 60:140, 40:140], SCAN.hu[8:16, 70:150, 30:70]):
        assert np.isnan(calibration(np.maximum(crop - 30, -1024)).air_hu)


def test_without_any_air_nothing_is_flagged_or_corrected():
    scan = replace(SCAN, hu=np.where(MASK.labels, SCAN.hu, np.float32(-1024)))
    assert calibration(scan.hu).fault is None
    assert np.isnan(density_features(scan, MASK)["lungs_laa950_corrected_pct"])
    assert np.isnan(Calibration.measure(Survey(Scan.from_array(np.zeros((1, 1, 1)), (1, 1, 1)))).air_hu)


@pytest.fixture(scope="module", params=["phantom", "real"])
def chest(request):
    if request.param == "phantom":
        return SCAN, MASK
    folder = ct_folder("contoured") / "lctsc-s1-104"
    scan = read_scan(folder / "ct.nii")
    return scan, read_mask(folder / "lungs.nii.gz", scan)


@pytest.mark.parametrize(("move", "by"), [("all raised", 30), ("all lowered", 30), ("water stays", 75)])
def test_moved_air_is_flagged_and_corrected(chest, move, by):
    scan, mask = chest
    moved = replace(scan, hu=MOVES[move](scan.hu, by))
    assert calibration(scan.hu, scan).fault is None and calibration(moved.hu, scan).fault
    true, found = density_features(scan, mask), density_features(moved, mask)
    assert abs(found["lungs_perc15_hu"] - true["lungs_perc15_hu"]) > 25
    assert found["lungs_perc15_corrected_hu"] == pytest.approx(true["lungs_perc15_hu"], abs=3)
