"""The `spirometry` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.spirometry import SpirometryOptions


@app.command()
@takes(SpirometryOptions)
def spirometry(
    table: Annotated[Path, typer.Argument(help="A table with age, sex, height, FEV1 and FVC.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new table.", metavar="FILE")],
    **options: Any,
) -> None:
    """Add GLI per cent of predicted, z-scores, lower limits and the GOLD grade to a table."""
    from lungfeat.api.spirometry import spirometry

    spirometry(table, output=output, **options)
