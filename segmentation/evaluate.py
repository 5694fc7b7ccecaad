"""Score a segmenter on patients that it was not trained on: python -m segmentation.evaluate DATA"""

from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray

from lungfeat.device import choose_devices
from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import LEFT, RIGHT, Scan
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice, hd95_mm
from lungfeat.segmenter.training.examples import UNKNOWN
from segmentation.data import PATIENTS
from segmentation.simulate import SIMULATIONS, Labelled


def contoured_case(folder: Path) -> Labelled:
    """lung1-001 with its radiotherapy contours, which leave out the tumour."""
    scan = read_scan(folder / "ct.nii")
    lungs = read_mask(folder / "lungs.nii.gz", scan, scheme="sides").labels
    tumour = read_mask(folder / "tumour.nii.gz", scan, scheme="region").labels
    return _labelled(scan, lungs, scored=tumour == 0)


def overlap(found: NDArray[np.uint8], case: Labelled) -> tuple[float, float, float]:
    """Dice of both lungs together, of the right and of the left."""
    found, truth = found * case.scored, case.labels * case.scored
    return (
        dice(found > 0, truth > 0),
        dice(found == RIGHT, truth == RIGHT),
        dice(found == LEFT, truth == LEFT),
    )


def evaluate(data: Path, segmenter: str = "resunet", device: str = "auto") -> None:
    """Print Dice and HD95 as a Markdown table."""
    model, chosen = load_segmenter(segmenter), choose_devices(device)[0]

    def row(name: str, case: Labelled) -> None:
        found = model.segment(case.scan, chosen).mask.labels * case.scored
        truth, spacing = case.labels * case.scored, np.array(case.spacing_mm)
        cells = [f"{score:.4f}" for score in overlap(found, case)]
        cells += [f"{hd95_mm(found == side, truth == side, spacing):.1f}" for side in (RIGHT, LEFT)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("| Scan | Dice | Right | Left | HD95 right, mm | HD95 left, mm |\n|---|---|---|---|---|---|")
    for patient in PATIENTS:
        if patient.held_out:
            scan = patient.scans(data)[0]
            labels = patient.labels(scan)
            row(patient.name, _labelled(scan, labels, scored=labels != UNKNOWN))
    clean = contoured_case(data / "lung1-001")
    row("lung1-001", clean)
    for simulation in SIMULATIONS:
        row(
            f"lung1-001, {simulation.__name__.replace('_', ' ')}", simulation(clean, np.random.default_rng(0))
        )


def _labelled(scan: Scan, labels: NDArray[np.uint8], scored: NDArray[np.bool_]) -> Labelled:
    step_mm, row_mm, column_mm = scan.spacing_zyx_mm.tolist()
    return Labelled(scan.hu, labels, scored, (step_mm, row_mm, column_mm))


if __name__ == "__main__":
    typer.run(evaluate)
