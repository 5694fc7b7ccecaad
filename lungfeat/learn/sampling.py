"""Changing the training rows, and never the test rows. These are steps for imbalanced-learn's Pipeline."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from lungfeat.errors import import_extra

OVERSAMPLERS = ("smote", "adasyn")
MEASURED = 10  # a column with more distinct values than this can have outliers


class Rebalance(BaseEstimator):
    """Cut the largest class to `majority` times the next, then oversample the others up to it.

    `method` is "smote" or "adasyn", with up to `neighbours` neighbours. ADASYN gives way to SMOTE where it
    finds nothing to add, and a class of one row is copied. `majority=None` cuts nothing.

    Attributes
    ----------
    method_ : "smote", "adasyn" or "copies"
        What oversampled in fact.
    n_cut_ : int
        The rows that the largest class lost.
    """

    def __init__(
        self,
        method: str = "smote",
        majority: float | None = 2,
        neighbours: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.majority = majority
        self.neighbours = neighbours
        self.random_state = random_state

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
        if self.method not in OVERSAMPLERS:
            raise ValueError(f"method is {self.method!r}. Use one of {', '.join(OVERSAMPLERS)}.")
        values, labels = self._undersample(np.asarray(X), np.asarray(y))
        self.n_cut_ = len(np.asarray(y)) - len(labels)
        over = import_extra("imblearn.over_sampling", "studies")
        k = min(self.neighbours, int(np.unique(labels, return_counts=True)[1].min()) - 1)
        self.method_ = "smote" if k else "copies"
        if k and self.method == "adasyn":
            try:
                result = over.ADASYN(n_neighbors=k, random_state=self.random_state).fit_resample(
                    values, labels
                )
            except (RuntimeError, ValueError):  # the classes do not touch, or are nearly even already
                pass
            else:
                self.method_ = "adasyn"
                return result
        sampler = over.SMOTE(k_neighbors=k) if k else over.RandomOverSampler()
        return sampler.set_params(random_state=self.random_state).fit_resample(values, labels)

    def _undersample(self, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
        classes, counts = np.unique(y, return_counts=True)
        if self.majority is None or (size := int(self.majority * np.sort(counts)[-2])) >= counts.max():
            return X, y
        under = import_extra("imblearn.under_sampling", "studies").RandomUnderSampler(
            sampling_strategy={classes[counts.argmax()]: size}, random_state=self.random_state
        )
        return under.fit_resample(X, y)


class OutlierTrimmer(BaseEstimator):
    """Drop the rows in which a measurement lies `z` standard deviations or more from its mean.

    No class loses more than `max_share` of its rows, the furthest first: among thousands of columns every
    row has an outlier, and in a rare class the outliers may be the disease.

    Attributes
    ----------
    sample_indices_ : ndarray
        The rows that stay.
    """

    def __init__(self, z: float = 3.0, max_share: float = 0.1) -> None:
        self.z = z
        self.max_share = max_share

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
        values, labels = np.asarray(X, dtype=np.float64), np.asarray(y)
        measured = values[:, (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0) >= MEASURED]
        distances = np.abs(measured - np.nanmean(measured, axis=0)) / np.nanstd(measured, axis=0)
        furthest = np.nan_to_num(distances).max(axis=1, initial=0)
        stay = np.ones(len(labels), dtype=bool)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            worst = rows[np.argsort(-furthest[rows], kind="stable")[: int(self.max_share * len(rows))]]
            stay[worst[furthest[worst] >= self.z]] = False
        self.sample_indices_ = np.flatnonzero(stay)
        return values[stay], labels[stay]
