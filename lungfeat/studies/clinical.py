"""The risk-score paper's variables, from raw measurements. A missing input gives a missing result.

Each function takes numbers, arrays or pandas columns, and returns a pandas Series.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lungfeat.errors import LungfeatError

FIXED_RATIO = 0.70
CHINESE_BMI, WHO_BMI = (18.5, 24, 28), (18.5, 25, 30)


def airflow_obstruction(fev1: ArrayLike, fvc: ArrayLike) -> pd.Series:
    """1 where FEV1/FVC is below 0.70, else 0. Both are volumes in one unit, not percentages of predicted.

    Without a bronchodilator this is not yet COPD. Neither volume may be a predictor of it.
    """
    fev1, fvc = _aligned(fev1, fvc)
    ratio = _within(_within(fev1, "FEV1") / _within(fvc, "FVC"), "FEV1/FVC", 0.05, 1.05)
    return (ratio.round(9) < FIXED_RATIO).astype(float).where(ratio.notna())  # rounded, 2.1 / 3 is 0.70


def body_mass_index(weight_kg: ArrayLike, height_m: ArrayLike) -> pd.Series:
    """Weight over the square of height.

    Examples
    --------
    >>> body_mass_index(81, 1.8).round(1).tolist()
    [25.0]
    """
    weight_kg, height_m = _aligned(weight_kg, height_m)
    return _within(weight_kg, "Weight in kg", 1, 700) / _within(height_m, "Height in metres", 0.3, 2.8) ** 2


def bmi_class(bmi: ArrayLike, edges: Sequence[float] = CHINESE_BMI) -> pd.Series:
    """By the paper's Chinese limits, or by `WHO_BMI`."""
    return _classes(_within(bmi, "BMI", 5, 250), edges, ["underweight", "normal", "overweight", "obese"])


def smoking_index(cigarettes_per_day: ArrayLike, years: ArrayLike) -> pd.Series:
    """Cigarettes a day times years, which is 20 times pack-years. Zero of either gives 0."""
    cigarettes_per_day, years = _aligned(cigarettes_per_day, years)
    daily, duration = _within(cigarettes_per_day, "Cigarettes a day"), _within(years, "Years smoked", 0, 120)
    return (daily * duration).mask((daily == 0) | (duration == 0), 0)


def smoking_class(index: ArrayLike) -> pd.Series:
    """From `smoking_index`: 0, 1 to 99, 100 to 199, and 200 or more."""
    return _classes(_within(index, "Smoking index"), (1, 100, 200), ["0", "1-99", "100-199", "200+"])


def cumulative_dust_exposure(concentrations_mg_m3: ArrayLike, years: ArrayLike) -> pd.Series:
    """Concentration times years, summed over jobs. Both have shape (workers, jobs), or (jobs,) for one worker.

    A job with neither value was not held. One with a single value makes the sum missing.
    """
    dust, time = (np.atleast_2d(np.asarray(v, dtype=float)) for v in (concentrations_mg_m3, years))
    _within(dust.ravel(), "Dust concentration")
    _within(time.ravel(), "Years in a job", 0, 120)
    unheld = np.isnan(dust) & np.isnan(time)
    total = np.where(unheld.all(axis=1), np.nan, np.where(unheld, 0, dust * time).sum(axis=1))
    return pd.Series(total, index=years.index if isinstance(years, pd.DataFrame) else None)


def dust_class(exposure: ArrayLike) -> pd.Series:
    """From `cumulative_dust_exposure`: below 50, 50 to 99, and 100 mg/m³ × years or more."""
    return _classes(_within(exposure, "Dust exposure"), (50, 100), ["<50", "50-99", "100+"])


def activity_class(met_minutes_per_week: ArrayLike) -> pd.Series:
    """From the International Physical Activity Questionnaire's weekly total."""
    return _classes(_within(met_minutes_per_week, "MET-minutes"), (600, 3000), ["low", "medium", "high"])


def insomnia_class(athens_score: ArrayLike) -> pd.Series:
    """From the Athens Insomnia Scale: below 4, from 4 to 6, and above 6."""
    score = _within(athens_score, "The Athens score", 0, 24)
    return _classes(score, (4, 6 + 1e-6), ["no insomnia", "suspected", "insomnia"])


def _aligned(first: ArrayLike, second: ArrayLike) -> tuple[pd.Series, pd.Series]:
    """Two inputs on one index. A lone number stands for every row."""
    frame = pd.DataFrame({0: first, 1: second}, None if np.ndim(first) or np.ndim(second) else [0])
    return frame[0], frame[1]


def _within(values: ArrayLike, name: str, low: float = 0, high: float = np.inf) -> pd.Series:
    numbers = (values if isinstance(values, pd.Series) else pd.Series(np.atleast_1d(values))).astype(float)
    if len(wrong := numbers[(numbers < low) | (numbers > high)]):
        raise LungfeatError(
            f"{name} is {wrong.iloc[0]:g} at {wrong.index[0]}, outside {low:g} to {high:g}. "
            "Check its unit, and turn codes for missing values into NaN."
        )
    return numbers


def _classes(values: pd.Series, edges: Sequence[float], names: list[str]) -> pd.Series:
    """Each class starts at its edge."""
    return pd.cut(values.round(9), [-np.inf, *edges, np.inf], right=False, labels=names)
