"""Filling a run folder: what to check first, what is left to do, and what to write when it is done."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from lungfeat.cohort import conflicts
from lungfeat.cohort.batch import open_batch
from lungfeat.cohort.case import Case, by_scan
from lungfeat.cohort.cases import Cohort
from lungfeat.cohort.casetable import keep_additions, remembered_records
from lungfeat.cohort.folder import RunFolder, Shard
from lungfeat.cohort.jobs import BatchJob
from lungfeat.cohort.placement import possible_stages
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.record import Record
from lungfeat.cohort.regions import warn_of_derived
from lungfeat.cohort.register import Register, announce, read_register, registration, updated, write_register
from lungfeat.cohort.renaming import find_renames, rename_cases
from lungfeat.cohort.review import Review
from lungfeat.cohort.run import Run
from lungfeat.cohort.settings import check_libraries
from lungfeat.cohort.stability import choose_sample
from lungfeat.cohort.tables import write_tables
from lungfeat.cohort.tasks import CaseTask, ScanTask, commit
from lungfeat.cohort.worker import CaseWorker
from lungfeat.errors import WeightsError
from lungfeat.options.extraction import ExtractOptions
from lungfeat.segmenter.models import Segmenter, load_segmenter

logger = logging.getLogger(__name__)


@dataclass
class Extraction:
    """One command's work on a run folder. A LungfeatError before the first case leaves the folder as it was."""

    folder: RunFolder
    cohort: Cohort
    recipe: Recipe
    options: ExtractOptions
    report: Callable[[Run], None]

    def run(self) -> Run:
        """Do what is missing or has changed."""
        folder, options, shard = self.folder, self.options, Shard.parse(self.options.cluster.shard)
        self._check()
        todo = self._unfinished(shard.pick(by_scan(self.cohort.cases)))
        segmenter = None if self.recipe.segmenter_in(folder.path) else self._load_segmenter()
        if todo:
            check_libraries(self.recipe)
        stages = possible_stages(self.recipe, any(case.needs_segmenter for scan in todo for case in scan))
        job = BatchJob(CaseWorker, folder.path.absolute(), self.recipe, options.compute.device, tuple(stages))
        failures = {}
        with ExitStack() as claim, ExitStack() as workers:
            batch = workers.enter_context(
                open_batch(job, len(todo), "Extracting", options.compute.jobs, options.cluster.scheduler)
            )
            whole = claim.enter_context(folder.claim(self.recipe, shard, self._prepare, segmenter))
            claim.callback(self._finish, whole)  # after Ctrl-C too, so that the finished cases can be used
            for outcomes in batch(ScanTask([self._plan(case) for case in scan]) for scan in todo):
                for outcome in outcomes:
                    commit(folder, outcome)
                    if outcome.record.error:
                        failures[outcome.record.case_id] = outcome.record.error
                        logger.warning("%s failed: %s", outcome.record.case_id, outcome.record.error)
        run = Run(folder.path, whole, failures)
        if any(case.roi for case in self.cohort.cases):
            warn_of_derived(self.cohort.cases, set(run.cases.query("mask_source == 'edited'").index))
        return run

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {case.case_id: case.fingerprint() for case in self.cohort.cases}

    @cached_property
    def listed(self) -> Register:
        return {
            case.case_id: registration(
                case, self.recipe.mask_key(self.fingerprints[case.case_id], case), self.folder
            )
            for case in self.cohort.cases
        }

    @cached_property
    def renames(self) -> dict[str, str]:
        return find_renames(self.folder, self.listed, self.fingerprints)

    @cached_property
    def remembered(self) -> dict[str, Record]:
        return remembered_records(self.folder)

    @cached_property
    def measures_stability(self) -> bool:
        asked = self.options.measuring.stability
        return bool(self.folder.input_options().get("stability") if asked is None else asked)

    @cached_property
    def sampled(self) -> set[str]:
        """The scans that are perturbed."""
        return choose_sample(self.folder, self.cohort.cases) if self.measures_stability else set()

    def _check(self) -> None:
        conflicts.check_regions(self.recipe, self.cohort.cases)
        conflicts.check_masks(self.folder, self.cohort.cases)
        if earlier := self.folder.recipe():
            register = read_register(self.folder)
            Review(self.folder).stated()
            conflicts.check_scans(self.folder, register, self.listed, self.cohort.cases, self.fingerprints)
            others = {name: entry for name, entry in register.items() if name not in self.renames.values()}
            conflicts.check_settings(self.folder, self._updated(others), self.recipe, earlier)

    def _updated(self, register: Register) -> Register:
        return updated(register, self.listed, self.cohort.declined, self.cohort.by_label)

    def _plan(self, case: Case) -> CaseTask:
        """Until the folder is claimed, a case may still lie under its old ID."""
        name, folder = case.case_id, self.folder
        old_name = self.renames.get(name, name)
        record = folder.record(old_name) or folder.record(name) or self.remembered.get(name) or Record(name)
        mask_sha256 = folder.mask_sha256(name) or folder.mask_sha256(old_name)
        earlier, is_sampled = replace(record, case_id=name), case.scan_id in self.sampled
        return CaseTask(case, self.fingerprints[name], earlier, mask_sha256, is_sampled)

    def _unfinished(self, scans: list[list[Case]]) -> list[list[Case]]:
        todo = [[case for case in scan if not self._plan(case).is_done(self.recipe)] for scan in scans]
        total, left = sum(map(len, scans)), sum(map(len, todo))
        if left < total:
            logger.info("%d of %d cases are done already.", total - left, total)
        return [scan for scan in todo if scan]

    def _load_segmenter(self) -> Segmenter:
        """The one that was asked for or, where the run's copy is damaged, the one of that name."""
        name, sha256 = self.recipe.segmenter["name"], self.recipe.segmenter["sha256"]
        if self.options.measuring.segmenter is not None:
            return load_segmenter(self.options.measuring.segmenter)
        with suppress(WeightsError):
            if (segmenter := load_segmenter(name)).sha256 == sha256:
                return segmenter
        raise WeightsError(
            f"The run's copy of its segmenter, {name}, is missing or damaged in "
            f"{os.fspath(self.folder.path / self.recipe.weights)}. Pass those weights, or others, with --segmenter."
        )

    def _prepare(self) -> None:
        """Under the folder's lock, before anything of an earlier command is replaced."""
        Review(self.folder).settle()
        keep_additions(self.folder)
        rename_cases(self.folder, find_renames(self.folder, self.listed, self.fingerprints))
        before = read_register(self.folder)
        write_register(self.folder, after := self._updated(before))
        announce(before, after)
        self.folder.note_input_options(
            self.options.reading, self.options.carry, self.options.csv, self.measures_stability
        )

    def _finish(self, whole: Recipe) -> None:
        with self.folder.lock():
            self.folder.note_sources(
                self.folder.sources() | {case.case_id: case for case in self.cohort.cases}
            )
            keep_additions(self.folder)
            Review(self.folder).settle()
            run = Run(self.folder.path, whole)
            write_tables(run, read_register(self.folder), self.recipe.blocks, self.report)
