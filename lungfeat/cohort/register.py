"""What the input said about each case of a run. None of it changes features, so it is kept apart from them."""

import json
import logging
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from lungfeat.atomic import atomic_file
from lungfeat.cohort.case import Case
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import digest
from lungfeat.identifiers import few, short_hash

logger = logging.getLogger(__name__)


@dataclass
class Registration:
    scan_id: str
    patient: str = ""
    scan_date: str = ""
    region: str = ""
    # "listed" in the last input, or there only in "earlier" ones; "declined" by Chosen=no; or "superseded",
    # where its scan is listed with other regions.
    state: Literal["listed", "earlier", "declined", "superseded"] = "listed"
    mask_key: str = ""  # the one that the input calls for
    origins: list[str] = field(default_factory=list)  # see `origins_of`
    files_key: str = ""  # equal for cases that are read from the same files
    stated: dict[str, Any] = field(default_factory=dict)  # columns of cases.csv, from the manifest or DICOM
    added: dict[str, str] = field(default_factory=dict)  # columns that the user has added to cases.csv


Register = dict[str, Registration]  # by case ID, in the order of cases.csv


def read_register(folder: RunFolder) -> Register:
    """Nothing is known of the cases of format 1, or of a damaged register, until they are in an input again."""
    try:
        stored = json.loads((folder.store / "cases.json").read_bytes())
        register = {case_id: Registration(**entry) for case_id, entry in stored.items()}
    except (FileNotFoundError, ValueError, TypeError):
        register = {}
    if unknown := [case_id for case_id in folder.stored_ids() if case_id not in register]:
        recipe = folder.recipe()
        region = recipe.roi[0] if recipe and len(recipe.roi) == 1 else ""
        register |= {case_id: Registration(case_id, region=region) for case_id in unknown}
    return register


def write_register(folder: RunFolder, register: Register) -> None:
    with atomic_file(folder.store / "cases.json") as scratch:
        scratch.write_text(json.dumps({case_id: asdict(entry) for case_id, entry in register.items()}))


def origins_of(case: Case, folder: RunFolder) -> list[str]:
    """Hashes that say which scan is meant: of its DICOM study, or of its file's place, absolute and relative."""
    if case.stack:
        tags = case.stack.tags
        return [digest(tags.study, tags.date, short_hash(tags.patient_id)[:4])[:16]]
    path, run = case.image.resolve(), folder.path.resolve()
    places = [str(path), os.path.relpath(path, run) if path.drive == run.drive else str(path)]
    return [short_hash(place)[:6] for place in places]  # too short to confirm a guess at a name


def files_key(case: Case) -> str:
    return f"files-{digest(case.stamp())[:16]}"


def registration(case: Case, mask_key: str, folder: RunFolder) -> Registration:
    """What the input says about a case. One whose scan is missing has no origin."""
    entry = Registration(case.scan_id, case.patient, case.scan_date, case.region, mask_key=mask_key)
    entry.stated = case.stated | _header_facts(case)
    if not case.problem and case.image.exists():
        entry.origins, entry.files_key = origins_of(case, folder), files_key(case)
    return entry


def updated(
    register: Register, listed: Register, declined: Collection[str], by_label: Collection[str]
) -> Register:
    """The register with the input's cases first, then those of earlier commands."""
    scans = {entry.scan_id for entry in listed.values()}
    result = {case_id: _over(entry, register.get(case_id)) for case_id, entry in listed.items()}
    for case_id, entry in register.items():
        if case_id in listed:
            continue
        is_another_label = entry.scan_id in by_label and case_id != entry.scan_id
        if (entry.scan_id in scans and not is_another_label) or entry.state == "superseded":
            result[case_id] = replace(entry, state="superseded")
        elif entry.scan_id in declined or case_id in declined or entry.state == "declined":
            result[case_id] = replace(entry, state="declined")
        else:
            result[case_id] = replace(entry, state="earlier")
    return result


def _over(new: Registration, old: Registration | None) -> Registration:
    """What was known of a scan stays known, where an input leaves it out."""
    if old is None:
        return new
    is_same_scan = not new.origins or set(new.origins) & set(old.origins) or new.files_key == old.files_key
    known = old if is_same_scan else Registration(new.scan_id)
    return replace(
        new,
        patient=new.patient or known.patient,
        scan_date=new.scan_date or known.scan_date,
        origins=new.origins or old.origins,
        stated=known.stated | new.stated,
        added=old.added,
    )


def announce(before: Register, after: Register) -> None:
    """Say which cases a new input has set aside."""
    news = {
        "declined": "Chosen is no for %s. They stay in the run, and models leave them out.",
        "superseded": "The regions of %s are no longer asked for. They leave the tables, and their masks stay.",
    }
    for state, message in news.items():
        if changed := [name for name, entry in before.items() if entry.state != state == after[name].state]:
            logger.warning(message, few(changed))


def _header_facts(case: Case) -> dict[str, Any]:
    """A record of format 1 lacks some of these, and gets them without being made again."""
    facts = asdict(case.stack.acquisition) if case.stack and not case.problem else {}
    return {name: value for name, value in facts.items() if value not in (None, "")}
