"""Case IDs, which also name files in a run folder."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal

IdSource = Literal["patient", "patient-date", "folder"]

_MAX_BYTES = 150  # leaves room for prefixes and endings in a file name of 255 bytes
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|^\.|\.$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_id(text: str) -> str:
    """`text` as a name that every file system accepts and that cannot leave its folder."""
    name = _UNSAFE.sub("_", unicodedata.normalize("NFC", text.strip()))
    if _WINDOWS_DEVICE.match(name):
        name = f"_{name}"
    if len(name.encode()) > _MAX_BYTES:
        name = f"{name.encode()[: _MAX_BYTES - 9].decode(errors='ignore')}-{short_hash(name)}"
    return name


def short_hash(text: str) -> str:
    """Eight characters that stand for `text` without revealing it."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]


def colliding(ids: Iterable[str]) -> set[str]:
    """The IDs that would share a file, which on Windows and macOS includes those differing only in case."""
    ids = list(ids)
    counts = Counter(name.casefold() for name in ids)
    return {name for name in ids if counts[name.casefold()] > 1}
