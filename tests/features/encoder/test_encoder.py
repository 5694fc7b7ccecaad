import os

import numpy as np
import pytest
import torch
from torch.nn import functional

from lungfeat import LungfeatError, Mask, Scan, chest_phantom, load_encoder
from lungfeat.errors import MaskError, WeightsError
from lungfeat.features.encoder import Encoder, inference
from lungfeat.features.encoder.identity import PAPER_BOX, describe_encoder, feature_names, parse_box
from lungfeat.features.encoder.inputs import encoder_input, noise_field
from lungfeat.features.encoder.network import Med3DResNet10, load_network, trained_like
from lungfeat.features.encoder.winograd import WinogradConv
from lungfeat.io.weights import DOWNLOADS, cache_folder
from lungfeat.scan import bounding_box
from tests.features.encoder.plain import distance, plain_features, plain_input, save_published

CPU, BOX = torch.device("cpu"), (37, 50, 67)
USERS_CACHE = cache_folder()  # before the tests' own takes its place


@pytest.fixture(scope="module")
def chest():
    return chest_phantom((40, 80, 80), 0.2)


@pytest.fixture(scope="module")
def network(chest):
    return trained_like(plain_input(*chest, (48, 64, 80)))


def test_the_network_has_the_published_layout_and_the_papers_map():
    with torch.device("meta"):
        network = Med3DResNet10().eval()
        assert network(torch.empty(1, 1, *PAPER_BOX)).shape == (1, 512, 35, 50, 75)
    assert len(network.state_dict()) == 72
    assert sum(tensor.numel() for tensor in network.state_dict().values()) == 14_361_292
    assert len(feature_names()) == len(set(feature_names())) == 13_824


