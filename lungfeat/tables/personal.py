"""Recognising columns that say who a patient is, or when she came, and not how she is."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.tables.layout import UNNAMED
from lungfeat.tables.names import fold

_PERSON = r"(patients?|pat|pt|subject|participant|person)"
_PATIENT_NAME = re.compile(
    rf"^({_PERSON} ?s? ?)?((first|last|full|given|family|middle|maiden|sur|fore|f|l) ?)?names?$"
    r"|\b(surname|vorname|nachname|patientenname|nom|pr[eé]nom|apellidos?|cognome|naam)\b|^(nombre|nome)$"
    r"|姓名|名字|氏名|성명|이름"
).search
_OTHER_NAME = re.compile(r"\b(names?|initials)\b").search
_THING = re.compile(
    r"\b(drug|medication|medicine|inhaler|treatment|disease|diagnosis|hospital|site|cent(er|re)|clinic|scanner"
    r"|kernel|model|manufacturer|protocol|class|label|group|category|stage|job|occupation|mine|cohort)\b"
).search
_BIRTH = re.compile(
    r"\b(dob|d o b|yob|(date|year) born|birthday|birthdate|dateofbirth|patientbirthdate"
    r"|geburts(datum|tag|jahr)|geb datum|geboortedatum)\b|\bbirth (date|day|dt|year|time)\b"
    r"|\b(date|day|year) (of )?birth\b|^(birth|born|born on)$"
    r"|\b(naissance|nacimiento|nascita|nascimento)\b|出生(日|年|时间)|生日|生年月日|생년월일"
).search
_ACCESSION = re.compile(r"accession|\bacc (no|nr|num|number)\b|^accno$|检查号|检查编号|影像号|放射号").search
_CONTACT = re.compile(
    r"\b(ssn|social security|passport|e ?mail|telephone|address|postcode|postal code|zip code)\b"
    r"|^(phone|tel|mobile)( no| number)?$|\bphone (no|number)\b|身份证|电话|手机号|住址|地址"
).search

# Headings of a row's ID, the likeliest first. The last is only believed of text, or of distinct values.
ID_HEADINGS = tuple(
    re.compile(pattern).search
    for pattern in (
        r"^case ?id$",
        r"^id$",
        rf"^{_PERSON} ?(id|no|nr|num|number|code|identifier)$|^(seqn|pid|u?subjid|mrn|record id|eid)$"
        r"|^medical record (no|number)$|^编号$|^(患者|病人|病例) ?(编号|id)$|住院号|病案号|病历号",
        r"^(scan|study|sample|image|ct|exam|case) ?(id|no|nr|number|code)$",
        rf"^({_PERSON}|case|identifier)$",
    )
)
_ANY_ID = re.compile(
    r"\b(id|uid|uuid)$|^id\b|\b(hospital|nhs|record|serial) (no|number)$|编号|序号|门诊号"
).search
_COUNTER = re.compile(r"^(no|nr|n|number|index|row|row number|serial|)$").search
_DATE_HEADING = re.compile(r"(?<!up to )\b(date|datum|fecha|timestamp|datetime)\b|日期").search
_CALENDARS = ((1900, 2060), (36_526, 51_136))  # years, and a sheet's day counts from 2000 to 2039
_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    r"((19|20)\d\d ?[-/.年] ?\d\d? ?([-/.月] ?\d\d?日?|月)|(19|20)\d\d[-/](0\d|1[0-2])"
    r"|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d|\d{4})"
    rf"|(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH}[- ,]*(\d\d?(st|nd|rd|th)?,? )?(\d\d|\d{{4}}))([ t,].*)?"
).fullmatch


@lru_cache(maxsize=2**15)
def words(heading: str) -> str:
    """A heading as lower-case words: `PatientBirthDate` is `patient birth date`."""
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading))))


def personal_kind(heading: str) -> str | None:
    """What a column of this heading holds, if that must reach no output."""
    text = words(heading)
    if _PATIENT_NAME(text) or (_OTHER_NAME(text) and not _THING(text)):
        return "names"
    if _BIRTH(text):
        return "birth dates"
    if _ACCESSION(text):
        return "accession numbers"
    return "personal details" if _CONTACT(text) else None


def names_patient(heading: str) -> bool:
    """Whether equal values under this heading mean the same patient."""
    text = words(heading)
    whole_name = re.fullmatch(rf"({_PERSON} ?s? ?)?(full ?)?name|(患者|病人)?姓名", text)
    return bool(whole_name or ID_HEADINGS[2](text) or re.fullmatch(_PERSON, text))


def holds_dates(heading: str, cells: pd.Series) -> bool:
    """Whether a column of text holds dates."""
    sample = cells.dropna().iloc[:200]
    dated = sum(bool(_DATE(fold(str(cell)))) for cell in sample)
    return 2 * dated > len(sample) or (dated > 0 and bool(_DATE_HEADING(words(heading))))


def has_id_heading(heading: str) -> bool:
    text = words(heading)
    return heading.startswith(UNNAMED) or bool(_ANY_ID(text)) or any(match(text) for match in ID_HEADINGS[:4])


def numbered_kind(heading: str, values: NDArray[np.float64]) -> str | None:
    """ "dates" or "IDs" if that is what these numbers, none missing, are."""
    if _DATE_HEADING(words(heading)) and values.min() > 1900:  # years, 20240131, or a sheet's day count
        return "dates"
    if values.min() < 0 or np.any(values != np.round(values)):
        return None  # radiomics has a feature called Id
    if not has_id_heading(heading) and any(a <= values.min() <= values.max() <= b for a, b in _CALENDARS):
        return "dates"
    if values.min() > 1900_00_00 and values.max() < 2100_00_00 and np.all(values % 10_000 <= 1231):
        return "dates"
    return "IDs" if has_id_heading(heading) or _serial(heading, values) else None


def _serial(heading: str, values: NDArray[np.float64]) -> bool:
    """Whole numbers that never repeat, and that count rows or are too long for a measurement."""
    count, low, high = len(values), values.min(), values.max()
    if count < 10 or high - low + 1 < count or len(np.unique(values)) < count:
        return False
    if _COUNTER(words(heading)) or ID_HEADINGS[4](words(heading)):
        return True
    unbroken = high - low + 1 == count and (low <= 1 or low >= 1000 or count >= 100)
    rising = count >= 100 and bool(np.all(np.diff(values) > 0))
    return unbroken or rising or (low >= 1e7 and len(f"{low:.0f}") == len(f"{high:.0f}"))
