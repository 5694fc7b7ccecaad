"""What the steps between a stack's slices say: even, spaced on purpose, or with slices missing."""

import numpy as np
from numpy.typing import NDArray

SAME_POSITION_MM = 0.02
MAX_FILLED_GAP_MM = 50.0
_ROUNDING_MM = 0.11  # some scanners round positions to 0.1 mm
_MIN_SKIP_MM = 4.0
_MAX_GROUP_SLICES = 4


def are_even(depths_mm: NDArray[np.float64]) -> bool:
    if len(depths_mm) == 1:
        return True
    step = np.ptp(depths_mm) / (len(depths_mm) - 1)
    off = np.abs(depths_mm - depths_mm[0] - step * np.arange(len(depths_mm))).max()
    return bool(step > SAME_POSITION_MM and off <= min(step / 4, _ROUNDING_MM + step / 50))


def step_within_groups(depths_mm: NDArray[np.float64]) -> float | None:
    """For spaced HRCT in pairs or other small groups, the length that each slice stands for; else None."""
    steps = np.diff(depths_mm)
    if (
        not steps.size
        or steps.min() <= SAME_POSITION_MM
        or steps.max() < max(_MIN_SKIP_MM, 2.9 * steps.min())
    ):
        return None
    for size in range(2, _MAX_GROUP_SLICES + 1):
        if len(depths_mm) >= 3 * size and all(are_even(depths_mm[first::size]) for first in range(size)):
            return float(np.mean(depths_mm[size:] - depths_mm[:-size])) / size
    return None


def are_spaced(depths_mm: NDArray[np.float64], thickness_mm: float | None) -> bool:
    """Whether the slices skip more of the body than they show."""
    if step_within_groups(depths_mm) is not None:
        return True
    steps = np.diff(depths_mm)
    return bool(
        thickness_mm and steps.size and steps.mean() > 2.1 * thickness_mm and steps.max() >= _MIN_SKIP_MM
    )


def offset_from_axis_mm(positions: NDArray[np.float64], depths_mm: NDArray[np.float64]) -> float:
    """How far a slice lies beside the line from the first to the last; 0 if only by rounding."""
    along = (depths_mm - depths_mm[0]) / np.ptp(depths_mm)
    aside = float(np.abs(positions - positions[0] - np.outer(along, positions[-1] - positions[0])).max())
    return aside if aside > _ROUNDING_MM else 0.0
