"""What an input must not do to a run: replace a scan with another, or mix settings."""

import logging

from lungfeat.cohort.case import Case
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.record import Record, voxel_key
from lungfeat.cohort.register import Register, origins_of
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import colliding, few

logger = logging.getLogger(__name__)


def check_masks(folder: RunFolder, cases: list[Case]) -> None:
    inside = folder.path.resolve() / "masks"
    if own := [case.case_id for case in cases if case.mask and case.mask.resolve().parent == inside]:
        raise LungfeatError(
            f"The manifest takes the mask of {own[0]} from {inside}, where this run writes. Name another folder "
            "with -o, or leave the Mask column out: masks that you edit there are used anyway."
        )


def check_scans(
    folder: RunFolder, register: Register, cases: list[Case], fingerprints: dict[str, str]
) -> None:
    """Refuse another study, or another file with other voxels, under an ID that the run has measured."""
    if twins := colliding({*folder.stored_ids(), *fingerprints}):
        raise LungfeatError(
            f"The IDs {few(sorted(twins))} of the run and the input differ only in letter case, and would "
            "share files. Spell them alike if they are one scan, and else give the new ones other IDs."
        )
    ids_of: dict[str, list[str]] = {}
    for case_id, entry in register.items():
        ids_of.setdefault(entry.scan_id, []).append(case_id)
    noted, suspects, changed = folder.sources(), [], []
    for case in cases:
        known = [case.case_id] if case.case_id in register else ids_of.get(case.scan_id, [])
        record = next((found for name in known if (found := folder.record(name)) and found.keys), None)
        if record is None or case.problem or record.fingerprint == fingerprints[case.case_id]:
            continue
        origins = register[record.case_id].origins
        if _may_be_another(case, record, origins, noted.get(record.case_id), folder):
            suspects.append((case, record))
        elif record.case_id == case.case_id:
            changed.append(case.case_id)
    for place, (case, record) in enumerate(suspects):
        if _has_other_voxels(case, record):
            others = (
                f" (and perhaps under {len(suspects) - place - 1} more IDs)" if suspects[place + 1 :] else ""
            )
            raise LungfeatError(
                f"{folder.path} holds another scan under the ID {case.scan_id}{others}. To keep both, give the "
                "new scans other IDs, with --id-from patient-date or in a manifest's ID column. To replace the "
                f"old one, first run: lungfeat forget {folder.path} case={record.case_id}"
            )
    if changed:
        logger.warning("The scan or the mask of %s has changed, and is measured again.", few(changed))


def _may_be_another(
    case: Case, record: Record, origins: list[str], noted: Case | None, folder: RunFolder
) -> bool:
    """Format 1 has no origins. It knows a series, and this machine may have noted a path."""
    if origins:
        return not set(origins) & set(origins_of(case, folder))
    if case.series != record.facts.get("series", ""):
        return True
    return noted is not None and not case.series and noted.image.resolve() != case.image.resolve()


def _has_other_voxels(case: Case, record: Record) -> bool:
    """A scan that was only moved, converted or anonymised again is the same one. An unreadable one fails later."""
    from lungfeat.io.scans import read_scan

    try:
        return voxel_key(read_scan(case, lungs=False)) != record.voxels
    except ScanError:
        return case.image.exists()


def check_settings(folder: RunFolder, register: Register, recipe: Recipe, earlier: Recipe) -> None:
    """Refuse new settings while the run holds cases that this input cannot redo."""
    whole = recipe.over(earlier)
    if whole == earlier:
        return
    for case_id, entry in register.items():
        record = folder.record(case_id) if entry.state == "earlier" else None
        held = [b for b in earlier.blocks if record and not record.error and record.has(b, earlier)]
        if record and any(whole.roi != earlier.roi or not record.has(block, whole) for block in held):
            raise LungfeatError(
                f"{folder.path} holds cases that are not in this input, such as {case_id}, and they were made with "
                "other settings. Leave out the options that changed, pass all of the scans, or name another "
                "folder with -o."
            )
    if differences := earlier.differences(whole):
        logger.warning("This changes %s, so what depends on that is made again.", "; ".join(differences))
