"""The `finetune` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.finetuning import FinetuneOptions
from lungfeat.options.scans import ReadingOptions

Masks = Annotated[
    Path,
    typer.Argument(
        metavar="MANIFEST|RUN", help="A table with Image and Mask columns, or a run folder with edited masks."
    ),
]
Weights = Annotated[
    Path, typer.Option("--output", "-o", metavar="WEIGHTS", help="A new file for the weights.")
]


@app.command()
@takes(FinetuneOptions, ReadingOptions)
def finetune(source: Masks, output: Weights, **options: Any) -> None:
    """Train the segmenter on your corrected masks."""
    from lungfeat.api.finetune import finetune

    result = finetune(source, output, **options)
    typer.echo(f"Weights for --segmenter: {result.weights}\nReport: {result.report}")
