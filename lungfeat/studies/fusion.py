"""The fusion paper's four experiments: every kind of feature, by every set of blocks, by eight classifiers."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from lungfeat.errors import LungfeatError
from lungfeat.evaluation.batches import harmoniser
from lungfeat.evaluation.crossvalidation import Problem, fit_quietly
from lungfeat.evaluation.design import Split
from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.models import block_positions, paper_mlp
from lungfeat.evaluation.parallel import run_tasks
from lungfeat.evaluation.scored import Fold, Scored
from lungfeat.learn.fitting import fit_model, widen
from lungfeat.learn.forms.basic import class_probabilities
from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.metrics import LABELS, decide
from lungfeat.tables.dataset import Dataset

# Each experiment, and the parts of a block that it uses.
EXPERIMENTS = {
    "Original": ("original",),
    "Lasso-selected": ("selected",),
    "PCA-fused": ("fused",),
    "Selected + fused": ("selected", "fused"),
}
# The paper's precision and F1 are weighted by class size. So is its recall, which makes it the accuracy.
METRICS = ("accuracy", "weighted_precision", "weighted_f1", "sensitivity", "specificity")
MOST_BLOCKS_COMBINED = 4  # beyond it, the sets are each block, all but each block, and all
BINNED_COLUMNS = 50  # from this many, boosting bins them

Parts = dict[tuple[str, str], NDArray[np.float32]]  # by block and part, for every row


class GridCell(NamedTuple):
    experiment: str
    blocks: tuple[str, ...]
    classifier: str


@dataclass(frozen=True, eq=False)
class ExperimentGrid:
    scored: dict[GridCell, Scored]
    table: pd.DataFrame  # every cell's scores
    audit: pd.DataFrame  # each AUC beside that with features chosen on all rows; empty unless asked for
    methods: str


def studied_blocks(dataset: Dataset, with_density: bool) -> list[str]:
    """The paper has no densitometry, so it joins on request, or where the CT gives nothing else."""
    measured = dataset.schema.run_blocks
    if with_density and "density" not in dataset.blocks:
        raise LungfeatError("--with-density needs a run whose features include density.")
    spare = "density" in measured and len(measured) > 1 and not with_density
    return [name for name in dataset.blocks if not (spare and name == "density")]


def block_sets(blocks: Sequence[str]) -> list[tuple[str, ...]]:
    count = len(blocks)
    sizes = range(1, count + 1) if count <= MOST_BLOCKS_COMBINED else (1, count - 1, count)
    return [chosen for size in sizes for chosen in itertools.combinations(blocks, size)]


def run_grid(
    experiment: Experiment, blocks: Sequence[str], classifiers: Sequence[str], audit: bool
) -> ExperimentGrid:
    """Score every cell on the experiment's own splits. Each block is fitted once per split."""
    problem, settings = experiment.problem, experiment.settings
    splits = [fold.split for fold in experiment.scored[experiment.name].folds]
    positions = {
        name: columns for name, columns in block_positions(experiment.dataset).items() if name in blocks
    }
    combat = harmoniser(experiment.dataset, settings.protect) if experiment.batches else None
    training = [split.train for split in splits] + [np.arange(len(problem.y))] * audit
    tasks = [(problem, rows, positions, combat, settings.seed) for rows in training]
    parts = run_tasks(_fit_parts, tasks, "Fitting the blocks", settings.jobs)
    cells = [GridCell(*cell) for cell in itertools.product(EXPERIMENTS, block_sets(blocks), classifiers)]
    audited = [cell for cell in cells if cell.experiment != "Original" and len(cell.blocks) == len(blocks)]
    scored = _score_cells(cells, list(zip(splits, parts, strict=False)), experiment)
    leaky = _score_cells(audited if audit else [], [(split, parts[-1]) for split in splits], experiment)
    return ExperimentGrid(
        scored, _table(scored), _audit(scored, leaky), _methods(scored, blocks, classifiers)
    )


def _table(scored: Mapping[GridCell, Scored]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Experiment": cell.experiment, "Blocks": " + ".join(cell.blocks), "Classifier": cell.classifier}
        | {"Features": round(np.mean([found["columns"] for found in each.findings]))}
        | dict(zip(("AUC", "95% low", "95% high"), each.scores.loc["auc"], strict=True))
        | {LABELS[metric]: each.score(metric) for metric in METRICS}
        for cell, each in scored.items()
    )


