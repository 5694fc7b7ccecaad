"""Whose scan it is, and whether that may be shown."""

import logging
import re

from lungfeat.cohort.inventory import Candidate
from lungfeat.identifiers import patient_key, safe_id
from lungfeat.io.names import holds_secret

logger = logging.getLogger(__name__)

# What anonymisers write for every patient alike.
_PLACEHOLDER = re.compile(
    r"anon[a-z]*|de-?identified|removed|unknown|patient(id)?|none|null|no_?id|n/?a|x+|\W*", re.IGNORECASE
)
# Such as S12 or LUNG1-001. More words, or more digits, may be a name, a birth date or a hospital number.
_CODE = re.compile(r"[A-Za-z]{1,2}|[A-Za-z]*([-_ ]?\d){1,5}")
_IMPLAUSIBLE_SCANS = 8  # for an input that is all of one patient


def patients_of(candidates: list[Candidate]) -> list[str]:
    """Each candidate's patient: as the manifest states it, else as DICOM does, else ""."""
    stated: dict[object, set[str]] = {}
    for each in candidates:
        if each.patient:
            stated.setdefault(_owner(each), set()).add(each.patient)
    patients = []
    for each in candidates:
        elsewhere = stated.get(_owner(each), set())  # a row left blank belongs with its filled-in fellows
        patients.append(each.patient or (min(elsewhere) if len(elsewhere) == 1 else _dicom_patient(each)))
    hidden = {
        patient for patient, each in zip(patients, candidates, strict=True) if _is_hidden(patient, each)
    }
    if len(set(patients)) == 1 and patients[0] and len({c.scan_id for c in candidates}) >= _IMPLAUSIBLE_SCANS:
        logger.warning(
            "All scans have one PatientID, and count as one patient's. If they are not, say whose they are "
            "in a manifest's column Patient."
        )
    return [patient_key(patient) if patient in hidden else patient for patient in patients]


def _dicom_patient(candidate: Candidate) -> str:
    patient = candidate.stack.tags.patient_id if candidate.stack else ""
    return "" if _PLACEHOLDER.fullmatch(patient) else patient


def _owner(candidate: Candidate) -> object:
    """Equal for candidates whose files show that they are of one patient."""
    return _dicom_patient(candidate) or candidate.stack or candidate.image


def shows_patient(scan_id: str, patient: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(safe_id(patient))}(?![^\W_])", scan_id))


def _is_hidden(patient: str, candidate: Candidate) -> bool:
    """A patient is shown if the scan's ID shows it anyway, or if it is a code that the user has made up."""
    if shows_patient(candidate.scan_id, patient):
        return False
    if candidate.stack and (
        patient == _dicom_patient(candidate) or holds_secret(patient, candidate.stack.tags.secrets)
    ):
        return True
    return not _CODE.fullmatch(patient)
