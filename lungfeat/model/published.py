"""Published models, which `predict` applies by name without any training."""

import numpy as np
from scipy.special import logit

from lungfeat.learn.forms.points import Factor, Points
from lungfeat.model.store import Model
from lungfeat.tables.schema import Schema, Variable

# Table 9 of the risk-score paper. For a number: the lower ends of its levels but the first, and the points.
_NUMBERS = {
    "age": ((30, 40, 50), (0, 1.1, 2.2, 3.5)),
    "smoking_index": ((1, 100, 200), (0, 1.5, 3, 4.5)),
    "dust_exposure": ((50, 100), (0, 4, 8)),
    "seniority": ((10, 20, 30), (0, 1.3, 2.6, 4)),
}
# Where two spellings have the same points, the second is the paper's own.
_CATEGORIES: dict[str, dict[str, float]] = {
    "sex": {"female": 0, "male": 1},
    "education": {
        "junior": 2.5,
        "junior high school and below": 2.5,
        "high school": 1.25,
        "high school/technical secondary school": 1.25,
        "college": 0,
        "college and above": 0,
    },
    "respiratory_disease": {"no": 0, "yes": 4},
    "exercise": {"no": 2, "yes": 0},
    "ventilation": {"poor": 4.5, "difference": 4.5, "ordinary": 2.25, "good": 0},
    "mask_use": {
        "never": 8,
        "1-2 days a week": 5.3,
        "1–2 days/weeks": 5.3,
        "3-4 days a week": 2.7,
        "3–4 days/weeks": 2.7,
        "every day": 0,
    },
    "chemical_exposure": {"no": 0, "yes": 8},
}
_CUTOFF = 23.05
_LOW_RISK, _HIGH_RISK = 52 / 826, 220 / 361  # Table 10: the shares with obstruction among 1,187 workers

_DESCRIPTION = (
    "The published point score for airflow obstruction (FEV1/FVC below 0.70, no bronchodilator mentioned) in "
    "coal workers. It was made from 3,955 workers aged 18 to 60, 93% of them men, at two mines in Hebei, China, "
    f"in 2018; 23% had obstruction. Points run to 50, and {_CUTOFF} or more is high risk. The probability is the "
    "share with obstruction in that risk group among the paper's 1,187 held-out workers. The score is "
    "cross-sectional, was validated in those mines only, and replaces no spirometry."
)


def coal_copd() -> Model:
    variables, factors, width = [], [], 0
    for name, (edges, points) in _NUMBERS.items():
        variables.append(Variable(name, "clinical"))
        factors.append(Factor((width,), np.array(edges, float), np.array(points, float), None))
        width += 1
    for name, levels in _CATEGORIES.items():
        variables.append(Variable(name, "clinical", tuple(levels)))
        columns = tuple(range(width, width := width + len(variables[-1].features)))
        one_indicator = np.ones(1) if len(columns) == 1 else None
        factors.append(Factor(columns, one_indicator, np.array(list(levels.values()), float), None))
    low, high = logit([_LOW_RISK, _HIGH_RISK])
    schema = Schema("obstruction", ("low risk", "high risk"), tuple(variables), complete=True)
    return Model(schema, Points(tuple(factors), _CUTOFF, low, 0.0, high - low), description=_DESCRIPTION)
