"""What `predict` takes beside its model and its patients."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from lungfeat.options.base import Option, OptionGroup
from lungfeat.options.data import DataOptions, RowOptions
from lungfeat.options.scans import ComputeOptions, ReadingOptions


@dataclass(frozen=True)
class NewScanOptions(OptionGroup):
    """How scans are extracted for a model."""

    reading: ReadingOptions
    compute: ComputeOptions
    encoder: Annotated[
        str | Path | None,
        Option("Where the encoder's checkpoint is now, if it was a file.", "FILE", cli_type=str),
    ] = None


@dataclass(frozen=True)
class PredictOptions(OptionGroup):
    rows: RowOptions
    scans: NewScanOptions
    explain: Annotated[bool, Option("List the features behind each prediction.")] = False

    @property
    def data(self) -> DataOptions:
        return DataOptions(**vars(self.rows), encoding=self.scans.reading.encoding)
