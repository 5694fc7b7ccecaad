"""The encoder's definition, step by step in plain float32 torch, and checkpoints in the published layout."""

import numpy as np
import torch
from torch.nn import functional


def plain_input(scan, mask, box):
    tight = tuple(slice(axis.min(), axis.max() + 1) for axis in np.nonzero(mask.labels))
    hu, inside = scan.hu[tight].astype(np.float64), mask.labels[tight] > 0
    image = (hu - hu[inside].mean()) / hu[inside].std()
    image, inside = (
        torch.from_numpy(a.transpose(1, 2, 0).astype(np.float32))[None, None] for a in (image, inside)
    )
    image = functional.interpolate(image, box, mode="trilinear", align_corners=False)
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal(box).astype(np.float32))
    return torch.where(functional.interpolate(inside, box, mode="nearest-exact") > 0, image, noise)


def plain_features(network, volume):
    return functional.adaptive_avg_pool3d(network(volume), 3).flatten().numpy()


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def save_published(network, path):
    torch.save({"state_dict": {f"module.{key}": value for key, value in network.state_dict().items()}}, path)
    return path
