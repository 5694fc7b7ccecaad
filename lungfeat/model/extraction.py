"""The files with which a model of CT features extracts new scans."""

import json
import shutil
from pathlib import Path
from typing import Any

from lungfeat.model.store import Model

SETTINGS, WEIGHTS = "extraction.json", "weights"


def read_extraction(folder: Path) -> dict[str, Any] | None:
    """The settings of the run that the model in `folder` was trained on, if there was one."""
    return json.loads((folder / SETTINGS).read_bytes())["settings"] if (folder / SETTINGS).exists() else None


def copy_extraction(model: Model, folder: Path) -> None:
    if model.folder and model.schema.run_blocks:
        shutil.copyfile(model.folder / SETTINGS, folder / SETTINGS)
        if (model.folder / WEIGHTS).exists():
            shutil.copytree(model.folder / WEIGHTS, folder / WEIGHTS, copy_function=shutil.copyfile)
