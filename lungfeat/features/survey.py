"""A few slices of a scan, mapped coarsely into tissue, room air and enclosed air.

What is measured of the scanner is measured here, where lung disease and the mask have no say.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.scan import Scan

SLICES = 24
CELL_MM = 3.0
TISSUE_ABOVE_HU = -500
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))

Cells = NDArray[np.bool_]


class Survey:
    """Slices spread over a scan, cut into cells of about `CELL_MM`.

    Attributes
    ----------
    hu
        The slices, cropped to whole cells.
    means
        Each cell's mean, indexed (slice, row, column) as every map of cells is.
    """

    def __init__(self, scan: Scan) -> None:
        self.pixel_mm = scan.spacing_zyx_mm[1:]
        self.steps = np.clip(np.rint(CELL_MM / self.pixel_mm), 1, scan.hu.shape[1:]).astype(int)
        self.cell_mm = self.steps * self.pixel_mm
        count = min(SLICES, len(scan.hu))
        chosen = ((np.arange(count) + 0.5) * len(scan.hu) / count).astype(int)
        height, width = scan.hu.shape[1:] // self.steps * self.steps
        self.hu = scan.hu[chosen, :height, :width]
        self.means = self._reduced(np.add) / self.steps.prod()

    @cached_property
    def tissue(self) -> Cells:
        return self.means > TISSUE_ABOVE_HU

    @cached_property
    def air_pieces(self) -> NDArray[np.int32]:
        """A number for each connected piece of air or lung in a slice, and 0 for tissue."""
        return ndimage.label(~self.tissue, IN_PLANE)[0]

    @cached_property
    def outside(self) -> Cells:
        """The air that reaches a corner of the picture."""
        return ~self.tissue & np.isin(self.air_pieces, self.air_pieces[:, [0, 0, -1, -1], [0, -1, 0, -1]])

    @cached_property
    def padding(self) -> Cells:
        """Wide areas of one value, with their rims. A measured value has noise."""
        highest = ndimage.maximum_filter(self._reduced(np.maximum), (1, 3, 3))
        return grown(highest == ndimage.minimum_filter(self._reduced(np.minimum), (1, 3, 3)), 2)

    def voxels(self, cells: Cells) -> NDArray[np.float32]:
        """The voxels of these cells, indexed (cell, row, column)."""
        return self.patches(cells, (1, 1))

    def patches(self, corners: Cells, size: tuple[int, int]) -> NDArray[np.float32]:
        """The voxels of the squares of `size` cells whose first cells are `corners`."""
        slices, rows, columns = np.nonzero(corners)
        windows = sliding_window_view(self.hu, tuple(size * self.steps), (1, 2))
        return windows[slices, rows * self.steps[0], columns * self.steps[1]]

    def _reduced(self, operation: np.ufunc) -> NDArray[np.float32]:
        down, across = self.steps
        rows = operation.reduce([self.hu[:, start::down] for start in range(down)])
        return operation.reduce([rows[:, :, start::across] for start in range(across)])


def grown(cells: Cells, steps: int) -> Cells:
    """The cells with their neighbours in the slice, diagonal ones included."""
    return ndimage.maximum_filter(cells, (1, 2 * steps + 1, 2 * steps + 1))
