"""The two ends that `train` and every study share: reading the request, and delivering the model."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.assessment import assess
from lungfeat.evaluation.crossvalidation import Models
from lungfeat.evaluation.experiment import Experiment, run_experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.summary import as_json, summarise
from lungfeat.evaluation.volumes import LungVolumes, lung_volumes
from lungfeat.learn.fitting import outputs_of
from lungfeat.learn.forms.base import freeze
from lungfeat.model.extraction import read_extraction
from lungfeat.model.folder import check_destination
from lungfeat.model.profile import Profile
from lungfeat.model.store import Model, saving
from lungfeat.notebook import notebook_html
from lungfeat.options.training import Settings, TrainOptions
from lungfeat.report.model.assembly import Story, cautions, summary, write_model_report
from lungfeat.report.sections import Section
from lungfeat.report.stability import stability_section
from lungfeat.tables import Table
from lungfeat.tables.dataset import Dataset, build_dataset, build_test_dataset
from lungfeat.tables.stability import StableFeatures

if TYPE_CHECKING:
    from lungfeat.cohort.run import Run

logger = logging.getLogger(__name__)

COMPARED_ROWS = 200  # on which the stored form must agree with the fitted estimator
AGREEMENT = 1e-4


@dataclass(frozen=True)
class Result:
    """A saved model. In a notebook it shows its report."""

    path: Path
    metrics: dict[str, Any] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return notebook_html(self.path / "report.html")


@dataclass(frozen=True, eq=False)
class Job:
    dataset: Dataset
    settings: Settings
    output: Path
    run: Run | None = None  # None if the model uses nothing of it
    test: Dataset | None = None
    volumes: LungVolumes | None = None
    stable: StableFeatures | None = None

    def experiment(self, models: Models) -> Experiment:
        """Evaluate `models` beside the baselines. The first is the one to deliver."""
        return run_experiment(models, self.dataset, self.settings, self.test)

    def deliver(
        self,
        experiment: Experiment,
        *,
        title: str,
        methods: str,
        sections: Sequence[Section] = (),
        metrics: Mapping[str, Any] | None = None,
        files: Mapping[str, str] | None = None,
    ) -> Result:
        """Save the model with its report and any further text `files`, all or nothing."""
        assessment = assess(experiment)
        if self.stable:
            sections = [*sections, stability_section(self.stable)]
        model = self._model(experiment, summary(assessment))
        numbers = summarise(assessment) | {"untrained_encoder": model.untrained_encoder} | dict(metrics or {})
        numbers = as_json(numbers)
        with saving(model, self.output) as folder:
            if self.run is not None:
                self.run.save_recipe(folder)
            story = Story(
                title, methods, sections, read_extraction(folder), self.volumes, model.untrained_encoder
            )
            write_model_report(folder, assessment, story)
            for name, text in {"metrics.json": json.dumps(numbers, indent=1), **(files or {})}.items():
                (folder / name).write_text(text, encoding="utf-8")
        for caution in cautions(assessment, story):
            logger.warning("%s", caution)
        logger.info("%s\nThe model and its report are in %s", model.description, self.output / "report.html")
        return Result(self.output, numbers)

    def _model(self, experiment: Experiment, description: str) -> Model:
        form, rows = freeze(experiment.fitted), experiment.problem.X[:COMPARED_ROWS]
        expected = outputs_of(experiment.fitted, rows, experiment.problem.n_classes)
        if not np.allclose(form.apply(rows), expected, rtol=1e-6, atol=AGREEMENT):
            raise LungfeatError(
                f"The stored form of {experiment.name} predicts otherwise than the model. Nothing was saved."
            )
        schema = self.dataset.schema
        untrained = self.run is not None and self.run.untrained_encoder and "cnn" in schema.run_blocks
        profile = Profile.of(self.dataset, block_positions(self.dataset))
        return Model(
            schema,
            form,
            experiment.threshold,
            description,
            profile,
            experiment.batches,
            untrained,
            extras={"cutoff": tuple(experiment.cutoff)} if experiment.cutoff else {},
            dictionary=self.dataset.dictionary,
        )


def start_job(
    run: str | os.PathLike[str] | Run | None,
    table: Table,
    output: str | os.PathLike[str],
    options: TrainOptions,
) -> Job:
    """Check the output path, then read the data. Nothing is written."""
    check_destination(Path(output))
    opened = None if run is None else _open_run(run)
    stable = None if options.min_icc is None else _stable_features(opened, options.min_icc)
    dataset = build_dataset(table, options.data, stable or opened)
    if stable:
        logger.info("%s", stable.methods)
        dataset = dataclasses.replace(dataset, screens=(*dataset.screens, stable.methods))
    outside = options.test_table
    test = None if outside is None else build_test_dataset(outside, dataset, options.data, opened)
    volumes = None if options.tlc is None else lung_volumes(dataset, opened, options.tlc)
    used = opened if dataset.schema.run_blocks else None
    return Job(dataset, options.settings, Path(output), used, test, volumes, stable)


def _stable_features(run: Run | None, least: float) -> StableFeatures:
    if not 0 <= least <= 1:
        raise LungfeatError(f"--min-icc is {least:g}, but must be from 0 to 1, such as 0.75.")
    table = None if run is None else run.stability()
    if run is None or table is None or set(run.blocks()) - set(table["block"]):
        raise LungfeatError(
            "--min-icc needs a run in which the stability of all features was measured. "
            "Run your `lungfeat extract` command again with --stability."
        )
    return StableFeatures(run, table, least)


def _open_run(run: str | os.PathLike[str] | Run) -> Run:
    from lungfeat.cohort.run import Run  # a table alone needs none of the imaging libraries

    return run if isinstance(run, Run) else Run.open(Path(run))
