"""`study`: the five papers, each with the options of `train` and a few of its own."""

from typing import Annotated, Any

import typer

from lungfeat.cli.app import app
from lungfeat.cli.modelling import ModelFolder, RunFolder, TrainingTable
from lungfeat.cli.options import takes
from lungfeat.options.training import TrainOptions

studies = typer.Typer(help="Run one of the five papers' studies on your data.", no_args_is_help=True)
app.add_typer(studies, name="study")


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="This study")


Selector = Annotated[str, _option("What selects columns: paper, lasso or none.", "NAME")]
Pca = Annotated[
    bool, _option("Put each block's principal components beside its selected columns.", None, "--pca")
]
Deliver = Annotated[
    str | None, _option("Save this model of the report, or paper, and make no choice.", "NAME")
]


def _run(name: str, run: RunFolder, **options: Any) -> None:
    from lungfeat.api.study import study

    study(name, run, **options)


@studies.command()
@takes(TrainOptions)
def fusion(
    table: TrainingTable,
    output: ModelFolder,
    run: RunFolder = None,
    with_density: Annotated[bool, _option("Make densitometry a block too.", None, "--with-density")] = False,
    leakage_audit: Annotated[
        bool, _option("Also show how selecting on all rows would inflate the score.", None, "--leakage-audit")
    ] = False,
    classifier: Annotated[list[str] | None, _option("Only these of the eight classifiers.", "NAME")] = None,
    **shared: Any,
) -> None:
    """Original, Lasso and PCA features of each set of blocks, under eight classifiers."""
    _run(
        "fusion",
        run,
        table=table,
        output=output,
        **shared,
        with_density=with_density,
        leakage_audit=leakage_audit,
        classifiers=classifier,
    )


@studies.command()
@takes(TrainOptions)
def staging(
    table: TrainingTable,
    output: ModelFolder,
    run: RunFolder = None,
    oversampler: Annotated[str, _option("smote or adasyn.", "NAME")] = "smote",
    majority: Annotated[
        float | None, _option("Cut the largest class to this times the next.", "RATIO")
    ] = None,
    share: Annotated[float | None, _option("The share of columns that a selector keeps.", "SHARE")] = None,
    correlation: Annotated[float, _option("Columns are correlated from this Spearman value.", "R")] = 0.7,
    rescale: Annotated[
        bool, _option("Scale importance and redundancy to 0 to 1.", None, "--rescale")
    ] = False,
    each_subset: Annotated[
        bool, _option("Also score keeping each of the correlated columns.", None, "--each-subset")
    ] = False,
    selector: Selector = "paper",
    pca: Pca = False,
    deliver: Deliver = None,
    **shared: Any,
) -> None:
    """Stages of unequal size: resampling, six classifiers and three ways to select columns."""
    own = {"oversampler": oversampler, "majority": majority, "share": share, "correlation": correlation}
    _run(
        "staging",
        run,
        table=table,
        output=output,
        **shared,
        **own,
        rescale=rescale,
        each_subset=each_subset,
        selector=selector,
        pca=pca,
        deliver=deliver,
    )


@studies.command()
@takes(TrainOptions)
def stacking(
    table: TrainingTable,
    output: ModelFolder,
    run: RunFolder = None,
    shap_threshold: Annotated[
        float, _option("Drop columns below this share of the top SHAP.", "SHARE")
    ] = 0.02,
    shap_drop: Annotated[int | None, _option("Drop this many of the lowest instead.", "N")] = None,
    selector: Selector = "paper",
    pca: Pca = False,
    deliver: Deliver = None,
    **shared: Any,
) -> None:
    """SHAP selection, and a stack that picks its members among ten candidates."""
    own = {"shap_threshold": shap_threshold, "shap_drop": shap_drop}
    _run(
        "stacking",
        run,
        table=table,
        output=output,
        **shared,
        **own,
        selector=selector,
        pca=pca,
        deliver=deliver,
    )


@studies.command("risk-score")
@takes(TrainOptions)
def risk_score(
    table: TrainingTable,
    output: ModelFolder,
    run: RunFolder = None,
    points: Annotated[str | None, _option("regression, or importance as in the paper.", "METHOD")] = None,
    levels: Annotated[
        int | None, _option("Levels of a measurement: 5, or 4 with the paper's preset.", "N")
    ] = None,
    bins: Annotated[list[str] | None, _option("Where a column's levels start.", "COLUMN=30,40,50")] = None,
    alpha: Annotated[float, _option("Keep factors whose p is below this.", "P")] = 0.05,
    split: Annotated[
        bool, _option("The paper's one 7:2:1 split, in place of folds.", None, "--split")
    ] = False,
    selector: Selector = "paper",
    pca: Pca = False,
    deliver: Deliver = None,
    **shared: Any,
) -> None:
    """Risk factors with odds ratios, three classifiers, and a point score with its card and calculator."""
    own = {"points": points, "levels": levels, "bins": bins, "alpha": alpha, "split": split}
    _run(
        "risk-score",
        run,
        table=table,
        output=output,
        **shared,
        **own,
        selector=selector,
        pca=pca,
        deliver=deliver,
    )


@studies.command()
@takes(TrainOptions)
def ensemble(
    table: TrainingTable,
    output: ModelFolder,
    run: RunFolder = None,
    top: Annotated[int | None, _option("Columns that each selector names, and that are kept.", "N")] = None,
    min_votes: Annotated[int | None, _option("Keep the columns with this many votes instead.", "N")] = None,
    eliminate: Annotated[list[str] | None, _option("Select by dropping these, with no vote.", "GLOB")] = None,
    outlier_z: Annotated[float, _option("Train on no row this many SDs out. 0 keeps all.", "Z")] = 3.0,
    smote: Annotated[bool, _option("Balance the training rows by SMOTE.", None, "--smote")] = False,
    training_share: Annotated[
        list[float] | None, _option("Shares to compare: 0.7 and 0.8 by default, 0 for none.", "SHARE")
    ] = None,
    selector: Selector = "paper",
    pca: Pca = False,
    deliver: Deliver = None,
    **shared: Any,
) -> None:
    """A vote of six selectors, eleven tuned learners, weighted soft voting and stacking."""
    selection = {"top": top, "min_votes": min_votes, "eliminate": eliminate, "selector": selector, "pca": pca}
    _run(
        "ensemble",
        run,
        table=table,
        output=output,
        **shared,
        **selection,
        outlier_z=outlier_z,
        smote=smote,
        training_share=training_share,
        deliver=deliver,
    )
