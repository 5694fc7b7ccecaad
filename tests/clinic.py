"""A simulated clinic with every kind of outcome."""

import numpy as np
import pandas as pd
from scipy.special import expit

KINDS = {
    "classes": {"label": "ill"},
    "ordinal": {"label": "grade", "outcome": "ordinal"},
    "continuous": {"label": "dlco"},
    "survival": {"label": "died", "time": "days"},
}


def clinic(kind, count=240, seed=0, worse=0.0):
    """Its patients do `worse`, in log-odds, than their columns say."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "ID": [f"P{seed}-{number}" for number in range(count)],
            "age": rng.integers(40, 85, count),
            "sex": rng.choice(["f", "m"], count),
            "fev1": rng.normal(2.5, 0.6, count),
            "hospital": rng.choice(["north", "south", "east"], count),
        }
    )
    risk = (table["age"] - 62) / 13 - (table["fev1"] - 2.5) / 0.6 + worse
    noisy = risk + rng.logistic(size=count)
    outcomes = {
        "ill": (rng.random(count) < expit(risk)) * 1,
        "grade": np.digitize(noisy, [-1, 0.5, 2]),
        "dlco": 20 - 2 * noisy,
        "died": (rng.random(count) < 0.7) * 1,
        "days": np.ceil(rng.exponential(900 * np.exp(-0.7 * risk))),
    }
    return table.assign(**{name: outcomes[name] for name in outcomes if name in KINDS[kind].values()})
