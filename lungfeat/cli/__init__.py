"""Thin commands over the Python API. Heavy libraries load only when a command runs."""

import gc
import logging
import sys

from lungfeat.cli import imaging, inspection, modelling, review, segmenting, spirometry, studies, validation
from lungfeat.cli.app import app
from lungfeat.errors import LungfeatError

__all__ = [
    "app",
    "imaging",
    "inspection",
    "main",
    "modelling",
    "review",
    "segmenting",
    "spirometry",
    "studies",
    "validation",
]


def main() -> None:
    gc.set_threshold(100_000)  # importing torch and pandas makes a million objects, none of them garbage
    logger = logging.getLogger("lungfeat")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        app(prog_name="lungfeat")
    except (LungfeatError, OSError) as error:
        logger.error("Error: %s", error.message if isinstance(error, LungfeatError) else error)
        sys.exit(2)
    finally:
        gc.freeze()  # nor is there any point in sifting them on the way out