def test_it_equals_monais_resnet_once_that_dilates(network):
    from monai.networks.nets import ResNetFeatures

    other = ResNetFeatures("resnet10", pretrained=False).eval()
    other.load_state_dict(network.state_dict())
    for layer, dilation in ((other.layer3, 2), (other.layer4, 4)):
        for conv in (module for module in layer.modules() if isinstance(module, torch.nn.Conv3d)):
            conv.stride = (1, 1, 1)
            if conv.kernel_size[0] == 3:
                conv.dilation = conv.padding = (dilation,) * 3
    volume = torch.randn(1, 1, 40, 40, 48, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(network(volume), other(volume)[-1])


@pytest.mark.parametrize("box", [BOX, (16, 16, 16), (70, 90, 120)])
def test_the_input_follows_its_definition(chest, box):
    tight = bounding_box(chest[1].labels)
    image, inside = torch.from_numpy(chest[0].hu[tight]), torch.from_numpy(chest[1].labels[tight] != 0)
    found = encoder_input(image, inside, noise_field(box, torch.float32))
    torch.testing.assert_close(found, plain_input(*chest, box)[0, 0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("winograd", [False, True])
@pytest.mark.parametrize("box", [BOX, (16, 19, 22), (40, 48, 56)])
def test_in_float32_the_fast_path_equals_the_plain_network(chest, network, box, winograd, monkeypatch):
    monkeypatch.setitem(inference.STEM_VOXELS, "cpu", 3000)  # several slabs
    found = Encoder(network, box, CPU, torch.float32, winograd).features(*chest)
    assert distance(found, plain_features(network, plain_input(*chest, box))) < 1e-5


@pytest.mark.parametrize("winograd", [False, True])
def test_without_onednn_slabs_give_the_same_features(chest, network, winograd, monkeypatch):
    expected, conv3d, unfolded = plain_features(network, plain_input(*chest, BOX)), functional.conv3d, []

    def measured(x, weight, **options):
        result = conv3d(x, weight, **options)
        unfolded.append(result[0, 0].numel() * weight[0].numel())
        return result

    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(
        inference, "UNFOLDED_NUMBERS", 1_200_000
    )  # the first block's 3.8 million in four slabs
    monkeypatch.setitem(inference.STEM_VOXELS, "cpu", 1)
    monkeypatch.setattr(functional, "conv3d", measured)
    assert distance(Encoder(network, BOX, CPU, winograd=winograd).features(*chest), expected) < 1e-5
    assert max(unfolded) <= 1_200_000


@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize("winograd", [False, True])
def test_bfloat16_stays_within_half_a_percent_on_the_smallest_box_that_uses_it(chest, network, winograd):
    box = (125, 160, 200)
    assert np.prod(box) == inference.LARGE_BOX_VOXELS
    encoder = Encoder(network, box, CPU, winograd=winograd)
    found = encoder.features(*chest)
    assert encoder.dtype == torch.bfloat16
    assert distance(found, Encoder(network, box, CPU, torch.float32).features(*chest)) < 0.005
    np.testing.assert_array_equal(encoder.features(*chest), found)


@pytest.mark.parametrize("dilation", [1, 2, 4])
@pytest.mark.parametrize("shape", [(3, 2, 5), (9, 13, 19), (35, 50, 8)])
def test_winograd_equals_the_direct_convolution(shape, dilation):
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randn(size, generator=generator) for size in ((1, 5, *shape), (8, 5, 3, 3, 3), (8,))
    )
    expected = functional.conv3d(x, weight, bias, padding=dilation, dilation=dilation)
    torch.testing.assert_close(
        WinogradConv(weight, bias, dilation, torch.float32)(x), expected, atol=1e-3, rtol=0
    )


def test_untrained_features_never_change(chest):
    """Stored models hold only the word `untrained`, so the weights and the noise must stay as they are."""
    network = load_network("untrained")
    first = np.random.RandomState(0).standard_normal(3) * np.sqrt(2 / 343)
    np.testing.assert_allclose(network.conv1.weight.flatten()[:3], first, rtol=1e-6)
    assert network.layer4[0].downsample[0].weight.double().sum() == pytest.approx(11.865796, rel=1e-6)
    np.testing.assert_array_equal(*(load_encoder("untrained", BOX, "cpu").features(*chest) for _ in range(2)))


def test_a_checkpoint_in_the_published_layout_loads(chest, network, tmp_path):
    found = load_encoder(save_published(network, tmp_path / "resnet.pth"), BOX, "cpu").features(*chest)
    assert distance(found, plain_features(network, plain_input(*chest, BOX))) < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("bn1.bias"), r"1 missing \(first bn1.bias\)"),
        (lambda state: state.update({"fc.bias": torch.zeros(2)}), "1 unexpected"),
        (lambda state: state.update({"bn1.bias": torch.zeros(3)}), "1 of another shape"),
        (lambda state: state.update({"bn1.bias": torch.full((64,), torch.nan)}), "1 not finite"),
    ],
)
def test_other_checkpoints_are_refused(network, tmp_path, change, message):
    change(state := network.state_dict())
    torch.save(state, tmp_path / "other.pth")
    with pytest.raises(WeightsError, match=message):
        load_network(tmp_path / "other.pth")


@pytest.mark.parametrize("name", ["med3d", "med3d-23"])
def test_the_published_weights(name, chest, monkeypatch):
    if not (USERS_CACHE / DOWNLOADS[name].file).exists() and not os.environ.get("LUNGFEAT_TEST_DOWNLOADS"):
        pytest.skip("not downloaded; set LUNGFEAT_TEST_DOWNLOADS=1 to fetch them")
    monkeypatch.setenv("LUNGFEAT_CACHE", str(USERS_CACHE))
    network, box = load_network(name), (125, 160, 200)
    found = Encoder(network, box, CPU).features(*chest)
    assert distance(found, plain_features(network, plain_input(*chest, box))) < 0.005


def test_an_unknown_encoder_is_an_error():
    with pytest.raises(WeightsError, match="not a file, nor one of med3d"):
        describe_encoder("med-3d")


@pytest.mark.parametrize("box", ["280x400", "8x64x64", "ax1x2", "9000x9000x9000", (32, 32, -32)])
def test_bad_boxes_are_refused(box):
    with pytest.raises(LungfeatError, match="three sizes"):
        parse_box(box)


def test_a_flat_region_is_refused():
    scan = Scan.from_array(np.full((8, 8, 8), -1000), (1, 1, 1))
    with pytest.raises(MaskError, match="-1000 HU"):
        load_encoder("untrained", "16x16x16", "cpu").features(scan, Mask(np.ones((8, 8, 8), np.uint8)))
