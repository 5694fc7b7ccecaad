"""What `validate` takes beside its model and its cohort."""

from dataclasses import dataclass
from typing import Annotated

from lungfeat.options.base import Option, OptionGroup
from lungfeat.options.data import DataOptions, LabelOptions
from lungfeat.options.prediction import NewScanOptions


@dataclass(frozen=True)
class ValidateOptions(OptionGroup):
    rows: LabelOptions
    scans: NewScanOptions
    recalibrate: Annotated[
        bool, Option("Also save a copy of the model that is recalibrated to this cohort.")
    ] = False

    @property
    def data(self) -> DataOptions:
        return DataOptions(**vars(self.rows), encoding=self.scans.reading.encoding)
