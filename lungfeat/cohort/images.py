"""Images in memory as the input of a batch, whose workers read files."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lungfeat.cohort.cases import Input
from lungfeat.errors import LungfeatError
from lungfeat.scan import Mask


@contextmanager
def as_input(source: Any, whole_masks: bool = False) -> Iterator[Input]:
    """A path or a DataFrame as it is. Images, alone or by their IDs, as a manifest of temporary files.

    With `whole_masks`, no `--roi` picks from a mask, so one in memory that is not of lungs is a region.
    """
    pandas = sys.modules.get("pandas")
    if isinstance(source, str | os.PathLike) or (pandas and isinstance(source, pandas.DataFrame)):
        yield source
        return
    import pandas as pd

    if isinstance(source, list):
        raise LungfeatError("A list does not say whose its scans are. Pass a dict from each ID to its scan.")
    scans = source if isinstance(source, Mapping) else {"scan": source}
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            _row(str(name), item, Path(folder, str(n)), whole_masks)
            for n, (name, item) in enumerate(scans.items())
        ]
        yield pd.DataFrame(rows, columns=["ID", "Image", "Mask", "Label", "Kernel", "Scanner"])


def _row(name: str, item: Any, folder: Path, whole_masks: bool) -> dict[str, Any]:
    from lungfeat.io.masks import read_mask, write_mask
    from lungfeat.io.scans import read_scan, write_scan

    image, mask = item if isinstance(item, tuple) else (item, None)
    row = {"ID": name, "Image": image, "Mask": mask}
    if all(isinstance(each, str | os.PathLike | None) for each in (image, mask)):
        return row
    try:
        scan = read_scan(image, lungs=False)
        if not isinstance(image, str | os.PathLike):
            write_scan(file := folder / "scan.nii.gz", scan)
            row |= {"Image": file, "Kernel": scan.acquisition.kernel, "Scanner": scan.acquisition.scanner}
        if not isinstance(mask, str | os.PathLike | None):
            labels = read_mask(mask, scan, scheme=None if whole_masks else "region")
            if whole_masks and labels.scheme == "region":
                labels, row["Label"] = Mask((labels.labels > 0).view("u1"), "region"), "1"
            write_mask(file := folder / "mask.nii.gz", labels, scan)
            row["Mask"] = file
    except LungfeatError as error:
        raise type(error)(f"{name}: {error.message}") from error
    for file in folder.iterdir():
        os.utime(
            file, (0, 0)
        )  # a large file's time is part of its fingerprint, and a rerun must find it equal
    return row
