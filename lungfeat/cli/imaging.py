"""The commands that make and keep run folders and masks, with `demo` and `check-gpu`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lungfeat.cli.app import Device, app
from lungfeat.cli.inspection import Input
from lungfeat.cli.options import takes
from lungfeat.identifiers import few
from lungfeat.options.extraction import ExportOptions, ExtractOptions, SegmentOptions

if TYPE_CHECKING:
    import pandas as pd

EncoderBox = Annotated[str, typer.Option(metavar="AxBxC", help="The size that lungs are resized to.")]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder from extract.")]


@app.command()
@takes(ExtractOptions)
def extract(
    source: Input,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The run folder.")],
    **options: Any,
) -> None:
    """Find the lungs in every scan and measure them. A rerun does only what is missing or has changed."""
    from lungfeat.api.extract import extract

    run = extract(source, output, **options)
    typer.echo(f"{_summary(run.cases)} Review them in {output / 'report.html'}")
    if run.failures:
        raise typer.Exit(1)


def _summary(cases: "pd.DataFrame") -> str:
    ok = cases[cases["status"] == "ok"]
    reasons = ok["why_unusable"][~ok["usable"]].value_counts()
    why = "; ".join(
        f"{str(reason)[0].lower()}{str(reason)[1:]}: {count}" for reason, count in reasons.items()
    )
    counts = f"{len(ok)} of {len(cases)} cases are ok, {(ok['flags'] != '').sum()} with flags"
    return f"{counts}, {reasons.sum()} unusable ({why})." if why else f"{counts}, 0 unusable."


@app.command()
@takes(SegmentOptions)
def segment(
    source: Input,
    output: Annotated[
        Path, typer.Argument(metavar="OUTPUT", help="A .nii.gz, .nii, .nrrd or .mha file, or a folder.")
    ],
    **options: Any,
) -> None:
    """Write lung masks: 1 is the right lung and 2 the left."""
    from lungfeat.api.segment import segment

    cases = segment(source, output, **options)
    failed = int((cases["status"] == "failed").sum())
    typer.echo(f"{len(cases) - failed} of {len(cases)} masks are in {output}.")
    raise typer.Exit(1 if failed else 0)


@app.command()
@takes(ExportOptions)
def export(
    run: RunArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="An .xlsx, .csv or .parquet file.")
    ],
    **options: Any,
) -> None:
    """Put a run's usable cases in one table, with a definition of each column."""
    from lungfeat.api.export import export

    rows, columns = export(run, output, **options).shape
    typer.echo(f"{rows:,} usable cases and {columns:,} columns are in {output}.")


@app.command()
def forget(
    run: RunArgument,
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="Cases or patients, or case=ID or patient=ID.")
    ],
) -> None:
    """Remove cases or patients from a run, with their masks and features."""
    from lungfeat.api.forget import forget

    typer.echo(
        f"Removed {few(forget(run, ids))}. Take their scans out of the input too, or the next extract brings "
        "them back. Models and exports that were made from this run are unchanged."
    )


@app.command()
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")] = Path(
        "lungfeat-demo"
    ),
    device: Device = "auto",
) -> None:
    """Segment, extract, train and predict on a synthetic cohort. Needs no network."""
    from lungfeat.api.demo import NOTICE, demo

    done = demo(output, device=device)
    typer.echo(f"\n{done.predictions[['ID', 'prediction', 'probability']].round(2).to_string(index=False)}\n")
    typer.echo(f"Masks and quality: {done.run.path / 'report.html'}")
    typer.echo(f"The model's report: {done.model.path / 'report.html'}\n{NOTICE}")


@app.command()
def check_gpu(
    device: Annotated[
        str, typer.Option(help="cuda, cuda:N, or cpu to run the GPU's code on CPU tensors.")
    ] = "cuda",
    size: Annotated[str, typer.Option(help="The phantom's slices, rows and columns.")] = "600x512x512",
    encoder_box: EncoderBox = "280x400x600",
    batch: Annotated[int, typer.Option(help="Scans in the timed batch.")] = 6,
) -> None:
    """Compare every stage on a GPU with the CPU's result, and time it."""
    from lungfeat.api.check_gpu import check_gpu

    check = check_gpu(device, size=size, encoder_box=encoder_box, batch=batch)
    typer.echo(f"{check.device}, on a phantom of {size}\n")
    for row in check.comparisons:
        verdict = "ok" if row.passed else "FAILED"
        typer.echo(f"{verdict:7}{row.stage:22}{row.measure:36}{row.difference:9.2g}  (limit {row.limit:g})")
    typer.echo()
    for stage, seconds in check.seconds.items():
        typer.echo(f"{seconds:8.3f} s  {stage}")
    if check.peak_gib is not None:
        typer.echo(f"{check.peak_gib:8.1f} GiB of GPU memory at most, for one scan")
    if not check.passed:
        raise typer.Exit(1)
