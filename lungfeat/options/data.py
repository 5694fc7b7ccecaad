"""What the user says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from lungfeat.errors import TableError
from lungfeat.options.base import Option, OptionGroup


@dataclass(frozen=True)
class DataOptions(OptionGroup):
    heading = "Reading the table"

    label: Annotated[str, Option("The column to predict.", "COLUMN")]
    id: Annotated[str | None, Option("The patients' IDs, which join rows to scans.", "COLUMN")] = None
    positive: Annotated[
        str | int | None, Option("The positive class, unless it is 1, yes or true.", "VALUE", cli_type=str)
    ] = None
    label_cut: Annotated[float | None, Option("Labels of this value or more are positive.", "VALUE")] = None
    merge: Annotated[Sequence[str], Option("Merge one label into another.", "OLD=NEW")] = ()
    drop: Annotated[Sequence[str], Option("Columns, or a block of the run, to leave out.", "GLOB")] = ()
    keep: Annotated[Sequence[str], Option("Predictors that only look like an ID or the label.", "GLOB")] = ()
    block: Annotated[Sequence[str], Option("Make these columns a block of their own.", "NAME=GLOB")] = ()
    categorical: Annotated[Sequence[str], Option("Numbers that are codes of categories.", "GLOB")] = ()
    missing: Annotated[Sequence[str], Option("A code that means no value.", "GLOB=VALUE")] = ()
    exclude: Annotated[Sequence[str], Option("Rows to leave out.", "COLUMN=VALUE")] = ()
    group: Annotated[str | None, Option("Rows with equal values here stay in one fold.", "COLUMN")] = None
    site: Annotated[str | None, Option("Each row's hospital. It is never a predictor.", "COLUMN")] = None
    split_twins: Annotated[bool, Option("Let equal rows fall in different folds.")] = False


def split_pair(text: str, option: str, form: str) -> tuple[str, str]:
    """The two sides of an option's first equals sign."""
    left, equals, right = text.partition("=")
    if not (left.strip() and equals and right.strip()):
        raise TableError(f"--{option} takes {form}, not {text!r}.")
    return left.strip(), right.strip()
