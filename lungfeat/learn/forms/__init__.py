"""Fitted models as arrays and JSON, which predict with NumPy alone and so outlive their libraries."""

from lungfeat.learn.forms import (
    basic,
    boosters,
    calibration,
    harmonise,
    heads,
    kernels,
    points,
    recalibration,
    scikit,
    trees,
)

__all__ = [
    "basic",
    "boosters",
    "calibration",
    "harmonise",
    "heads",
    "kernels",
    "points",
    "recalibration",
    "scikit",
    "trees",
]
