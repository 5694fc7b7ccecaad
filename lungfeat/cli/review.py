"""The `review` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.review import ReviewOptions


@app.command()
@takes(ReviewOptions)
def review(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that extract wrote.")],
    source: Annotated[
        Path | None,
        typer.Argument(metavar="INPUT", help="The run's scans or manifest, if they or the run were moved."),
    ] = None,
    **options: Any,
) -> None:
    """Look through a run's masks in the browser, worst first, and accept or reject each."""
    from lungfeat.api.review import review

    review(run, source, **options)
