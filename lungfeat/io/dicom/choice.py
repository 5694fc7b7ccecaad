"""The rule that picks one axial chest CT from the series of a study."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from lungfeat.errors import ScanError
from lungfeat.io.dicom.acquisitions import acquisition_order
from lungfeat.io.dicom.frames import Tags, grouped
from lungfeat.io.dicom.reconstructions import has_other_units, is_modified
from lungfeat.io.dicom.stacks import MIN_SLICES, Stack

MIN_CHEST_MM = 200.0
MIN_LUNG_SHARE = 0.7  # of the most that any series of the study shows
TOO_FEW_SLICES = f"fewer than {MIN_SLICES} slices"
_SAME_RANGE_SHARE = 0.9

_CHEST = re.compile(r"chest|thora|torax|lung|pulm|poumon|hrct|ctpa|\b(tap|cap|wb)\b|whole ?body|胸|肺")
_NEIGHBOUR = re.compile(r"\babd|neck|liver|kidney|pelvis|spine|heart|cardiac|腹")
_FAR = re.compile(r"\b(head|brain|skull|sinus|orbit|knee|ankle|foot|hand|wrist|elbow|hip|extremity)\b|头|脑")
_PROJECTION = re.compile(r"\b(mip|minip|min ip|max ip|vrt)\b")
_EXPIRATORY = re.compile(r"\b(exp|exsp|expi\w*|exspi\w*|exhal\w*)\b|呼气")
# By name, then the sharp families of Siemens (B50 and up), Canon and Philips.
_SHARP_KERNEL = re.compile(r"lung|bone|sharp|edge|^[a-eg-z][a-z]?[5-9]\d|^fc[358]\d|^(y[a-f]|[del])$")


class Preference(NamedTuple):
    """Keeps the series with the lowest score. The words are those for the kept one and for the others."""

    kept: str
    dropped: str
    score: Callable[[Stack], Any]


_PREFERENCES = (
    Preference(
        "original, not derived", "derived, not original", lambda stack: stack.tags.image_type[0] == "DERIVED"
    ),
    Preference("not expiratory", "expiratory", lambda stack: bool(_EXPIRATORY.search(_words(stack.tags)))),
    Preference("without contrast", "with contrast", lambda stack: stack.tags.contrast),
    Preference("thinner slices", "thicker slices", lambda stack: _resolution_mm(stack)),
    Preference(
        "a softer kernel",
        "a sharper kernel",
        lambda stack: bool(_SHARP_KERNEL.search(stack.tags.kernel.lower())),
    ),
    Preference("more slices", "fewer slices", lambda stack: -len(stack.frames)),
    Preference("the lowest series number", "a later series number", lambda stack: stack.tags.number or 0),
    Preference(
        "the first phase or acquisition",
        "a later phase or acquisition",
        lambda stack: min(map(acquisition_order, stack.frames)),
    ),
    Preference("the first of equals", "equal to the chosen one", lambda stack: stack.key),
)


@dataclass
class SeriesChoice:
    """The chosen stack of a study, if any qualifies, and a reason for each stack."""

    chosen: Stack | None
    reasons: dict[Stack, str]


def studies_of(stacks: list[Stack]) -> list[list[Stack]]:
    return list(grouped(stacks, lambda stack: stack.study).values())


def choose(stacks: list[Stack], interpolate_gaps: bool) -> SeriesChoice:
    """Apply the rule to the stacks of one study."""
    reasons = {stack: reason for stack in stacks if (reason := unsuitable(stack) or _elsewhere(stack.tags))}
    left = [stack for stack in stacks if stack not in reasons]
    merits = []

    def narrow(kept: str, dropped: str, scores: list[Any]) -> None:
        losers = [stack for stack, score in zip(left, scores, strict=True) if score > min(scores)]
        if losers:
            reasons.update(dict.fromkeys(losers, dropped))
            left[:] = [stack for stack in left if stack not in losers]
            merits.append(kept)

    if len(left) > 1:
        narrow("labelled as the chest", "labelled as another body part", _label_scores(left))
        narrow("most of the lungs in view", "less of the lungs in view", _lung_scores(left))
        narrow(
            "true Hounsfield units", "modified Hounsfield units", [is_modified(stack.tags) for stack in left]
        )
        narrow("no fault", "faulty", [bool(stack.problem(interpolate_gaps)) for stack in left])
        for kept, dropped, score in _PREFERENCES:
            narrow(kept, dropped, [score(stack) for stack in left])
    if not left:
        return SeriesChoice(None, reasons)
    why = f"preferred: {'; '.join(merits)}" if merits else "the study's only axial chest CT"
    return SeriesChoice(left[0], reasons | {left[0]: why})


def unsuitable(stack: Stack) -> str:
    """Why the rule never picks this stack; "" if it may."""
    tags = stack.tags
    if tags.modality != "CT":
        return f"not CT ({tags.modality or 'no modality'})"
    if "LOCALIZER" in tags.image_type:
        return "a localiser"
    if not stack.has_geometry and (tags.image_type[0] == "DERIVED" or "SCREEN SAVE" in tags.image_type):
        return "a report or screen capture"
    if _PROJECTION.search(f"{_words(tags)} {' '.join(tags.image_type).lower().replace('_', ' ')}"):
        return "a projection"
    if has_other_units(tags):
        return "a material map, not in Hounsfield units"
    if not stack.is_axial:
        return "not axial"
    if len(stack.frames) < MIN_SLICES and tags.frame_count < MIN_SLICES:
        return TOO_FEW_SLICES
    return ""


def is_labelled_chest(stack: Stack) -> bool:
    return bool(_CHEST.search(_words(stack.tags))) and not is_labelled_neighbour(stack)


def is_labelled_neighbour(stack: Stack) -> bool:
    """Whether the header names a part beside the chest. Such labels are often wrong, so they only rank."""
    for text in (stack.tags.description, stack.tags.body_part):
        if _CHEST.search(words := _spaced(text)):
            return False
        if _NEIGHBOUR.search(words):
            return True
    return False


def _elsewhere(tags: Tags) -> str:
    words = re.sub(r"(head|foot) ?first", "", _words(tags))
    return "not the chest" if _FAR.search(words) and not _CHEST.search(words) else ""


def _label_scores(stacks: list[Stack]) -> list[float]:
    """A label counts against a series only beside one that is labelled as the chest and is long enough."""
    has_chest = any(is_labelled_chest(s) and s.has_geometry and s.coverage_mm >= MIN_CHEST_MM for s in stacks)
    return [has_chest and is_labelled_neighbour(stack) for stack in stacks]


def _lung_scores(stacks: list[Stack]) -> list[float]:
    """Headers cannot tell a chest from an abdomen, so where ranges differ, a few slices of each are read."""
    located = [stack for stack in stacks if stack.has_geometry]
    examples: list[Stack] = []
    for stack in sorted(located, key=lambda stack: (bool(stack.problem(True)), stack.key)):
        if not any(_same_range(stack, example) for example in examples):
            examples.append(stack)
    if len(examples) < 2:
        return [0] * len(stacks)
    volumes = {example: _lung_ml(example) for example in examples}
    enough = MIN_LUNG_SHARE * max((volume for volume in volumes.values() if volume is not None), default=0)
    short = [example for example, volume in volumes.items() if volume is not None and volume < enough]
    nearest = {
        stack: next(example for example in examples if _same_range(stack, example)) for stack in located
    }
    return [nearest.get(stack) in short for stack in stacks]


def _same_range(one: Stack, other: Stack) -> bool:
    """Whether two stacks show about the same stretch of the body through about the same field of view."""
    (low, high), (other_low, other_high) = (sorted(stack.positions[[0, -1], 2]) for stack in (one, other))
    shared = min(high, other_high) - max(low, other_low)
    narrow, wide = sorted(stack.tags.shape[1] * (stack.tags.pixel_mm or (0, 0))[1] for stack in (one, other))
    return bool(
        shared >= _SAME_RANGE_SHARE * max(high - low, other_high - other_low) and narrow >= 0.8 * wide
    )


def _lung_ml(stack: Stack) -> float | None:
    try:
        return stack.lung_ml()
    except ScanError:
        return None


def _resolution_mm(stack: Stack) -> float:
    return round(max(stack.tags.thickness_mm or 0, stack.step_mm if stack.has_geometry else 0), 1)


def _words(tags: Tags) -> str:
    return _spaced(f"{tags.description} {tags.body_part}")


def _spaced(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.lower())
