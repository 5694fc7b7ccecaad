"""Risk factors in the table's own words: their levels, their tests and their odds ratios."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import chi2

from lungfeat.learn.forms.points import Factor
from lungfeat.learn.levels import FEW
from lungfeat.learn.points import RiskFactors, level_numbers
from lungfeat.learn.selectors import RiskFactorSelector
from lungfeat.learn.stats import odds_ratio
from lungfeat.tables.dataset import Dataset

UNKNOWN = "not known"


@dataclass(frozen=True)
class NamedFactor:
    """A factor as a reader sees it. `edges` and `limits` are None unless it is a measurement."""

    title: str
    labels: list[str]
    values: list[float]  # of each level: its points, or its number
    unknown: float | None
    edges: list[float] | None = None
    limits: tuple[float, float] | None = None  # of the values that can be meant
    whole: bool = False  # whether it is a code or a small count


def name_factor(factor: Factor, dataset: Dataset) -> NamedFactor:
    feature = dataset.X.columns[factor.columns[0]]
    variable, values = dataset.schema.variable_of(feature), factor.values.tolist()
    title, names = (variable.caption, variable.level_names) if variable else (feature, ())
    if factor.edges is None:
        return NamedFactor(title, list(names), values, factor.unknown)
    distinct = np.unique(dataset.X[feature].dropna())
    if set(distinct) <= {0, 1}:
        both = factor.values[np.searchsorted(factor.edges, [0, 1], side="right")].tolist()
        return NamedFactor(title, list(names or ("no (0)", "yes (1)")), both, factor.unknown)
    whole = len(distinct) <= FEW and bool(np.all(distinct % 1 == 0))
    each = whole and np.array_equal(distinct[1:], factor.edges)
    labels = [f"{value:.12g}" for value in distinct] if each else _ranges(factor.edges)
    limits = (float(distinct[0]), float(distinct[-1])) if whole else _plausible(distinct)
    return NamedFactor(title, labels, values, factor.unknown, factor.edges.tolist(), limits, whole)


def _ranges(edges: NDArray) -> list[str]:
    if not (ends := [f"{edge:.12g}" for edge in edges]):
        return ["any"]
    return [
        f"under {ends[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(ends)),
        f"{ends[-1]} or more",
    ]


def _plausible(ordered: NDArray) -> tuple[float, float]:
    """Half the span beyond the training values. A quantity that is far from 0 stays so, which catches wrong units."""
    low, high, margin = ordered[0], ordered[-1], np.ptp(ordered) / 2
    least = low - margin
    if low >= 0:
        least = max(least, low / 2) if low > margin / 10 else 0.0
    digits = 1 - int(np.floor(np.log10(margin or 1)))
    return float(round(least, digits)), float(round(high + margin, digits))


def factor_tables(factors: RiskFactors, dataset: Dataset) -> dict[str, pd.DataFrame]:
    """The tests of each candidate, the odds ratios, and the counts at each level."""
    X, candidates = dataset.X.to_numpy(), factors.candidates_
    selector: Any = getattr(factors, "selector_", None)
    screened = isinstance(selector, RiskFactorSelector)
    if not screened:  # another selector has no odds ratios, so its factors get a regression of their own
        candidates = factors.factors_
        selector = RiskFactorSelector(alpha=np.inf).fit(
            level_numbers(candidates, X), dataset.y, dataset.groups
        )
    named = [name_factor(factor, dataset) for factor in candidates]
    tables = {
        "odds_ratios": _odds(selector, named),
        "levels": _counts(level_numbers(candidates, X), named, dataset),
    }
    return tables | ({"screening": _screening(selector, named)} if screened else {})


def _screening(selector: RiskFactorSelector, named: list[NamedFactor]) -> pd.DataFrame:
    tests = {
        "Factor": [factor.title for factor in named],
        "χ²": selector.chi_squares_,
        "p": selector.p_values_,
    }
    collinearity = {"Tolerance": 1 / selector.vifs_, "VIF": selector.vifs_}
    adjusted = {"Adjusted p": selector.adjusted_p_values_, "Kept": selector.support_}
    return pd.DataFrame(tests | collinearity | adjusted).sort_values("p")


def _odds(selector: RiskFactorSelector, named: list[NamedFactor]) -> pd.DataFrame:
    rows = []
    for column, level, reference, beta, se in selector.effects_:
        labels, wald = dict(zip(named[column].values, named[column].labels, strict=True)), (beta / se) ** 2
        test = (beta, se, wald, chi2.sf(wald, 1), *odds_ratio(beta, se))
        rows.append((named[column].title, labels[level], labels[reference], *test))
    headings = ["Factor", "Level", "Against", "β", "SE", "Wald χ²", "p", "Odds ratio", "95% low", "95% high"]
    return pd.DataFrame(rows, columns=headings)


def _counts(levels: NDArray, named: list[NamedFactor], dataset: Dataset) -> pd.DataFrame:
    """A patient counts at the level of their first row."""
    first, rows = np.isin(np.arange(len(levels)), dataset.first_visits), []
    for numbers, factor in zip(levels.T, named, strict=True):
        members = {
            label: numbers == number
            for number, label in sorted(zip(factor.values, factor.labels, strict=True))
        }
        for label, own in (members | {UNKNOWN: np.isnan(numbers)}).items():
            if own.any():
                rows.append(
                    (factor.title, label, own.sum(), (own & first).sum(), dataset.y[own & first].sum())
                )
    counts = pd.DataFrame(rows, columns=["Factor", "Level", "Rows", "Patients", "Positive"])
    return counts.assign(Share=counts["Positive"] / counts["Patients"])
