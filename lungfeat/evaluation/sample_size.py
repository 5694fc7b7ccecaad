"""How many patients a prediction model needs, by the criteria of Riley and others (BMJ 2020;368:m441)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from lungfeat.evaluation.intervals import NORMAL_QUANTILE
from lungfeat.tables.dataset import Dataset

SHRINKAGE = 0.9  # the calibration slope that overfitting may leave
EXPLAINED = 0.15  # of the most that Cox and Snell's R² can be: their guess where no earlier model gives one
RISK_MARGIN = 0.05  # of the overall risk
RESIDUAL_PATIENTS = 234  # that fix a measurement's residual spread within 10%


class SampleSize(NamedTuple):
    patients: int
    parameters: int  # candidates
    needed: int  # patients, for these
    supported: int  # the most parameters that there are patients enough for


def sample_size(dataset: Dataset) -> SampleSize:
    y = dataset.y[dataset.first_visits]
    parameters = dataset.X.shape[1] - sum(len(v.features) > 1 for v in dataset.schema.variables)
    if dataset.outcome == "continuous":
        each = patients_per_parameter(EXPLAINED)
        least = RESIDUAL_PATIENTS + parameters
    else:
        shares = np.bincount(y) / len(y)
        log_likelihood = xlogy(shares, shares).sum()  # of the model that knows nothing, for one patient
        if dataset.outcome == "survival":
            log_likelihood = xlogy(shares[-1], shares[-1]) - shares[-1]
        elif dataset.outcome == "classes":
            parameters *= len(shares) - 1
        each = patients_per_parameter(EXPLAINED * max(-math.expm1(2 * log_likelihood), 1e-6))
        least = math.ceil((NORMAL_QUANTILE / RISK_MARGIN) ** 2 * (shares * (1 - shares)).max())
    return SampleSize(len(y), parameters, max(math.ceil(each * parameters), least), int(len(y) / each))


def patients_per_parameter(cox_snell: float) -> float:
    return 1 / ((SHRINKAGE - 1) * math.log(1 - cox_snell / SHRINKAGE))
