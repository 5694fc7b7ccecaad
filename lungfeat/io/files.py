"""Listing and opening the files of an export, whether they lie in folders or in zip archives.

Nothing is unpacked to disk, so a member's name cannot lead anywhere.
"""

import hashlib
import os
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lungfeat.io.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES
from lungfeat.io.volumes import volume_suffix

_HASHED_WHOLE_BYTES = 2**20
_HASHED_END_BYTES = 2**15
_UNPACK = "Unpack it, and pass the folder."


class File(NamedTuple):
    path: str
    member: str  # "" unless `path` is a zip archive
    size: int
    version: int  # changes with the content: the time of the last change, or a member's checksum

    @property
    def name(self) -> str:
        return self.member.replace("\\", "/").rpartition("/")[2] or self.path.rpartition(os.sep)[2]

    @property
    def folder(self) -> str:
        return (
            f"{self.path}/{self.member.rpartition('/')[0]}"
            if self.member
            else self.path.rpartition(os.sep)[0]
        )


@dataclass
class Listing:
    """What lies under a path, in a fixed order."""

    volumes: list[Path] = field(default_factory=list)
    folders: list[list[File]] = field(default_factory=list)  # all other files, which may be DICOM
    closed: list[tuple[Path, str]] = field(default_factory=list)  # folders and archives, and why not listed


class Opener(ExitStack):
    """Reads files, keeping archives open in between."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[str, zipfile.ZipFile] = {}

    def read(self, file: File, size: int | None = None) -> bytes:
        if not file.member:
            with open(file.path, "rb") as stream:  # noqa: PTH123 (a Path costs as much as the read)
                return stream.read(size)
        if file.path not in self._archives:
            self._archives[file.path] = self.enter_context(zipfile.ZipFile(file.path))
        with self._archives[file.path].open(file.member) as member:
            return member.read(size or file.size)


def list_files(root: Path, deep: bool = True) -> Listing:
    """Everything under `root` but hidden files and lungfeat's own run folders."""
    listing = Listing()
    if root.is_dir():
        _list_folder(str(root), listing, set(), deep)
    else:
        listing.folders.append(list(_sort_file(str(root), listing)))
    return listing


def archive_of(path: Path) -> Path | None:
    """The zip archive that a path such as export.zip/RS.dcm leads through, if any."""
    return next((each for each in path.parents if each.suffix.lower() == ".zip" and each.is_file()), None)


def file_stamp(path: Path | str) -> str:
    """Text that changes with a file's content but not with its place, at little cost.

    A small file is hashed. A large one is known by its size, its two ends and its modification time.
    """
    with Path(path).open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size <= _HASHED_WHOLE_BYTES:
            return hashlib.sha256(file.read()).hexdigest()
        start = file.read(_HASHED_END_BYTES)
        file.seek(-_HASHED_END_BYTES, os.SEEK_END)
        return f"{status.st_size}:{status.st_mtime_ns}:{hashlib.sha256(start + file.read()).hexdigest()}"


def _list_folder(folder: str, listing: Listing, seen: set[str], deep: bool) -> None:
    real = os.path.realpath(folder)
    if real in seen:  # a link to a folder that is already listed
        return
    seen.add(real)
    try:
        with os.scandir(folder) as found:
            entries = sorted(
                (entry for entry in found if not _is_hidden(entry.name)), key=lambda entry: entry.name
            )
    except OSError as error:
        listing.closed.append(
            (Path(folder), f"The folder cannot be opened: {error.strerror}. Check its permissions.")
        )
        return
    files = [
        file
        for entry in entries
        if entry.is_file() or (entry.is_symlink() and not Path(entry.path).exists())
        for file in _sort_file(entry.path, listing)
    ]
    listing.folders.append(files)
    for entry in entries:
        if deep and entry.is_dir() and not _is_run(Path(entry.path)):
            _list_folder(entry.path, listing, seen, deep)


def _sort_file(path: str, listing: Listing) -> Iterator[File]:
    """Add a volume or an archive to the listing; yield any other file."""
    if volume_suffix(path):
        listing.volumes.append(Path(path))
    elif path[-4:].lower() == ".zip":
        if problem := _list_archive(path, listing):
            listing.closed.append((Path(path), problem))
    else:
        try:
            status = os.stat(path)  # noqa: PTH116
            yield File(path, "", status.st_size, status.st_mtime_ns ^ (status.st_ctime_ns << 1))
        except OSError:
            yield File(path, "", 0, 0)


def _list_archive(path: str, listing: Listing) -> str:
    """Add an archive's members to the listing, or say why not."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return "The zip archive is truncated, damaged or cannot be opened. Copy or export it again."
    if (count := len(members)) > MAX_ARCHIVE_FILES:
        return f"The zip archive holds {count:,} files, above the limit of {MAX_ARCHIVE_FILES:,}. {_UNPACK}"
    if (gib := sum(member.file_size for member in members) / 2**30) > (limit := MAX_ARCHIVE_BYTES / 2**30):
        return f"The zip archive unpacks to {gib:,.0f} GiB, above the limit of {limit:.0f} GiB. {_UNPACK}"
    members = [member for member in members if not any(map(_is_hidden, member.filename.split("/")))]
    if any(member.flag_bits & 1 or member.compress_type not in (0, 8, 12, 14) for member in members):
        return f"The zip archive has a password or an unusual compression. {_UNPACK}"
    folders: dict[str, list[File]] = {}
    for member in sorted(members, key=lambda member: member.filename):
        file = File(path, member.filename, member.file_size, member.CRC)
        folders.setdefault(file.folder, []).append(file)
    listing.folders += folders.values()
    if any(volume_suffix(member.filename) or member.filename.lower().endswith(".zip") for member in members):
        return (
            "The zip archive holds volume files or other archives, and only DICOM is read in place. "
            "Unpack it."
        )
    return ""


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name == "__MACOSX"


def _is_run(folder: Path) -> bool:
    return os.path.isfile(folder / "run.json") and os.path.isdir(folder / "masks")  # noqa: PTH112, PTH113
