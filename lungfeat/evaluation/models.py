"""The fusion model in its two presets, and the baselines."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from lungfeat.learn.classifier import FusionClassifier, FusionModel
from lungfeat.learn.fusion import BlockFusion, Blocks
from lungfeat.learn.outcomes import Outcome, as_outcome
from lungfeat.learn.ridge import RidgeModel

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset

WIDE_FOR_TREES = 200  # columns in a block
TREE_COMPONENTS = 30


def block_positions(dataset: "Dataset") -> dict[str, NDArray[np.intp]]:
    return {name: dataset.X.columns.get_indexer(columns) for name, columns in dataset.blocks.items()}


def fusion_model(
    blocks: Blocks | None, preset: str | None = None, seed: int = 0, outcome: str | Outcome = "classes"
) -> Any:
    """Lasso and PCA features of every block, side by side, into an MLP."""
    if preset == "paper":
        return make_pipeline(BlockFusion(blocks, random_state=seed), paper_mlp(seed))
    if as_outcome(outcome).name == "classes":
        return FusionClassifier(blocks, random_state=seed)
    return FusionModel(outcome, blocks, random_state=seed)


def paper_mlp(seed: int) -> MLPClassifier:
    return MLPClassifier((256, 128, 64), activation="tanh", tol=5e-4, max_iter=1000, random_state=seed)


def logistic_baseline() -> Pipeline:
    """scikit-learn's default logistic regression on standardised columns."""
    return make_pipeline(_standardised(None), LogisticRegression(max_iter=1000))


def ridge_logistic(blocks: Blocks | None = None) -> Pipeline:
    """Logistic regression on standardised columns, with its penalty chosen by inner cross-validation."""
    return ridge_baseline("classes", blocks)


def ridge_baseline(outcome: str | Outcome, blocks: Blocks | None = None) -> Pipeline:
    """Logistic, ordered logistic, linear or Cox regression, with a ridge penalty."""
    return make_pipeline(_standardised(blocks), RidgeModel(outcome))


def boosting_baseline(blocks: Blocks, categorical: bool = True) -> Pipeline:
    """Boosted trees, which show whether a bend is being missed. A wide block gives its first components."""
    wide = {name: columns for name, columns in blocks.items() if len(columns) > WIDE_FOR_TREES}
    narrow = {name: columns for name, columns in blocks.items() if name not in wide}
    stage = make_union(
        BlockFusion(narrow, "all", None, "none"), BlockFusion(wide, None, TREE_COMPONENTS, "standard")
    )
    kind = HistGradientBoostingClassifier if categorical else HistGradientBoostingRegressor
    settings = {"max_iter": 60, "learning_rate": 0.12, "max_depth": 3, "min_samples_leaf": 10, "max_bins": 63}
    return make_pipeline(stage, kind(**settings, early_stopping=False, random_state=0))


def _standardised(blocks: Blocks | None) -> BlockFusion:
    """Turning to all the principal axes changes no ridge fit, and leaves no more columns than rows."""
    return BlockFusion(blocks, local=None, summary=1.0, scaling="standard")
