"""The Triton kernels against the Numba ones: on a GPU if there is one, and else in Triton's interpreter."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

triton = pytest.importorskip("triton")

from lungfeat import Mask, Scan, radiomics_features, read_mask, read_scan  # noqa: E402
from lungfeat.device import unshared  # noqa: E402
from lungfeat.features.radiomics import RadiomicsSettings, engine, laplacian, radiomics_by_region  # noqa: E402
from lungfeat.features.radiomics.backend import NumbaBackend  # noqa: E402
from lungfeat.features.radiomics.firstorder import find_bins  # noqa: E402
from lungfeat.features.radiomics.gpu import counting, launch, zones  # noqa: E402
from lungfeat.features.radiomics.gpu.backend import TritonBackend  # noqa: E402
from lungfeat.features.radiomics.names import BANDS  # noqa: E402
from lungfeat.features.radiomics.region import FramedRegion  # noqa: E402
from tests.features.radiomics.oracle import assert_equal, differences, random_scan, two_blobs  # noqa: E402
from tests.realdata import ct_folder  # noqa: E402

INTERPRETED = triton.knobs.runtime.interpret
DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
SHAPE = (7, 12, 15)
ORIGINAL = next(RadiomicsSettings.load().images())


@pytest.fixture(autouse=True)
def quick_interpreter(monkeypatch):
    """It spends a third of its time on checks for overflow, whose results it only reads when debugging."""
    builder = pytest.importorskip("triton.runtime.interpreter").interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))


def backends(image, inside):
    region = FramedRegion.of(inside)
    on_gpu = TritonBackend(torch.from_numpy(image).to(DEVICE), region, laplacian.typical_level(image, region))
    return NumbaBackend(image, region), on_gpu


def assert_equal_matrices(image, inside, settings=ORIGINAL):
    numba, gpu = backends(image, inside)
    values = image[inside]
    bins = find_bins(numba, np.sort(values), settings)
    expected = numba.count(values, bins, numba.region)
    for _ in range(1 if INTERPRETED else 20):  # only a GPU can show a race
        found = gpu.count(torch.from_numpy(values).to(DEVICE), bins, gpu.region)
        for name, matrix in vars(expected).items():
            np.testing.assert_array_equal(getattr(found, name), matrix, err_msg=name)
    return found


@pytest.mark.parametrize(
    ("shape", "spread", "share", "dtype"),
    [
        ((5, 7, 9), 100, 0.7, np.float32),
        ((9, 13, 21), 15, 1.0, np.float64),  # up to the border, and large enough for copies of the tables
        ((9, 13, 21), 15, 0.3, np.float32),
        ((1, 6, 33), 15, 0.9, np.float32),
        ((8, 1, 2), 15, 1.0, np.float32),
        ((1, 1, 1), 15, 1.0, np.float32),
    ],
)
def test_matrices_of_seeded_volumes(shape, spread, share, dtype):
    rng = np.random.default_rng(sum(shape))
    assert_equal_matrices((spread * rng.normal(size=shape)).round().astype(dtype), rng.random(shape) < share)


def test_one_level():
    found = assert_equal_matrices(np.full(SHAPE, -810, np.float32), np.ones(SHAPE, bool))
    assert found.zones.tolist() == [[0, np.prod(SHAPE), 1]]


def test_over_255_levels_with_metal_far_above_them():
    image = random_scan(0, SHAPE).hu
    image[3, 4, 5:7] = 12_000, 30_000
    assert len(assert_equal_matrices(image, image > -2000, replace(ORIGINAL, bin_width=1)).dependence) > 255


@pytest.mark.parametrize("bins", [{"bin_width": 0.1}, {"bin_count": 1}, {"bin_count": 7}], ids=str)
def test_values_on_the_edges_of_bins(bins):
    image = np.random.default_rng(0).integers(-40, 31, SHAPE) * 0.1
    assert_equal_matrices(image, image < 99, replace(ORIGINAL, **bins))


@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
def test_long_winding_zones_in_any_order_of_blocks(order, monkeypatch):
    """A path winds through every other plane, and is met again and again from its far side."""
    image = np.zeros((5, 11, 12), np.float32)
    image[::2, :, ::2] = image[::2, -1, 1::4] = image[::2, 0, 3::4] = image[1, 0, 10] = image[3, 0, 0] = 100
    if INTERPRETED:
        builder = triton.runtime.interpreter.interpreter_builder
        real = builder.set_grid_idx

        def run_block(x, y, z):
            blocks = np.arange(builder.grid_dim[0])
            orders = {"forwards": blocks, "backwards": blocks[::-1], "shuffled": np.roll(blocks, 1)}
            real(int(orders[order][x]), y, z)

        monkeypatch.setattr(builder, "set_grid_idx", run_block)
        monkeypatch.setattr(launch, "INTERPRETED_LANES", 256)
    found = assert_equal_matrices(image, image >= 0)
    assert found.zones[found.zones[:, 0] == 1].tolist() == [[1, np.count_nonzero(image), 1]]


@pytest.mark.parametrize(("wavelet", "bands"), [("coif1", BANDS), ("haar", ["LH-", "-HL"])])
def test_wavelet_bands_have_the_cpus_very_bits(wavelet, bands):
    numba, gpu = backends(random_scan(1, SHAPE).hu, two_blobs(SHAPE, 1.3).labels > 0)
    for band in bands:
        np.testing.assert_array_equal(gpu.wavelet(wavelet, band).cpu(), numba.wavelet(wavelet, band))


@pytest.mark.parametrize("large", [False, True], ids=["nine passes", "seven passes"])
@pytest.mark.parametrize(("reach", "sigma"), [(0.5, 0.3), (1.3, 3.0)], ids=["cropped", "at the border"])
def test_the_laplacian_rounds_as_on_the_cpu(large, reach, sigma, monkeypatch):
    monkeypatch.setattr(laplacian, "LARGE_REGION_VOXELS", 0 if large else 10**9)
    scan = random_scan(2, (9, 12, 30))
    numba, gpu = backends(scan.hu, two_blobs(scan.hu.shape, reach).labels > 0)
    found, expected = (
        gpu.laplacian(scan.spacing_zyx_mm, sigma).cpu().numpy(),
        numba.laplacian(scan.spacing_zyx_mm, sigma),
    )
    np.testing.assert_allclose(found, expected, atol=0 if large else 2e-5, rtol=0)


def test_several_regions_in_two_dimensions(monkeypatch):
    monkeypatch.setattr(engine, "SHARING_VOXELS", 1)
    scan, labels = random_scan(3, SHAPE), two_blobs(SHAPE, 1.1).labels
    masks = {str(side): Mask((labels == side).view(np.uint8)) for side in (1, 2)}
    params = {"setting": {"force2D": True}, "imageType": {"Square": {}}}
    found, expected = (
        radiomics_by_region(scan, masks, params, turn=t) for t in (unshared(scan.hu, DEVICE), None)
    )
    assert max(max(differences(found[name], expected[name]).values()) for name in masks) < 1e-12


def test_a_crop_of_a_real_scan_equals_pyradiomics():
    whole = read_scan(ct_folder("lidc-0002") / "dicom")
    crop = np.s_[120:132, 280:304, 84:116]  # across the chest wall
    labels = read_mask(ct_folder("lidc-0002") / "threshold_mask.nii.gz", whole).labels[crop]
    assert 0.2 < np.mean(labels > 0) < 0.95
    scan, mask = Scan.from_array(whole.hu[crop], whole.spacing_zyx_mm), Mask(labels.copy(), "region")
    found = radiomics_features(scan, mask, turn=unshared(scan.hu, DEVICE))
    assert len(found) == 1316
    assert_equal(found, radiomics_features(scan, mask, RadiomicsSettings.load(engine="pyradiomics")))


@pytest.mark.parametrize(
    ("module", "lost", "message"),
    [(counting, "_walk", "GLCM"), (counting, "_surround", "GLDM"), (zones, "_tally", "GLSZM")],
)
def test_a_count_that_is_lost_shows_in_the_totals(module, lost, message, monkeypatch):
    def miscount(kernel, count, table, *arguments, **constants):
        launch.launch(kernel, count, table, *arguments, **constants)
        if kernel is getattr(module, lost):
            table.view(-1)[table.argmax()] -= 1

    monkeypatch.setattr(module, "launch", miscount)
    with pytest.raises(ArithmeticError, match=message):
        assert_equal_matrices(random_scan(4, (3, 4, 5)).hu, np.ones((3, 4, 5), bool))


@pytest.mark.skipif(not INTERPRETED, reason="the GPU has compiled them")
def test_every_kernel_compiles_for_four_generations_of_cards(tmp_path, monkeypatch):
    launches, interpreted = {}, triton.runtime.interpreter.InterpretedFunction

    def record(kernel, *arguments, real=interpreted.run, grid, warmup, **options):
        types = [each.dtype if isinstance(each, torch.Tensor) else each for each in arguments]
        assert all(each is None or isinstance(each, torch.dtype) or type(each) is int for each in types)
        variant = (kernel.fn.__name__, *(each for each in types if type(each) is not int), options.get("ADD"))
        launches[variant] = (
            kernel.fn.__module__,
            kernel.fn.__name__,
            types,
            options | {"LANES": launch.LANES},
        )
        return real(kernel, *arguments, grid=grid, warmup=warmup, **options)

    monkeypatch.setattr(interpreted, "run", record)
    monkeypatch.setattr(laplacian, "LARGE_REGION_VOXELS", 0)
    scan = random_scan(5, (3, 4, 5))
    _, gpu = backends(scan.hu, scan.hu < 0)
    for values in (gpu.laplacian(scan.spacing_zyx_mm, 1.0), gpu.wavelet("coif1", "LLH")):
        gpu.central_sums(values)
        gpu.count(values, find_bins(gpu, gpu.sort(values), ORIGINAL), gpu.region)
    (tmp_path / "launches").write_bytes(pickle.dumps(list(launches.values())))
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), tmp_path / "launches"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled = json.loads(done.stdout)
    assert len({(capability, name) for capability, name, size, _ in compiled if size}) == 4 * 11
    for _, name, _, instructions in compiled:
        assert not {"mul.f32", "add.f32", "mul.rn.f32", "add.rn.f32", "fma.rn.f32"} & set(instructions), name
        if name == "_convolve":  # the assembler may fuse what does not name its rounding
            assert "mul.rn.f64" in instructions
            assert not {"fma.rn.f64", "mul.f64", "add.f64"} & set(instructions)
