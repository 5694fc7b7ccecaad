"""The headers of many files, remembered so that a second look at a large export costs little.

What is remembered of a folder is each slice's position, numbering and dose, under a hash of the folder's path
and listing. It holds nothing about the patient: those tags are read again from one file of each series.
"""

import hashlib
import json
import re
import warnings
from contextlib import suppress
from pathlib import Path

from lungfeat.atomic import atomic_file
from lungfeat.io.dicom.frames import Frame
from lungfeat.io.dicom.headers import read_frames
from lungfeat.io.files import File, Opener
from lungfeat.io.weights import cache_folder

_VERSION = 2
_MIN_REMEMBERED_FILES = 50


def index_folder(files: list[File]) -> list[Frame]:
    """The slices among the files of one folder."""
    with Opener() as opener, warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote values
        if len(files) < _MIN_REMEMBERED_FILES:
            return _read(files, opener)
        path = cache_folder() / "headers" / f"{hashlib.sha256(_key(files)).hexdigest()}.json"
        with suppress(OSError, ValueError, LookupError, TypeError):
            return _recall(path, files, opener)
        frames = _read(files, opener)
    if all(frame.tags for frame in frames):  # a failed read may be a passing fault
        with suppress(OSError):
            _remember(path, files, frames)
    return frames


def _key(files: list[File]) -> bytes:
    listing = "\n".join([f"{path}/{member}/{size}/{version}" for path, member, size, version in files])
    return f"{_VERSION}\n{listing}".encode(errors="surrogatepass")


def _read(files: list[File], opener: Opener) -> list[Frame]:
    """A blank or unreadable file is a lost slice if it is named like one, and a stray file otherwise."""
    frames = [
        frame for file in files if file.name.upper() != "DICOMDIR" for frame in read_frames(file, opener)
    ]
    if all(frame.tags for frame in frames):
        return frames
    forms = {_form(frame.file) for frame in frames if frame.tags}

    def is_named_like_a_slice(file: File) -> bool:
        return _form(file) in forms if forms else file.name.lower().endswith((".dcm", ".ima"))

    return [frame for frame in frames if frame.tags or frame.truncated or is_named_like_a_slice(frame.file)]


def _form(file: File) -> str:
    return re.sub(r"[0-9a-f]*\d[0-9a-f]*", "#", file.name.lower())


def _remember(path: Path, files: list[File], frames: list[Frame]) -> None:
    places = {file: place for place, file in enumerate(files)}
    examples = {frame.tags: frame for frame in frames}
    groups = {tags: group for group, tags in enumerate(examples)}
    record = {
        "examples": [(places[frame.file], frame.number) for frame in examples.values()],
        "frames": [(places[frame.file], groups[frame.tags], *frame[2:]) for frame in frames],
    }
    with atomic_file(path) as scratch:
        scratch.write_text(json.dumps(record, separators=(",", ":")))


def _recall(path: Path, files: list[File], opener: Opener) -> list[Frame]:
    record = json.loads(path.read_bytes())
    read = {place: read_frames(files[place], opener) for place in {place for place, _ in record["examples"]}}
    tags = [read[place][number].tags for place, number in record["examples"]]
    frames = (Frame(files[place], tags[group], *own) for place, group, *own in record["frames"])
    return [
        frame._replace(position=frame.position and tuple(frame.position), phase=tuple(frame.phase))
        for frame in frames
    ]
