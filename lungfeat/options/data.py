"""What the user says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from lungfeat.errors import TableError
from lungfeat.options.base import Option, OptionGroup

if TYPE_CHECKING:
    from lungfeat.tables import Table

OUTCOMES = ("classes", "ordinal", "continuous", "survival")
WINDOW_DAYS = 180


@dataclass(frozen=True, kw_only=True)
class RowOptions(OptionGroup):
    """What a table to predict may need, as a training table may."""

    heading = "Reading the table"

    columns: Annotated[
        "Table | None", Option("A column dictionary, as `lungfeat columns` writes it.", "FILE", cli_type=Path)
    ] = None
    id: Annotated[str | None, Option("The patients' IDs, which join rows to scans.", "COLUMN")] = None
    date: Annotated[str | None, Option("The day of each visit, which chooses its scan.", "COLUMN")] = None
    window: Annotated[
        float | None, Option(f"How far a visit may be from its scan: {WINDOW_DAYS} by default.", "DAYS")
    ] = None
    keep: Annotated[Sequence[str], Option("Predictors to use although they look wrong.", "GLOB")] = ()
    missing: Annotated[Sequence[str], Option("A code that means no value.", "GLOB=VALUE")] = ()
    recode: Annotated[
        Sequence[str], Option("Read one value as another, as in packs=never=0.", "GLOB=OLD=NEW")
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is not None and not self.window >= 0:
            raise TableError(f"--window is {self.window:g}. Give a number of days, 0 or more.")

    def days(self, default: float = WINDOW_DAYS) -> float:
        return default if self.window is None else self.window


@dataclass(frozen=True)
class LabelOptions(RowOptions):
    """What any table with outcomes may need, for training or for validation."""

    label: Annotated[str | None, Option("The column to predict.", "COLUMN")] = None
    time: Annotated[str | None, Option("The time to the event, which is then the label.", "COLUMN")] = None
    positive: Annotated[
        str | int | None, Option("The positive class, unless it is 1, yes or true.", "VALUE", cli_type=str)
    ] = None
    label_cut: Annotated[float | None, Option("Labels of this value or more are positive.", "VALUE")] = None
    merge: Annotated[Sequence[str], Option("Merge one label into another.", "OLD=NEW")] = ()
    exclude: Annotated[Sequence[str], Option("Rows to leave out.", "COLUMN=VALUE")] = ()
    group: Annotated[str | None, Option("Rows with equal values here stay in one fold.", "COLUMN")] = None
    site: Annotated[str | None, Option("Each row's hospital. It is never a predictor.", "COLUMN")] = None


@dataclass(frozen=True)
class DataOptions(LabelOptions):
    outcome: Annotated[
        str | None, Option("classes, ordinal or continuous: by default, classes up to 20 values.", "KIND")
    ] = None
    drop: Annotated[Sequence[str], Option("Columns, or a block of the run, to leave out.", "GLOB")] = ()
    block: Annotated[Sequence[str], Option("Make these columns a block of their own.", "NAME=GLOB")] = ()
    categorical: Annotated[Sequence[str], Option("Numbers that are codes of categories.", "GLOB")] = ()
    split_twins: Annotated[bool, Option("Let equal rows fall in different folds.")] = False
    encoding: Annotated[
        str | None, Option("The encoding of a CSV file that is not UTF-8, such as gbk or cp1252.", "NAME")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.outcome not in (None, *OUTCOMES):
            raise TableError(f"--outcome is {self.outcome!r}. Give classes, ordinal or continuous.")


def split_pair(text: str, option: str, form: str, *, last: bool = False) -> tuple[str, str]:
    """The two sides of an option's first equals sign, or of its `last`."""
    left, equals, right = text.rpartition("=") if last else text.partition("=")
    if not (left.strip() and equals and right.strip()):
        raise TableError(f"--{option} takes {form}, not {text!r}.")
    return left.strip(), right.strip()
