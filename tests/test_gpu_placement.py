"""Every stage takes its CUDA branches, with each tensor on the device where it is used."""

import os
from unittest.mock import Mock

import pytest
import torch

from lungfeat import chest_phantom, load_segmenter, radiomics_features
from lungfeat.device import unshared
from lungfeat.features.encoder.inference import Encoder
from lungfeat.features.encoder.network import load_network
from lungfeat.segmenter.scores import dice
from tests.apart import GPU, HOST, Apart, Far
from tests.features.encoder.plain import distance

SCAN, MASK = chest_phantom((16, 40, 48), 0.2)


@pytest.fixture(params=[(7, 5), (9, 0)], ids=["without bfloat16", "with bfloat16"])
def capability(request, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: request.param)


def test_the_stand_in_refuses_what_cuda_refuses():
    with Apart():
        here, there = torch.ones(3), torch.ones(3, device=GPU)
        assert (there * 2).device == GPU and there.cpu().numpy().sum() == 3
        for mistake in (lambda: here + there, lambda: here[there.long()], there.numpy):
            with pytest.raises((RuntimeError, TypeError), match="GPU"):
                mistake()


def test_segmentation(capability):
    with Apart():
        found = load_segmenter().segment(SCAN, GPU).mask.labels
    assert dice(found == 1, load_segmenter().segment(SCAN, HOST).mask.labels == 1) > 0.995


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") != "1", reason="needs Triton's interpreter")
def test_radiomics_of_every_kind_of_image(monkeypatch):
    interpreted = pytest.importorskip("triton.runtime.interpreter").InterpretedFunction

    def run(kernel, *arguments, real=interpreted.run, **options):
        assert all(isinstance(each, Far) for each in arguments if isinstance(each, torch.Tensor))
        with torch._C.DisableTorchFunction():
            return real(kernel, *arguments, **options)

    monkeypatch.setattr(interpreted, "run", run)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    images = {"Wavelet": {"wavelet": "haar"}, "Logarithm": {}, "Gradient": {}, "LoG": {"sigma": [4.0]}}
    for params in (
        {"imageType": images, "featureClass": {"firstorder": None}},
        {"setting": {"normalize": True}},
    ):
        with Apart():
            found = radiomics_features(SCAN, MASK, params, turn=unshared(SCAN.hu, GPU))
        assert found == pytest.approx(radiomics_features(SCAN, MASK, params), rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_encoder(dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    network, box = load_network("untrained"), (24, 32, 40)
    with Apart():
        found = Encoder(network, box, GPU, dtype).features(SCAN, MASK)
    assert distance(found, Encoder(network, box, HOST, dtype).features(SCAN, MASK)) < 1e-6
