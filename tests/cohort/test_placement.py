import pytest
import torch

from lungfeat import LungfeatError
from lungfeat.cohort import placement
from lungfeat.cohort.placement import GpuVerdict, Placement, place_workers

NETWORKS = ("segmenter", "cnn")


@pytest.fixture
def machine(monkeypatch):
    def build(gib, verdicts=()):
        monkeypatch.setattr(placement, "cores", lambda: 8)
        monkeypatch.setattr(placement, "free_bytes", lambda: gib * 2**30)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(verdicts))
        monkeypatch.setattr(placement, "_judge_apart", lambda *arguments: verdicts)

    return build


@pytest.mark.parametrize(
    ("jobs", "cases", "gib", "workers", "threads"),
    [
        (None, 100, 64, 8, 1),
        (None, 100, 9, 2, 4),
        (None, 100, 1, 1, 8),
        (None, 1, 64, 1, 8),
        (12, 100, 1, 12, 1),
    ],
)
def test_workers_fit_the_machine(machine, jobs, cases, gib, workers, threads):
    machine(gib)
    assert place_workers("auto", NETWORKS, jobs, cases) == [Placement(threads=threads)] * workers


@pytest.mark.parametrize(("jobs", "lanes", "threads"), [(None, [4, 4], 1), (3, [2, 1], 2), (1, [1], 8)])
def test_each_gpu_gets_one_worker_and_its_share_of_the_scans_in_flight(machine, jobs, lanes, threads):
    machine(64, [GpuVerdict(f"cuda:{number}", stages=NETWORKS) for number in range(2)])
    assert place_workers("auto", NETWORKS, jobs, 100) == [
        Placement(f"cuda:{number}", NETWORKS, threads, count) for number, count in enumerate(lanes)
    ]


def test_many_cores_give_a_gpus_scans_more_threads(machine, monkeypatch):
    machine(512, [GpuVerdict("cuda:0", stages=NETWORKS)])
    monkeypatch.setattr(placement, "cores", lambda: 64)
    assert place_workers("cuda", NETWORKS, None, 100) == [Placement("cuda:0", NETWORKS, 4, 16, forced=True)]


def test_a_gpu_that_is_trusted_with_nothing_leaves_the_work_to_the_cores(machine, caplog):
    machine(64, [GpuVerdict("cuda:0", notices=("it is no faster",))])
    assert place_workers("auto", NETWORKS, None, 100) == [Placement()] * 8
    assert "cuda:0: it is no faster" in caplog.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's card starts")
def test_a_card_that_cannot_start_is_an_error_only_when_it_is_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert place_workers("auto", NETWORKS, 1, 1)[0].device == "cpu"
    assert "cuda:0 cannot be used" in caplog.text
    with pytest.raises(LungfeatError, match=r"cuda:0 cannot be used: .*--device cpu"):
        place_workers("cuda", NETWORKS, 1, 1)
