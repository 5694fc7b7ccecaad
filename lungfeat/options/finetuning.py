"""How a segmenter is fine-tuned."""

from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Literal, get_args

from lungfeat.errors import LungfeatError
from lungfeat.options.base import Option, OptionGroup

SchemeName = Literal["sides", "lobes", "region"]


@dataclass(frozen=True)
class FinetuneOptions(OptionGroup):
    heading = "Training"

    segmenter: Annotated[
        str | PathLike[str] | None,
        Option(
            "Where to start: resunet (the default), R231, R231CovidWeb, LTRCLobes, a weights file, or none.",
            "NAME|FILE",
            cli_type=str,
        ),
    ] = None
    epochs: Annotated[int, Option("At most this many passes over the slices.")] = 30
    scheme: Annotated[
        SchemeName | None,
        Option("What the labels mean, which are then taken as they are. By default this is worked out."),
    ] = None
    group: Annotated[
        str | None,
        Option("A column of the manifest, besides Patient, whose equal cells mean one patient.", "COLUMN"),
    ] = None
    device: Annotated[str, Option("auto, cpu, cuda or cuda:N.")] = "auto"
    seed: Annotated[int, Option("Decides the split and the augmentation.")] = 0

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.seed < 0:
            raise LungfeatError(
                f"--epochs must be 1 or more and --seed 0 or more, but they are {self.epochs} and {self.seed}."
            )
        if self.scheme not in (None, *get_args(SchemeName)):
            raise LungfeatError(
                f"--scheme is {self.scheme!r}, but must be one of: {', '.join(get_args(SchemeName))}."
            )
