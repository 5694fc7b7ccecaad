"""Telling apart the acquisitions and phases that share a series."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from lungfeat.io.dicom.frames import PHASE_TAGS, Frame, grouped
from lungfeat.io.dicom.spacing import SAME_POSITION_MM
from lungfeat.io.dicom.stacks import MIN_SLICES, Stack


def _phase(index: int, frame: Frame) -> float | None:
    return frame.phase[index] if frame.phase else None


_MAX_ACQUISITIONS = 12  # more are couch positions, each a fraction of the chest, unless all are long
_ACQUISITION_KEYS: tuple[Callable[[Frame], Hashable], ...] = (
    lambda frame: (
        frame.tags
        and (frame.tags.kernel, frame.tags.thickness_mm, frame.tags.image_type, frame.tags.rescale_type)
    ),
    *(partial(_phase, index) for index in range(len(PHASE_TAGS))),
    lambda frame: frame.acquisition,
    lambda frame: frame.time,
    lambda frame: frame.file if frame.tags and frame.tags.frame_count > 1 else None,
)


def acquisition_order(frame: Frame) -> tuple[float, ...]:
    """Sorts slices by their phase, and then by when they were acquired."""
    return (
        *(_phase(index, frame) or 0 for index in range(len(PHASE_TAGS))),
        frame.acquisition,
        frame.time,
        frame.instance,
        frame.number,
    )


def without_seams(stack: Stack) -> Stack:
    """Acquisitions that follow each other and share their end slices, as one scan. The earlier slice stays."""
    depth = dict(zip(stack.frames, stack.depths_mm.tolist(), strict=True))
    for parts, spans in _divisions(stack):
        if all(later[0] >= earlier[1] - SAME_POSITION_MM for earlier, later in pairwise(spans)):
            frames = list(parts[0])
            for first, *rest in parts[1:]:
                at_seam = [frames.pop(), first]
                is_shared = depth[first] - depth[at_seam[0]] <= SAME_POSITION_MM
                frames += [min(at_seam, key=acquisition_order)] if is_shared else at_seam
                frames += rest
            if (joined := Stack.of(frames)).is_even:
                return joined
    return stack


def overlapping_parts(stack: Stack) -> list[list[Frame]]:
    """The acquisitions or phases of an uneven stack, if some overlap."""
    for parts, spans in _divisions(stack):
        overlap = any(later[0] <= earlier[1] + SAME_POSITION_MM for earlier, later in pairwise(spans))
        are_long = min(high - low for low, high in spans) >= np.ptp(stack.depths_mm) / 2
        if overlap and (len(parts) <= _MAX_ACQUISITIONS or are_long):
            return parts
    return []


def _divisions(stack: Stack) -> Iterator[tuple[list[list[Frame]], list[tuple[float, float]]]]:
    """Each way in which the headers divide a stack: its parts in ascending order, and the span of each."""
    depth = dict(zip(stack.frames, stack.depths_mm.tolist(), strict=True))
    by_tags = [list(grouped(stack.frames, key).values()) for key in _ACQUISITION_KEYS]
    for division in (*by_tags, _sweeps(stack.frames, depth)):
        if len(division) > 1 and all(len(part) >= MIN_SLICES for part in division):
            parts = [sorted(part, key=depth.__getitem__) for part in division]
            parts.sort(key=lambda part: depth[part[0]])
            yield parts, [(depth[part[0]], depth[part[-1]]) for part in parts]


def _sweeps(frames: list[Frame], depth: dict[Frame, float]) -> list[list[Frame]]:
    """Runs of instance numbers during which the couch kept its direction."""
    if len({(frame.instance, frame.number) for frame in frames}) < len(frames):
        return []
    sweeps: list[list[Frame]] = [[]]
    for frame in sorted(frames, key=lambda frame: (frame.instance, frame.number)):
        sweep = sweeps[-1]
        if len(sweep) >= 2 and (depth[frame] - depth[sweep[-1]]) * (depth[sweep[1]] - depth[sweep[0]]) <= 0:
            sweeps.append([])
        sweeps[-1].append(frame)
    return sweeps
