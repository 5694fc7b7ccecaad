"""Telling a time of follow-up from an honest predictor, by its heading and by its shape."""

from enum import IntEnum

import numpy as np
from scipy.stats import mannwhitneyu

from lungfeat.tables.headings import says
from lungfeat.tables.leaks import COARSE, Mask
from lungfeat.tables.numbers import Values


class Evidence(IntEnum):
    NONE = 0
    SLIGHT = 1
    DOUBTFUL = 2
    SURE = 3


def time_evidence(name: str, values: Values, events: Mask | None, label: str) -> Evidence:
    """How much suggests that a column of numbers is the time to the event, or to the last contact."""
    if not np.fmin.reduce(values) >= 0:
        return Evidence.NONE
    if says(name, "follow-up"):
        return Evidence.SURE
    if events is None or says(name, "exposure", "demographic"):
        return Evidence.NONE
    of_event = bool(says(label, "event"))
    ended, others = (values[rows & ~np.isnan(values)] for rows in (events, ~events))
    shape = max(
        _shape(ended, others), _shape(others, ended) if of_event else Evidence.NONE
    )  # 1 may mean alive
    from_zero = len(np.unique(values)) > COARSE and np.nanmin(values) < np.nanmean(values) / 2
    if from_zero and (of_event or shape) and says(name, "time"):
        return Evidence.SURE
    if shape and says(name, "duration"):
        return max(shape, Evidence.SURE if of_event else Evidence.DOUBTFUL)
    return shape


def _shape(ended: Values, others: Values) -> Evidence:
    """Events come sooner, from near 0 on, and all through the others' follow-up, which has an end."""
    if len(others) < 5 or len(np.unique(ended)) <= COARSE:
        return Evidence.NONE
    first, middle, last = np.quantile(ended, [0.1, 0.5, 0.95])
    if not 0 < first < middle / 2 or middle >= np.median(others):
        return Evidence.NONE
    if np.mean(others == others.max()) > 0.7 and np.mean(ended >= others.max()) < 0.2:
        return Evidence.SURE
    if (test := mannwhitneyu(others, ended)).pvalue > 0.01:
        return Evidence.NONE
    sooner = test.statistic > 0.7 * len(ended) * len(others) and first < 0.4 * middle
    throughout = last > np.quantile(others, 0.3) and others.max() < 2.5 * np.median(others)
    return Evidence.DOUBTFUL if sooner and throughout else Evidence.SLIGHT
