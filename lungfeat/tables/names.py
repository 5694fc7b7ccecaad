"""Matching column names and labels whatever their letter case and spacing."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from lungfeat.errors import TableError

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def tidy(text: str) -> str:
    """`text` on one line, without stray or invisible spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """The form in which two spellings of a label or a category are equal."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def name_key(name: str) -> str:
    """The form in which two spellings of a column's name are equal."""
    return fold(name).replace(" ", "").replace("_", "")


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items for a message, and the count of the rest."""
    texts = [text if len(text := str(item)) <= 60 else f"{text[:57]}..." for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name that is among `names`, its spelling there. An exact match wins."""
    wanted, exact = list(wanted), set(names)
    found = {name: name for name in wanted if name in exact}
    if len(found) == len(wanted):
        return found
    spellings: dict[str, list[str]] = {}
    for name in names:
        if name not in found:
            spellings.setdefault(name_key(name), []).append(name)
    for name in wanted:
        if name not in found and (matches := spellings.get(name_key(name))):
            if len(matches) > 1:
                raise TableError(
                    f"{name!r} could be any of the columns {listing(matches)}. Rename all but one."
                )
            found[name] = matches[0]
    return found


def optional_column(frame: pd.DataFrame, name: str) -> str | None:
    """The column called `name`, in any letter case and spacing, or None."""
    return match_names([name], list(frame.columns)).get(name)


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column called `name`, in any letter case and spacing."""
    if (found := optional_column(frame, name)) is not None:
        return found
    if not (hint := nearest(name, list(frame.columns))):
        lone = "It has one column only: separate columns by commas, semicolons or tabs."
        hint = lone if frame.shape[1] == 1 else f"Its columns are {listing(frame.columns, 15)}."
    raise TableError(f"The table has no column {name!r}. {hint}")


def nearest(name: str, names: Sequence[str]) -> str:
    """A question that offers the names most like `name`, or ""."""
    key, keys = name_key(name), {name_key(each): each for each in names}
    close = difflib.get_close_matches(key, keys) or [each for each in keys if key in each or each in key][:3]
    return f"Did you mean {' or '.join(repr(keys[each]) for each in close)}?" if close else ""


def glob_columns(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that match, in any letter case. A whole name is no pattern, so `FEV1 [L]` finds itself."""
    if exact := match_names([pattern], names):
        return [exact[pattern]]
    matches = re.compile(fnmatch.translate(fold(pattern))).match
    return [name for name in names if matches(fold(name))]


def matching(patterns: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    """The names that any pattern matches. One that matches nothing is a slip, and would leave a leak in."""
    found = {pattern: glob_columns(pattern, names) for pattern in patterns}
    if slips := [pattern for pattern in found if not found[pattern]]:
        hint = nearest(slips[0], names) or f"The columns are {listing(names, 15)}."
        raise TableError(f"--{option} {slips[0]!r} matches no column. {hint}")
    return [name for matches in found.values() for name in matches]
