"""The code for GPUs, run on CPU tensors, against the Numba code."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lungfeat import radiomics_features
from lungfeat.device import CPU, unshared
from lungfeat.features.radiomics import RadiomicsSettings, torch_backend
from lungfeat.features.radiomics.backend import NumbaBackend
from lungfeat.features.radiomics.firstorder import find_bins
from lungfeat.features.radiomics.region import Region
from tests.features.radiomics.oracle import differences, random_scan, two_blobs

SHAPE = (13, 24, 31)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**16),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 12), st.sampled_from([1, 2, 7, 33, 300])),
    spread=st.sampled_from([1, 15, 100, 4000]),
    share=st.sampled_from([0.1, 0.7, 1.0]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_both_counters_give_the_same_matrices(seed, shape, spread, share, dtype):
    rng = np.random.default_rng(seed)
    image, inside = (spread * rng.normal(size=shape)).round().astype(dtype), rng.random(shape) < share
    inside.flat[0] = True
    region, values = Region.of(inside), image[inside]
    numba, tensors = (
        NumbaBackend(image, region),
        torch_backend.TorchBackend(image, region, torch.device("cpu")),
    )
    bins = find_bins(numba, np.sort(values), next(RadiomicsSettings.load().images()))
    expected, found = numba.count(values, bins), tensors.count(torch.from_numpy(values), bins)
    for name, matrix in vars(expected).items():
        np.testing.assert_array_equal(getattr(found, name), matrix, err_msg=name)
    assert found.zones[:, 1] @ found.zones[:, 2] == region.size


@pytest.mark.parametrize(
    "params",
    [
        None,
        {
            "imageType": {
                kind: {} for kind in ("Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
            }
        },
        {"imageType": {"Wavelet": {"wavelet": "haar"}}, "setting": {"binCount": 20}},
        {
            "setting": {
                "resampledPixelSpacing": [1, 1, 1],
                "normalize": True,
                "binWidth": 0.1,
                "fillOutside": -1000,
            }
        },
    ],
    ids=["default", "pointwise", "haar", "preprocessed"],
)
@pytest.mark.parametrize("reach", [0.8, 1.3])
def test_features_agree(params, reach):
    scan, mask = random_scan(0, SHAPE), two_blobs(SHAPE, reach)
    found = radiomics_features(scan, mask, params, turn=unshared(scan.hu, CPU))
    assert max(differences(found, radiomics_features(scan, mask, params)).values()) < 1e-6


def test_filters_retry_in_thinner_slabs_when_memory_runs_out(monkeypatch):
    scan, mask, weigh, refused = random_scan(1, SHAPE), two_blobs(SHAPE), torch_backend._weigh, []

    def cramped(block, taps, axis):
        if len(block) > 8:
            refused.append(len(block))
            raise torch.OutOfMemoryError
        return weigh(block, taps, axis)

    expected = radiomics_features(scan, mask, turn=unshared(scan.hu, CPU))
    monkeypatch.setattr(torch_backend, "_weigh", cramped)
    assert radiomics_features(scan, mask, turn=unshared(scan.hu, CPU)) == expected
    assert refused
