"""The `finetune` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lungfeat.cli.app import Device, app
from lungfeat.cli.inspection import InterpolateGaps

_NAMES = "resunet, R231, R231CovidWeb, LTRCLobes"


class SchemeChoice(StrEnum):
    SIDES = "sides"
    LOBES = "lobes"
    REGION = "region"


@app.command()
def finetune(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="MANIFEST", help="A table with Image and Mask columns, or a run folder with edited masks."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="WEIGHTS", help="A new file for the weights.")
    ],
    segmenter: Annotated[
        str, typer.Option(metavar="NAME|FILE", help=f"Where to start: {_NAMES}, a weights file, or none.")
    ] = "resunet",
    epochs: Annotated[int, typer.Option(help="At most this many passes over the slices.")] = 30,
    scheme: Annotated[
        SchemeChoice | None, typer.Option(help="What the labels mean. By default this is worked out.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names each row's patient.")
    ] = None,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(help="Decides the split and the augmentation.")] = 0,
    interpolate_gaps: InterpolateGaps = False,
) -> None:
    """Train the segmenter on your corrected masks."""
    from lungfeat.api.finetune import finetune

    result = finetune(
        source,
        output,
        segmenter=segmenter,
        epochs=epochs,
        scheme=scheme.value if scheme else None,
        group=group,
        device=device,
        seed=seed,
        interpolate_gaps=interpolate_gaps,
    )
    typer.echo(f"Weights for --segmenter: {result.weights}\nReport: {result.report}")
