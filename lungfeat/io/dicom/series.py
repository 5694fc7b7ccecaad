"""The one stack that a path means, with or without the name of a series."""

from pathlib import Path

from lungfeat.errors import ScanError
from lungfeat.io.dicom.choice import TOO_FEW_SLICES, choose, studies_of
from lungfeat.io.dicom.frames import Frame
from lungfeat.io.dicom.grouping import find_stacks
from lungfeat.io.dicom.stacks import Stack, file_problem
from lungfeat.io.files import Listing, list_files
from lungfeat.progress import track

_PROGRESS_FILES = 2000
_MANY_LONE_SLICES = 10  # more than a study has of trackers and key images


def stacks_under(path: Path, listing: Listing) -> tuple[list[Stack], list[list[Frame]]]:
    """The stacks and the unplaced damaged files of `path`. One slice stands for its series in that folder."""
    folders = listing.folders
    many = sum(map(len, folders)) >= _PROGRESS_FILES
    stacks, orphans = find_stacks(track(folders, "Reading headers") if many else folders)
    if (
        path.is_file()
        and len(stacks) == 1
        and len(frames := stacks[0].frames) == 1
        and not frames[0].file.member
    ):
        siblings = find_stacks(list_files(path.parent, deep=False).folders)[0]
        slice_ = frames[0]
        stacks = [
            s for s in siblings if any((f.uid, f.position) == (slice_.uid, slice_.position) for f in s.frames)
        ][:1]
    return stacks, orphans


def all_stacks(path: Path) -> list[Stack]:
    """The stacks of a path that must hold some."""
    if not path.exists():
        raise ScanError(
            "The scan's file or folder does not exist. Check its path, which is relative to the manifest."
        )
    path = path.parent if path.name.upper() == "DICOMDIR" else path
    listing = list_files(path)
    stacks, orphans = stacks_under(path, listing)
    if stacks:
        return stacks
    if listing.closed:
        raise ScanError(listing.closed[0][1])
    if orphans:
        raise ScanError(orphan_problem(orphans[0], []))
    hint = " Name a NIfTI, NRRD or MetaImage file itself, not its folder." if listing.volumes else ""
    raise ScanError(
        f"No DICOM series was found at the scan's path.{hint} A scan is a DICOM folder, zip or file, "
        "or a .nii, .nii.gz, .nrrd, .nhdr, .mha or .mhd file."
    )


def select(stacks: list[Stack], series: str, interpolate_gaps: bool) -> Stack:
    """The stack with this key, UID or series number; without one, the rule's choice in the only study."""
    if series:
        named = [stack for stack in stacks if stack.key == series]
        stacks = named or [stack for stack in stacks if series in (stack.tags.series, str(stack.tags.number))]
        if not stacks:
            raise ScanError(f"The scan has no series {series}. `lungfeat inspect` lists those that it has.")
        if len(stacks) == 1:
            return stacks[0]
    choices = [choose(study, interpolate_gaps) for study in studies_of(stacks)]
    chosen = [choice.chosen for choice in choices if choice.chosen]
    if len(chosen) > 1:
        raise ScanError(
            f"The scan's path holds {len(chosen)} studies, but one is needed. Run `lungfeat inspect` on it, "
            "and use its table as the manifest."
        )
    if not chosen:
        raise ScanError(
            nothing_suitable([reason for choice in choices for reason in choice.reasons.values()])
        )
    return chosen[0]


def nothing_suitable(reasons: list[str]) -> str:
    if (count := reasons.count(TOO_FEW_SLICES)) >= _MANY_LONE_SLICES:
        return (
            f"The slices are spread over {count} series of {TOO_FEW_SLICES}: a converter or an anonymiser may "
            "have given each its own SeriesInstanceUID. Export the series again, with one UID for all."
        )
    return (
        f"No series is an axial chest CT (found: {'; '.join(sorted(set(reasons)))}). "
        "Export the axial CT series, or choose a series yourself in the table of `lungfeat inspect`."
    )


def orphan_problem(frames: list[Frame], stacks: list[Stack]) -> str:
    """Words for damaged files of unknown series, which are named only if neighbours say what to hide."""
    folder = frames[0].file.folder
    secrets = {
        secret for stack in stacks if stack.frames[0].file.folder == folder for secret in stack.tags.secrets
    }
    if secrets:
        return f"A folder of several patients {file_problem(frames, tuple(secrets))}"
    kind = (
        "DICOM file with a wrong transfer syntax"
        if frames[0].has_wrong_syntax
        else "truncated or damaged DICOM file"
    )
    return (
        f"A {kind} ({len(frames)} in this folder) does not say whose it is. "
        "`lungfeat inspect` shows where it lies: copy or export it again."
    )
