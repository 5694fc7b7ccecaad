"""Removing cases from a run folder, and from all that was made of them there."""

import re
from collections.abc import Callable, Iterable

from lungfeat.cohort.casetable import EDITED_COPIES, keep_additions
from lungfeat.cohort.folder import RunFolder, Shard
from lungfeat.cohort.register import Register, read_register, write_register
from lungfeat.cohort.review import Review
from lungfeat.cohort.run import Run
from lungfeat.cohort.tables import write_tables
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import few, loose_id, patient_key, safe_id


def forget_cases(run: Run, ids: Iterable[str], report: Callable[[Run], None]) -> list[str]:
    """The register changes last, so that the same command finishes the work after a stop."""
    folder = RunFolder(run.path)
    known = read_register(folder)
    gone = sorted({case_id for name in ids for case_id in _cases_called(name, known)})
    Review(folder).stated()

    def prepare() -> None:
        keep_additions(folder)
        write_register(folder, read_register(folder))

    with folder.claim(run.recipe, Shard(), prepare), folder.lock():
        Review(folder).forget(gone)
        for case_id in gone:
            folder.mask(case_id).unlink(missing_ok=True)
            folder.record_file(case_id).unlink(missing_ok=True)
        folder.note_sources({name: case for name, case in folder.sources().items() if name not in gone})
        _remove_from_copies(folder, gone)
        register = {name: entry for name, entry in read_register(folder).items() if name not in gone}
        write_tables(run, register, (), report)
        write_register(folder, register)
    return gone


def _cases_called(name: str, register: Register) -> set[str]:
    kind, text = match.groups() if (match := re.fullmatch(r"(case|patient)=(.+)", name)) else ("", name)
    own = {case_id for case_id, entry in register.items() if safe_id(text) in (case_id, entry.scan_id)}
    spellings = {text.strip(), patient_key(text.strip())} - {""}
    theirs = {case_id for case_id, entry in register.items() if entry.patient in spellings}
    if not kind and theirs and any(register[case_id].patient for case_id in own - theirs):
        raise LungfeatError(
            f"{text} is both a case and another patient, who has {few(sorted(theirs))}. "
            f"Write case={text} or patient={text}."
        )
    if not (found := {"case": own, "patient": theirs, "": own | theirs}[kind]):
        raise LungfeatError(
            f"The run has no {kind or 'case or patient'} {text!r}, so nothing was removed. "
            "See the columns case_id and patient of its cases.csv."
        )
    return found


def _remove_from_copies(folder: RunFolder, case_ids: list[str]) -> None:
    """Rows go from the kept copies of cases.csv. One that cannot be read as a table goes whole."""
    from lungfeat.tables import find_column, read_table, write_table

    for file in folder.path.glob(EDITED_COPIES):
        try:
            table = read_table(file)
            ids = table[find_column(table, "case_id")].fillna("").map(loose_id)
        except LungfeatError:
            if any(case_id.encode() in file.read_bytes() for case_id in case_ids):
                file.unlink()
            continue
        if (theirs := ids.isin([loose_id(case_id) for case_id in case_ids])).any():
            write_table(table[~theirs], file)
