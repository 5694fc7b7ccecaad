"""A model as JSON and arrays. Loading one builds the registered forms and runs nothing from the files."""

import dataclasses
import hashlib
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

import lungfeat
from lungfeat.errors import LungfeatError
from lungfeat.evaluation.batches import Batches
from lungfeat.learn.forms.base import Form, decode, encode
from lungfeat.model.folder import read_manifest, replacing
from lungfeat.model.profile import Profile
from lungfeat.tables import write_table
from lungfeat.tables.dictionary import dictionary_table
from lungfeat.tables.schema import NewRows, Schema
from lungfeat.tables.variables import Variable

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset

ARRAYS = "arrays.safetensors"
DICTIONARY = "columns.csv"
CHECK_ROWS = 4
CHECK_TOLERANCE = 1e-5

# Published models that `predict` applies by name, as "module:function".
NAMED_MODELS = {"coal-copd": "lungfeat.model.published:coal_copd"}


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted predictor, with what it needs to read new patients."""

    schema: Schema
    form: Form
    threshold: float | None = 0.5  # of two classes
    description: str = ""
    profile: Profile | None = None
    batches: Batches | None = None  # if it harmonises
    untrained_encoder: bool = False
    extras: dict[str, Any] = field(default_factory=dict)  # whatever else its kind of outcome needs
    dictionary: pd.DataFrame | None = None  # of the training table's columns
    folder: Path | None = None  # where it was loaded from

    def inputs(self, rows: "Dataset | NewRows") -> NDArray[np.float64]:
        return self.batches.append_to(rows) if self.batches else rows.X.to_numpy()


@contextmanager
def saving(model: Model, folder: Path) -> Iterator[Path]:
    """Yield a scratch folder for more files. They and the model replace the one in `folder` together."""
    arrays: dict[str, NDArray] = {}
    rows = _check_rows(model)
    parts = {"form": model.form, "profile": model.profile, "check": (rows, model.form.apply(rows))}
    encoded = encode(parts | {"extras": model.extras}, arrays)["dict"]
    content = safetensors.numpy.save(arrays)
    manifest = {
        "written_by": lungfeat.__version__,
        "description": model.description,
        "threshold": model.threshold,
        "untrained_encoder": model.untrained_encoder,
        "batches": model.batches and dataclasses.asdict(model.batches),
        "arrays_sha256": hashlib.sha256(content).hexdigest(),
        **encoded,
        "schema": _encode_schema(model.schema),
    }
    with replacing(folder, manifest) as scratch:
        (scratch / ARRAYS).write_bytes(content)
        write_table(
            dictionary_table(model.schema.columns.values()) if model.dictionary is None else model.dictionary,
            scratch / DICTIONARY,
        )
        yield scratch


def load_model(model: str | os.PathLike[str]) -> Model:
    """Open a model folder, or a published model by name, and check that it predicts as when it was saved."""
    folder = Path(model)
    if str(model) in NAMED_MODELS and not folder.exists():
        return pkgutil.resolve_name(NAMED_MODELS[str(model)])()
    if not folder.exists():
        names = "".join(f", or {name}" for name in NAMED_MODELS)
        raise LungfeatError(f"There is no model at {folder}. Give the folder that train wrote{names}.")
    manifest = read_manifest(folder)
    try:
        return dataclasses.replace(
            _rebuild(manifest, (folder / ARRAYS).read_bytes()), folder=folder.absolute()
        )
    except (FileNotFoundError, LookupError, TypeError, ValueError, AttributeError, SafetensorError) as error:
        raise LungfeatError(
            f"The model in {folder} is damaged ({error}). Restore it from a copy, or train it again."
        ) from error


def _rebuild(manifest: dict[str, Any], content: bytes) -> Model:
    if hashlib.sha256(content).hexdigest() != manifest["arrays_sha256"]:
        raise ValueError(f"{ARRAYS} is not the file that was saved")
    arrays = safetensors.numpy.load(content)
    form, profile, (rows, expected) = (
        decode(manifest[part], arrays) for part in ("form", "profile", "check")
    )
    if not np.allclose(form.apply(rows), expected, rtol=0, atol=CHECK_TOLERANCE, equal_nan=True):
        raise ValueError("its check rows no longer give the predictions that were saved")
    batches = manifest["batches"] and Batches(**decode({"dict": manifest["batches"]}, {}))
    schema, threshold = _decode_schema(manifest["schema"]), manifest["threshold"]
    untrained, extras = manifest["untrained_encoder"], decode(manifest.get("extras", {"dict": {}}), arrays)
    return Model(schema, form, threshold, manifest["description"], profile, batches, untrained, extras)


def _encode_schema(schema: Schema) -> dict[str, Any]:
    stored = {each.name: getattr(schema, each.name) for each in dataclasses.fields(schema)}
    for part in ("variables", "others"):
        stored[part] = [{key: value for key, value in vars(each).items() if value} for each in stored[part]]
    return stored | {"window": min(schema.window, 1e9)}  # JSON has no infinity


def _decode_schema(stored: dict[str, Any]) -> Schema:
    stored = {key: value for key, value in stored.items() if key != "format"} | {
        part: tuple(stored.get(part, ())) for part in ("classes", "regions")
    }
    for part in ("variables", "others"):
        stored[part] = tuple(_decode_variable(**each) for each in stored.get(part, ()))
    return Schema(**stored)


def _decode_variable(ticked: bool = False, **cells: Any) -> Variable:
    """Format 1 has `ticked` where later formats have a type."""
    return Variable(**decode({"dict": cells}, {}) | ({"type": "tick"} if ticked else {}))


def _check_rows(model: Model) -> NDArray[np.float64]:
    if model.profile is None:
        rows = np.random.default_rng(0).random((CHECK_ROWS, len(model.schema.features)))
    else:
        rows = model.profile.synthetic_rows(CHECK_ROWS)
    return np.column_stack([rows, np.arange(CHECK_ROWS) - 1]) if model.batches else rows
