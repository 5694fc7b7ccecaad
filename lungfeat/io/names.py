"""Keeping patients' names, birth dates and accession numbers out of messages and tables."""

import re
import unicodedata

# What anonymisers write in place of a name.
_PLACEHOLDER = re.compile(r"anon\w*|patient|subject|case|unknown|none|name|removed|test|phantom", re.I)
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe", "æ": "ae", "ł": "l"})
_MIN_CODE_LENGTH = 4
_MIN_ACCESSION_IN_ID = 6  # a shorter one may be part of an ID by chance


def named(what: str, file_name: str) -> str:
    """How a message names a file, so that `without_file_names` can find it."""
    return f"{what} “{file_name.replace('”', '')}”"


def without_file_names(message: str) -> str:
    """A message that is safe to store: files are often named after patients."""
    return re.sub(r" “[^”]*”", "", message)


def secrets_of(name: str, birth_date: str, accession: str) -> tuple[str, ...]:
    """The usual spellings of what identifies a patient in a DICOM header."""
    codes = [code for code in (accession, *_date_spellings(birth_date)) if len(code) >= _MIN_CODE_LENGTH]
    return tuple(sorted({*_name_spellings(name), *codes}))


def redact(text: str, secrets: tuple[str, ...]) -> str:
    """`text` with a star in place of each secret."""
    text = unicodedata.normalize("NFC", text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(_pattern(secret), "*", text, flags=re.IGNORECASE)
    return text.encode(errors="replace").decode()


def holds_secret(text: str, secrets: tuple[str, ...]) -> bool:
    text = unicodedata.normalize("NFC", text)
    return any(re.search(_pattern(secret), text, re.IGNORECASE) for secret in secrets)


def is_personal_id(patient_id: str, name: str, birth_date: str, accession: str) -> bool:
    """Whether a PatientID repeats the header's name, birth date or accession number.

    Anonymisers put one pseudonym in all of these, so a name with a digit in it counts as none.
    """
    is_pseudonym = bool(re.search(r"\d", name))
    names = (
        [] if is_pseudonym else [each for each in _name_spellings(name) if not _PLACEHOLDER.fullmatch(each)]
    )
    codes = [accession] if names and len(accession) >= _MIN_ACCESSION_IN_ID else []
    if holds_secret(patient_id, (*names, *codes, *_date_spellings(birth_date))):
        return True
    # National numbers begin with the date and a year of two digits. Anonymisers leave the first of January.
    year, month, day = birth_date[2:4], birth_date[4:6], birth_date[6:8]
    is_real = bool(day) and month + day != "0101"
    return (
        is_real and len(patient_id) >= 10 and patient_id.startswith((year + month + day, day + month + year))
    )


def _name_spellings(name: str) -> set[str]:
    parts = {part for part in re.split(r"[\^=, ]", name.lower()) if len(part) >= (2 if part.isascii() else 1)}
    words = {word for part in parts if not re.search(r"\d", part) for word in re.findall(r"[^\W_]{3,}", part)}
    return {
        spelling
        for part in parts | words
        for spelling in (part, _without_accents(part), _without_accents(part.translate(_SPELLED_OUT)))
    }


def _without_accents(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold())
    return unicodedata.normalize("NFC", "".join(each for each in letters if not unicodedata.combining(each)))


def _date_spellings(date: str) -> list[str]:
    if len(digits := re.sub(r"\D", "", date)) != 8:
        return []
    year, month, day = digits[:4], digits[4:6], digits[6:]
    orders = ((year, month, day), (day, month, year), (month, day, year))
    return [separator.join(order) for order in orders for separator in ("", "-", ".", "/", "_", " ")]


def _pattern(secret: str) -> str:
    """A short Latin name counts only as a word of its own."""
    is_short = secret.isascii() and len(secret) < _MIN_CODE_LENGTH
    return rf"(?<![a-z]){re.escape(secret)}(?![a-z])" if is_short else re.escape(secret)
