"""Which voxels are neighbours in the texture matrices: PyRadiomics's `force2D`, `distances` and `weightingNorm`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

NORMS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf, "no_weighting": None}


@dataclass(frozen=True)
class Neighbourhood:
    distances: tuple[int, ...] = (
        1,
    )  # of GLCM, GLDM and NGTDM; runs and zones are always of voxels that touch
    across: int | None = None  # in 2-D, the axis along which voxels are never neighbours
    weighting: str | None = None  # one of `NORMS`, to merge the directions' matrices into one

    @property
    def is_adjacent(self) -> bool:
        return self.distances == (1,)

    @cached_property
    def steps(self) -> NDArray[np.int64]:
        """One of every two opposite (z, y, x) steps whose longest part is one of `distances`, in 3-D."""
        reach = max(self.distances)
        cube = np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
        forwards = cube[: len(cube) // 2 : -1]
        return forwards[np.isin(np.abs(forwards).max(axis=1), self.distances)]

    def allows(self, steps: NDArray) -> NDArray[np.bool_]:
        return np.ones(len(steps), bool) if self.across is None else steps[:, self.across] == 0

    def merge_pairs(self, pairs: NDArray, steps: NDArray, spacing_zyx_mm: NDArray) -> NDArray:
        """The GLCM of each step or, with a weighting, their sum with weights of exp(-length²)."""
        if self.weighting is None:
            return pairs
        squares = self._lengths(steps, spacing_zyx_mm) ** 2
        # Only the weights' ratios count, and those of thick slices must not all round to 0.
        nearest = squares[pairs.any(axis=(1, 2))].min()
        return np.tensordot(np.exp(np.minimum(nearest - squares, 0)), pairs, 1)[None]

    def merge_runs(self, runs: NDArray, steps: NDArray, spacing_zyx_mm: NDArray) -> NDArray:
        """The GLRLM of each step or, with a weighting, their sum with the steps' lengths as weights."""
        if self.weighting is None:
            return runs
        return np.tensordot(self._lengths(steps, spacing_zyx_mm), runs, 1)[None]

    def _lengths(self, steps: NDArray, spacing_zyx_mm: NDArray) -> NDArray[np.float64]:
        order = NORMS[self.weighting or "no_weighting"]
        return np.linalg.norm(steps * spacing_zyx_mm, order, axis=1) if order else np.ones(len(steps))
