"""Tables that a command writes and its user may then edit. An edited one is never overwritten."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from lungfeat.errors import LungfeatError
from lungfeat.tables import write_table
from lungfeat.tables.writer import check_suffix


def check_replaceable(path: Path, is_ours: Callable[[Path], bool] = lambda path: False) -> None:
    """Refuse an output that cannot be written, or that holds anything but an earlier result as it was written.

    `is_ours` judges a file beside which no checksum lies.
    """
    check_suffix(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise LungfeatError(f"{path} cannot be written as a file, and is left as it is. Give another -o.")
    if not path.exists() or path.stat().st_size == 0:
        return
    if not (
        _checksum_file(path).read_text() == _checksum(path)
        if _checksum_file(path).exists()
        else is_ours(path)
    ):
        raise LungfeatError(
            f"{path} holds something other than an earlier result, or was edited since, and is left as it is. "
            "Give another -o."
        )


def write_replaceable(frame: pd.DataFrame, path: Path) -> None:
    _checksum_file(path).unlink(missing_ok=True)
    write_table(frame, path)
    _checksum_file(path).write_text(_checksum(path))


def _checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
