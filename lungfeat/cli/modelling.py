"""`train` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import Device, app
from lungfeat.cli.inspection import IdChoice, IdFrom, InterpolateGaps
from lungfeat.cli.options import takes
from lungfeat.options.training import TrainOptions

RunFolder = Annotated[Path | None, typer.Argument(help="A run folder from extract, for CT features.")]
TrainingTable = Annotated[Path, typer.Option(help="The patients: CSV, TSV, xlsx or Parquet.", metavar="FILE")]
ModelFolder = Annotated[Path, typer.Option("--output", "-o", help="The model folder.", metavar="MODEL")]


@app.command()
@takes(TrainOptions)
def train(table: TrainingTable, output: ModelFolder, run: RunFolder = None, **options: Any) -> None:
    """Fit the fusion model on CT features and a table, score it on held-out rows, and write a report."""
    from lungfeat.api.train import train

    train(run, table=table, output=output, **options)


@app.command()
def predict(
    model: Annotated[str, typer.Argument(help="A model folder, or the name of a published model.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The predictions, as CSV.", metavar="FILE")],
    source: Annotated[
        Path | None, typer.Argument(help="Scans, or a run folder.", metavar="[INPUT|RUN]")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="The clinical columns.", metavar="FILE")] = None,
    id: Annotated[
        str | None, typer.Option(help="The IDs, if not named as in training.", metavar="COLUMN")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="List the features behind each prediction.")
    ] = False,
    encoder: Annotated[str | None, typer.Option(help="The encoder's checkpoint, if it was a file.")] = None,
    id_from: IdFrom = IdChoice.PATIENT,
    interpolate_gaps: InterpolateGaps = False,
    device: Device = "auto",
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", help="Scans to extract at a time.")] = None,
) -> None:
    """Predict for new patients. Scans are extracted with the model's own settings."""
    from lungfeat.api.predict import predict

    results = predict(
        model,
        source,
        table=table,
        output=output,
        id=id,
        explain=explain,
        encoder=encoder,
        id_from=id_from.value,
        interpolate_gaps=interpolate_gaps,
        device=device,
        jobs=jobs,
    )
    if (results["status"] != "ok").any():
        raise typer.Exit(1)
