"""The options of `spirometry`."""

from dataclasses import dataclass
from typing import Annotated

from lungfeat.options.base import Option, OptionGroup


@dataclass(frozen=True)
class SpirometryOptions(OptionGroup):
    """A column that is not named is found by its heading."""

    age: Annotated[str | None, Option("Age in years.", "COLUMN")] = None
    sex: Annotated[str | None, Option("Male or female.", "COLUMN")] = None
    male: Annotated[
        str | int | None, Option("The code for men, where sex is a number.", "VALUE", cli_type=str)
    ] = None
    height: Annotated[str | None, Option("Height in cm or m.", "COLUMN")] = None
    fev1: Annotated[str | None, Option("FEV1 in L or mL.", "COLUMN")] = None
    fvc: Annotated[str | None, Option("FVC in L or mL.", "COLUMN")] = None
    ethnicity: Annotated[
        str | None,
        Option(
            "Use GLI-2012 in place of GLI Global, with this column's groups or one for all.", "COLUMN|GROUP"
        ),
    ] = None
    encoding: Annotated[
        str | None, Option("The encoding of a CSV file that is not UTF-8, such as gbk or cp1252.", "NAME")
    ] = None
