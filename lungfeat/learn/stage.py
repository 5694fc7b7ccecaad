"""The fusion stage as the studies use it, with a paper's selector for the local features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from lungfeat.learn.coded import read_rows, read_training
from lungfeat.learn.fitting import fit_model
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Projection, Rescale
from lungfeat.learn.fusion import BlockFusion, Blocks, block_columns
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.reuse import once
from lungfeat.learn.scaling import varying
from lungfeat.learn.selectors.base import WIDE, Shortlist

VARIANCE = 0.95  # the share that principal components hold when they are asked for
COMPONENTS = 20  # of a wide block otherwise: trees and kernels lose their way among hundreds


@dataclass(frozen=True, eq=False)
class FittedBlock:
    """What became of one block. Columns are positions in the stage's input."""

    wide: bool
    candidates: NDArray[np.intp]  # the columns that `selector` saw
    selector: Any
    kept: NDArray[np.intp]
    n_components: int
    form: Form


class FusionStage(TransformerMixin, BaseEstimator):
    """For each block: impute, scale and select. A wide block goes through Lasso and PCA first.

    Of a block of over 60 columns, `selector` sees those that the Lasso keeps, and the leading principal
    components stand beside its choice. With `pca`, every block has those that hold 95% of its variance.

    Attributes
    ----------
    blocks_ : dict of FittedBlock
        For each block that has a column that varies.
    """

    def __init__(
        self,
        blocks: Blocks | None = None,
        selector: Any = None,
        pca: bool = False,
        scaling: str = "robust",
        random_state: int | None = 0,
    ) -> None:
        self.blocks = blocks
        self.selector = selector
        self.pca = pca
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values, _, codes, members = read_training(self, X, y, groups)
        useful = varying(values)
        self.blocks_ = {
            name: self._fit_block(values, columns[useful[columns]], codes, members)
            for name, columns in block_columns(self.blocks, self).items()
            if useful[columns].any()
        }
        forms = tuple(block.form for block in self.blocks_.values() if len(block.kept) or block.n_components)
        zeros = Chain((Columns(np.arange(0)), Projection(np.zeros(0), np.zeros((0, 1)))))
        self.form_ = Beside(forms) if forms else zeros
        return self

    def _fit_block(self, X: NDArray, columns: NDArray, y: NDArray, groups: NDArray) -> FittedBlock:
        wide = len(columns) > WIDE
        summary = VARIANCE if self.pca else COMPONENTS if wide else None
        shortlist = Shortlist(random_state=self.random_state) if wide else "all"
        fusion = BlockFusion(None, shortlist, summary, self.scaling)
        fusion, features = once(_fit_transform, fusion, X.take(columns, axis=1), y, groups)
        local, components = fusion.local_["all"], fusion.summary_.get("all", np.arange(0))
        chosen, selector = np.arange(len(local)), None
        if self.selector is not None and not (wide and isinstance(self.selector, LassoSelector)):
            selector = fit_model(self.selector, features[:, local], y, groups)
            chosen = np.flatnonzero(selector.get_support())
        steps = [Columns(columns), fusion.freeze(), Columns(np.append(local[chosen], components))]
        if len(components):  # the first would outweigh every column, so it gets a column's spread
            spread = np.ones(len(chosen) + len(components))
            spread[len(chosen) :] = features[:, components[0]].std() / features[:, local].std(axis=0).mean()
            steps.append(Rescale(np.zeros(len(spread)), spread))
        candidates = columns[fusion.support_]
        return FittedBlock(
            wide, candidates, selector, candidates[chosen], len(components), Chain(tuple(steps))
        )

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        return self.form_.apply(read_rows(self, X, reset=False))

    def findings(self) -> dict[str, Any]:
        if not any(block.wide or block.selector for block in self.blocks_.values()):
            return {}
        kept = np.concatenate([block.kept for block in self.blocks_.values()])
        return {"selected": np.isin(np.arange(self.n_features_in_), kept).astype(np.float32)}

    def freeze(self) -> Form:
        return self.form_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


def _fit_transform(
    fusion: BlockFusion, X: NDArray, y: NDArray, groups: NDArray
) -> tuple[BlockFusion, NDArray]:
    return fusion, fusion.fit_transform(X, y, groups)
