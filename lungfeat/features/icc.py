"""The intraclass correlation of repeated measurements."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

LEAST_SUBJECTS = 3


def icc(values: NDArray) -> NDArray[np.float64]:
    """Shrout and Fleiss's ICC(1,1) of each feature, with its 95% interval.

    Parameters
    ----------
    values
        Indexed (subject, repeat, feature). A subject with a missing value is left out for that feature.

    Returns
    -------
    numpy.ndarray
        The estimates, lower and upper limits, of shape (3, features). They are NaN for a feature that
        never varies, or that fewer than three subjects have.

    Examples
    --------
    >>> icc(np.array([[1, 2], [3, 4], [8, 9]])[..., None])[0].round(3).tolist()
    [0.962]
    """
    whole, repeats = np.isfinite(values).all(axis=1), values.shape[1]
    values, subjects = np.where(whole[:, None], values, 0).astype(np.float64), whole.sum(axis=0)
    means, freedom = values.mean(axis=1), (subjects - 1, subjects * (repeats - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        grand = means.sum(axis=0) / subjects
        between = repeats * (whole * (means - grand) ** 2).sum(axis=0) / freedom[0]
        within = ((values - means[:, None]) ** 2).sum(axis=(0, 1)) / freedom[1]
        varies = between + within > (1e-12 * grand) ** 2  # beyond rounding
        factors = [
            np.ones(len(grand)),
            1 / special.fdtri(*freedom, 0.975),
            1 / special.fdtri(*freedom, 0.025),
        ]
        scaled = between * np.array(factors)
        return np.where(
            varies & (subjects >= LEAST_SUBJECTS),
            (scaled - within) / (scaled + (repeats - 1) * within),
            np.nan,
        )
