"""Filling a run folder: what to check first, what is left to do, and who does it."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

from lungfeat.cohort.cases import Case
from lungfeat.cohort.cluster import connect, run_on_cluster
from lungfeat.cohort.folder import RunFolder, Shard
from lungfeat.cohort.placement import place_workers, possible_stages
from lungfeat.cohort.pool import run_locally
from lungfeat.cohort.recipe import BLOCKS, Recipe
from lungfeat.cohort.run import Run
from lungfeat.cohort.tables import write_tables
from lungfeat.cohort.tasks import Job, Task, commit
from lungfeat.errors import LungfeatError
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.machine import prefer_huge_pages
from lungfeat.progress import track
from lungfeat.segmenter.models import load_segmenter

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compute:
    """Where the work is done. None of it changes the features."""

    device: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None
    shard: Shard = field(default_factory=Shard)

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise LungfeatError(
                f"-j is {self.jobs}, but must be 1 or more. Leave it out to use the whole machine."
            )


def fill_run(
    folder: RunFolder,
    cases: list[Case],
    recipe: Recipe,
    segmenter: str | os.PathLike[str] | None,
    compute: Compute,
    csv: bool,
    report: Callable[[Run], None],
) -> Run:
    """Do what is missing or has changed. A LungfeatError before the first case leaves the folder as it was."""
    prefer_huge_pages()
    _check_cases(folder, cases, recipe, folder.recipe())
    fingerprints = {case.case_id: case.fingerprint() for case in cases}
    mine = compute.shard.pick(cases)
    todo = [case for case in mine if not Task.plan(folder, case, fingerprints[case.case_id]).is_done(recipe)]
    failures = {}
    csv = csv or any((folder.path / f"{block}.csv").exists() for block in BLOCKS)
    to_copy = None if recipe.segmenter_in(folder.path) else load_segmenter(segmenter)
    with ExitStack() as stack:
        start = _prepare(folder, recipe, compute, todo, stack) if todo else None
        whole = stack.enter_context(folder.claim(recipe, compute.shard, to_copy))
        if len(todo) < len(mine):
            logger.info("%d of %d cases are done already.", len(mine) - len(todo), len(mine))
        try:
            if start:
                tasks = (Task.plan(folder, case, fingerprints[case.case_id]) for case in todo)
                with closing(start(tasks)) as outcomes:
                    for outcome in track(outcomes, "Extracting", len(todo)):
                        commit(folder, outcome)
                        if outcome.record.error:
                            failures[outcome.record.case_id] = outcome.record.error
                            logger.warning("%s failed: %s", outcome.record.case_id, outcome.record.error)
        finally:  # after Ctrl-C too, so that the finished cases can be used
            with folder.lock():
                folder.note_sources(cases)
                write_tables(
                    folder, whole, recipe, fingerprints, csv, lambda: report(Run(folder.path, whole))
                )
    return Run(folder.path, whole, failures)


def _check_cases(folder: RunFolder, cases: list[Case], recipe: Recipe, earlier: Recipe | None) -> None:
    if recipe.roi and (bare := [case.case_id for case in cases if not case.mask]):
        raise LungfeatError(
            f"--roi picks a region of your own masks, and {bare[0]} has none. Pass a manifest with a Mask column."
        )
    inside = folder.path.resolve() / "masks"
    if own := [case.case_id for case in cases if case.mask and case.mask.resolve().parent == inside]:
        raise LungfeatError(
            f"The manifest takes the mask of {own[0]} from {inside}, where this run writes. Name another folder "
            "with -o, or leave the Mask column out: masks that you edit there are used anyway."
        )
    if earlier is None or recipe.over(earlier) == earlier:
        return
    whole = recipe.over(earlier)
    for case_id in sorted(set(folder.stored_ids()) - {case.case_id for case in cases}):
        record = folder.record(case_id)
        if (
            record
            and not record.error
            and any(record.has(b, earlier) and not record.has(b, whole) for b in earlier.blocks)
        ):
            raise LungfeatError(
                f"{folder.path} holds cases that are not in this input, such as {case_id}, and they were made with "
                "other settings. Use the earlier settings, pass all of the scans, or name another folder with -o."
            )


def _prepare(
    folder: RunFolder, recipe: Recipe, compute: Compute, todo: list[Case], stack: ExitStack
) -> Callable[[Iterator[Task]], Any]:
    """Check the weights, libraries and devices that the work needs, and return the function that starts it."""
    if "cnn" in recipe.blocks and not recipe.untrained_encoder:
        from lungfeat.features.encoder.network import load_network

        load_network(recipe.blocks["cnn"]["file"])
    if recipe.blocks.get("radiomics", {}).get("engine") == "pyradiomics":
        from lungfeat.features.radiomics.reference import pyradiomics_extractor

        pyradiomics_extractor(RadiomicsSettings(**recipe.blocks["radiomics"]))
    job = Job(folder.path.absolute(), recipe, compute.device)
    if compute.scheduler:
        client = stack.enter_context(connect(compute.scheduler))
        return lambda tasks: run_on_cluster(tasks, job, client)
    stages = possible_stages(recipe, segments=not all(case.mask for case in todo))
    placements = place_workers(compute.device, stages, compute.jobs, len(todo))
    jobs = [replace(job, placement=placement) for placement in placements]
    return lambda tasks: run_locally(tasks, len(todo), jobs)
