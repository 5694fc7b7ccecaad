"""The ensemble paper's vote of six selectors."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.feature_selection import RFE, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import minmax_scale

from lungfeat.errors import import_extra
from lungfeat.learn.coded import subsample
from lungfeat.learn.ensembles.forests import Forest
from lungfeat.learn.selectors.base import Selector, Support, standardised, top

VOTERS = ("Pearson", "Chi-squared", "RFE", "Logistic", "RF", "LightGBM")
VOTING_ROWS = 10_000


class VoteSelector(Selector):
    """Six methods each name their `k` best columns, and the `k` with most votes stay. Mean rank breaks ties.

    With `min_votes`, every column with that many votes stays instead.

    Attributes
    ----------
    votes_ : ndarray of bool, shape (columns, 6)
        In the order of `VOTERS`.
    ranks_ : ndarray, shape (columns, 6)
    """

    def __init__(
        self, k: int = 10, min_votes: int | None = None, trees: int = 100, random_state: int | None = 0
    ) -> None:
        self.k = k
        self.min_votes = min_votes
        self.trees = trees
        self.random_state = random_state

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        rows = subsample(y, VOTING_ROWS, self.random_state)
        scores = np.nan_to_num(self._scores(minmax_scale(X[rows]), y[rows]))
        self.votes_ = np.column_stack([top(score, self.k) for score in scores])
        self.ranks_ = rankdata(-scores, axis=1).T
        return tally(self.votes_, self.ranks_, self.k, self.min_votes)

    def _scores(self, X: NDArray, y: NDArray) -> NDArray:
        logistic = LogisticRegression(max_iter=1000)
        forest = Forest(self.trees, random_state=self.random_state)
        booster = import_extra("lightgbm", "studies").LGBMClassifier(
            n_estimators=self.trees, n_jobs=1, verbose=-1, random_state=self.random_state
        )
        with np.errstate(invalid="ignore"):  # a constant column has no chi-square
            squares = chi2(X, y)[0]
        eliminate = RFE(logistic, n_features_to_select=self.k, step=X.shape[1] // 30 + 1)
        return np.array(
            [
                np.abs(standardised(np.eye(y.max() + 1)[y]).T @ standardised(X)).max(axis=0),
                squares,
                -eliminate.fit(X, y).ranking_ if X.shape[1] > self.k else np.zeros(X.shape[1]),
                np.abs(logistic.fit(X, y).coef_).sum(axis=0),
                forest.fit(X, y).feature_importances_,
                booster.fit(X, y).feature_importances_,
            ]
        )


def tally(votes: NDArray, ranks: NDArray, k: int, min_votes: int | None = None) -> Support:
    """The columns that win, from each method's votes and ranks, both of shape (columns, methods)."""
    totals = votes.sum(axis=1)
    if min_votes is not None:
        return totals >= min(min_votes, totals.max())
    return top(totals - ranks.mean(axis=1) / (len(votes) + 1), k)
