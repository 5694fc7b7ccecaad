"""Sorting slices into stacks: by series, then by geometry, then by acquisition where those overlap."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from lungfeat.errors import ScanError
from lungfeat.io.dicom.acquisitions import overlapping_parts, without_seams
from lungfeat.io.dicom.frames import Frame, Tags, grouped
from lungfeat.io.dicom.index import index_folder
from lungfeat.io.dicom.pixels import PixelReader
from lungfeat.io.dicom.spacing import SAME_POSITION_MM
from lungfeat.io.dicom.stacks import MIN_SLICES, Stack, file_problem, has_geometry, normal_of
from lungfeat.io.files import File

_GEOMETRY_TOLERANCE = 1e-3


def find_stacks(folders: Iterable[list[File]]) -> tuple[list[Stack], list[list[Frame]]]:
    """The stacks in these folders, and by folder the damaged files whose series is unknown."""
    series: dict[Hashable, list[Frame]] = {}
    suspects: dict[Hashable, list[Frame]] = {}
    orphans = []
    for files in folders:
        groups = grouped(index_folder(files), _series_key)
        damaged = groups.pop(None, [])
        for key, frames in groups.items():
            series.setdefault(key, []).extend(frames)
        if damaged and len({frames[0].tags and frames[0].tags.patient_id for frames in groups.values()}) == 1:
            for key in groups:
                suspects.setdefault(key, []).extend(damaged)
        elif damaged:
            orphans.append(damaged)
    _join_stray_studies(series)
    stacks = [stack for key, frames in series.items() for stack in _stacks(frames, suspects.get(key, []))]
    for namesakes in grouped(stacks, lambda stack: stack.key).values():
        for stack in namesakes:
            stack.shares_uid = len(namesakes) > 1
    return stacks, orphans


def _series_key(frame: Frame) -> Hashable:
    tags = frame.tags
    return tags and (tags.patient_id, tags.study, tags.series or (frame.file.folder, tags.number))


def _join_stray_studies(series: dict[Any, list[Frame]]) -> None:
    """Make one series of CT slices that share its UID but each name a study of their own, as SimpleITK's do."""
    for keys in grouped(series, lambda key: (key[0], key[2])).values():
        frames = [frame for key in keys for frame in series[key]]
        is_one_each = all(len({frame.position for frame in series[key]}) == 1 for key in keys)
        if (
            len(keys) > 1
            and is_one_each
            and all(frame.tags and frame.tags.modality == "CT" for frame in frames)
        ):
            for key in keys[1:]:
                del series[key]
            series[keys[0]] = frames


def _stacks(frames: list[Frame], damaged: list[Frame]) -> list[Stack]:
    """The stacks of one series. A faulty slice spoils them all, since it might end any of them."""
    stacks = []
    for origin, scan in enumerate(_by_origin(frames)):
        for stack in (stack for tags, alike in _by_geometry(scan) for stack in _split(tags, alike)):
            stack.origin = origin
            stacks.append(stack)
    stacks.sort(key=lambda stack: (-len(stack.frames), stack.frames[0].position or (), stack.frames[0].uid))
    main = stacks[0].tags
    faulty = [
        frame
        for stack in stacks[1:]
        if not stack.has_geometry and (stack.tags.image_type == main.image_type)
        for frame in stack.frames
    ]
    for part, stack in enumerate(stacks, 1):
        stack.part = part if len(stacks) > 1 else 0
        stack.damage = file_problem(damaged + faulty, main.secrets)
    return stacks


def _by_origin(frames: list[Frame]) -> list[list[Frame]]:
    """One list, unless folders number their slices alike but hold other pixels: then they are other scans."""
    folders = list(grouped(frames, lambda frame: frame.file.folder).values())
    if len(folders) == 1 or min(map(len, folders)) < MIN_SLICES:
        return [frames]
    first, *others = ({(f.acquisition, f.instance, f.number): f for f in folder} for folder in folders)
    with PixelReader() as reader:
        for other in others:
            shared = sorted(first.keys() & other.keys())
            if (
                len(shared) >= MIN_SLICES
                and _compare(reader, first[key := shared[len(shared) // 2]], other[key]) is False
            ):
                return folders
    return [frames]


def _by_geometry(frames: list[Frame]) -> list[tuple[Tags, list[Frame]]]:
    kinds: list[tuple[Tags, list[Frame]]] = []
    for group in grouped(frames, lambda frame: (frame.tags, frame.position is None)).values():
        assert group[0].tags is not None
        same = next((alike for _, alike in kinds if _stackable(alike[0], group[0])), None)
        if same is None:
            kinds.append((group[0].tags, group))
        else:
            same.extend(group)
    return kinds


def _stackable(one: Frame, other: Frame) -> bool:
    a, b = one.tags, other.tags
    assert a is not None and b is not None
    if (a.shape, a.modality, "LOCALIZER" in a.image_type) != (
        b.shape,
        b.modality,
        "LOCALIZER" in b.image_type,
    ):
        return False
    if not (has_geometry(one) and has_geometry(other)):
        return has_geometry(one) == has_geometry(other)
    pairs = zip(
        (*(a.pixel_mm or ()), *(a.orientation or ())),
        (*(b.pixel_mm or ()), *(b.orientation or ())),
        strict=True,
    )
    return all(abs(first - second) <= _GEOMETRY_TOLERANCE for first, second in pairs)


def _split(tags: Tags, frames: list[Frame]) -> Iterator[Stack]:
    if not has_geometry(frames[0]):
        yield Stack(tags, frames)
        return
    depths = np.array([frame.position for frame in frames]) @ normal_of(tags)
    stack = Stack.of([frames[index] for index in np.argsort(depths, kind="stable")])
    if stack.is_even or tags.modality != "CT":
        yield stack
        return
    stack = Stack.of(_without_copies(stack))
    if stack.has_gaps:
        stack = without_seams(stack)
    parts = [] if stack.is_even else overlapping_parts(stack)
    if not parts:
        yield stack
    for part in (piece for frames in parts for piece in _split(tags, frames)):
        part.overlaps = True
        yield part


def _without_copies(stack: Stack) -> list[Frame]:
    """Drop slices that repeat another at their position.

    Pixels decide, but a series is not read twice over: once a pair with one UID has proved equal, the
    others are believed, and once two pairs have differed, only pairs with one UID are looked at.
    """
    places = np.cumsum(np.diff(stack.depths_mm, prepend=-np.inf) > SAME_POSITION_MM)
    kept: dict[int, list[Frame]] = {}
    uids_are_true, differences = False, 0
    with PixelReader() as reader:
        middle_first = sorted(
            zip(places.tolist(), stack.frames, strict=True), key=lambda pair: abs(pair[0] - places[-1] / 2)
        )
        for place, frame in middle_first:
            for other in kept.setdefault(place, []):
                if other.phase != frame.phase:
                    continue
                same_uid = (frame.uid, frame.number) == (other.uid, other.number)
                if same_uid and uids_are_true and not (frame.truncated or other.truncated):
                    break
                if same_uid or differences < 2:
                    if _compare(reader, frame, other):
                        uids_are_true |= same_uid
                        break
                    differences += 1
            else:
                kept[place].append(frame)
    return [frame for place in sorted(kept) for frame in kept[place]]


def _compare(reader: PixelReader, one: Frame, other: Frame) -> bool | None:
    """Whether two slices have the same pixels; None if one cannot be read."""
    try:
        return np.array_equal(reader.hounsfield(one), reader.hounsfield(other))
    except ScanError:
        return None
