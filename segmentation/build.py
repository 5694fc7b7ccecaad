"""Rebuild the shipped weights from those of the first phase: python -m segmentation.build DATA FIRST"""

import logging
from collections.abc import Iterator
from pathlib import Path

import typer

from lungfeat.atomic import atomic_file
from lungfeat.device import CPU, choose_devices, unshared
from lungfeat.io.scans import read_scan
from lungfeat.io.weights import SHIPPED
from lungfeat.segmenter.models import Segmenter, load_segmenter
from lungfeat.segmenter.training import Schedule, train
from lungfeat.segmenter.training.examples import Example
from segmentation.convention import from_contours, like_contours
from segmentation.data import CONTOURED, LEFT_OUT_OF_TRIAL, PATIENTS, read_contoured
from segmentation.slices import list_slices

TRIAL = Schedule(epochs=16, steps_per_epoch=200, learning_rate=1.5e-3, seed=1)
FINAL = Schedule(epochs=4, steps_per_epoch=200, learning_rate=3e-4, seed=2)
CONTOURED_WEIGHT, SLICE_WEIGHT = 2.5, 0.07  # how often each is drawn, against a scan with rule-made labels


def labelled_examples(data: Path, first: Segmenter) -> Iterator[tuple[str, Example]]:
    """All that may be trained on, by name. The first phase's network helps to label it."""
    network = first.network
    for patient in PATIENTS:
        if not patient.held_out:
            scans = patient.scans(data)
            labels = like_contours(patient.labels(scans[0]), scans[0])
            for scan in scans:
                yield patient.name, Example.from_scan(scan, labels, network, 1 / len(scans))
    for name in CONTOURED:
        scan, contours = read_contoured(data / "contoured" / name)
        labels = from_contours(contours, first.segment(scan, CPU).mask.labels, scan)
        yield name, Example.from_scan(scan, labels, network, CONTOURED_WEIGHT)
    for each in list_slices(data):
        if not each.held_out:
            scan = read_scan(each.path, lungs=False)
            labels = each.labels(scan, network.segment(scan, unshared(scan.hu, CPU)).mask.labels)
            yield each.path.stem, Example.from_scan(scan, labels, network, SLICE_WEIGHT)


def build(
    data: Path,
    first: Path,
    trial: Path = Path("trial.safetensors"),
    output: Path = SHIPPED / "resunet.safetensors",
    device: str = "auto",
) -> None:
    """Train TRIAL from FIRST without two contoured patients, then OUTPUT from TRIAL with them.

    An interrupted run goes on where it stopped.
    """
    examples = list(labelled_examples(data, load_segmenter(first)))
    left_out = [example for name, example in examples if name in LEFT_OUT_OF_TRIAL]
    others = [example for name, example in examples if name not in LEFT_OUT_OF_TRIAL]
    if not trial.exists():
        run_phase(first, trial, others, left_out, TRIAL, device)
    run_phase(trial, output, others + left_out, left_out, FINAL, device)


def run_phase(
    start: Path,
    output: Path,
    training: list[Example],
    watched: list[Example],
    schedule: Schedule,
    device: str,
) -> None:
    """The Dice on `watched` is only logged: the last epoch is kept."""
    checkpoint = output.with_name(f".{output.name}.resume")
    network = load_segmenter(start).network
    trained, _ = train(network, training, watched, schedule, choose_devices(device)[0], checkpoint)
    with atomic_file(output) as scratch:
        trained.write(scratch)
    checkpoint.unlink()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    typer.run(build)
