"""The scans behind the shipped weights. README.md credits their collections."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Scan
from lungfeat.segmenter.training.examples import UNKNOWN
from segmentation.labels import label_lungs

Box = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Patient:
    """`lesion` is a box of voxels around a mass whose edge no rule can find; its tissue is not scored."""

    name: str
    paths: tuple[str, ...]  # reconstructions on one grid, of which the first is labelled
    held_out: bool = False
    lesion: Box | None = None

    def scans(self, folder: Path) -> list[Scan]:
        return [read_scan(folder / path) for path in self.paths]

    def labels(self, scan: Scan) -> NDArray[np.uint8]:
        labels = label_lungs(scan)
        if self.lesion:
            around = labels[self.lesion]
            around[(around == 0) & (scan.hu[self.lesion] > -600)] = UNKNOWN
        return labels


PATIENTS = (
    Patient("4dlung-113", ("train/4dlung-113.nii",), lesion=np.s_[30:35, 300:362, 300:342]),
    Patient("lidc-0001", ("train/lidc-0001.nii",)),
    Patient("lidc-0002", ("lidc-0002/dicom",)),
    Patient("lidc-0003", ("train/lidc-0003.nii",), held_out=True),
    Patient("lidc-0314", ("train/lidc-0314.nii",), lesion=np.s_[41:61, 209:375, 118:232]),
    Patient("lungdx-a0001", ("train/lungdx-a0001.nii",), lesion=np.s_[41:52, 290:381, 270:364]),
    Patient(
        "lungdx-a0002",
        ("lungdx-a0002/ct-B40f", "lungdx-a0002/ct-B70f"),
        lesion=np.s_[13:17, 239:328, 104:215],
    ),
    Patient("lungfcp-0001", ("train/lungfcp-0001.nii",), held_out=True),
    Patient("radiogenomics-r01-001", ("train/radiogenomics-r01-001.nii",)),
    Patient("tcga-de-a4ma", ("train/tcga-de-a4ma.nii",)),
)

CONTOURED = ("lctsc-s1-101", "lctsc-s1-103", "lctsc-s1-104", "lctsc-s3-012")
LEFT_OUT_OF_TRIAL = ("lctsc-s1-104", "lctsc-s3-012")  # the two on which the first phase's weights do worst


def read_contoured(folder: Path) -> tuple[Scan, NDArray[np.uint8]]:
    scan = read_scan(folder / "ct.nii")
    return scan, read_mask(folder / "lungs.nii.gz", scan, scheme="sides").labels
