"""`columns`, `train` and `predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.data import DataOptions
from lungfeat.options.prediction import PredictOptions
from lungfeat.options.training import TrainOptions

RunFolder = Annotated[Path | None, typer.Argument(help="A run folder from extract, for CT features.")]
TrainingTable = Annotated[Path, typer.Option(help="The patients: CSV, TSV, xlsx or Parquet.", metavar="FILE")]
ModelFolder = Annotated[Path, typer.Option("--output", "-o", help="The model folder.", metavar="MODEL")]


@app.command()
@takes(DataOptions)
def columns(
    table: Annotated[Path, typer.Argument(help="The patients: CSV, TSV, xlsx or Parquet.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The dictionary, as CSV.", metavar="FILE")],
    **options: Any,
) -> None:
    """Propose what each column of a table is, in a dictionary to correct and give to train."""
    from lungfeat.api.columns import columns

    columns(table, output=output, **options)


@app.command()
@takes(TrainOptions)
def train(table: TrainingTable, output: ModelFolder, run: RunFolder = None, **options: Any) -> None:
    """Fit the fusion model on CT features and a table, score it on held-out rows, and write a report."""
    from lungfeat.api.train import train

    train(run, table=table, output=output, **options)


@app.command()
@takes(PredictOptions)
def predict(
    model: Annotated[str, typer.Argument(help="A model folder, or the name of a published model.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The predictions, as CSV.", metavar="FILE")],
    source: Annotated[
        Path | None, typer.Argument(help="Scans, or a run folder.", metavar="[INPUT|RUN]")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="The clinical columns.", metavar="FILE")] = None,
    **options: Any,
) -> None:
    """Predict for new patients. Scans are extracted with the model's own settings."""
    from lungfeat.api.predict import predict

    results = predict(model, source, table=table, output=output, **options)
    if (results["status"] != "ok").any():
        raise typer.Exit(1)
