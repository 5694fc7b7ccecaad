import numpy as np
import pytest
import torch

from lungfeat.phantom import chest_phantom
from lungfeat.segmenter import training
from lungfeat.segmenter.body import body_window
from lungfeat.segmenter.native import ResUNet
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.planes import resized
from lungfeat.segmenter.training import Schedule, train
from lungfeat.segmenter.training.augment import Augmenter, plain_sample
from lungfeat.segmenter.training.disease import Painter
from lungfeat.segmenter.training.examples import UNKNOWN, Example
from tests.segmenter.helpers import CPU

NETWORK = ResUNet.untrained(Convention(), channels=(4, 8))
SCAN, MASK = chest_phantom((12, 128, 128))
EXAMPLE = Example.from_scan(SCAN, MASK.labels, NETWORK)


def test_training_sees_a_slice_as_inference_does():
    hu = torch.from_numpy(SCAN.hu)
    frames = resized(hu[(slice(None), *body_window(hu))], NETWORK.frame_shape)
    assert (plain_sample(EXAMPLE, 6, NETWORK).hu - frames[5:8]).abs().mean() < 5


def test_augmented_labels_stay_on_their_side_of_the_picture():
    augment = Augmenter(NETWORK, np.random.default_rng(0))
    samples = [augment(EXAMPLE, 7) for _ in range(80)]
    for sample in samples:
        right, left = (np.average(np.arange(224), weights=side.sum(0)) for side in sample.target[1:].numpy())
        assert right < left
        assert sample.hu.isfinite().all() and sample.target.sum(0).max() < 1.001
    medians = [float(sample.hu[1][sample.target[1] > 0.9].median()) for sample in samples]
    assert min(medians) < -970 and max(medians) > -600
    assert 0 < sum(sample.upside_down for sample in samples) < 30


def test_unknown_labels_are_not_scored():
    labels = np.where(MASK.labels == 2, UNKNOWN, MASK.labels).astype(np.uint8)
    target = plain_sample(Example.from_scan(SCAN, labels, NETWORK), 7, NETWORK).target
    assert target[2].sum() == 0
    assert float(1 - target.sum(0).mean()) == pytest.approx(
        float(plain_sample(EXAMPLE, 7, NETWORK).target[2].mean()), abs=1e-4
    )


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def run(name):
        return train(NETWORK, [EXAMPLE], [EXAMPLE], Schedule(3, 3, 1e-2, batch_size=2), CPU, tmp_path / name)

    whole, history = run("whole")
    epoch, started = training._train_epoch, []

    def dies_once(module, optimiser, batches, number, device):
        started.append(number)
        if started == [0, 1, 2]:
            raise KeyboardInterrupt
        return epoch(module, optimiser, batches, number, device)

    monkeypatch.setattr(training, "_train_epoch", dies_once)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    resumed, resumed_history = run("broken")
    assert started == [0, 1, 2, 2]
    assert resumed_history == history
    assert all(torch.equal(resumed.state[key], value) for key, value in whole.state.items())


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path, monkeypatch):
    scores, seen = iter([0.5, 0.9, 0.8, 0.7, 0.99]), []

    def validate(module, *_):
        seen.append(NETWORK.with_state(module.state_dict()).state)
        return next(scores)

    monkeypatch.setattr(training, "_validate", validate)
    schedule = Schedule(9, 1, 1e-2, batch_size=2, patience=2)
    trained, history = train(NETWORK, [EXAMPLE], [EXAMPLE], schedule, CPU, tmp_path / "checkpoint")
    assert (history.kept_epoch, len(history.loss)) == (2, 4)
    assert all(torch.equal(trained.state[key], value) for key, value in seen[1].items())


@pytest.mark.parametrize("intruder", ["effusion", "mediastinal_bulge", "fat_pad"])
def test_what_is_painted_in_the_lungs_place_holds_no_air(intruder):
    sample = plain_sample(EXAMPLE, 6, NETWORK)
    lung = sample.target[1:].sum(0).expand(3, -1, -1)
    taken = []
    for seed in range(8):
        hu, extent = getattr(Painter(lung, np.random.default_rng(seed)), intruder)(sample.hu)
        taken += hu[1][(extent[1] == 1) & (lung[1] == 1)].tolist()
        assert torch.equal(hu[extent == 0], sample.hu[extent == 0])
    assert len(taken) > 100 and min(taken) > -250
