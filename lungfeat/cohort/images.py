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


@contextmanager
def as_input(source: Any) -> Iterator[Input]:
    """A path or a DataFrame as it is. Images, alone or by their IDs, as a manifest of temporary files."""
    pandas = sys.modules.get("pandas")
    if isinstance(source, str | os.PathLike) or (pandas and isinstance(source, pandas.DataFrame)):
        yield source
        return
    import pandas as pd

    if isinstance(source, list):
        raise LungfeatError("A list does not say whose its scans are. Pass a dict from each ID to its scan.")
    scans = source if isinstance(source, Mapping) else {"scan": source}
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row(str(name), item, Path(folder, str(n))) for n, (name, item) in enumerate(scans.items())]
        yield pd.DataFrame(rows, columns=["ID", "Image", "Mask", "Kernel", "Scanner"])


def _row(name: str, item: Any, folder: Path) -> dict[str, Any]:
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
            write_mask(file := folder / "mask.nii.gz", read_mask(mask, scan, scheme="region"), scan)
            row["Mask"] = file
    except LungfeatError as error:
        raise type(error)(f"{name}: {error.message}") from error
    for file in folder.iterdir():
        os.utime(
            file, (0, 0)
        )  # a large file's time is part of its fingerprint, and a rerun must find it equal
    return row
