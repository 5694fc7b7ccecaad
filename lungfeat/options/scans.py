"""How scans are found and read, and where the work on them is done."""

from dataclasses import dataclass
from typing import Annotated, get_args

from lungfeat.errors import LungfeatError
from lungfeat.identifiers import IdSource
from lungfeat.options.base import Option, OptionGroup


@dataclass(frozen=True)
class ReadingOptions(OptionGroup):
    """None stands for the default or, in a rerun of `extract`, for what the run was made with."""

    heading = "Reading the input"

    id_from: Annotated[
        IdSource | None,
        Option(
            "What names a case that no manifest names: the PatientID or the file's name (patient, the "
            "default), the same with the study's date (patient-date), or the folder under INPUT (folder)."
        ),
    ] = None
    interpolate_gaps: Annotated[
        bool | None, Option("Fill in missing DICOM slices, and flag the case, instead of refusing it.")
    ] = None
    encoding: Annotated[
        str | None, Option("The encoding of a CSV file that is not UTF-8, such as gbk or cp1252.", "NAME")
    ] = None

    def __post_init__(self) -> None:
        if self.id_from not in (None, *get_args(IdSource)):
            raise LungfeatError(
                f"--id-from is {self.id_from!r}, but must be one of: {', '.join(get_args(IdSource))}."
            )


@dataclass(frozen=True)
class ComputeOptions(OptionGroup):
    heading = "Where the work is done"

    device: Annotated[str, Option("auto, cpu, cuda or cuda:N.")] = "auto"
    jobs: Annotated[
        int | None, Option("Worker processes. By default, what cores and memory allow.", "N", "-j")
    ] = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise LungfeatError(
                f"-j is {self.jobs}, but must be 1 or more. Leave it out to use the whole machine."
            )
