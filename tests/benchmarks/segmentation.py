"""Segmentation against lungmask, and its growth: python -m tests.benchmarks.segmentation --help"""

import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer

from lungfeat.cohort.preview import render_preview
from lungfeat.io.scans import read_scan
from lungfeat.phantom import chest_phantom
from lungfeat.segmenter.lungmask import LungmaskUNet
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.quality import assess
from lungfeat.segmenter.scores import dice
from lungfeat.segmenter.training import Schedule, train
from lungfeat.segmenter.training.examples import Example
from lungfeat.segmenter.unet import UNet
from tests.benchmarks.timing import timed
from tests.realdata import ct_folder
from tests.segmenter.helpers import CPU


def time_lungmask(scan, checkpoint=None, clean_up=False):
    """lungmask's CPU seconds on `scan`, and its labels.

    Its network costs the same with any weights, but its clean-up is slow on the ragged masks of poor
    ones. So the clean-up is left out unless asked for, which favours lungmask.
    """
    from lungmask import LMInferer, resunet

    with tempfile.TemporaryDirectory() as folder:
        if checkpoint is None:
            checkpoint = Path(folder, "random.pth")
            network = resunet.UNet(1, 3, padding=True, batch_norm=True, up_mode="upsample")
            torch.save(network.state_dict(), checkpoint)
        peer = LMInferer(
            modelpath=str(checkpoint),
            force_cpu=True,
            batch_size=1,  # as its command line sets on a CPU
            volume_postprocessing=clean_up,
            tqdm_disable=True,
        )
    hu = scan.hu.round().astype(np.int16)
    peer.apply(hu[:1])
    return timed(lambda: peer.apply(hu))


def against_lungmask(scan, sample):
    segmenter = load_segmenter()
    segmenter.segment(sample, CPU)
    ours, found = timed(lambda: segmenter.segment(scan, CPU))
    review, _ = timed(lambda: (assess(scan, found.mask), render_preview(scan, found.mask)))
    peer = time_lungmask(sample)[0] * len(scan.hu) / len(sample.hu)
    print(f"ResU-Net with clean-up {ours:.2f} s; flags and preview {review:.2f} s")
    print(f"lungmask {peer:.0f} s, from {len(sample.hu)} of {len(scan.hu)} slices: {peer / ours:.0f}x")


def trained_on(scan, folder):
    """A checkpoint of lungmask's layout after two minutes of training, in place of a published one."""
    torch.manual_seed(0)
    network = LungmaskUNet(UNet(3).state_dict(), Convention())
    example = Example.from_scan(scan, load_segmenter().segment(scan, CPU).mask.labels, network)
    middle = replace(example, hu=example.hu[60:61], classes=example.classes[60:61])
    schedule = Schedule(1, 60, 1e-3, batch_size=2, augmentation=0)
    train(network, [example], [middle], schedule, CPU, folder / "checkpoint.pt")[0].write(
        folder / "brief.pth"
    )
    return folder / "brief.pth"


def with_one_checkpoint(sample, checkpoint):
    segmenter = load_segmenter(checkpoint)
    segmenter.segment(replace(sample, hu=sample.hu[[len(sample.hu) // 2]]), CPU)
    ours, found = timed(lambda: segmenter.segment(sample, CPU))
    peer, labels = time_lungmask(sample, checkpoint, clean_up=True)
    agreement = [f"{dice(found.mask.labels == side, labels == side):.5f}" for side in np.unique(labels)[1:]]
    print(
        f"Same checkpoint: {ours:.2f} s against {peer:.2f} s, {peer / ours:.1f}x; Dice {', '.join(agreement)}"
    )


def growth():
    """Memory is what NumPy allocates beyond the scan; torch's share is smaller and is not traced."""
    segmenter = load_segmenter()
    for count in (300, 600, 1200):
        scan, _ = chest_phantom((count, 512, 512))
        tracemalloc.start()
        seconds, _ = timed(lambda scan=scan: segmenter.segment(scan, CPU))
        print(f"{count} slices: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 2**30:.2f} GiB")
        tracemalloc.stop()


def main(slices: int = 16, checkpoint: Path | None = None, sizes: bool = False):
    """lungmask runs on SLICES evenly spread slices (0 for all), as its cost is the same for each."""
    scan = read_scan(ct_folder("lidc-0002") / "dicom")
    sample = replace(scan, hu=scan.hu[np.linspace(0, len(scan.hu) - 1, slices or len(scan.hu)).astype(int)])
    against_lungmask(scan, sample)
    with tempfile.TemporaryDirectory() as folder:
        with_one_checkpoint(sample, checkpoint or trained_on(scan, Path(folder)))
    if sizes:
        growth()


if __name__ == "__main__":
    typer.run(main)
