"""Scans in, a run folder of features out."""

import errno
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lungfeat.cohort.batch import Compute, fill_run
from lungfeat.cohort.cases import Case, find_cases
from lungfeat.cohort.folder import RunFolder, Shard
from lungfeat.cohort.recipe import BLOCKS, Recipe, encoder_settings, parse_blocks
from lungfeat.cohort.run import RECIPE_FILE, Run
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.features.encoder.identity import PAPER_BOX, PUBLISHED, UNTRAINED
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.identifiers import IdSource
from lungfeat.options.scans import ComputeOptions, ReadingOptions
from lungfeat.segmenter.models import describe_segmenter

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def extract(
    source: PathLike,
    output: PathLike,
    *,
    features: str | Iterable[str] = BLOCKS,
    segmenter: PathLike | None = None,
    encoder: PathLike = "med3d",
    encoder_box: str | Sequence[int] = PAPER_BOX,
    params: PathLike | Mapping[str, Any] | None = None,
    radiomics_engine: str = "native",
    fill_outside: float | None = None,
    roi: int | str | None = None,
    id_from: IdSource = "patient",
    interpolate_gaps: bool = False,
    csv: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
) -> Run:
    """Find the lungs in every scan and measure them. Run again, it does only what is missing or has changed.

    Parameters
    ----------
    source
        A scan (file, DICOM folder or zip), a folder of scans, or a manifest with Image, Mask and ID columns.
    output
        The run folder.
    features
        Any of "radiomics", "cnn" and "density".
    segmenter
        The shipped ResU-Net by default, or one of lungmask's models by name, or a weights file.
    encoder, encoder_box
        "med3d", "med3d-23", "untrained" or a checkpoint file, and the size that the lungs are resized to.
    params, radiomics_engine
        A PyRadiomics parameter file or its contents, and "native" or "pyradiomics".
    fill_outside
        A value in HU that replaces all outside the mask before the radiomics filters run.
    roi
        One label or structure of the manifest's masks, such as a nodule, in place of the lungs.
    id_from, interpolate_gaps
        As for `find_cases`.
    csv
        Write the feature tables as CSV too.
    device, jobs, scheduler, shard
        Where the work is done: "auto", "cpu", "cuda" or "cuda:N"; the number of worker processes; a Dask
        scheduler's address; and "I/N" for the I-th of N commands that fill one folder.

    Returns
    -------
    Run
        A case that fails does not raise: it is listed in `Run.failures` and in `Run.cases`.
    """
    blocks: dict[str, dict[str, Any]] = {block: {} for block in parse_blocks(features)}
    if "radiomics" in blocks:
        blocks["radiomics"] = asdict(RadiomicsSettings.load(params, radiomics_engine, fill_outside))
    elif params is not None or fill_outside is not None:
        raise LungfeatError("--params and --fill-outside concern radiomics. Add radiomics to --features.")
    if "cnn" in blocks:
        blocks["cnn"] = encoder_settings(encoder, encoder_box)
    compute = Compute(device, jobs, scheduler, Shard.parse(shard))
    name, sha256 = describe_segmenter(segmenter)
    recipe = Recipe({"name": name, "sha256": sha256}, None if roi is None else str(roi), blocks)
    cases = find_cases(source, id_from=id_from, interpolate_gaps=interpolate_gaps)
    return _run(cases, output, recipe, segmenter, compute, csv)


def extract_with_recipe(
    folder: PathLike,
    source: PathLike,
    output: PathLike,
    *,
    encoder: PathLike | None = None,
    device: str = "auto",
    jobs: int | None = None,
    id_from: IdSource = "patient",
    interpolate_gaps: bool = False,
    reading: ReadingOptions | None = None,
    compute: ComputeOptions | None = None,
) -> Run:
    """Extract with the settings of the model in `folder`. `encoder` says where its encoder's weights are now."""
    if reading and compute:
        id_from, interpolate_gaps = reading.id_from or "patient", bool(reading.interpolate_gaps)
        device, jobs = compute.device, compute.jobs
    stored = Recipe.read(Path(folder, RECIPE_FILE))
    segmenter = stored.segmenter_in(Path(folder))
    if segmenter is None:
        raise WeightsError(
            f"The segmenter's weights in {folder} are missing or damaged. Restore the model from a copy."
        )
    recipe = stored
    if cnn := stored.blocks.get("cnn"):
        recipe = replace(
            stored,
            blocks=stored.blocks | {"cnn": encoder_settings(encoder or _find_encoder(cnn), cnn["box"])},
        )
        if stored.differences(recipe):
            raise WeightsError(
                f"The model was trained with another encoder. Pass {cnn['name']} with --encoder."
            )
    cases = find_cases(source, id_from=id_from, interpolate_gaps=interpolate_gaps)
    run = _run(cases, output, recipe, segmenter, Compute(device, jobs), csv=False)
    return replace(run, only=tuple(case.case_id for case in cases))


def _find_encoder(settings: dict[str, Any]) -> str:
    if Path(settings["file"]).is_file():
        return settings["file"]
    if settings["name"] in (*PUBLISHED, UNTRAINED):
        return settings["name"]
    raise WeightsError(
        f"The model's encoder is no longer at {settings['file']}. Pass that file with --encoder."
    )


def _run(
    cases: list[Case],
    output: PathLike,
    recipe: Recipe,
    segmenter: PathLike | None,
    compute: Compute,
    csv: bool,
) -> Run:
    if recipe.untrained_encoder:
        logger.warning("The encoder is untrained: its features serve demos and tests only.")
    try:
        return fill_run(RunFolder(Path(output)), cases, recipe, segmenter, compute, csv, _report)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise LungfeatError(
            f"The disk that holds {output} is full. The finished cases are saved: make room, and run this again."
        ) from error


def _report(run: Run) -> None:
    from lungfeat.report.run import write_run_report

    write_run_report(run)
