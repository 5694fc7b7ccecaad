"""Case IDs, which also name files in a run folder, and the keys that stand for patients."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal

IdSource = Literal["patient", "patient-date", "folder"]

_MAX_BYTES = 150  # leaves room for prefixes and endings in a file name of 255 bytes
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|^\.|\.$')
_PATIENT_KEY = re.compile(r"key-[0-9a-f]{16}")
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


def loose_id(text: str) -> str:
    """What is left of an ID once a spreadsheet has had it.

    Examples
    --------
    >>> loose_id("00123") == loose_id("123.0")
    True
    """
    folded = unicodedata.normalize("NFKC", text).strip().casefold()
    number = re.fullmatch(r"0*(\d+?)([.,]0+)?", folded)
    return number[1] if number else folded


def restore_ids(cells: Iterable[str], known: Sequence[str]) -> list[str]:
    """Each cell spelled as the known ID that it stands for, where only one can be meant."""
    spellings: dict[str, list[str]] = {}
    for name in known:
        spellings.setdefault(loose_id(name), []).append(name)
    return [found[0] if len(found := spellings.get(loose_id(cell), [])) == 1 else cell for cell in cells]


def few(ids: Sequence[str]) -> str:
    """The first IDs for a message, and the count of the rest."""
    return ", ".join(ids[:5]) + (f" and {len(ids) - 5} more" if len(ids) > 5 else "")


def is_patient_key(text: str) -> bool:
    return bool(_PATIENT_KEY.fullmatch(text))


@cache
def patient_key(patient: str) -> str:
    """An opaque stand-in for a patient's ID, the same in every run. A key, or "", is returned as it is.

    The hash is a slow one, because hospital numbers are few enough to try them all against a fast one.
    """
    if not patient or is_patient_key(patient):
        return patient
    text = loose_id(safe_id(patient)).encode()
    return f"key-{hashlib.scrypt(text, salt=b'lungfeat patient', n=2**10, r=8, p=1, dklen=8).hex()}"
