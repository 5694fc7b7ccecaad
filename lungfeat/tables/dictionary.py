"""The column dictionary: what each column of a table is, and the file in which users state it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import pandas as pd

from lungfeat.errors import TableError
from lungfeat.options.data import OUTCOMES
from lungfeat.tables.categories import TRUTH, level_key
from lungfeat.tables.names import fold, listing, match_names
from lungfeat.tables.reader import Table, as_table, as_text
from lungfeat.tables.variables import Variable

ROLES = ("predictor", "label", "id", "patient", "date", "site", "time", "ignore")
TYPES = ("number", "category", "yes/no", "tick")
HEADINGS = "column role type unit title levels missing recode other_headings block same_fold reason".split()  # noqa: SIM905
_SEMICOLON, _EQUALS = re.compile(r"(?<!\\);"), re.compile(r"(?<![\\<>])=")


def read_dictionary(table: Table, encoding: str | None) -> list[Variable]:
    frame = as_table(table, encoding)
    found = match_names(HEADINGS, list(frame.columns))
    for name in set(frame).difference(found.values()):  # others are the user's own notes
        if close := get_close_matches(fold(name), HEADINGS, cutoff=0.7):
            raise TableError(f"--columns has the heading {name!r}. Did you mean {close[0]!r}?")
    cells = pd.DataFrame({name: as_text(frame[found[name]]) for name in found}).reindex(columns=HEADINGS)
    cells = cells.astype(object).fillna("")
    if len(wrong := cells.index[(cells["column"] == "") | cells["column"].duplicated()]):
        raise TableError(f"--columns, row {wrong[0]}: under 'column', name a column that no other row names.")
    return [_variable(row) for row in cells.to_dict("records")]


def _variable(row: dict[str, str]) -> Variable:
    role, kind, where = fold(row["role"]), fold(row["type"]), f"--columns, {row['column']}"
    allowed = {
        "role": ROLES,
        "type": OUTCOMES if role == "label" else TYPES,
        "same_fold": ("yes", "no", *TRUTH),
    }
    for heading, words in allowed.items():
        if row[heading] and fold(row[heading]) not in words:
            raise TableError(f"{where}: {row[heading]!r} is no {heading}. Write one of {listing(words)}.")
    levels, recode = {item[0]: item[-1] for item in _items(row["levels"])}, _items(row["recode"])
    if any(len(pair) != 2 for pair in recode):
        raise TableError(f"{where}: write recode as OLD=NEW, with semicolons between pairs.")
    answers = {TRUTH.get(level_key(level), -1): name for level, name in levels.items()}
    numeric = kind in ("number", "yes/no", "tick", "continuous")
    if numeric and levels and (answers.keys() != {0, 1} or len(levels) > 2):
        raise TableError(
            f"{where}: a {kind} has no levels but 0 and 1. Make its type category, or remove them."
        )
    codes = (
        row["missing"].replace(", ", ";") if re.fullmatch(r"[-\d., ]+", row["missing"]) else row["missing"]
    )
    return Variable(
        row["column"],
        row["block"],
        None if numeric else tuple(levels) or None,
        tuple("=".join(item) for item in _items(codes)),
        row["unit"],
        role=role,
        type=kind or ("category" if levels and role != "label" else ""),
        title=row["title"],
        level_names=(answers[0], answers[1]) if numeric and levels else tuple(levels.values()),
        recode=tuple((old, new) for old, new in recode),
        other_headings=tuple("=".join(item) for item in _items(row["other_headings"])),
        same_fold=bool(TRUTH.get(fold(row["same_fold"]))),
        reason=(row["reason"] or "The dictionary says so") if role else "",
    )


def _items(cell: str) -> list[list[str]]:
    """`a=b; c` as [[a, b], [c]]. A backslash makes the next character plain."""
    items = (_EQUALS.split(item, 1) for item in _SEMICOLON.split(cell) if item.strip())
    return [[re.sub(r"\\([;=])", r"\1", side.strip()) for side in item] for item in items]


def _cell(items: Iterable[Iterable[str]]) -> str:
    plain = (
        [_EQUALS.sub(r"\\=", side).replace(";", "\\;") for side in dict.fromkeys(item)] for item in items
    )
    return "; ".join(map("=".join, plain))


def dictionary_table(variables: Iterable[Variable]) -> pd.DataFrame:
    """The dictionary as its file holds it."""
    rows = [
        vars(each)
        | {
            "column": each.name,
            "levels": _cell(zip(each.levels or ("0", "1"), each.level_names, strict=False)),
            "missing": _cell(zip(each.missing)),
            "recode": _cell(each.recode),
            "other_headings": _cell(zip(each.other_headings)),
            "reason": re.sub("^--", "Set by --", each.reason),
            "same_fold": "yes" if each.same_fold else "",
        }
        for each in variables
    ]
    return pd.DataFrame(rows, columns=HEADINGS)