def _audit(scored: Mapping[GridCell, Scored], leaky: Mapping[GridCell, Scored]) -> pd.DataFrame:
    return pd.DataFrame(
        {"Experiment": cell.experiment, "Classifier": cell.classifier}
        | {"Honest AUC": scored[cell].score("auc"), "Leaky AUC (invalid)": each.score("auc")}
        | {"Inflation": each.score("auc") - scored[cell].score("auc")}
        for cell, each in leaky.items()
    )


def _methods(scored: Mapping[GridCell, Scored], blocks: Sequence[str], classifiers: Sequence[str]) -> str:
    widths = [found["columns"] for each in scored.values() for found in each.findings]
    sentences = [
        "Separately, min-max scaled, Lasso-selected, PCA-fused, and selected plus fused features of the blocks "
        f"{', '.join(blocks)} were passed to {', '.join(classifiers)}, with scikit-learn's defaults."
    ]
    if "MLP" in classifiers:
        sentences.append("The MLP had the published settings.")
    if "GB" in classifiers and max(widths) >= BINNED_COLUMNS:
        sentences.append(f"Boosting used histograms from {BINNED_COLUMNS} columns up.")
    return " ".join(sentences)


def _fit_parts(
    problem: Problem, rows: NDArray, blocks: Mapping[str, NDArray], combat: Any, seed: int
) -> Parts:
    """Learn each block's scaling, selection and components from `rows`, and apply them to every row."""
    X = problem.X if combat is None else fit_model(combat, problem.X[rows], None).transform(problem.X)
    scaling = BlockFusion(blocks, local="all", summary=None).fit(X[rows])
    fusion = BlockFusion(blocks, random_state=seed).fit(X[rows], problem.y[rows], problem.groups[rows])
    scaled, fused = (step.transform(X).astype(np.float32) for step in (scaling, fusion))
    sources = {
        "original": (scaled, scaling.local_),
        "selected": (fused, fusion.local_),
        "fused": (fused, fusion.summary_),
    }
    return {
        (block, part): values.take(places.get(block, np.arange(0)), axis=1)
        for block in blocks
        for part, (values, places) in sources.items()
    }


def _score_cells(
    cells: Sequence[GridCell], splits: Sequence[tuple[Split, Parts]], experiment: Experiment
) -> dict[GridCell, Scored]:
    labels, settings = replace(experiment.problem, X=np.empty((0, 0)), shuffle={}), experiment.settings
    tasks = [
        (
            cell.classifier,
            [parts[b, part] for b in cell.blocks for part in EXPERIMENTS[cell.experiment]],
            labels,
            split,
            settings.seed,
        )
        for cell in cells
        for split, parts in splits
    ]
    folds = iter(run_tasks(_fit_cell, tasks, "Fitting the classifiers", settings.jobs))
    return {
        cell: Scored(labels.y, labels.groups, list(itertools.islice(folds, len(splits)))) for cell in cells
    }


def _fit_cell(name: str, parts: Sequence[NDArray], labels: Problem, split: Split, seed: int) -> Fold:
    X, y = np.hstack([np.empty((len(labels.y), 0), np.float32), *parts]), labels.y[split.train]
    train, test = X[split.train], X[split.test]
    model, converged = fit_quietly(
        paper_classifier(name, train, y, seed), train, y, labels.groups[split.train]
    )
    # An SVM has margins and no probabilities. Squashed, they give its own decisions and ROC curve.
    margins = model.decision_function(test).reshape(len(test), -1) if isinstance(model, SVC) else None
    narrow = model.predict_proba(test) if margins is None else class_probabilities(margins)
    probability = widen(narrow, model.classes_, int(labels.y.max()) + 1)
    return Fold(split, probability, decide(probability), {"columns": X.shape[1]}, converged)


def paper_classifier(name: str, X: NDArray, y: NDArray, seed: int) -> Any:
    """One of the eight, with scikit-learn's defaults where the paper gives no settings."""
    alike = all(np.ptp(X[y == code], axis=0).max(initial=0) == 0 for code in np.unique(y))
    if not X.shape[1] or (name == "LDA" and alike):  # LDA divides by the spread within the classes
        return DummyClassifier()
    binned = HistGradientBoostingClassifier(
        max_depth=3, max_bins=32, min_samples_leaf=5, early_stopping=False, random_state=seed
    )
    return {
        "MLP": paper_mlp(seed),
        "SVM": SVC(),
        "RF": RandomForestClassifier(random_state=seed),
        "KNN": KNeighborsClassifier(min(5, len(X))),
        "DT": DecisionTreeClassifier(random_state=seed),
        "GB": binned if X.shape[1] >= BINNED_COLUMNS else GradientBoostingClassifier(random_state=seed),
        "LDA": LinearDiscriminantAnalysis(),
        "LR": LogisticRegression(max_iter=1000),
    }[name]
