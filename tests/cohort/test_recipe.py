"""A model's recipe extracts new scans as its training run did."""

import shutil

import pytest

from lungfeat import extract
from lungfeat.api.extract import extract_with_recipe
from lungfeat.errors import WeightsError
from lungfeat.features.encoder.network import load_network
from lungfeat.options.scans import ComputeOptions
from tests.cohort.scans import QUICK, write_cohort
from tests.features.encoder.plain import save_published

CPU = ComputeOptions(device="cpu")


def test_an_encoder_file_is_found_again_or_asked_for_and_never_swapped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans, weights = (
        write_cohort(tmp_path, 1),
        save_published(load_network("untrained"), tmp_path / "own.pth"),
    )
    run = extract(scans, "run", **QUICK | {"encoder": "own.pth"})
    assert not run.untrained_encoder
    run.save_recipe("model")
    assert extract_with_recipe("model", scans, "first", compute=CPU).block("cnn").equals(run.block("cnn"))

    shutil.move(weights, "moved.pth")
    with pytest.raises(WeightsError, match="no longer at"):
        extract_with_recipe("model", scans, "second")
    with pytest.raises(WeightsError, match="another encoder"):
        extract_with_recipe("model", scans, "second", encoder="untrained")
    moved = extract_with_recipe("model", scans, "second", encoder="moved.pth", compute=CPU)
    moved.require_recipe("model")
    assert moved.block("cnn").equals(run.block("cnn"))

    shutil.rmtree("model/weights")
    with pytest.raises(WeightsError, match="segmenter's weights"):
        extract_with_recipe("model", scans, "third", encoder="moved.pth")
