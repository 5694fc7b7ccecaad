"""Picking a few top-level values out of a DICOM file's bytes.

pydicom parses every sequence that it passes, which is most of the time spent on a scanner's header. This
only steps over them (PS3.5, sections 7.1 and 7.5). pydicom still reads whatever has structure.
"""

import math
import re
import zlib
from collections.abc import Container
from struct import Struct
from typing import NamedTuple

from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

_STORAGE_CLASS, _TRANSFER_SYNTAX, _AFTER_META = 0x00020002, 0x00020010, 0x00030000
_ITEM_GROUP, _ITEM, _SEQUENCE_END = 0xFFFE, 0xE000, 0xE0DD
_UNDEFINED = 0xFFFFFFFF
_VRS = frozenset(vr.value.encode() for vr in STANDARD_VR)
_LONG_VRS = frozenset(vr.value.encode() for vr in EXPLICIT_VR_LENGTH_32)
_UNPACKERS = {
    is_big: (Struct(f"{order}HH2sH").unpack_from, Struct(f"{order}L").unpack_from)
    for is_big, order in ((False, "<"), (True, ">"))
}
_MAX_INFLATED_BYTES = 2**24
_PLAIN_START = re.compile(
    rb"\x08\x00[\x00-\x20]\x00(CS|DA|UI|UL|.\x00\x00\x00)", re.DOTALL
)  # group 8, little-endian


class WrongSyntaxError(Exception):
    """A file says that it is big-endian or deflated, and is neither. No library reads it."""


class Elements(NamedTuple):
    storage_class: str
    syntax: str
    values: dict[int, bytes]
    end: int | None  # where the first element at or after `stop` begins; None if the data ends before it


def pick_elements(data: bytes, wanted: Container[int], stop: int) -> Elements:
    """The raw values of the `wanted` tags, reading no further than the tag `stop`."""
    start = 132 if data[128:132] == b"DICM" else 0
    meta, body = _walk(data, start, False, (_STORAGE_CLASS, _TRANSFER_SYNTAX), _AFTER_META)
    storage_class, syntax = ascii_text(meta.get(_STORAGE_CLASS)), ascii_text(meta.get(_TRANSFER_SYNTAX))
    if body is None:
        return Elements(storage_class, syntax, {}, None)
    if syntax in (DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian) and _PLAIN_START.match(data, body):
        raise WrongSyntaxError
    if syntax == DeflatedExplicitVRLittleEndian:
        data, body = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[body:], _MAX_INFLATED_BYTES), 0
    return Elements(storage_class, syntax, *_walk(data, body, syntax == ExplicitVRBigEndian, wanted, stop))


def ascii_text(value: bytes | None) -> str:
    return (value or b"").decode("ascii", "replace").strip(" \0")


def parse_numbers(value: bytes, count: int) -> tuple[float, ...] | None:
    """Exactly `count` finite numbers, or None. Some writers use a decimal comma."""
    try:
        numbers = tuple(map(float, value.rstrip(b" \0").replace(b",", b".").split(b"\\")))
    except ValueError:
        return None
    return numbers if len(numbers) == count and math.isfinite(sum(numbers)) else None


def parse_number(value: bytes) -> float | None:
    numbers = parse_numbers(value, 1)
    return numbers[0] if numbers else None


def parse_integer(value: bytes) -> int | None:
    number = parse_number(value)
    return None if number is None else int(number)


def _walk(
    data: bytes, at: int, big_endian: bool, wanted: Container[int], stop: int
) -> tuple[dict[int, bytes], int | None]:
    header, long_length = _UNPACKERS[big_endian]
    values: dict[int, bytes] = {}
    implicit = data[at + 4 : at + 6] not in _VRS  # the bytes are believed over the transfer syntax
    enclosing: list[bool] = []  # for each open sequence, whether what lies around it is implicit
    last = len(data) - 12
    while at <= last:
        group, element, vr, length = header(data, at)
        tag = group << 16 | element
        if tag >= stop and not enclosing:
            return values, at
        at += 8
        if group == _ITEM_GROUP:
            (length,) = long_length(data, at - 4)
            if element == _SEQUENCE_END:
                implicit = enclosing.pop()
            elif element == _ITEM and length != _UNDEFINED:
                at += length
            continue
        if implicit or vr not in _VRS:
            (length,) = long_length(data, at - 4)
        elif vr in _LONG_VRS:
            (length,) = long_length(data, at)
            at += 4
        if length == _UNDEFINED:
            enclosing.append(implicit)
            implicit = implicit or vr == b"UN"
            continue
        if tag in wanted and not enclosing and at + length <= len(data):
            values[tag] = data[at : at + length]
        at += length
    return values, None
