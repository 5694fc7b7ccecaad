"""The `validate` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.validation import ValidateOptions


@app.command()
@takes(ValidateOptions)
def validate(
    model: Annotated[str, typer.Argument(help="A model folder, or the name of a published model.")],
    table: Annotated[Path, typer.Option(help="The new patients, with their outcomes.", metavar="FILE")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the report.", metavar="DIR")],
    source: Annotated[
        Path | None, typer.Argument(help="Scans, or a run folder.", metavar="[INPUT|RUN]")
    ] = None,
    **options: Any,
) -> None:
    """Score a saved model on another cohort. Its training data is not needed."""
    from lungfeat.api.validate import validate

    validate(model, source, table=table, output=output, **options)
