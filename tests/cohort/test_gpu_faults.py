"""Whatever goes wrong on a GPU, a run ends with the CPU's values and says so. The CPU stands in for the card."""

import os
import re

import pytest
import torch

from lungfeat import card, extract
from lungfeat.cohort import batch, placement, trials, trust
from lungfeat.cohort.placement import Placement
from lungfeat.cohort.trials import Comparison, Trial
from lungfeat.device import CPU
from lungfeat.features.encoder import inference, network
from lungfeat.features.radiomics import radiomics_features
from tests.cohort.dying import DyingCard
from tests.cohort.scans import QUICK, SHAPE, write_cohort

pytestmark = pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") != "1", reason="needs Triton's interpreter"
)
ALL = ("segmenter", "radiomics", "cnn")


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), 1)


@pytest.fixture(scope="module")
def on_cpu(scans):
    return extract(scans, scans.parent / "cpu", **QUICK)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A card that is tried, on a small phantom and the original image."""
    pytest.importorskip("triton")
    monkeypatch.setenv("LUNGFEAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("lungfeat.device.named_gpus", lambda name: [CPU])
    monkeypatch.setattr(placement, "_judge_apart", trust.judge_gpus)
    monkeypatch.setattr(trials, "USUAL_SHAPE", SHAPE)
    monkeypatch.setattr(trials, "PAPER_BOX", (16, 16, 16))
    monkeypatch.setattr(
        trials, "radiomics_features", lambda *given, **how: radiomics_features(*given, QUICK["params"], **how)
    )


@pytest.fixture
def trusted(gpu):
    for stage in ALL:
        trust.remember(CPU, Trial(stage, [], gpu_s=1, cpu_s=2))


def finish(scans, tmp_path, on_cpu, device="cuda"):
    """The run's `device` column, once its features are seen to be the CPU's."""
    run = extract(scans, tmp_path / "run", **QUICK | {"device": device})
    for name, table in on_cpu.blocks().items():
        assert run.blocks()[name].to_numpy() == pytest.approx(table.to_numpy(), rel=1e-9, nan_ok=True)
    return run.cases["device"].item()


def test_a_card_that_agrees_gets_every_stage_and_is_tried_once(gpu, scans, tmp_path, on_cpu, monkeypatch):
    assert finish(scans, tmp_path, on_cpu) == "cuda"
    monkeypatch.delattr(trials.Trials, "hold")
    assert trust.judge_gpus(["cpu"], ALL, False)[0].stages == ALL
    monkeypatch.setattr(trust, "_software", lambda: ["a new driver"])
    assert trust.judge_gpus(["cpu"], ALL, False)[0].stages == ()


def test_a_wrong_kernel_whose_totals_are_right(gpu, scans, tmp_path, on_cpu, monkeypatch, caplog):
    from lungfeat.features.radiomics.gpu import zones

    for stage in ("segmenter", "cnn"):
        trust.remember(CPU, Trial(stage, [], gpu_s=1, cpu_s=2))
    monkeypatch.setattr(
        zones,
        "launch",
        lambda kernel, *a, real=zones.launch, **k: kernel is zones._unite or real(kernel, *a, **k),
    )
    assert finish(scans, tmp_path, on_cpu) == "segmenter: cuda; radiomics: cpu; cnn: cuda"
    assert "the CPU does the radiomics stage, because this GPU's result differs" in caplog.text


def test_only_auto_minds_that_a_stage_is_slower(trusted):
    trust.remember(CPU, Trial("cnn", [Comparison("encoder", "distance", 0.1, 1)], gpu_s=3, cpu_s=2))
    (verdict,) = trust.judge_gpus(["cpu"], ALL, only_if_faster=True)
    assert verdict.stages == ALL[:2] and "no faster (3 s a scan, against 2 s" in verdict.notices[0]
    assert trust.judge_gpus(["cpu"], ALL, only_if_faster=False)[0].stages == ALL


def test_auto_leaves_a_small_region_to_the_cpu(trusted, scans, tmp_path, on_cpu):
    assert finish(scans, tmp_path, on_cpu, "auto") == "segmenter: cuda; radiomics: cpu; cnn: cuda"


def test_without_triton_the_networks_keep_the_gpu(trusted, scans, tmp_path, on_cpu, monkeypatch, caplog):
    monkeypatch.setattr(trials, "find_spec", lambda name: None)
    assert finish(scans, tmp_path, on_cpu) == "segmenter: cuda; radiomics: cpu; cnn: cuda"
    assert "Triton is not installed" in caplog.text


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")],
    ids=str,
)
def test_no_memory(trusted, scans, tmp_path, on_cpu, monkeypatch, caplog, error):
    def refuse(self):
        raise error

    monkeypatch.setattr(card.Card, "held", refuse)
    assert finish(scans, tmp_path, on_cpu) == "cpu"
    assert re.findall(rf"p0: the CPU did the (\w+) stage, which failed on the GPU: {error}", caplog.text) == [
        *ALL
    ]


def test_an_encoder_that_fails_everywhere_costs_neither_mask_nor_radiomics(
    scans, tmp_path, on_cpu, monkeypatch
):
    def refuse(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(inference.Encoder, "features", refuse)
        assert "too little memory" in extract(scans, tmp_path / "run", **QUICK).failures["p0"]
    monkeypatch.setattr("lungfeat.cohort.stages.Stages.segment", refuse)
    monkeypatch.setattr("lungfeat.cohort.stages.Stages.radiomics_by_region", refuse)
    assert finish(scans, tmp_path, on_cpu, "cpu") == "cpu"


def test_an_encoder_that_did_not_load_is_loaded_again(on_cpu, monkeypatch):
    from lungfeat import chest_phantom
    from lungfeat.cohort.stages import ScanInFlight, Stages

    scan, mask = chest_phantom(SHAPE)
    stages = Stages(on_cpu.recipe, on_cpu.path, Placement())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(network, "load_network", lambda name: 1 / 0)
        stages.cnn(ScanInFlight(scan, "p0"), mask)
    assert stages.needs_restart
    assert len(stages.cnn(ScanInFlight(scan, "p1"), mask)) == 4 * 13_824


def test_a_dead_context_costs_a_restart_and_no_case(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(batch, "place_workers", lambda *arguments: [DyingCard()])
    manifest = write_cohort(tmp_path, 2, masks=True)
    run = extract(manifest, tmp_path / "run", features="radiomics", params=QUICK["params"], device="cuda")
    assert run.cases["device"].tolist() == ["cpu", "cpu"] and not run.failures
    assert len(set(re.findall(r"illegal access in process (\d+)", caplog.text))) == 2
