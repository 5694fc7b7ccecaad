"""Small inputs that several of the segmenter's tests share."""

from pathlib import Path

import numpy as np
import torch

from lungfeat.io.masks import write_mask
from lungfeat.io.scans import write_scan
from lungfeat.phantom import chest_phantom
from lungfeat.scan import Mask
from lungfeat.segmenter.lungmask import LungmaskUNet
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.training import Schedule, train
from lungfeat.segmenter.training.examples import Example
from lungfeat.segmenter.unet import UNet

CPU = torch.device("cpu")
SAMPLE = Path(__file__).parents[1] / "formats" / "segmenter-1.safetensors"


def as_lobes(mask):
    """Each lung cut into lobes by height."""
    height = np.linspace(0, 1, len(mask.labels))[:, None, None]
    right, left = np.select([height > 0.6, height > 0.45], [3, 4], 5), np.where(height > 0.5, 1, 2)
    return Mask(np.select([mask.labels == 1, mask.labels == 2], [right, left]).astype(np.uint8), "lobes")


def write_manifest(folder, count=3, shape=(12, 64, 64), change=lambda mask: mask):
    """Phantoms with their masks, which `change` may put into another convention."""
    rows = ["ID,Image,Mask"]
    for seed in range(count):
        scan, mask = chest_phantom(shape, 0.1 * seed, seed)
        write_scan(folder / f"ct{seed}.nii.gz", scan)
        write_mask(folder / f"mask{seed}.nii.gz", change(mask), scan)
        rows.append(f"p{seed},ct{seed}.nii.gz,mask{seed}.nii.gz")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"


class _SmallFrames(LungmaskUNet):
    """The network is all convolutions, so it learns as well from frames that cost far less."""

    frame_shape = (32, 32)


def briefly_trained_lungmask(folder):
    """A checkpoint of lungmask's layout that finds a phantom's air. The published ones are not needed."""
    torch.manual_seed(0)
    network = _SmallFrames(UNet(3).state_dict(), Convention())
    scan, mask = chest_phantom((12, 64, 64))
    examples = [Example.from_scan(scan, mask.labels, network)]
    schedule = Schedule(1, 30, 1e-3, batch_size=4, augmentation=0)
    trained, _ = train(network, examples, examples, schedule, CPU, folder / "checkpoint.pt")
    (folder / "checkpoint.pt").unlink()
    trained.write(folder / "brief.pth")
    return folder / "brief.pth"
