"""The model and its evaluation, for `train` and for every study."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from lungfeat.errors import LungfeatError
from lungfeat.options.base import Option, OptionGroup
from lungfeat.options.data import DataOptions

if TYPE_CHECKING:
    from lungfeat.tables import Table


@dataclass(frozen=True)
class Design(OptionGroup):
    """Repeated stratified cross-validation, unless `holdout` or `leave_site_out` is given."""

    heading = "Evaluation"

    cv: Annotated[int, Option("Folds. 0 fits without evaluating.", "N")] = 5
    repeats: Annotated[int | None, Option("Repeats: 3 by default, or 1 with a holdout.", "N")] = None
    holdout: Annotated[
        float | None, Option("Test on this share of the rows, in place of folds.", "SHARE")
    ] = None
    leave_site_out: Annotated[bool, Option("Test on each site in turn.")] = False
    seed: Annotated[int, Option("Seeds the folds and the model.", "N")] = 0

    def __post_init__(self) -> None:
        if self.cv < 0 or self.cv == 1:
            raise LungfeatError(f"--cv is {self.cv}. Give 2 folds or more, or 0 to fit without evaluating.")
        if self.n_repeats < 1:
            raise LungfeatError(f"--repeats is {self.repeats}. Give 1 or more.")
        if not 0 <= self.seed < 2**31:
            raise LungfeatError(f"--seed is {self.seed}. Give a number from 0 to {2**31 - 1}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise LungfeatError(f"--holdout is {self.holdout}. Give the test rows' share, such as 0.2.")
        if self.holdout is not None and self.leave_site_out:
            raise LungfeatError("--holdout and --leave-site-out are two ways to split. Give one of them.")

    @property
    def n_repeats(self) -> int:
        if self.repeats is not None:
            return self.repeats
        return 3 if self.holdout is None else 1

    @property
    def evaluates(self) -> bool:
        return self.cv > 0 or self.holdout is not None or self.leave_site_out


@dataclass(frozen=True)
class Settings(OptionGroup):
    heading = "The model"

    design: Design = field(default_factory=Design)
    preset: Annotated[str | None, Option("paper: the published method, unchanged.", "NAME")] = None
    permutations: Annotated[int, Option("Shuffles of the labels for a permutation test.", "N")] = 0
    combat: Annotated[bool, Option("Harmonise by site or scanner, inside each fold.")] = False
    protect: Annotated[
        Sequence[str], Option("Predictors whose effect ComBat keeps, such as age.", "COLUMN")
    ] = ()
    threshold: Annotated[
        float | None, Option("Predict positive from this probability, not from Youden's cut-off.", "P")
    ] = None
    sensitivity: Annotated[
        float | None, Option("Learn the threshold that gives this sensitivity.", "SHARE")
    ] = None
    specificity: Annotated[
        float | None, Option("Learn the threshold that gives this specificity.", "SHARE")
    ] = None
    horizon: Annotated[
        Sequence[float], Option("Times at which to give survival, in --time's unit.", "TIME")
    ] = ()
    jobs: Annotated[int | None, Option("Processes: one for each core by default.", "N", "-j")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preset not in (None, "paper"):
            raise LungfeatError(
                f"Unknown preset {self.preset!r}. Use paper, or leave it out for the default."
            )
        for name, value in self.cutoff_options.items():
            if not 0 < value < 1:
                raise LungfeatError(f"--{name} is {value}. Give a number between 0 and 1, such as 0.9.")
        if len(self.cutoff_options) > 1:
            raise LungfeatError(
                f"--{' and --'.join(self.cutoff_options)} each set the threshold. Give one of them."
            )
        if self.protect and not self.combat:
            raise LungfeatError("--protect names the covariates of --combat. Add that, or leave it out.")
        if self.permutations < 0 or (self.permutations and not self.design.evaluates):
            raise LungfeatError(
                "--permutations takes a count, such as 99, and needs folds: leave out --cv 0."
            )
        if self.jobs is not None and self.jobs < 1:
            raise LungfeatError(f"--jobs is {self.jobs}. Give 1 or more.")

    @property
    def cutoff_options(self) -> dict[str, float]:
        given = {
            "threshold": self.threshold,
            "sensitivity": self.sensitivity,
            "specificity": self.specificity,
        }
        return {name: value for name, value in given.items() if value is not None}

    @property
    def seed(self) -> int:
        return self.design.seed


@dataclass(frozen=True)
class TrainOptions(OptionGroup):
    heading = "Report"

    data: DataOptions
    settings: Settings
    test_table: Annotated[
        "Table | None", Option("Other patients to test the final model on.", "FILE", cli_type=Path)
    ] = None
    tlc: Annotated[str | None, Option("Measured TLC, to plot against the CT's lung volume.", "COLUMN")] = None
    min_icc: Annotated[
        float | None,
        Option("Use only CT features this stable, by `extract --stability`; 0.75 is usual.", "X"),
    ] = None
