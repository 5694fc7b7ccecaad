"""Where one scan's files are, and whether they have changed."""

import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lungfeat.errors import ScanError
from lungfeat.io.files import archive_of, file_stamp, list_files
from lungfeat.io.volumes import data_files, volume_suffix

if TYPE_CHECKING:
    from lungfeat.io.dicom.stacks import Stack


@dataclass(frozen=True, kw_only=True)
class ScanSource:
    """All that `read_scan` needs to find one scan."""

    image: Path
    series: str = ""  # which DICOM series under `image`
    interpolate_gaps: bool = False
    problem: str = ""  # why reading will fail, where that is known already
    stack: "Stack | None" = field(default=None, compare=False, repr=False)  # spares a second search

    def find_stack(self) -> "Stack | None":
        """The DICOM slices of this case; None if it is a volume file."""
        if self.stack or volume_suffix(self.image):
            return self.stack
        from lungfeat.io.dicom.series import all_stacks, select

        return select(all_stacks(self.image), self.series, self.interpolate_gaps)

    def stamp(self) -> str:
        """Text that changes when the scan's files do, and not when they are moved."""
        try:
            stack = None if self.problem else self.find_stack()
        except ScanError as error:
            return error.message
        return _stack_stamp(stack, self.interpolate_gaps) if stack else self.problem or path_stamp(self.image)


def path_stamp(path: Path) -> str:
    try:
        if archive := archive_of(path):
            with zipfile.ZipFile(archive) as opened:
                member = opened.getinfo(path.relative_to(archive).as_posix())
            return f"{member.file_size}:{member.CRC}"
        if not path.is_dir():
            return ",".join(map(file_stamp, data_files(path)))
        return ",".join(f"{each.name}:{path_stamp(each)}" for each in list_files(path, deep=False).volumes)
    except (OSError, KeyError, zipfile.BadZipFile):
        return "unreadable"


def _stack_stamp(stack: "Stack", interpolate_gaps: bool) -> str:
    """Only the series' own files count, so that adding a patient to an export leaves the others finished."""
    files = dict.fromkeys(frame.file for frame in stack.frames)
    try:
        stamps = [
            (file.size, file.version)
            if file.member
            else ((status := os.stat(file.path)).st_size, status.st_mtime_ns)  # noqa: PTH116
            for file in files
        ]
    except OSError:
        return "unreadable"
    is_uneven = interpolate_gaps and stack.has_geometry and not stack.is_even
    filled = "spaced" if is_uneven and stack.is_spaced else is_uneven
    return f"{stamps} {sum(frame.uid for frame in stack.frames)} {stack.part} {stack.damage} {filled}"
