"""Choosing among the named structures of a mask file: RTSTRUCT, DICOM SEG, Slicer's or TotalSegmentator's."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import MaskError
from lungfeat.io.labelmaps import Numbered, to_mask
from lungfeat.io.limits import MAX_LABEL_COUNT
from lungfeat.io.roi import is_called, matches
from lungfeat.io.sides import NotLungsError
from lungfeat.scan import LEFT, LOBES, RIGHT, Mask, Scan

_LUNG = re.compile(
    r"lungs?|lungen?|poumons?|pulm\w*|polmon[ei]|long|longen|[lr]t?lung|lung[lr]t?|[左右双两全]?肺"
)
_LOBE_WORDS = {"lul": "left upper", "lll": "left lower", "rul": "right upper", "rml": "right middle",
               "rll": "right lower"}  # fmt: skip
_SYNONYMS = {"l": "left", "lt": "left", "r": "right", "rt": "right", "superior": "upper", "inferior": "lower"}
# Any other word beside "lung" makes it something else: "Lung nodule", "Lungs-GTV", "lung_vessels".
_PLAIN_WORDS = {
    *("left", "right", "upper", "middle", "lower", "lobe", "of", "the", "both", "total", "whole", "combined"),
    *("bilateral", "ipsi", "contra", "ipsilateral", "contralateral", "links", "rechts", "li", "re", "gauche"),
    *("droit", "g", "d", "izq", "der", "izquierdo", "derecho", "dx", "sx", "sn"),
}


class Structure(NamedTuple):
    """A named part of a mask file, drawn on the scan's grid only if it is needed."""

    number: int
    name: str
    draw: Callable[[], NDArray[np.bool_]]
    shown: str = ""  # the name for messages, if the real one could name the patient


def called(structures: list[Structure], term: str, name: str) -> list[Structure]:
    """The structure that has `term` as its name or else its number, or all that it matches as a pattern."""
    found = [each for each in structures if is_called(each.name, term)]
    found = found or [each for each in structures if str(each.number) == term]
    if len(found) > 1:
        raise MaskError(
            f"{name} has more than one structure {term!r}. Give --roi its number: {listed_structures(found)}."
        )
    return found or [each for each in structures if matches(each.name, term)]


def paint(structures: list[Structure], values: list[int], scan: Scan) -> Numbered:
    """Draw each structure with its value. Where they overlap, the higher value wins."""
    labels = np.zeros(scan.hu.shape, np.uint8)
    present: list[float] = []
    for value, structure in sorted(zip(values, structures, strict=True), key=lambda pair: pair[0]):
        if (inside := structure.draw()).any():
            if value not in present:
                present.append(value)
            np.copyto(labels, min(len(present), MAX_LABEL_COUNT), where=inside)
    return labels, present


def named_lungs(structures: list[Structure], scan: Scan, name: str) -> Mask:
    """The mask of the structures that are named as lungs or lobes."""
    lungs = lungs_among(structures)
    mask = _lung_mask(lungs, scan, name) if lungs else None
    # One lung alone is believed only if no other name might be the second.
    doubtful = any(mentions_lung(each) and each not in lungs for each in structures)
    if mask is None or (doubtful and mask.scheme == "sides" and not _has_both_sides(mask)):
        raise NotLungsError(
            f"{name} has no structure named plainly as {'the other' if lungs else 'a'} lung, such as Lung_L. "
            f"It has: {listed_structures(structures)}. Rename the lungs, or pick one structure with --roi."
        )
    return mask


def lungs_among(structures: list[Structure]) -> list[Structure]:
    """The structures named as lungs or lobes: the five lobes in their order if all are there."""
    lungs = [structure for structure in structures if _is_lung(_words(structure.name))]
    lobes = {_lobe(structure.name): structure for structure in lungs}
    return [lobes[label] for label in LOBES] if set(LOBES) <= set(lobes) else lungs


def mentions_lung(structure: Structure) -> bool:
    return any(word == "lobe" or _LUNG.fullmatch(word) for word in _words(structure.name))


def _are_lobes(structures: list[Structure]) -> bool:
    return [_lobe(structure.name) for structure in structures] == list(LOBES)


def are_unnamed(structures: list[Structure]) -> bool:
    """Whether the names are those that editors give by default, such as "Segment_1"."""
    return all(
        set(_words(structure.name)) <= {"segment", "segmentation", "label", "roi", "mask"}
        for structure in structures
    )


def listed_structures(structures: list[Structure]) -> str:
    shown = ", ".join(
        str(each.number)
        if each.name == str(each.number)
        else f"{each.number} ({(each.shown or each.name)[:40]})"
        for each in structures[:30]
    )
    return f"{shown} and {len(structures) - 30} more" if len(structures) > 30 else shown or "nothing"


def _lung_mask(lungs: list[Structure], scan: Scan, name: str) -> Mask:
    if _are_lobes(lungs) or len(lungs) == 2:
        # If they are not five lobes or two sides after all, their names still say that all are lung.
        with suppress(NotLungsError):
            return to_mask(paint(lungs, list(range(1, len(lungs) + 1)), scan), scan, None, name)
    return to_mask(paint(lungs, [1] * len(lungs), scan), scan, None, name)


def _has_both_sides(mask: Mask) -> bool:
    return all((mask.labels == side).any() for side in (RIGHT, LEFT))


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    spelled = (
        f"lung {_LOBE_WORDS[word]}" if word in _LOBE_WORDS else _SYNONYMS.get(word, word) for word in words
    )
    return " ".join(spelled).split()


def _is_lung(words: list[str]) -> bool:
    others = {word for word in words if not _LUNG.fullmatch(word)}
    is_lobe = "lobe" in others and bool(others & {"upper", "middle", "lower"})
    return (len(others) < len(set(words)) or is_lobe) and others <= _PLAIN_WORDS


def _lobe(name: str) -> int | None:
    words = set(_words(name))
    words |= {"right"} if "middle" in words else set()
    return next((label for label, lobe in LOBES.items() if set(lobe.split("_")) <= words), None)
