"""From a label column to class codes, with the positive class stated."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.errors import TableError
from lungfeat.options.data import DataOptions
from lungfeat.tables.categories import TRUTH, level_key, locate, read_categories
from lungfeat.tables.names import listing
from lungfeat.tables.variables import Reading, read_strictly

MAX_CLASSES = 20
_BELOW, _ABOVE = ("below", "low", "0", "no"), ("above", "high", "1", "yes")


def read_labels(
    column: pd.Series, options: DataOptions, reading: Reading
) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's position among the labels (-1 for none), and the labels, after --label-cut and --merge."""
    if (cut := options.label_cut) is not None:
        values = read_strictly(column, reading, like_fraction=abs(cut) <= 2)
        return np.where(np.isnan(values), -1, values >= cut), [f"<{cut:g}", f">={cut:g}"]
    codes, labels = read_categories(column, reading.codes(column))
    for merge in options.merge:
        old, new = _merged_pair(merge, labels)
        if old is not None:
            target = locate([new], labels)[0]
            if target < 0:
                labels[old] = new
            else:
                codes[codes == old] = target
    return codes, labels


def _merged_pair(merge: str, labels: list[str]) -> tuple[int | None, str]:
    """Labels may hold equals signs themselves, so split where the left side is a label."""
    splits = [(merge[:at], merge[at + 1 :].strip()) for at, char in enumerate(merge) if char == "="]
    if not splits or not splits[-1][1]:
        raise TableError(f"--merge takes OLD=NEW, not {merge!r}.")
    for old, new in splits:
        if (position := locate([old], labels)[0]) >= 0:
            return int(position), new
    return None, ""


def check_merges(column: pd.Series, options: DataOptions) -> None:
    """A test table may lack a merged label, but in the training table that is a slip of the pen."""
    labels = read_categories(column)[1]
    for merge in options.merge:
        old, new = _merged_pair(merge, labels)
        if old is None:
            raise TableError(f"--merge {merge!r} names no label. {column.name} holds {listing(labels)}.")
        labels.append(new)


def choose_classes(
    codes: NDArray[np.int64], labels: Sequence[str], name: str, options: DataOptions
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Class codes and classes of the rows that are analysed. Of two classes, the positive one is second."""
    used, y, counts = np.unique(codes, return_inverse=True, return_counts=True)
    classes = [labels[code] for code in used]
    _check_classes(classes, counts, name)
    if len(classes) > 2 and options.positive is not None:
        raise TableError(
            f"--positive needs two classes, but {name} has {listing(classes)}. "
            "Leave it out, or make two classes with --merge OLD=NEW or --label-cut."
        )
    if len(classes) == 2 and _positive(classes, name, options) == 0:
        return 1 - y, (classes[1], classes[0])
    return y, tuple(classes)


def _check_classes(classes: list[str], counts: NDArray[np.int64], name: str) -> None:
    if len(classes) == 1:
        raise TableError(
            f"All {counts[0]} usable rows have {name} {classes[0]}: one class only. A model needs two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise TableError(
            f"{name} has {len(classes):,} different values, and a label may have {MAX_CLASSES} classes. "
            "If it is a measurement or a grade, make two classes with --label-cut VALUE."
        )
    if lone := [repr(label) for label, count in zip(classes, counts, strict=True) if count == 1]:
        raise TableError(
            f"In {name}, one row alone has the class {listing(lone)}, too few to learn from. "
            f"Correct it, or use --merge OLD=NEW, --exclude {name}=VALUE or --label-cut."
        )


def _positive(classes: list[str], name: str, options: DataOptions) -> int:
    if options.positive is None:
        answers = [TRUTH.get(level_key(label)) for label in classes]
        if options.label_cut is None and set(answers) != {0, 1}:
            raise TableError(
                f"{name} holds {classes[0]!r} and {classes[1]!r}. Say which means disease, or the outcome "
                "of interest, with --positive VALUE."
            )
        return 1 if options.label_cut is not None else answers.index(1)
    if (position := locate([options.positive], classes)[0]) >= 0:
        return int(position)
    if options.label_cut is not None and level_key(options.positive) in _BELOW + _ABOVE:
        return int(level_key(options.positive) in _ABOVE)
    allowed = "'below' or 'above'" if options.label_cut is not None else f"{classes[0]!r} or {classes[1]!r}"
    raise TableError(f"--positive {options.positive!r} is no class of {name}. Give {allowed}.")
