"""`lungfeat predict`, and models that predict."""

from __future__ import annotations

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lungfeat.api.replacing import check_replaceable, write_replaceable
from lungfeat.errors import LungfeatError, TableError
from lungfeat.model import store
from lungfeat.model.prediction import UNTRAINED, predict_rows
from lungfeat.model.rows import read_rows
from lungfeat.model.store import Model
from lungfeat.options.base import public
from lungfeat.options.prediction import NewScanOptions, PredictOptions
from lungfeat.tables import Table, as_table, read_table

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run

logger = logging.getLogger(__name__)

_OWN_COLUMN = re.compile(
    "prediction(_low|_high)?|(probability|survival)(_.+)?|points|status|message|warning|drivers|encoder"
).fullmatch


@public
def predict(
    model: str | os.PathLike[str] | Model,
    source: str | os.PathLike[str] | Run | None = None,
    *,
    table: Table | None = None,
    output: str | os.PathLike[str] | None = None,
    options: PredictOptions,
) -> pd.DataFrame:
    """Predict for new patients, one row for each input row, in order.

    Parameters
    ----------
    model
        A model folder, the name of a published model, or what `load_model` gave.
    source
        Scans, which are extracted with the model's own settings, or a run folder made with equal ones.
        With `output`, the new scans' run is kept beside it, as ``<name>-run``.
    table
        The clinical columns that the model was trained on.
    output
        The file to write. Earlier predictions are replaced, unless they were edited.

    Returns
    -------
    pandas.DataFrame
        The ID, the prediction, and a `status`. A row that failed has the cause under `message`.
    """
    loaded = model if isinstance(model, Model) else store.load_model(model)
    destination = None if output is None else Path(output)
    logger.info("%s", loaded.description)
    if destination is not None:
        check_replaceable(destination, _holds_predictions)
    frame = None if table is None else as_table(table, options.data.encoding)
    if source is not None and (frame is not None or loaded.schema.variables):
        loaded.schema.open(frame, options.data)  # what the table lacks is found before any scan is read
    kept = destination and destination.with_name(f"{destination.stem}-run")
    with features_for(loaded, source, kept, options.scans) as run:
        results = predict_rows(
            loaded, read_rows(loaded.schema, frame, run, options.data), explain=options.explain
        )
    if destination is not None:
        check_replaceable(destination, _holds_predictions)  # it may have been edited meanwhile
        write_replaceable(results, destination)
    _announce(loaded, results, destination)
    return results


class LoadedModel(Model):
    """What `load_model` gives. Its `predict` is `lungfeat.predict` without the first argument."""

    predict = predict


@public
def load_model(model: str | os.PathLike[str]) -> LoadedModel:
    """Open a model, and check that it predicts as when it was saved.

    Parameters
    ----------
    model
        A model folder, or the name of a published model.

    Examples
    --------
    >>> load_model("coal-copd").schema.classes
    ('low risk', 'high risk')
    """
    return LoadedModel(**vars(store.load_model(model)))


def _holds_predictions(path: Path) -> bool:
    try:
        earlier = read_table(path).iloc[:, 1:]
    except TableError:
        return False
    own = {"prediction", "status", "message"} <= set(earlier) and all(map(_OWN_COLUMN, earlier))
    return own and list(earlier["status"]) == [
        "ok" if empty else "failed" for empty in earlier["message"].isna()
    ]


@contextmanager
def features_for(
    model: Model,
    source: str | os.PathLike[str] | Run | None,
    folder: Path | None,
    options: NewScanOptions,
) -> Iterator[Run | None]:
    """A run of `source` made as the model's was. Scans are extracted to `folder`, or else to a scratch one."""
    if source is None:
        yield None
        return
    if not model.schema.run_blocks or model.folder is None:
        raise LungfeatError("This model uses no CT features, so it takes no scans or run. Give only --table.")
    from lungfeat.cohort.run import Run  # a table alone needs none of the imaging libraries

    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(source, Run):
            run = source
        elif isinstance(source, str | os.PathLike) and Run.is_run(source):
            run = Run.open(source)
        else:
            from lungfeat.api.extract import extract_with_recipe

            folder = folder or Path(scratch, "run")
            run = extract_with_recipe(
                model.folder,
                source,
                folder,
                encoder=options.encoder,
                reading=options.reading,
                compute=options.compute,
            )
        run.require_recipe(model.folder, model.schema.run_blocks)
        yield run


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
