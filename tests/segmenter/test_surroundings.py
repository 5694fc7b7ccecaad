"""Frames, padding, gas and other parts of the body stay out of the mask."""

import numpy as np
import pytest
import torch

from lungfeat.io.scans import read_scan
from lungfeat.phantom import chest_phantom
from lungfeat.scan import AIR_HU, Scan
from lungfeat.segmenter.body import without_padding
from lungfeat.segmenter.cleanup import clean_lungs
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice
from segmentation.surroundings import extended, framed, other_parts
from tests.realdata import ct_folder
from tests.segmenter import damage

SCAN, MASK = chest_phantom((60, 128, 128))
SPACING = SCAN.spacing_zyx_mm


@pytest.mark.parametrize("value", [-900, -500, 0, 3071])
def test_padding_of_any_value_and_shape_becomes_air(value):
    padding = np.zeros(SCAN.hu.shape, bool)
    padding[:, ~damage.ball((128, 128), (1, 1), (64, 60), 66)] = padding[:3] = padding[:, :5] = True
    cleared = without_padding(torch.from_numpy(np.where(padding, np.float32(value), SCAN.hu))).numpy()
    assert (cleared[padding] == AIR_HU).all()
    assert np.count_nonzero((cleared != SCAN.hu) & ~padding) < 20


def test_a_plain_scan_and_lungs_that_were_cut_out_are_left_alone():
    for hu in (SCAN.hu, SCAN.hu * (MASK.labels > 0)):
        assert np.array_equal(without_padding(torch.from_numpy(hu)), hu)


def test_clean_up_drops_gas_that_the_mask_joins_to_a_lung():
    hu, labels = damage.take_in_stomach_gas(SCAN.hu.copy(), MASK.labels.copy(), SPACING)
    gas = labels != MASK.labels
    z, y, x = np.argwhere(gas)[-1]
    labels[z : z + 6, y - 1 : y + 2, x - 1 : x + 2] = 2
    clean = clean_lungs(labels, hu, SPACING, fill=True)
    assert gas.sum() > 1000 and not clean[gas].any()
    assert np.array_equal(clean[MASK.labels > 0], MASK.labels[MASK.labels > 0])


def test_clean_up_drops_more_room_air_than_there_is_lung():
    room = (SCAN.hu < -900) & ~damage.ball((128, 128), (1.4, 1), (64, 64), 63)
    assert room.sum() > np.count_nonzero(MASK.labels)
    assert np.array_equal(
        clean_lungs(np.where(room, np.uint8(1), MASK.labels), SCAN.hu, SPACING, True), MASK.labels
    )


def test_clean_up_keeps_a_walled_bulla_and_lungs_that_are_nearly_all_air():
    scan, mask = chest_phantom((60, 128, 128), emphysema=1)
    assert dice(clean_lungs(mask.labels, scan.hu, SPACING, True) > 0, mask.labels > 0) > 0.999
    hu, middle = SCAN.hu.copy(), np.argwhere(MASK.labels == 1).mean(axis=0)
    hu[damage.ball(hu.shape, SPACING, middle, 30)] = 0
    hu[damage.ball(hu.shape, SPACING, middle, 23)] = -1000
    assert np.array_equal(clean_lungs(MASK.labels, hu, SPACING, False), MASK.labels)


@pytest.mark.parametrize("change", ["frame", "other parts"])
def test_a_real_scans_mask_is_the_same_whatever_surrounds_it(change):
    scan = read_scan(ct_folder("diseased") / "covidctmd-p002.nii")
    ct_folder("contoured")
    changed, added = (
        framed(scan) if change == "frame" else extended(scan, *other_parts(ct_folder("slices").parent))
    )
    plain, found = (load_segmenter().segment(each).mask.labels > 0 for each in (scan, changed))
    assert np.count_nonzero(found & added) * scan.spacing_zyx_mm.prod() < 5000
    assert dice(found[~added], plain.ravel()) > 0.99


def test_lungs_that_blank_slices_cut_are_masked_up_to_the_cut():
    hu = np.pad(SCAN.hu[31:40], ((4, 4), (0, 0), (0, 0)), constant_values=AIR_HU)
    labels = load_segmenter().segment(Scan.from_array(hu, SPACING)).mask.labels
    assert dice(labels[4] > 0, MASK.labels[31] > 0) > 0.98
    assert not labels[:4].any() and not labels[-4:].any()


def test_sides_follow_the_header_where_the_anatomy_does_not():
    scan = read_scan(ct_folder("train") / "lidc-0003.nii")
    found = load_segmenter().segment(
        Scan.from_array(scan.hu[::3, ::-2, ::-2], scan.spacing_zyx_mm * (3, 2, 2))
    )
    right, left = (np.nonzero(found.mask.labels == side)[2].mean() for side in (1, 2))
    assert found.sides_swapped and right < left
