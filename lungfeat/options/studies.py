"""Each study's own options, beside those of `train`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated

from lungfeat.errors import LungfeatError
from lungfeat.options.base import Option, OptionGroup

CLASSIFIERS = ("MLP", "SVM", "RF", "KNN", "DT", "GB", "LDA", "LR")


def require(valid: bool, option: str, value: object, wanted: str) -> None:
    if not valid:
        raise LungfeatError(f"--{option} is {value!r}. Give {wanted}.")


@dataclass(frozen=True)
class StudyOptions(OptionGroup):
    def given(self, *names: str) -> list[str]:
        """Those of `names` that differ from their defaults, as the command line spells them."""
        changed = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return [f"--{name.replace('_', '-')}" for name in changed if name in names]

    def either(self, one: str, *others: str) -> None:
        if given := self.given(one) and self.given(*others):
            raise LungfeatError(f"{self.given(one)[0]} replaces {given[0]}. Give one of them.")


@dataclass(frozen=True)
class ModelChoice(StudyOptions):
    """What the four tabular studies share."""

    heading = "Selection, and the saved model"

    selector: Annotated[
        str | None, Option("What selects columns: paper (the default), lasso or none.", "NAME")
    ] = None
    pca: Annotated[bool, Option("Put each block's principal components beside its selected columns.")] = False
    deliver: Annotated[
        str | None, Option("Save this model of the report, or paper, and make no choice.", "NAME")
    ] = None

    def __post_init__(self) -> None:
        require(
            self.selector in (None, "paper", "lasso", "none"),
            "selector",
            self.selector,
            "paper, lasso or none",
        )


@dataclass(frozen=True)
class FusionOptions(StudyOptions):
    heading = "The fusion study"

    with_density: Annotated[bool, Option("Make densitometry a block of the experiments too.")] = False
    leakage_audit: Annotated[bool, Option("Also show how selecting on all rows would inflate the score.")] = (
        False
    )
    classifier: Annotated[Sequence[str], Option("Only these of the eight classifiers.", "NAME")] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.classifier:
            require(name.upper() in CLASSIFIERS, "classifier", name, f"one of {', '.join(CLASSIFIERS)}")

    @property
    def classifiers(self) -> list[str]:
        wanted = {name.upper() for name in self.classifier}
        return [name for name in CLASSIFIERS if name in wanted or not wanted]


@dataclass(frozen=True)
class StagingOptions(StudyOptions):
    heading = "The staging study"

    oversampler: Annotated[str, Option("smote or adasyn.", "NAME")] = "smote"
    majority: Annotated[float | None, Option("Cut the largest class to this times the next.", "RATIO")] = None
    share: Annotated[float | None, Option("The share of columns that a selector keeps.", "SHARE")] = None
    correlation: Annotated[float, Option("Columns are correlated from this Spearman value.", "R")] = 0.7
    rescale: Annotated[bool, Option("Scale importance and redundancy to 0 to 1.")] = False
    each_subset: Annotated[bool, Option("Also score keeping each of the correlated columns.")] = False

    def __post_init__(self) -> None:
        require(self.oversampler in ("smote", "adasyn"), "oversampler", self.oversampler, "smote or adasyn")
        require(self.majority is None or self.majority >= 1, "majority", self.majority, "1 or more")
        require(self.share is None or 0 < self.share <= 1, "share", self.share, "a share such as 0.7")
        require(0 < self.correlation <= 1, "correlation", self.correlation, "a number such as 0.7")


@dataclass(frozen=True)
class StackingOptions(StudyOptions):
    heading = "The stacking study"

    shap_threshold: Annotated[float, Option("Drop columns below this share of the top SHAP.", "SHARE")] = 0.02
    shap_drop: Annotated[int | None, Option("Drop this many of the lowest instead.", "N")] = None

    def __post_init__(self) -> None:
        require(0 <= self.shap_threshold <= 1, "shap-threshold", self.shap_threshold, "a share from 0 to 1")
        require((self.shap_drop or 0) >= 0, "shap-drop", self.shap_drop, "a number of columns")
        self.either("shap_drop", "shap_threshold")


@dataclass(frozen=True)
class RiskScoreOptions(StudyOptions):
    heading = "The risk-score study"

    points: Annotated[str | None, Option("regression, or importance as in the paper.", "METHOD")] = None
    levels: Annotated[
        int | None, Option("Levels of a measurement: 5, or 4 with the paper's preset.", "N")
    ] = None
    bins: Annotated[Sequence[str], Option("Where a column's levels start.", "COLUMN=30,40,50")] = ()
    alpha: Annotated[float, Option("Keep factors whose p is below this.", "P")] = 0.05
    split: Annotated[bool, Option("The paper's one 7:2:1 split, in place of folds.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.points in (None, "importance", "regression"),
            "points",
            self.points,
            "importance or regression",
        )
        require(self.levels is None or 2 <= self.levels <= 10, "levels", self.levels, "2 to 10")
        require(0 < self.alpha <= 1, "alpha", self.alpha, "a probability such as 0.05")


@dataclass(frozen=True)
class EnsembleOptions(StudyOptions):
    heading = "The ensemble study"

    top: Annotated[int | None, Option("Columns that each selector names, and that are kept.", "N")] = None
    min_votes: Annotated[int | None, Option("Keep the columns with this many votes instead.", "N")] = None
    eliminate: Annotated[Sequence[str], Option("Select by dropping these, with no vote.", "GLOB")] = ()
    outlier_z: Annotated[float, Option("Train on no row this many SDs out. 0 keeps all.", "Z")] = 3.0
    smote: Annotated[bool, Option("Balance the training rows by SMOTE.")] = False
    training_share: Annotated[
        Sequence[float], Option("Shares to compare: 0.7 and 0.8 by default, 0 for none.", "SHARE")
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.top is None or self.top > 0, "top", self.top, "a number of columns")
        require(self.min_votes in (None, *range(1, 7)), "min-votes", self.min_votes, "1 to 6")
        require(
            self.outlier_z >= 0, "outlier-z", self.outlier_z, "a number such as 3, or 0 to keep every row"
        )
        for share in self.training_share:
            require(0 <= share < 1, "training-share", share, "a share such as 0.7, or 0 for none")
        self.either("eliminate", "top", "min_votes")
