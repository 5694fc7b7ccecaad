"""What a scanner reads for air and for soft tissue, and the line that puts both right."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.features.survey import Cells, Survey, grown

TRUE_AIR_HU, TRUE_TISSUE_HU = -1000.0, 45.0
ROOM_AIR_LIMITS_HU = (-1016, -983)
TRACHEA_LIMITS_HU = (-1020, -920)  # scatter and partial volume raise it
TRACHEA_EXCESS_HU = 24  # over room air: the median of 17 real scans, in which it is 0 to 52
HIGHEST_AIR_HU = -850  # anything denser is cloth, foam or lung
ABOVE_SKIN_MM = (15, 120)  # nearer, clothes and scatter raise it
NARROWEST_BODY_MM = 150
TRACHEA_MM2 = (80, 700)
TRACHEA_OFF_CENTRE_MM = (50, 20)  # front to back, and sideways
LEAST_CELLS, LEAST_TRACHEA_SLICES = 100, 3


@dataclass(frozen=True)
class Calibration:
    """Three readings in Hounsfield units, each NaN where the scan does not show it."""

    air_hu: float
    trachea_hu: float
    tissue_hu: float

    @classmethod
    def measure(cls, survey: Survey) -> "Calibration":
        room, trachea = _air_level(survey, _above_skin(survey)), _air_level(survey, _trachea(survey))
        is_lung = room > trachea + 40  # scatter raises the trachea, never room air beyond it
        return cls(math.nan if is_lung else room, trachea, _soft_tissue_level(survey))

    @property
    def fault(self) -> tuple[str, float] | None:
        """The place and the reading of air that is off."""
        for place, hu, (low, high) in (
            ("outside the body", self.air_hu, ROOM_AIR_LIMITS_HU),
            ("in the trachea", self.trachea_hu, TRACHEA_LIMITS_HU),
        ):
            if hu < low or hu > high:
                return place, hu
        return None

    def corrected(self, hu: NDArray) -> NDArray[np.float64]:
        """Whole Hounsfield units on the line through true air and true soft tissue.

        The trachea, less its usual excess, stands in for room air that the picture does not show.
        Without either, all is NaN.

        Examples
        --------
        >>> Calibration(-925, -920, 45).corrected(np.array([-925, -828, 45])).tolist()
        [-1000.0, -896.0, 45.0]
        """
        air = self.trachea_hu - TRACHEA_EXCESS_HU if math.isnan(self.air_hu) else self.air_hu
        slope = (TRUE_TISSUE_HU - TRUE_AIR_HU) / (self.tissue_hu - air)
        return np.rint(TRUE_AIR_HU + slope * (hu.astype(np.float64) - air))


def _above_skin(survey: Survey) -> Cells:
    """Room air in front of the middle of the body, where no mattress lies, and no lung of a cropped picture."""
    body = ~grown(~survey.tissue, 1)
    columns = np.flatnonzero(body.any(axis=(0, 1)))
    if len(columns) * survey.cell_mm[1] < NARROWEST_BODY_MM:
        return np.zeros_like(body)
    body[..., : columns[len(columns) // 3]] = body[..., columns[-len(columns) // 3] :] = False
    rows = np.arange(body.shape[1])[:, None]
    height_mm = (body.argmax(axis=1, keepdims=True) - 1 - rows) * survey.cell_mm[0]
    near, far = ABOVE_SKIN_MM
    space = survey.outside & ~survey.padding & (height_mm >= near) & (height_mm <= far)
    clear = space & ~grown(survey.means > HIGHEST_AIR_HU, 1)
    return clear & (clear.sum() >= max(LEAST_CELLS, space.sum() / 3))  # else it has vessels


def _trachea(survey: Survey) -> Cells:
    """The insides of the small, round pieces of air in the middle of the body."""
    pieces, cells = survey.air_pieces, np.zeros_like(survey.tissue)
    areas = np.bincount(pieces.ravel()) * survey.cell_mm.prod()
    sized = np.flatnonzero((areas[1:] >= TRACHEA_MM2[0]) & (areas[1:] <= TRACHEA_MM2[1]))
    boxes, filled = ndimage.find_objects(pieces), ~survey.outside
    for index in sized:
        box = boxes[index]
        piece, body = pieces[box] == index + 1, np.argwhere(filled[box[0].start])
        centre = np.array([(side.start + side.stop - 1) / 2 for side in box[1:]])
        is_round = piece.mean() > 0.55 and max(piece.shape[1:]) <= 2 * min(piece.shape[1:])
        if (
            is_round
            and len(body)
            and (abs(centre - body.mean(axis=0)) * survey.cell_mm < TRACHEA_OFF_CENTRE_MM).all()
        ):
            cells[box] |= ndimage.binary_erosion(piece[0])
    cells &= survey.means < HIGHEST_AIR_HU
    return cells & (cells.any(axis=(1, 2)).sum() >= LEAST_TRACHEA_SLICES)


def _air_level(survey: Survey, cells: Cells) -> float:
    """The median, which a clamp on the noise's low tail does not move."""
    return round(float(np.median(survey.voxels(cells))), 1) if cells.any() else math.nan


def _soft_tissue_level(survey: Survey) -> float:
    """The peak of muscle and organs, which lies above that of fat. Unlike blood, it hardly moves with contrast."""
    values = survey.means[~grown(~survey.tissue, 1)]
    values = values[np.abs(values) < 300]
    if len(values) < LEAST_CELLS:
        return math.nan
    counts = ndimage.gaussian_filter1d(
        np.bincount(np.rint(values + 300).astype(int), minlength=601) * 1.0, 10
    )
    above_fat = int(np.percentile(values, [5, 90]).mean()) + 300
    return float(above_fat + counts[above_fat:].argmax() - 300)
