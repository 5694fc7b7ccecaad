"""Score a segmenter against clinical contours: python -m segmentation.evaluate DATA"""

from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import LEFT, RIGHT, Scan
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice, hd95_mm
from segmentation.data import CONTOURED, read_contoured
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


def far_air_ml(found: NDArray[np.uint8], case: Labelled) -> float:
    """The air in the mask that lies over 10 mm from the labels. Solid tissue there may be a lesion."""
    lungs = case.labels > 0
    outline = lungs & ~(
        np.roll(lungs, 1, 1) & np.roll(lungs, -1, 1) & np.roll(lungs, 1, 0) & np.roll(lungs, -1, 0)
    )
    beyond = np.argwhere((found > 0) & ~lungs & (case.hu < -500)) * case.spacing_mm
    distances_mm = KDTree(np.argwhere(outline) * case.spacing_mm).query(beyond)[0]
    return float(np.count_nonzero(distances_mm > 10) * np.prod(case.spacing_mm) / 1000)


def evaluate(data: Path, segmenter: str = "resunet", device: str = "auto", simulate: bool = True) -> None:
    """Print Dice, HD95 and the air far from the contours as a Markdown table."""
    model = load_segmenter(segmenter)

    def row(name: str, case: Labelled) -> None:
        found = model.segment(case.scan, device).mask.labels * case.scored
        truth, spacing = case.labels * case.scored, np.array(case.spacing_mm)
        cells = [f"{score:.4f}" for score in overlap(found, case)]
        cells += [f"{hd95_mm(found == side, truth == side, spacing):.1f}" for side in (RIGHT, LEFT)]
        cells.append(f"{far_air_ml(found, case):.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print(
        "| Scan | Dice | Right | Left | HD95 right, mm | HD95 left, mm | Far air, mL |\n" + "|---" * 7 + "|"
    )
    for name in CONTOURED:
        scan, contours = read_contoured(data / "contoured" / name)
        row(name, _labelled(scan, contours, scored=np.ones(contours.shape, bool)))
    clean = contoured_case(data / "lung1-001")
    row("lung1-001", clean)
    for simulation in SIMULATIONS if simulate else ():
        row(
            f"lung1-001, {simulation.__name__.replace('_', ' ')}", simulation(clean, np.random.default_rng(0))
        )


def _labelled(scan: Scan, labels: NDArray[np.uint8], scored: NDArray[np.bool_]) -> Labelled:
    step_mm, row_mm, column_mm = scan.spacing_zyx_mm.tolist()
    return Labelled(scan.hu, labels, scored, (step_mm, row_mm, column_mm))


if __name__ == "__main__":
    typer.run(evaluate)
