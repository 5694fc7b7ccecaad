"""`lungfeat extract`."""

import errno
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from lungfeat.cohort.cases import read_cohort
from lungfeat.cohort.extraction import Extraction
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.images import as_input
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.register import read_register
from lungfeat.cohort.run import RECIPE_FILE, Run
from lungfeat.cohort.settings import encoder_settings, make_recipe
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.options.base import public
from lungfeat.options.extraction import ExtractOptions, FeatureOptions
from lungfeat.options.scans import ComputeOptions, ReadingOptions

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@public
def extract(source: Any, output: PathLike, *, options: ExtractOptions) -> Run:
    """Find the lungs in every scan and measure them.

    Run again, it does only what is missing or has changed, and keeps each setting that is not given.

    Parameters
    ----------
    source
        A scan (file, DICOM folder or zip), a folder of scans, or a manifest, as a file or as a DataFrame such
        as `inspect` returns. Or an image that `read_scan` takes, or a dict from IDs to images or to pairs of
        an image and its mask.
    output
        The run folder.

    Returns
    -------
    Run
        A case that fails does not raise: it is listed in `Run.failures` and in `Run.cases`.
    """
    folder = RunFolder(Path(output))
    recipe, kept = make_recipe(options.measuring, folder.recipe()), folder.input_options()
    unsaid = [name for name in ("id_from", "interpolate_gaps") if getattr(options.reading, name) is None]
    reading = replace(options.reading, **{name: kept.get(name) for name in unsaid})
    run, _ = _fill(source, folder, recipe, replace(options, reading=reading))
    for finding in run.mixed_acquisitions():
        logger.warning("%s", finding)
    return run


def extract_with_recipe(
    folder: PathLike,
    source: Any,
    output: PathLike,
    *,
    encoder: PathLike | None = None,
    reading: ReadingOptions = ReadingOptions(),  # noqa: B008 (it is frozen)
    compute: ComputeOptions = ComputeOptions(),  # noqa: B008
) -> Run:
    """Extract with the settings of the model in `folder`. `encoder` says where its encoder's weights are now."""
    recipe = stored = Recipe.read(Path(folder, RECIPE_FILE))
    segmenter = stored.segmenter_in(Path(folder))
    if segmenter is None:
        raise WeightsError(
            f"The segmenter's weights in {folder} are missing or damaged. Restore the model from a copy."
        )
    if cnn := stored.blocks.get("cnn"):
        recipe = replace(stored, blocks=stored.blocks | {"cnn": encoder_settings(encoder, None, cnn)})
        if stored.differences(recipe):
            raise WeightsError(
                f"The model was trained with another encoder. Pass {cnn['name']} with --encoder."
            )
    options = ExtractOptions(FeatureOptions(segmenter=segmenter), reading, compute=compute)
    run, case_ids = _fill(source, RunFolder(Path(output)), recipe, options)
    return replace(run, only=case_ids)


def write_report(run: Run) -> None:
    from lungfeat.report.run import write_run_report

    write_run_report(run)


def _fill(
    source: Any, folder: RunFolder, recipe: Recipe, options: ExtractOptions
) -> tuple[Run, tuple[str, ...]]:
    carried = folder.input_options().get("carry", ())
    try:
        with as_input(source, whole_masks=not recipe.roi) as files:
            cohort = read_cohort(
                files,
                options.reading,
                recipe.roi,
                recipe.channel,
                options.carry,
                carried,
                read_register(folder),
            )
            if recipe.untrained_encoder:
                logger.warning("The encoder is untrained: its features serve demos and tests only.")
            run = Extraction(folder, cohort, recipe, options, write_report).run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise LungfeatError(
            f"The disk that holds {folder.path} is full. The finished cases are saved: make room, and run this again."
        ) from error
    return run, tuple(case.case_id for case in cohort.cases)
