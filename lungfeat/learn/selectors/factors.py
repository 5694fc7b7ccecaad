"""The risk-score paper's choice of factors: chi-square, collinearity, then one logistic regression."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2
from sklearn.utils import ClassifierTags, Tags

from lungfeat.errors import import_extra
from lungfeat.learn.levels import level_edges, mean_filled
from lungfeat.learn.selectors.base import Selector, Support, standardised, top
from lungfeat.learn.stats import chi_square

MAX_LEVELS = 12  # a column with more distinct values is a measurement, and is binned
SEPARATED_SE = 50  # a level that holds one class only has such an error, and no finite odds ratio
ROWS_PER_TERM = 8  # the regression is held to this many rows for each of its coefficients


class Effect(NamedTuple):
    """A level's log odds ratio against `reference`, its column's lowest. NaN where it cannot be estimated."""

    column: int
    level: float
    reference: float
    beta: float
    se: float


class RiskFactorSelector(Selector):
    """Keep the columns that pass three tests in turn, each column read as a few levels.

    1. Its chi-square test against the outcome has p below `alpha`.
    2. Its variance inflation factor is below `max_vif`; the worst column goes first.
    3. In one logistic regression on all that remain, the joint Wald test of its levels has p below `alpha`.
       With `backward`, the worst column goes first and the rest are refitted. Without, as in the paper, all that
       fail go at once, and so may a whole set of strong factors that are correlated.

    If no column passes a test, the one that came closest stays. A missing value belongs to no level: the
    first test leaves its row out, and the regression gives it a term of its own. Where `groups` has several
    rows of a patient, chi-squares and variances are corrected by the design effect of those clusters.

    Attributes
    ----------
    chi_squares_, p_values_, vifs_, adjusted_p_values_ : ndarray
        One for each column; NaN for a test that it did not reach.
    effects_ : list of Effect
        From the last regression.
    """

    def __init__(
        self, alpha: float = 0.05, max_vif: float = 10.0, levels: int = 4, backward: bool = True
    ) -> None:
        self.alpha = alpha
        self.max_vif = max_vif
        self.levels = levels
        self.backward = backward

    def _select(self, X: NDArray, y: NDArray, groups: NDArray) -> Support:
        if y.max() > 1:
            raise ValueError("Only binary classification is supported: risk factors need two classes.")
        X = np.column_stack([self._binned(column) for column in X.T])
        tests = [_clustered_chi_square(column, y, groups) for column in X.T]
        self.chi_squares_, self.p_values_ = np.array(tests).T
        kept = self._estimable(X, np.flatnonzero(self._passing(self.p_values_)))
        kept = self._without_collinear(X, kept)
        self.adjusted_p_values_ = np.full(X.shape[1], np.nan)
        self._regress(X, y, groups, kept)
        while self.backward and len(kept) > 1 and self.adjusted_p_values_[kept].max() >= self.alpha:
            kept = np.delete(kept, self.adjusted_p_values_[kept].argmax())
            self._regress(X, y, groups, kept)
        return self._passing(np.where(np.isin(np.arange(X.shape[1]), kept), self.adjusted_p_values_, np.nan))

    def _binned(self, column: NDArray) -> NDArray:
        if len(_levels(column)) <= MAX_LEVELS:
            return column
        return np.where(np.isnan(column), np.nan, np.digitize(column, level_edges(column, self.levels)))

    def _passing(self, p: NDArray) -> Support:
        return (p < self.alpha) | top(-np.nan_to_num(p, nan=2), 1)

    def _estimable(self, X: NDArray, kept: NDArray) -> NDArray:
        kept = kept[np.argsort(self.p_values_[kept], kind="stable")]
        terms = np.cumsum([len(_levels(column)) - 1 for column in X[:, kept].T])
        return np.sort(kept[: max(1, np.sum(terms * ROWS_PER_TERM <= len(X)))])

    def _without_collinear(self, X: NDArray, kept: NDArray) -> NDArray:
        self.vifs_ = np.full(X.shape[1], np.nan)
        while True:
            self.vifs_[kept] = factors = inflation_factors(mean_filled(X[:, kept]))
            if factors.max() < self.max_vif or len(kept) == 1:
                return kept
            worst = np.flatnonzero(factors >= 0.999 * factors.max())  # of equals, the less related goes
            kept = np.delete(kept, worst[self.p_values_[kept[worst]].argmax()])

    def _regress(self, X: NDArray, y: NDArray, groups: NDArray, kept: NDArray) -> None:
        terms = [(column, level) for column in kept for level in _levels(X[:, column])[1:]]
        missing = [gaps for gaps in np.isnan(X[:, kept]).T if gaps.any()]
        design = np.column_stack(
            [np.ones(len(X)), *(X[:, column] == level for column, level in terms), *missing]
        )
        beta, covariance = _logistic(design, y, groups)
        errors = np.sqrt(np.abs(covariance.diagonal()))
        self.effects_: list[Effect] = []
        for at, (column, level) in enumerate(terms, 1):
            known = 0 < errors[at] < SEPARATED_SE
            estimate = (beta[at], errors[at]) if known else (np.nan, np.nan)
            self.effects_.append(Effect(column, level, np.nanmin(X[:, column]), *estimate))
        for column in kept:
            own = np.array([at for at, term in enumerate(terms, 1) if term[0] == column], dtype=np.intp)
            if not len(own) or errors[own].max() >= SEPARATED_SE:  # Wald's test fails under separation
                self.adjusted_p_values_[column] = self.p_values_[column]
                continue
            wald = beta[own] @ np.linalg.pinv(covariance[np.ix_(own, own)]) @ beta[own]
            self.adjusted_p_values_[column] = chi2.sf(wald, len(own))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _levels(column: NDArray) -> NDArray:
    return np.unique(column[~np.isnan(column)])


def _clustered_chi_square(column: NDArray, y: NDArray, groups: NDArray) -> tuple[float, float]:
    """Pearson's statistic over the mean design effect, which is Rao and Scott's correction, and its p."""
    known = ~np.isnan(column)
    indicators, y = (column[known, None] == _levels(column)).astype(np.float64), y[known]
    if not (statistic := chi_square(indicators.T @ np.eye(2)[y])[0]):
        return 0.0, 1.0
    residuals = y - indicators @ (y @ indicators / indicators.sum(axis=0))
    statistic /= _design_effects(
        (indicators - indicators.mean(axis=0)) * residuals[:, None], groups[known]
    ).mean()
    return statistic, chi2.sf(statistic, indicators.shape[1] - 1)


def _design_effects(influence: NDArray, groups: NDArray) -> NDArray:
    """For each column, the variance of its sum with the groups as clusters, over that with independent rows."""
    clusters = np.unique(groups, return_inverse=True)[1]
    clustered = [np.square(np.bincount(clusters, column)).sum() for column in influence.T]
    return np.maximum(clustered / np.maximum(np.square(influence).sum(axis=0), 1e-300), 1)


def inflation_factors(X: NDArray) -> NDArray:
    """Each column's 1 / (1 - R²) on the others, which is the diagonal of the inverse correlation matrix."""
    scaled = standardised(X)
    correlations = scaled.T @ scaled / len(X)
    np.fill_diagonal(correlations, 1 + 1e-10)
    return np.linalg.inv(correlations).diagonal()


def _logistic(design: NDArray, y: NDArray, groups: NDArray) -> tuple[NDArray, NDArray]:
    """Maximum-likelihood coefficients and their covariance. It copes with redundant and separating terms."""
    glm = import_extra("statsmodels.genmod.generalized_linear_model", "studies")
    with warnings.catch_warnings(action="ignore"):  # separation shows in the standard errors
        fit = glm.GLM(y, design, family=glm.families.Binomial()).fit(maxiter=25)
    covariance = fit.cov_params()
    inflation = np.sqrt(_design_effects(design * (y - fit.mu)[:, None] @ covariance, groups))
    return fit.params, covariance * np.outer(inflation, inflation)
