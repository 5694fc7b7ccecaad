"""`study`: the five papers, each with the options of `train` and a few of its own."""

from typing import Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.modelling import ModelFolder, RunFolder, TrainingTable
from lungfeat.cli.options import takes
from lungfeat.options import studies as own
from lungfeat.options.base import OptionGroup
from lungfeat.options.training import TrainOptions

studies = typer.Typer(help="Run one of the five papers' studies on your data.", no_args_is_help=True)
app.add_typer(studies, name="study")


def _add(name: str, summary: str, *groups: type[OptionGroup]) -> None:
    @studies.command(name, help=summary)
    @takes(*groups, TrainOptions)
    def command(table: TrainingTable, output: ModelFolder, run: RunFolder = None, **options: Any) -> None:
        from lungfeat.api.study import study

        study(name, run, table=table, output=output, **options)


_add(
    "fusion",
    "Original, Lasso and PCA features of each set of blocks, under eight classifiers.",
    own.FusionOptions,
)
_add(
    "staging",
    "Stages of unequal size: resampling, six classifiers and three ways to select columns.",
    own.StagingOptions,
    own.ModelChoice,
)
_add(
    "stacking",
    "SHAP selection, and a stack that picks its members among ten candidates.",
    own.StackingOptions,
    own.ModelChoice,
)
_add(
    "risk-score",
    "Risk factors with odds ratios, three classifiers, and a point score with its card and calculator.",
    own.RiskScoreOptions,
    own.ModelChoice,
)
_add(
    "ensemble",
    "A vote of six selectors, eleven tuned learners, weighted soft voting and stacking.",
    own.EnsembleOptions,
    own.ModelChoice,
)
