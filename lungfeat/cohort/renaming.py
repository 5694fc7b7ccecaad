"""A case that comes back under another ID keeps its features, its edit and its decision.

IDs change when a scan gains a second region, when a patient gains a visit, and when users give pseudonyms.
"""

import logging
from dataclasses import replace

from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.record import Record
from lungfeat.cohort.register import Register, Registration, read_register, write_register
from lungfeat.cohort.review import Review
from lungfeat.identifiers import few

logger = logging.getLogger(__name__)


def find_renames(folder: RunFolder, listed: Register, fingerprints: dict[str, str]) -> dict[str, str]:
    """By its ID in the input, the ID that a case is stored under."""
    by_scan: dict[str, list[str]] = {}
    for case_id, entry in listed.items():
        for key in (f"id {entry.scan_id}", fingerprints[case_id]):
            by_scan.setdefault(key, []).append(case_id)
    renames: dict[str, str] = {}
    for old_id, old in read_register(folder).items():
        if old_id in listed or not (record := folder.record(old_id)):
            continue
        for new_id in (*by_scan.get(f"id {old.scan_id}", ()), *by_scan.get(record.fingerprint, ())):
            if (
                new_id not in renames
                and _is_same(old, record, listed[new_id])
                and _is_free(folder, record, new_id)
            ):
                renames[new_id] = old_id
                break
    return renames


def _is_same(old: Registration, record: Record, new: Registration) -> bool:
    """Equal files in two places are two scans. Format 1 knows no place, but its DICOM series is one."""
    same_place = set(old.origins) & set(new.origins) if old.origins else record.facts.get("series")
    same_region = new.region.casefold() in (old.region.casefold(), str(record.label))
    return same_region and bool(old.scan_id == new.scan_id or same_place)


def _is_free(folder: RunFolder, record: Record, new_id: str) -> bool:
    """Whether the new ID holds nothing, or only what a stopped renaming has put there."""
    has_two_masks = folder.mask(new_id).exists() and folder.mask(record.case_id).exists()
    found = folder.record(new_id)
    return not has_two_masks and (found is None or not found.keys or found.keys == record.keys)


def rename_cases(folder: RunFolder, renames: dict[str, str]) -> None:
    """The old record goes last, so that the next command finishes the work after a stop."""
    if not renames:
        return
    (folder.path / "cases.csv").unlink(missing_ok=True)  # no reader may pair old rows with the new decisions
    register = read_register(folder)
    register |= {new_id: register[old_id] for new_id, old_id in renames.items()}
    write_register(folder, register)
    Review(folder).rename({old_id: new_id for new_id, old_id in renames.items()})
    for new_id, old_id in renames.items():
        if folder.mask(old_id).exists():
            folder.mask(old_id).replace(folder.mask(new_id))
        if record := folder.record(old_id):
            replace(record, case_id=new_id).write(folder.record_file(new_id))
        folder.record_file(old_id).unlink(missing_ok=True)
    old_ids = set(renames.values())
    write_register(folder, {name: entry for name, entry in register.items() if name not in old_ids})
    folder.note_sources({name: case for name, case in folder.sources().items() if name not in old_ids})
    moves = [f"{old_id} is now {new_id}" for new_id, old_id in renames.items()]
    logger.info("%s. Features, edits and decisions move along.", few(moves))
