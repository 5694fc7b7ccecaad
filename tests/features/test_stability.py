import numpy as np
import pytest
from scipy import ndimage

from lungfeat import Mask, Scan
from lungfeat.features.icc import icc
from lungfeat.features.morphology import Slices
from lungfeat.features.perturbation import perturbations

# Table 2 of Shrout and Fleiss, Psychol Bull 1979: six targets, four judges.
RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def test_the_icc_is_the_published_one():
    assert icc(RATINGS[..., None]).ravel() == pytest.approx([0.1657, -0.1329, 0.7226], abs=1e-4)


def test_missing_constant_and_perfect_features():
    values = np.stack([RATINGS, RATINGS * 0 + 0.1, RATINGS[:, :1].repeat(4, 1), RATINGS], axis=2)
    values[0, 1, 0] = values[2:, 0, 3] = np.nan
    assert icc(values)[0] == pytest.approx([icc(RATINGS[1:, :, None])[0, 0], np.nan, 1, np.nan], nan_ok=True)


def test_a_mask_follows_its_scan_and_is_grown_and_shrunk():
    labels = np.zeros((3, 90, 90), np.uint8)
    labels[:, 20:70, 30:50], labels[:, 20:70, 50:60] = 1, 2
    scan = Scan.from_array(np.where(labels, -900, 40), (5, 1, 1))
    copies = list(perturbations(scan, [Mask(labels, "sides")] * 2, seed=0))
    volumes = [np.count_nonzero(mask.labels) / 3 for _, (mask, _) in copies]
    assert volumes == pytest.approx([1500, 1660, 1500, 1344] * 2, abs=12)
    for moved, (_, follower) in copies:
        assert np.mean((moved.hu < -430) != (follower.labels > 0)) < 0.002
        assert moved.hu[:, 35:55, 38:52].std() == pytest.approx(15, rel=0.1)
    assert len({moved.hu.tobytes() for moved, _ in copies}) == 8


def test_packed_slices_shrink_and_grow_as_distances_say():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(11, 40, 50)), 3) > 0
    packed, spacing = Slices.of(mask, (0.7, 1.1)), (1000, 0.7, 1.1)
    inside = ndimage.distance_transform_edt(np.pad(mask, 1), spacing)[1:-1, 1:-1, 1:-1]
    assert np.array_equal(packed.shrunk(3).voxels(), inside > 3)
    assert np.array_equal(packed.grown(3).voxels(), ndimage.distance_transform_edt(~mask, spacing) <= 3)
