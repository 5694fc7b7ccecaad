"""How much of a mask lies where there is no lung: python -m segmentation.surroundings DATA"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray

from lungfeat.io.scans import read_scan
from lungfeat.scan import Scan
from lungfeat.segmenter.models import Segmenter, load_segmenter
from lungfeat.segmenter.quality import assess
from segmentation.data import CONTOURED, PATIENTS
from segmentation.slices import NO_LUNG, list_slices

FRAME_PIXELS = 24
HEAD_SLICES = 12

Planes = NDArray[np.float32]


def framed(scan: Scan, frame_hu: float = 0) -> tuple[Scan, NDArray[np.bool_]]:
    """The scan in a frame, and where that is."""
    margins = (0, 0), (FRAME_PIXELS,) * 2, (FRAME_PIXELS,) * 2
    frame = np.pad(np.zeros(scan.hu.shape, bool), margins, constant_values=True)
    return Scan(np.pad(scan.hu, margins, constant_values=frame_hu), scan.affine_lps), frame


def extended(scan: Scan, below: Planes, above: Planes) -> tuple[Scan, NDArray[np.bool_]]:
    """The scan between slices of other parts of the body, and where those are."""
    added = np.pad(
        np.zeros(scan.hu.shape, bool), ((len(below), len(above)), (0, 0), (0, 0)), constant_values=True
    )
    return Scan(np.concatenate([below, scan.hu, above]), scan.affine_lps), added


def other_parts(data: Path) -> tuple[Planes, Planes]:
    """The abdomens of the held-out single slices, three slices each, and a neck and jaw between raised arms."""
    held_out = [each.path for each in list_slices(data) if each.held_out and each.path.stem in NO_LUNG]
    abdomens = np.concatenate([read_scan(path, lungs=False).hu for path in held_out])
    return abdomens.repeat(3, axis=0), read_scan(data / "contoured/lctsc-s1-104/ct.nii").hu[-HEAD_SLICES:]


def real_scans(data: Path) -> Iterator[tuple[str, Scan]]:
    paths = [data / path for patient in PATIENTS for path in patient.paths]
    paths += [data / "contoured" / name / "ct.nii" for name in CONTOURED]
    for path in [*paths, data / "lung1-001/ct.nii", *sorted(data.glob("diseased/*.nii"))]:
        yield str(path.relative_to(data)), read_scan(path)


def outside_ml(
    model: Segmenter, changed: tuple[Scan, NDArray[np.bool_]], plain: NDArray, device: str
) -> tuple[float, float]:
    """The mask in what was added, and the mask in the scan itself that `plain` lacks."""
    scan, added = changed
    found, voxel_ml = model.segment(scan, device).mask.labels > 0, scan.spacing_zyx_mm.prod() / 1000
    gained = found[~added].reshape(plain.shape) & (plain == 0) & (scan.hu[~added].reshape(plain.shape) < -900)
    return np.count_nonzero(found & added) * voxel_ml, np.count_nonzero(gained) * voxel_ml


def report(data: Path, segmenter: str = "resunet", device: str = "auto") -> None:
    """Print, for each scan, its flags and the millilitres of mask that a frame or added slices bring."""
    model, parts = load_segmenter(segmenter), other_parts(data)
    print(
        "| Scan | In the frame | Air gained | In added slices | Air gained | Severity | Flags |\n"
        + "|---" * 7
        + "|"
    )
    for name, scan in real_scans(data):
        found = model.segment(scan, device)
        quality = assess(scan, found.mask, found.uncertainty, found.sides_swapped)
        changes = framed(scan), extended(scan, *parts)
        cells = [
            f"{ml:.1f}" for changed in changes for ml in outside_ml(model, changed, found.mask.labels, device)
        ]
        print(
            f"| {name} | {' | '.join(cells)} | {quality.severity:.2f} | {', '.join(quality.flags)} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(report)
