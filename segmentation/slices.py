"""Single slices of many patients, labelled by the first phase's network and mended after a look at each overlay."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungfeat.scan import Scan
from lungfeat.segmenter.training.examples import UNKNOWN
from segmentation.convention import Labels, like_contours, opened

HELD_OUT_EVERY = 5  # patients, in the order of their names
DOUBT_MM = 20

NO_LUNG = {
    *(f"{patient}-{number}" for patient in ("A027284", "A058062", "A062055") for number in (0, 1)),
    *(f"ID_00{number}" for number in (10, 12, 16, 17, 28, 30, 37, 41, 45, 47, 71, 72, 76, 77, 78, 79)),
    *(f"ID_00{number}" for number in (84, 86, 87, 94)),
}
# Rows and columns in which the network took gas or the air of the room for lung.
NOT_LUNG: dict[str, list[tuple[slice, slice]]] = {
    "A067967-0": [np.s_[:, :50]],
    "A067967-1": [np.s_[:, 432:]],
    "ID_0052": [np.s_[:180, :], np.s_[:, 352:]],
    "ID_0068": [np.s_[190:232, 228:275]],
    "ID_0080": [np.s_[268:325, 366:410]],
    "ID_0083": [np.s_[280:310, 320:350]],
}
# The network took the dome of the diaphragm for a lesion.
DOME = {"A098752-0", "A098752-1", "ID_0069"}
# Solid lung whose edge cannot be seen: the tissue in and around the mask is left out of the loss.
DOUBTFUL = {
    *("A046441-0", "A046441-1", "A056642-0", "A072894-0", "A072894-1", "A098752-1"),
    *(f"ID_00{number}" for number in (14, 15, 27, 31, 33, 36, 42, 55, 65, 91)),
}


@dataclass(frozen=True)
class LoneSlice:
    path: Path
    held_out: bool

    def labels(self, scan: Scan, found: Labels) -> Labels:
        """What the network `found`, mended."""
        name, pixel_mm = self.path.stem, scan.spacing_zyx_mm[1]
        labels = found * np.uint8(name not in NO_LUNG)
        for box in NOT_LUNG.get(name, []):
            labels[0][box] = 0
        tissue = ndimage.gaussian_filter(scan.hu, 1.5 / pixel_mm, axes=(1, 2)) > -200
        dome = opened(tissue, 15 / pixel_mm) & (name in DOME)
        labels[dome] = 0
        labels = like_contours(labels, scan)
        if name in DOUBTFUL:
            near = ndimage.distance_transform_edt(labels == 0) * pixel_mm < DOUBT_MM
            labels[near & tissue & ~dome & (scan.hu < 150)] = UNKNOWN
        return labels


def list_slices(data: Path) -> list[LoneSlice]:
    patients: dict[Path, str] = {}
    for table in sorted(data.glob("slices/*/slices.csv")):
        with table.open(newline="") as file:
            patients |= {
                table.with_name(f"{row['slice']}.nii"): row["patient"] for row in csv.DictReader(file)
            }
    held_out = sorted(set(patients.values()))[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
    return [LoneSlice(path, patient in held_out) for path, patient in patients.items()]
