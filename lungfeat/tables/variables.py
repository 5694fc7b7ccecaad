"""One column of a table, as the dictionary describes it and as a model sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lungfeat.tables.numbers import Values

OTHER = "(other)"


@dataclass(frozen=True)
class Variable:
    """A column of the user's table. What is left empty is proposed from its cells."""

    name: str
    block: str = ""
    levels: tuple[str, ...] | None = None  # None for numbers
    missing: tuple[str, ...] = ()  # codes that mean "no value"
    unit: str = ""
    fraction: bool = False  # no value was above 2, so 65% means 0.65
    role: str = ""
    type: str = ""
    title: str = ""
    level_names: tuple[str, ...] = ()  # what to show for each level, or for 0 and 1
    recode: tuple[tuple[str, str], ...] = ()
    other_headings: tuple[str, ...] = ()
    same_fold: bool = False  # equal values keep rows in one fold, without meaning one patient
    reason: str = ""
    range: tuple[float, float] | None = None  # of the training rows, rounded outwards

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name)
        object.__setattr__(self, "level_names", self.level_names or self.levels or ())

    @property
    def caption(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def features(self) -> list[str]:
        """Its columns of X: itself, or an indicator for each level. Two levels need one."""
        if self.levels is None:
            return [self.name]
        return [
            f"{self.name}={level}" for level in (self.levels[1:] if len(self.levels) == 2 else self.levels)
        ]

    def encode(self, values: Values) -> Values:
        """Shape (features, rows), from numbers, or from positions among the levels (-1 for another)."""
        if self.levels is None:
            return values[None]
        if len(self.levels) == 2:
            return np.where(values < 0, np.nan, values)[None]
        return np.where(np.isnan(values), np.nan, values == np.arange(len(self.levels))[:, None])

    def show(self, values: Values) -> NDArray[np.generic]:
        """The numbers, or the levels as text."""
        if self.levels is None:
            return values
        return np.array([*self.levels, None, OTHER], dtype=object)[np.nan_to_num(values, nan=-2).astype(int)]
