import pytest
import torch

from lungfeat import LungfeatError, check_gpu
from lungfeat.device import choose_devices, in_pieces


@pytest.mark.parametrize(
    ("name", "gpus", "expected"),
    [("auto", 0, ["cpu"]), ("auto", 2, ["cuda:0", "cuda:1"]), ("cpu", 2, ["cpu"]), ("cuda:1", 2, ["cuda:1"])],
)
def test_devices(name, gpus, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr("lungfeat.device.start_fault", lambda gpu: "")
    assert [str(device) for device in choose_devices(name)] == expected


def test_auto_leaves_out_a_card_that_cannot_start_and_says_why(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("lungfeat.device.start_fault", lambda gpu: "" if gpu.index else "no kernel image")
    assert [str(device) for device in choose_devices("auto")] == ["cuda:1"]
    assert "cuda:0 cannot be used: no kernel image" in caplog.text
    with pytest.raises(LungfeatError, match="cuda:0 cannot be used: no kernel image"):
        choose_devices("cuda")


@pytest.mark.parametrize(("name", "gpus"), [("cuda", 0), ("cuda:2", 2), ("gpu", 1)])
def test_a_device_that_is_not_there_is_an_error(name, gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(LungfeatError, match=name):
        choose_devices(name)


def test_pieces_shrink_until_they_fit_or_cannot():
    def work(size, room):
        if size > room:
            raise torch.OutOfMemoryError
        return size

    assert in_pieces(lambda size: work(size, 5), 32) == 4
    with pytest.raises(torch.OutOfMemoryError):
        in_pieces(lambda size: work(size, 0), 32)


def test_every_stage_for_gpus_agrees_with_the_cpus():
    pytest.importorskip("triton")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    check = check_gpu(device, size="24x48x48", encoder_box="32x32x32", batch=1)
    assert [row for row in check.comparisons if not row.passed] == []
    assert (
        {row.stage for row in check.comparisons}
        == {"segmentation", "radiomics", "encoder"}
        < check.seconds.keys()
    )
