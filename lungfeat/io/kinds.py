"""Telling masks from scans among the volume files of a folder."""

import math
import re
from itertools import islice
from pathlib import Path

import numpy as np

from lungfeat.errors import ScanError
from lungfeat.io.images import StoredImage
from lungfeat.io.volumes import data_files, open_volume, volume_suffix

_MASK_WORD = re.compile("mask|seg|label|lobe|roi|gtv", re.IGNORECASE)
_MASK_COMPRESSION = 20  # a CT packs to a half or a third
_MASK_EDGE_SHARE = 0.1  # of neighbouring pixels; noise makes most of an image's differ


def holds_labels(path: Path) -> bool:
    """Whether a volume is a mask, from as little of it as will tell. An unreadable one counts as a scan."""
    try:
        volume = open_volume(path)
        middle, stored = volume.grid.shape[0] // 2, data_files(path)[-1].stat().st_size
        packed = stored * _MASK_COMPRESSION < math.prod(volume.grid.shape) * volume.dtype.itemsize
        if volume_suffix(path).startswith(".nii"):  # read a plane at a time, so the first is cheap
            return _plane_holds_labels(volume, 0) and (packed or _plane_holds_labels(volume, middle))
        # ITK reads a whole file or nothing, so voxels are looked at only where the signs are in doubt.
        signs = packed + (volume.dtype.itemsize == 1) + bool(_MASK_WORD.search(path.name))
        in_doubt = signs == 1 or bool(_MASK_WORD.search(path.parent.name))
        return signs >= 2 or (in_doubt and _plane_holds_labels(volume, middle))
    except ScanError:
        return False


def _plane_holds_labels(volume: StoredImage, index: int) -> bool:
    stored = next(islice(volume.planes(), index, None))
    low, high = sorted(
        float(value) * volume.slope + volume.intercept for value in (stored.min(), stored.max())
    )
    is_patchy = abs(low) < 0.5 and np.mean(stored[:, 1:] != stored[:, :-1]) < _MASK_EDGE_SHARE
    return bool(is_patchy or (low > -0.01 and high < 1.01))  # the latter is a probability map
