"""The text that names a region of interest (ROI), and the voxels that it stands for.

An ROI is a label, a structure's name, a pattern such as `GTV*`, `lungs`, `ring(ROI, WIDTH)`, `union(ROI)`, or
ROIs joined from left to right by `+`, `-` and `&`. Text that is a structure's name is always taken as that.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError
from lungfeat.scan import bounding_box

LUNGS = "lungs"
MAX_RING_MM = 100.0
MAX_ROI_CHARACTERS = 300

Voxels = NDArray[np.bool_]

_CALL = re.compile(r"(ring|union|)\s*\((.*)\)", re.IGNORECASE)
_WIDTH = re.compile(r"(.+),\s*(\d+\.?\d*)\s*(?:mm)?\s*", re.IGNORECASE)
# Tried in this order. Names often hold a hyphen, and "GTV+5" is the usual name of a structure with a margin.
_OPERATORS = (
    re.compile(r"(?<=\s)[-+&](?=\s)"),
    re.compile(r"&|(?<=[\d)*])\+|\+(?!\d)|(?<=\))-"),
    re.compile(rf"(?<=^{LUNGS})-", re.IGNORECASE),
)


class Ring(NamedTuple):
    around: "Expression"
    width_mm: float


class Operation(NamedTuple):
    operator: str
    left: "Expression"
    right: "Expression"


Expression = str | Ring | Operation


def parse(roi: int | str, names: Sequence[str] = ()) -> Expression:
    """The expression that `roi` means in a file whose structures have these names."""
    text = str(roi).strip()
    if not text or len(text) > MAX_ROI_CHARACTERS:
        raise LungfeatError(
            f"--roi needs a label or a name on both sides of each operator, in at most {MAX_ROI_CHARACTERS} "
            "characters, as in 'GTV-1 + GTV-2'."
        )
    if any(is_called(name, text) for name in names):
        return text
    if (at := _last_operator(text)) is not None:
        return Operation(text[at], parse(text[:at], names), parse(text[at + 1 :], names))
    if call := _CALL.fullmatch(text):
        return _ring(call[2], names) if call[1].lower() == "ring" else parse(call[2], names)
    return text


def check(roi: int | str) -> None:
    """Refuse text that is no ROI."""
    parse(roi)


def uses_lungs(roi: int | str) -> bool:
    return any(is_called(term, LUNGS) for term in terms(parse(roi)))


def expand(roi: int | str, names: Sequence[str]) -> list[str]:
    """An ROI for each structure that a pattern, or the ring around one, matches. Other ROIs stay whole."""
    text, expression = str(roi).strip(), parse(roi, names)
    inner = expression.around if isinstance(expression, Ring) else expression
    if not (isinstance(inner, str) and is_pattern(inner)) or re.search(r"union\s*\(", text, re.IGNORECASE):
        return [text]
    found = dict.fromkeys(name.strip() for name in names if matches(name, inner))
    return [text.replace(inner, name, 1) for name in found]


def found_in(roi: int | str, names: Sequence[str]) -> bool:
    """Whether structures of these names may give all that `roi` needs. Names cannot rule out a number."""
    known = [*names, LUNGS]
    return all(
        term.isdigit() or any(matches(name, term) for name in known) for term in terms(parse(roi, names))
    )


def terms(expression: Expression) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, Ring):
        yield from terms(expression.around)
    else:
        yield from terms(expression.left)
        yield from terms(expression.right)


def is_lungs_less(expression: Expression) -> bool:
    """Whether this is the lungs with something taken away, and so still has sides."""
    if not isinstance(expression, Operation) or expression.operator != "-":
        return False
    left = expression.left
    return is_called(left, LUNGS) if isinstance(left, str) else is_lungs_less(left)


def is_called(name: str, text: str) -> bool:
    return name.strip().casefold() == text.strip().casefold()


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def matches(name: str, pattern: str) -> bool:
    """Whether `name` fits, whatever its case. Only * and ? are special, since names hold brackets."""
    return fnmatchcase(name.strip().casefold(), pattern.casefold().replace("[", "[[]"))


def evaluate(expression: Expression, draw: Callable[[str], Voxels], spacing_mm: NDArray) -> Voxels:
    """The voxels of an expression. `draw` gives those of each term."""
    if isinstance(expression, str):
        return draw(expression)
    if isinstance(expression, Ring):
        return ring(evaluate(expression.around, draw, spacing_mm), expression.width_mm, spacing_mm)
    left, right = (evaluate(side, draw, spacing_mm) for side in (expression.left, expression.right))
    if expression.operator == "+":
        return left | right
    return left & right if expression.operator == "&" else left & ~right


def ring(inside: Voxels, width_mm: float, spacing_mm: NDArray) -> Voxels:
    """The voxels outside a region whose centres lie within `width_mm` of the centre of one inside."""
    from scipy import ndimage

    around = np.zeros_like(inside)
    if inside.any():
        margins = np.ceil(width_mm / spacing_mm).astype(int)
        box = tuple(
            slice(max(side.start - margin, 0), side.stop + margin)
            for side, margin in zip(bounding_box(inside), margins, strict=True)
        )
        distance_mm = ndimage.distance_transform_edt(~inside[box], sampling=spacing_mm)
        around[box] = (distance_mm > 0) & (distance_mm <= width_mm + 1e-4)  # spacing is rounded to float32
    return around


def _last_operator(text: str) -> int | None:
    """Where the last operator outside all brackets stands."""
    for operator in _OPERATORS:
        places = [match.start() for match in operator.finditer(text)]
        outside = [at for at in places if text.count("(", 0, at) == text.count(")", 0, at)]
        if outside:
            return outside[-1]
    return None


def _ring(arguments: str, names: Sequence[str]) -> Ring:
    match = _WIDTH.fullmatch(arguments)
    if not match or not 0 < float(match[2]) <= MAX_RING_MM:
        raise LungfeatError(
            f"A ring in --roi needs a region and a width of up to {MAX_RING_MM:g} mm, as in 'ring(GTV-1, 5)'."
        )
    return Ring(parse(match[1], names), float(match[2]))
