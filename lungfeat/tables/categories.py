"""Labels and categories, in which `Yes `, `YES` and `y` are one value, and so are `1` and `1.0`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.tables.names import fold, tidy
from lungfeat.tables.numbers import MISSING
from lungfeat.tables.sources import cell_text

_YES = ("1", "yes", "y", "true", "是", "有", "ja", "oui", "wahr", "vrai")
_NO = ("0", "no", "n", "false", "否", "无", "nein", "non", "falsch", "faux")
TRUTH = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0)
_SEXES = {"m": "male", "man": "male", "男": "male", "f": "female", "woman": "female", "女": "female"}
_FULL_STOP = re.compile(r"(?<=\w)\.$")
_whole = re.compile(r"([-+]?\d+)[.,]0+").fullmatch
_decimal = re.compile(r"([-+]?\d+)[.,](\d*[1-9])0*").fullmatch


def spelling(value: object) -> str:
    """A value as it is shown: tidy, without a full stop, and `1` for `1.0`."""
    text = _FULL_STOP.sub("", tidy(cell_text(value)))
    if found := _whole(text):
        return found[1]
    return f"{found[1]}.{found[2]}" if (found := _decimal(text)) else text


def level_key(value: object) -> str:
    return fold(spelling(value))


def synonyms(keys: Collection[str]) -> dict[str, str]:
    """Other words for the same thing, if these keys are all answers of yes or no, or all sexes."""
    if set(keys) <= TRUTH.keys():
        return {word: str(answer) for word, answer in TRUTH.items()}
    return _SEXES if set(keys) <= {*_SEXES, "male", "female"} else {}


def natural_order(level: str) -> list[object]:
    """A sort key under which `stage 2` comes before `stage 10`, and `<30` before `30-39`."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", fold(level).lstrip("<>=≤≥ "))
    numbered: list[object] = [float(part) if i % 2 else part for i, part in enumerate(parts)]
    side = "" if level[0] in "<≤" else "~~" if level[0] == ">" else "~"
    return [*numbered[:2], side, *numbered[2:]] if len(parts) > 1 else numbered


def read_categories(column: pd.Series) -> tuple[NDArray[np.int64], list[str]]:
    """Each cell's position among the levels (-1 if missing), and the levels in their commonest spelling."""
    codes, values = pd.factorize(column)
    shown = [spelling(value) for value in values]
    keys = [fold(text) for text in shown]
    gone = MISSING - ({"-"} if "+" in keys else set())
    same = synonyms(set(keys) - gone)
    keys = ["" if key in gone else same.get(key, key) for key in keys]
    spellings: dict[str, Counter[str]] = {}
    for key, text, count in zip(keys, shown, np.bincount(codes[codes >= 0]), strict=True):
        if key:
            spellings.setdefault(key, Counter())[text] += int(count)
    best = {key: max(sorted(counts), key=counts.__getitem__) for key, counts in spellings.items()}
    order = {key: position for position, key in enumerate(sorted(best, key=natural_order))}
    positions = np.array([*(order.get(key, -1) for key in keys), -1], dtype=np.int64)
    return positions[codes], [best[key] for key in order]


def locate(found: Iterable[object], known: Collection[str]) -> NDArray[np.int64]:
    """The position of each found level among the known ones, or -1."""
    same = synonyms([level_key(level) for level in known])
    positions = {same.get(key := level_key(level), key): i for i, level in enumerate(known)}
    return np.array([positions.get(same.get(key := level_key(v), key), -1) for v in found], dtype=np.int64)
