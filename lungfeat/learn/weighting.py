"""How much each fused feature may count, judged from the training rows.

A feature's weight is the prior variance of its coefficient, in units of the noise's variance. All
blocks are thus on one scale, whatever their width, and a block without signal is nearly silenced.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lungfeat.learn.fusion import BlockFusion
from lungfeat.learn.lasso import LassoSelector

SIGNAL_TO_NOISE = np.geomspace(0.003, 30, 30)  # what one block's components might hold, each as likely


def feature_weights(fusion: BlockFusion, features: NDArray, targets: NDArray, n_folds: int) -> NDArray:
    """As (features, folds). A fold gives no weight to a column that only other folds selected."""
    weights = np.ones((features.shape[1], n_folds))
    for name, selector in fusion.selectors_.items():
        weights[fusion.local_[name]] = _lasso_weights(selector, len(features))
        weights[fusion.summary_[name]] = _component_weight(features[:, fusion.summary_[name]], targets)
    return weights


def _lasso_weights(selector: LassoSelector, n_rows: int) -> NDArray:
    """The variances with which ridge regression gives exactly the Lasso's coefficients.

    A penalty below a coefficient's standard error is the luck of a flat error curve, and counts as that error.
    """
    lengths = np.linalg.norm(selector.fold_coef_[selector.get_support()], axis=2)
    error = np.sqrt(selector.errors_.mean(axis=1).min() / n_rows)
    return lengths / (max(selector.alpha_, error) * n_rows)


def _component_weight(components: NDArray, targets: NDArray) -> float:
    """The one variance for all of a block's components that the marginal likelihood supports."""
    centred = targets - targets.mean(axis=0)
    spread = (components**2).sum(axis=0)
    explained = ((components.T @ centred) ** 2).sum(axis=1) / spread
    candidates = SIGNAL_TO_NOISE * len(components) / spread.sum()
    inflation = 1 + candidates[:, None] * spread
    residual = (centred**2).sum() - (explained * (1 - 1 / inflation)).sum(axis=1)
    deviance = (len(components) - 1) * np.log(residual) + np.log(inflation).sum(axis=1)
    return float(np.exp(softmax(-deviance * targets.shape[1] / 2) @ np.log(candidates)))
