"""`lungfeat predict`."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lungfeat.errors import LungfeatError, TableError
from lungfeat.model.prediction import UNTRAINED, predict_rows
from lungfeat.model.store import Model, load_model
from lungfeat.tables import Table, as_table, read_table, write_table

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run
    from lungfeat.identifiers import IdSource

logger = logging.getLogger(__name__)

OWN_COLUMNS = ("prediction", "probability", "points", "status", "message", "warning", "drivers", "encoder")


def predict(
    model: str | os.PathLike[str],
    source: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table | None = None,
    output: str | os.PathLike[str] | None = None,
    id: str | None = None,
    explain: bool = False,
    encoder: str | os.PathLike[str] | None = None,
    id_from: IdSource = "patient",
    interpolate_gaps: bool = False,
    device: str = "auto",
    jobs: int | None = None,
) -> pd.DataFrame:
    """Predict for new patients, one row for each input row, in order.

    Parameters
    ----------
    model
        A model folder, or the name of a published model.
    source
        Scans, which are extracted with the model's own settings, or a run folder made with equal ones.
        With `output`, the new scans' run is kept beside it, as ``<name>-run``.
    table
        The clinical columns that the model was trained on.
    id
        The table's ID column, if it is not named as in training.
    explain
        Add the columns that drove each prediction.
    encoder
        Where the encoder's checkpoint is now, if the model was trained with a file.
    id_from, interpolate_gaps, device, jobs
        As for `extract`.
    """
    loaded, destination = load_model(model), None if output is None else Path(output)
    logger.info("%s", loaded.description)
    if destination is not None:
        _check_destination(destination)
    frame = None if table is None else as_table(table)
    _check_inputs(loaded, source, frame)
    reading = {"id_from": id_from, "interpolate_gaps": interpolate_gaps}
    with _features(
        Path(model), source, destination, encoder=encoder, device=device, jobs=jobs, **reading
    ) as run:
        if run is not None:
            run.require_recipe(Path(model), loaded.schema.run_blocks)
        results = predict_rows(loaded, loaded.schema.prepare(frame, run, id=id), explain=explain)
    if destination is not None:
        write_table(results, destination)
    _announce(loaded, results, destination)
    return results


def _check_destination(path: Path) -> None:
    """Only earlier predictions are overwritten, and not once the user has added columns to them."""
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    try:
        columns = list(read_table(path).columns[1:]) if path.is_file() else []
    except TableError:
        columns = []
    if "prediction" not in columns or not all(name.partition("_")[0] in OWN_COLUMNS for name in columns):
        raise LungfeatError(
            f"{path} holds something other than predictions, and is left as it is. Give another -o."
        )


def _check_inputs(model: Model, source: object, table: pd.DataFrame | None) -> None:
    """Find what is wrong with the table before any time is spent on scans."""
    schema = model.schema
    if source is not None and not schema.run_blocks:
        raise LungfeatError("This model uses no CT features, so it takes no scans or run. Give only --table.")
    if table is not None:
        schema.find_variables(table)
    elif schema.variables:
        schema.prepare(None)  # names the columns that are needed


@contextmanager
def _features(
    model: Path, source: str | os.PathLike[str] | Run | None, output: Path | None, **extraction: Any
) -> Iterator[Run | None]:
    if source is None:
        yield None
        return
    from lungfeat.cohort.run import Run  # a table alone needs none of the imaging libraries

    if isinstance(source, Run):
        yield source
    elif Run.is_run(Path(source)):
        yield Run.open(Path(source))
    else:
        from lungfeat.api.extract import extract_with_recipe

        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "run") if output is None else output.with_name(f"{output.stem}-run")
            yield extract_with_recipe(model, source, folder, **extraction)


def _announce(model: Model, results: pd.DataFrame, output: Path | None) -> None:
    if model.untrained_encoder:
        logger.warning(UNTRAINED)
    failed, flagged = results["status"] != "ok", results["warning"] != ""
    if failed.any():
        reasons = "; ".join(results["message"][failed].unique()[:3])
        logger.warning("%d rows have no prediction. See their message: %s", failed.sum(), reasons)
    if flagged.any():
        logger.warning(
            "%d predictions carry a warning, such as: %s", flagged.sum(), results["warning"][flagged].iloc[0]
        )
    logger.info(
        "Predicted %d of %d rows%s", (~failed).sum(), len(results), f", in {output}" if output else "."
    )
