"""Replacing the files of a model's or a validation's folder all at once.

New files are written to a scratch folder inside it. One rename, to `.incoming`, makes them the model, and
they are then moved into place. Whoever next opens the folder finishes a move that was cut short, so a
kill or a full disk leaves the old model or the new one. Files that the user put there are never touched.
"""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from lungfeat.atomic import PARTIAL_PREFIX
from lungfeat.errors import LungfeatError

INCOMING = ".incoming"
LOCK = ".lock"


class FolderKind(NamedTuple):
    name: str
    version: int  # of its format

    @property
    def manifest(self) -> str:
        return f"{self.name}.json"

    @property
    def format(self) -> str:
        return f"lungfeat-{self.name}"


MODEL, VALIDATION = FolderKind("model", 2), FolderKind("validation", 1)


def read_manifest(folder: Path, kind: FolderKind = MODEL) -> dict[str, Any]:
    if (folder / INCOMING).exists():
        with FileLock(folder / LOCK):
            _move_in(folder, kind)
    return _manifest(folder, kind)


def _manifest(folder: Path, kind: FolderKind) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / kind.manifest).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise LungfeatError(f"{folder} is not a {kind.name} folder: it has no {kind.manifest}.") from None
    except ValueError as error:
        raise LungfeatError(
            f"{folder / kind.manifest} is damaged ({error}). Restore it from a copy."
        ) from None
    if not isinstance(manifest, dict) or manifest.get("format") != kind.format:
        raise LungfeatError(f"{folder / kind.manifest} was not written by lungfeat.")
    if manifest.get("format_version") not in range(1, kind.version + 1):
        raise LungfeatError(
            f"{folder} is a {kind.name} of format {manifest.get('format_version')}, and this release reads up to "
            f"{kind.version}. Upgrade lungfeat."
        )
    return manifest


def check_destination(folder: Path, kind: FolderKind = MODEL) -> None:
    """Refuse a path that holds anything but a folder of this kind, or that cannot be written."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise LungfeatError(f"{nearest} is not a folder that can be written to. Give another -o.")
    if any(not name.startswith((LOCK, PARTIAL_PREFIX)) for name in _files(folder)):
        try:
            read_manifest(folder, kind)
        except LungfeatError as error:
            raise LungfeatError(f"{error} It is left as it is: give -o a new or empty folder.") from None


@contextmanager
def replacing(folder: Path, manifest: dict[str, Any], kind: FolderKind = MODEL) -> Iterator[Path]:
    """Yield a scratch folder, whose files and `manifest` then replace the model in `folder`."""
    check_destination(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        _move_in(folder, kind)
        for abandoned in folder.glob(f"{PARTIAL_PREFIX}*/"):
            shutil.rmtree(abandoned, ignore_errors=True)
        scratch = folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}"
        scratch.mkdir()
        try:
            yield scratch
            _seal(scratch, manifest, kind)
            scratch.rename(folder / INCOMING)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise LungfeatError(
                f"The disk that holds {folder} is full. What it held is unchanged: make room, and run this again."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _move_in(folder, kind)


def _seal(scratch: Path, manifest: dict[str, Any], kind: FolderKind) -> None:
    header = {"format": kind.format, "format_version": kind.version, "files": sorted(_files(scratch))}
    (scratch / kind.manifest).write_text(json.dumps(header | manifest, indent=1), encoding="utf-8")
    for name in _files(scratch):
        (scratch.parent / name).parent.mkdir(parents=True, exist_ok=True)  # a full disk fails here, in time
        with (scratch / name).open("r+b") as file:
            os.fsync(file.fileno())


def _move_in(folder: Path, kind: FolderKind) -> None:
    """Safe to repeat. The manifest goes last, since the old one lists the files to remove."""
    incoming = folder / INCOMING
    if (incoming / kind.manifest).exists():
        new = _manifest(incoming, kind)["files"]
        old = _manifest(folder, kind).get("files", ()) if (folder / kind.manifest).exists() else ()
        for name in set(old).difference(new).intersection(_files(folder)):
            (folder / name).unlink()
        for name in sorted(_files(incoming), key=lambda name: name == kind.manifest):
            (incoming / name).replace(folder / name)
    shutil.rmtree(incoming, ignore_errors=True)


def _files(folder: Path) -> Iterator[str]:
    return (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
