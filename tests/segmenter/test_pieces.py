import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label

from lungfeat.segmenter.pieces import ConnectedPieces


@pytest.mark.parametrize("shape", [(7, 9, 11), (1, 20, 20), (6, 1, 8), (5, 5, 2)])
@pytest.mark.parametrize(("contact", "connectivity"), [("faces", 1), ("corners", 3)])
def test_the_pieces_are_scikit_images(shape, contact, connectivity):
    rng = np.random.default_rng(0)
    volume, weights = rng.choice(3, shape, p=[0.6, 0.2, 0.2]).astype(np.uint8), rng.random(shape)
    pieces, expected = ConnectedPieces(volume, contact), label(volume, connectivity=connectivity)
    numbers = np.arange(1, pieces.count + 1)
    assert np.array_equal(pieces.painted(numbers), expected)
    assert np.array_equal(pieces.painted(pieces.values), volume)
    assert np.array_equal(pieces.sizes, np.bincount(expected.ravel())[1:])
    assert pieces.sums(weights) == pytest.approx(ndimage.sum(weights, expected, numbers), rel=1e-5)
    assert [pieces.box(index) for index in range(pieces.count)] == ndimage.find_objects(expected)


def test_pieces_in_plane_stay_in_their_slice_and_an_empty_volume_has_none():
    assert ConnectedPieces(np.ones((4, 3, 3), bool), "in plane").sizes.tolist() == [9] * 4
    assert ConnectedPieces(np.zeros((4, 3, 3), bool)).count == 0
