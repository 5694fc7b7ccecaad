"""What the input said about each case of a run. None of it changes features, so it is kept apart from them."""

import json
import logging
import os
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from lungfeat.atomic import atomic_file
from lungfeat.cohort.case import Case
from lungfeat.cohort.cases import Cohort
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import Recipe, digest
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
    return digest(case.stamp())[:16]


def updated(
    register: Register, cohort: Cohort, fingerprints: dict[str, str], recipe: Recipe, folder: RunFolder
) -> Register:
    """The register with the input's cases first, then those of earlier commands."""
    listed = {}
    for case in cohort.cases:
        old = register.get(case.case_id) or Registration(case.scan_id)
        origins = origins_of(case, folder)
        is_missing = bool(case.problem) or not case.image.exists()
        known = old if is_missing or set(origins) & set(old.origins) else Registration(case.scan_id)
        listed[case.case_id] = Registration(
            case.scan_id,
            case.patient or known.patient,
            case.scan_date or known.scan_date,
            case.region,
            mask_key=recipe.mask_key(fingerprints[case.case_id], case),
            origins=old.origins if is_missing else origins,
            files_key="" if is_missing else files_key(case),
            stated=known.stated | case.stated | _header_facts(case),
            added=old.added,
        )
    scans = {case.scan_id for case in cohort.cases}
    others = {case_id: entry for case_id, entry in register.items() if case_id not in listed}
    for case_id, entry in others.items():
        if entry.scan_id in scans:
            entry.state = "superseded"
        elif entry.state != "superseded" and {entry.scan_id, case_id} & cohort.declined:
            entry.state = "declined"
        elif entry.state == "listed":
            entry.state = "earlier"
    return listed | others


def announce(before: Register, after: Register) -> None:
    """Say which cases a new input has set aside."""
    news = {
        "declined": "Chosen is no for %s. They stay in the run, and models leave them out.",
        "superseded": "The regions of %s are no longer asked for. They leave the tables, and their masks stay.",
    }
    for state, message in news.items():
        changed = [name for name, entry in before.items() if entry.state != state == after[name].state]
        if changed:
            logger.warning(message, few(changed))


def _header_facts(case: Case) -> dict[str, Any]:
    """A record of format 1 lacks some of these, and gets them without being made again."""
    facts = asdict(case.stack.acquisition) if case.stack and not case.problem else {}
    return {name: value for name, value in facts.items() if value not in (None, "")}
