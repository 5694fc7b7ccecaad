"""Fine-tuning to another convention, scored on a new scan: python -m tests.benchmarks.finetuning"""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungfeat.api.finetune import finetune
from lungfeat.io.masks import write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Mask
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.scores import dice
from tests.benchmarks.timing import timed
from tests.realdata import ct_folder
from tests.segmenter.helpers import CPU

TRAINING = ("lidc-0001", "lungdx-a0001", "radiogenomics-r01-001", "4dlung-113")
FIFTH = "lidc-0003"


def with_a_margin_of_3_mm(scan, labels):
    width = 2 * round(3 / scan.spacing_zyx_mm[1]) + 1
    return np.where(labels > 0, labels, ndimage.grey_dilation(labels, (1, width, width)))


def without_vessels_and_lesions(scan, labels):
    return labels * (ndimage.gaussian_filter(scan.hu, 1, axes=(1, 2)) < -650)


def measure(convention, folder):
    def labelled(name):
        scan = read_scan(ct_folder("train") / f"{name}.nii")
        return scan, Mask(convention(scan, load_segmenter().segment(scan, CPU).mask.labels), "sides")

    rows = ["Image,Mask"]
    for name in TRAINING:
        scan, mask = labelled(name)
        write_mask(folder / f"{name}.nii.gz", mask, scan)
        rows.append(f"{ct_folder('train') / name}.nii,{name}.nii.gz")
    (folder / "manifest.csv").write_text("\n".join(rows))
    seconds, result = timed(lambda: finetune(folder / "manifest.csv", folder / "tuned", device="cpu"))
    scan, truth = labelled(FIFTH)
    before, after = (
        dice(load_segmenter(weights).segment(scan, CPU).mask.labels > 0, truth.labels > 0)
        for weights in (None, result.weights)
    )
    closed = (after - before) / (1 - before)
    print(
        f"{convention.__name__}: Dice {before:.4f} to {after:.4f}, {closed:.0%} of the gap, {seconds:.0f} CPU s"
    )


if __name__ == "__main__":
    for convention in (with_a_margin_of_3_mm, without_vessels_and_lesions):
        with tempfile.TemporaryDirectory() as folder:
            measure(convention, Path(folder))
