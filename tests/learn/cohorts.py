"""Simulated cohorts."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from sklearn.base import BaseEstimator, ClassifierMixin

PAPER_WIDTHS = {"pft": 11, "radiomics": 1316, "cnn": 13824}


def correlated_block(rng, n, width, factors, unique=0.6):
    """Columns that share a few factors of falling strength, as image features do; and those factors."""
    hidden = rng.normal(size=(n, factors))
    loadings = rng.normal(size=(factors, width)) / np.sqrt(np.arange(1, factors + 1))[:, None]
    loadings /= np.linalg.norm(loadings, axis=0)
    return hidden @ loadings * np.sqrt(1 - unique**2) + unique * rng.normal(size=(n, width)), hidden


def fusion_cohort(n=404, widths=PAPER_WIDTHS, signal=1.0, seed=0):
    """X, y and the blocks' positions. Each block holds its own, equally strong part of the signal.

    It lies in two columns of the first block, three of the second, and two factors of the others.
    """
    rng = np.random.default_rng(seed)
    columns, logit = [], np.zeros(n)
    for index, width in enumerate(widths.values()):
        block, hidden = correlated_block(rng, n, width, factors=min(3 + 17 * index, width))
        part = (block[:, : index + 2] if index < 2 else hidden[:, 1:3]).sum(axis=1)
        logit += signal * part / part.std()
        columns.append(np.exp(0.5 * block) if index == 1 else block)
    edges = np.cumsum([0, *widths.values()])
    blocks = {name: np.arange(edges[i], edges[i + 1]) for i, name in enumerate(widths)}
    return np.hstack(columns), (rng.random(n) < expit(logit + 0.5)).astype(int), blocks


def as_table(X, y, blocks):
    names = [f"{name}_{index}" for name, positions in blocks.items() for index in range(len(positions))]
    labels = pd.DataFrame({"id": [f"P{row:04}" for row in range(len(y))], "outcome": y})
    return pd.concat([labels, pd.DataFrame(X, columns=names)], axis=1)


def shifted_cohort(n, shifts, seed, share=0.37):
    """Independent normal columns, whose means are higher by `shifts` in the positive class."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share) * 1
    return rng.normal(size=(n, len(shifts))) + np.outer(y, shifts), y


class QuickLogistic(ClassifierMixin, BaseEstimator):
    """scikit-learn's default logistic regression on the first `width` columns, without its checks' cost."""

    def __init__(self, width=None):
        self.width = width

    def fit(self, X, y):
        X = np.column_stack([np.ones(len(y)), X[:, : self.width]])
        beta, penalty = np.zeros(X.shape[1]), np.diag(np.arange(X.shape[1]) > 0)
        for _ in range(6):
            p = expit(X @ beta)
            beta += np.linalg.solve((X.T * p * (1 - p)) @ X + penalty, X.T @ (y - p) - penalty @ beta)
        self.classes_, self.intercept_, self.coef_ = np.arange(2), beta[0], beta[1:]
        return self

    def predict_proba(self, X):
        return expit(np.outer(X[:, : self.width] @ self.coef_ + self.intercept_, [-1, 1]))

    def true_auc(self, shifts):
        """On all the patients that `shifted_cohort` could draw."""
        return ndtr(self.coef_ @ shifts[: self.width] / np.linalg.norm(self.coef_) / 2**0.5)


def outcome_from(kind, score, seed=0):
    """An outcome of each kind that rises with `score`. Times are rounded, so that some are tied."""
    rng = np.random.default_rng([seed, 1])
    if kind == "continuous":
        return score + rng.normal(size=len(score))
    if kind == "survival":
        time, end = (rng.exponential(scale, len(score)).round(2) for scale in (np.exp(-score), 2))
        return np.column_stack([np.minimum(time, end), time <= end])
    return np.digitize(score + rng.logistic(size=len(score)), [-1, 0.5, 2] if kind == "ordinal" else [0])
