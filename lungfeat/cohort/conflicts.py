"""What an input must not do to a run: replace a scan with another, or mix settings."""

import logging
from collections.abc import Iterator

from lungfeat.cohort.case import Case
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.record import Record, voxel_key
from lungfeat.cohort.register import Register, Registration
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import colliding, few
from lungfeat.io.roi import uses_lungs

logger = logging.getLogger(__name__)

_SIDES_ONLY = ("resunet", "R231", "R231CovidWeb")


def check_masks(folder: RunFolder, cases: list[Case]) -> None:
    inside = folder.path.resolve() / "masks"
    if own := [case.case_id for case in cases if case.mask and case.mask.resolve().parent == inside]:
        raise LungfeatError(
            f"The manifest takes the mask of {own[0]} from {inside}, where this run writes. Name another folder "
            "with -o, or leave the Mask column out: masks that you edit there are used anyway."
        )


def check_regions(recipe: Recipe, cases: list[Case]) -> None:
    if not recipe.regions or "radiomics" not in recipe.blocks:
        return
    if all(case.roi and not uses_lungs(case.roi) for case in cases):
        raise LungfeatError(
            "--regions divides the lungs, but no case here is of the lungs. Give --regions lungs."
        )
    if (
        "lobes" in recipe.regions
        and recipe.segmenter["name"] in _SIDES_ONLY
        and not all(case.mask for case in cases)
    ):
        raise LungfeatError(
            f"--regions asks for lobes, but the segmenter {recipe.segmenter['name']} finds only the sides. "
            "Add --segmenter LTRCLobes, or ask for zones."
        )


def check_scans(
    folder: RunFolder, before: Register, listed: Register, cases: list[Case], fingerprints: dict[str, str]
) -> None:
    """Refuse another study, or another file with other voxels, under an ID that the run has measured."""
    if twins := colliding({*folder.stored_ids(), *listed}):
        raise LungfeatError(
            f"The IDs {few(sorted(twins))} of the run and the input differ only in letter case, and would "
            "share files. Spell them alike if they are one scan, and else give the new ones other IDs."
        )
    noted, changed = folder.sources(), []
    for case, record in _measured_before(folder, before, listed, cases):
        if record.fingerprint == fingerprints[case.case_id]:
            continue
        old, new = before[record.case_id], listed[case.case_id]
        is_suspect = _differ(old, new) if old.origins else _differ_in_format_1(case, record, noted)
        if is_suspect and _has_other_voxels(case, record):
            raise LungfeatError(
                f"{folder.path} holds another scan under the ID {case.scan_id}. To keep both, give the new "
                "scans other IDs, with --id-from patient-date or in a manifest's ID column. To replace the "
                f"old one, first run: lungfeat forget {folder.path} case={record.case_id}"
            )
        if record.case_id == case.case_id:
            changed.append(case.case_id)
    if changed:
        logger.warning("The scan or the mask of %s has changed, and is measured again.", few(changed))


def _measured_before(
    folder: RunFolder, before: Register, listed: Register, cases: list[Case]
) -> Iterator[tuple[Case, Record]]:
    """Each case that the last command did not list like this, with the record of its ID or of its scan's."""
    ids_of: dict[str, list[str]] = {}
    for case_id, entry in before.items():
        ids_of.setdefault(entry.scan_id, []).append(case_id)
    for case in cases:
        old = before.get(case.case_id)
        if case.problem or (old and old.mask_key == listed[case.case_id].mask_key):
            continue
        records = map(folder.record, [case.case_id] if old else ids_of.get(case.scan_id, []))
        if record := next((each for each in records if each and each.keys), None):
            yield case, record


def _differ(old: Registration, new: Registration) -> bool:
    stated = ((old.patient, new.patient), (old.scan_date, new.scan_date))
    return not set(old.origins) & set(new.origins) or any(one and two and one != two for one, two in stated)


def _differ_in_format_1(case: Case, record: Record, noted: dict[str, Case]) -> bool:
    """It knows a scan's DICOM series, and this machine may have noted a file's path."""
    if case.series != record.facts.get("series", ""):
        return True
    earlier = noted.get(record.case_id)
    return earlier is not None and not case.series and earlier.image.resolve() != case.image.resolve()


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
