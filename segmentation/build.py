"""Rebuild the shipped weights: python -m segmentation.build DATA"""

import logging
from pathlib import Path

import typer

from lungfeat.atomic import atomic_file
from lungfeat.device import choose_devices
from lungfeat.io.weights import SHIPPED
from lungfeat.segmenter.examples import Example
from lungfeat.segmenter.native import ResUNet
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.training import Schedule, train
from segmentation.data import PATIENTS

SCHEDULE = Schedule(epochs=80, steps_per_epoch=200, learning_rate=4e-3)


def build(data: Path, output: Path = SHIPPED / "resunet.safetensors", device: str = "auto") -> None:
    """Label the scans under DATA by rule, and train on them. An interrupted run goes on where it stopped."""
    network = ResUNet.untrained(Convention())
    training: list[Example] = []
    held_out: list[Example] = []
    for patient in PATIENTS:
        logging.info("Labelling %s", patient.name)
        scans = patient.scans(data)
        labels = patient.labels(scans[0])
        examples = held_out if patient.held_out else training
        examples += [Example.from_scan(scan, labels, network) for scan in scans]
    checkpoint = output.with_name(f".{output.name}.resume")
    trained, _ = train(network, training, held_out, SCHEDULE, choose_devices(device)[0], checkpoint)
    with atomic_file(output) as scratch:
        trained.write(scratch)
    checkpoint.unlink()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    typer.run(build)
