"""The shipped weights, from a scan to its mask."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from lungfeat.errors import ScanError
from lungfeat.io.scans import read_scan
from lungfeat.io.weights import SHIPPED
from lungfeat.phantom import chest_phantom
from lungfeat.scan import LEFT, RIGHT, Scan
from lungfeat.segmenter import inference
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.quality import assess
from lungfeat.segmenter.scores import dice
from segmentation import simulate
from segmentation.evaluate import contoured_case, overlap
from tests.realdata import ct_folder
from tests.segmenter.helpers import CPU


def labels_of(scan):
    return load_segmenter().segment(scan, CPU).mask.labels


@pytest.mark.parametrize(
    ("shape", "emphysema"),
    [((24, 48, 48), 0), ((24, 48, 48), 0.7), ((40, 97, 131), 0.3), ((16, 512, 512), 1)],
)
def test_phantoms_are_segmented_and_found_sound(shape, emphysema):
    scan, truth = chest_phantom(shape, emphysema, seed=4)
    found = load_segmenter().segment(scan, CPU)
    for side in (RIGHT, LEFT):
        assert dice(found.mask.labels == side, truth.labels == side) > 0.98
    assert assess(scan, found.mask, found.uncertainty).flags == ("thick_slices",)


def test_the_boundary_is_as_sharp_as_the_scan():
    scan, truth = chest_phantom((16, 512, 512))
    middle = truth.labels[7:11] > 0
    rim = middle & ~ndimage.binary_erosion(middle, np.ones((1, 3, 3)))
    assert np.count_nonzero((labels_of(scan)[7:11] > 0) != middle) < 0.25 * np.count_nonzero(rim)


def test_float32_gives_the_mask_of_bfloat16(monkeypatch):
    scan, _ = chest_phantom((16, 128, 128))
    masks = []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(inference, "network_dtype", lambda device, dtype=dtype: dtype)
        masks.append(labels_of(scan) > 0)
    assert dice(*masks) > 0.999


def test_a_single_slice_is_enough():
    scan, truth = chest_phantom((16, 128, 128))
    assert dice(labels_of(Scan(scan.hu[9:10], scan.affine_lps)) == RIGHT, truth.labels[9:10] == RIGHT) > 0.98


def test_a_lung_that_was_removed_is_not_made_up():
    scan, truth = chest_phantom((24, 96, 96))
    scan.hu[truth.labels == LEFT] = 20
    labels = labels_of(scan)
    assert dice(labels == RIGHT, truth.labels == RIGHT) > 0.98
    assert np.count_nonzero(labels == LEFT) < 0.05 * np.count_nonzero(truth.labels == LEFT)


@pytest.mark.parametrize("hu", [-1000, 40])
def test_a_scan_without_lungs_is_refused(hu):
    with pytest.raises(ScanError, match="no lungs"):
        labels_of(Scan.from_array(np.full((6, 64, 64), hu), (5, 5, 5)))


def test_a_real_abdomen_with_bowel_gas_has_no_lungs():
    scan = read_scan(ct_folder("train") / "tcga-de-a4ma.nii")
    with pytest.raises(ScanError, match="no lungs"):
        labels_of(Scan(scan.hu[:30], scan.affine_lps))


@pytest.fixture(scope="module")
def contoured():
    case = contoured_case(ct_folder("lung1-001"))
    return case, overlap(labels_of(case.scan), case)


def test_dice_against_a_radiotherapy_plans_contours_stays_as_measured(contoured):
    _, (whole, _, _) = contoured
    assert whole >= 0.967


def test_the_model_card_states_the_shipped_weights_scores(contoured):
    row = next(
        line for line in (SHIPPED / "README.md").read_text().splitlines() if line.startswith("| lung1-001 |")
    )
    assert contoured[1] == pytest.approx([float(cell) for cell in row.split("|")[2:5]], abs=0.002)


@pytest.mark.parametrize("simulation", simulate.SIMULATIONS)
def test_disease_and_poor_scans_cost_under_a_point_of_dice(contoured, simulation):
    clean, (clean_dice, _, _) = contoured
    case = simulation(clean, np.random.default_rng(0))
    whole, right, left = overlap(labels_of(case.scan), case)
    assert whole >= clean_dice - 0.01
    assert min(right, left) > 0.9
