"""The `inspect` command, and the options of every command that reads scans."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.options import takes
from lungfeat.options.scans import ReadingOptions

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 40
_SHOWN = {
    "ID": "ID",
    "Date": "Date",
    "SeriesNumber": "Series",
    "Kernel": "Kernel",
    "Thickness_mm": "Thick",
    "Coverage_mm": "Covers",
    "Chosen": "Chosen",
    "Reason": "Why",
}


Input = Annotated[Path, typer.Argument(metavar="INPUT", help="A scan, a folder of scans or a manifest.")]


@app.command()
@takes(ReadingOptions)
def inspect(
    source: Input,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A CSV file for the whole table, which extract takes as INPUT."),
    ] = None,
    **options: Any,
) -> None:
    """List every series of an export, its problems, and which one extract would take."""
    from lungfeat.api.inspect import inspect

    table = inspect(source, output, **options)
    _show(table if output is None else table.head(_SHOWN_ROWS))
    chosen, problems = (table["Chosen"] == "yes").sum(), (table["Problems"] != "").sum()
    typer.echo(f"\n{len(table)} listed, {chosen} chosen, {problems} with problems.")
    if output is not None:
        typer.echo(
            f"All are in {output}. Edit its columns Chosen, ID and Mask as needed, then pass it to extract."
        )


def _show(table: "pd.DataFrame") -> None:
    shown = table[list(_SHOWN)].astype("string").fillna("")
    rows = [tuple(_SHOWN.values()), *shown.itertuples(index=False)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    structures = table["Structures"].where(table["Modality"].isin(("RTSTRUCT", "SEG")), "")
    for row, problem, names in zip(rows, ["", *table["Problems"]], ["", *structures], strict=True):
        lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()]
        lines += [f"    {mark} {text}" for mark, text in (("!", problem), ("Structures:", names)) if text]
        for line in lines:
            typer.echo("".join(letter if letter.isprintable() else "?" for letter in line))
