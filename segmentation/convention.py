"""One convention for labels of three origins: rules, clinical contours and the first phase's network.

The contours decide the pleura and the hila. Unlike them, a lung keeps its vessels and lesions.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.scan import LEFT, RIGHT, Scan, bounding_box
from lungfeat.segmenter.training.examples import UNKNOWN
from segmentation.labels import SMOOTHING_MM, Binary, grown, solid

CONTOUR_HU = -250  # where the clinical contours cross the pleura
HILAR_CLOSING_MM = 3
HILAR_OPENING_MM = 4
HILA_REACH_MM = (50, 45, 75)  # from the middle of the lungs' box, along z, y and x

Labels = NDArray[np.uint8]


def like_contours(labels: Labels, scan: Scan) -> Labels:
    """Move the pleura out to where contours put it, and leave what is ragged at the hila for them to teach."""
    pixel_mm = scan.spacing_zyx_mm[1]
    hu = ndimage.gaussian_filter(scan.hu, SMOOTHING_MM / pixel_mm, axes=(1, 2))
    result, hila = labels.copy(), _hila(labels, scan)
    for side in (RIGHT, LEFT):
        lung = labels == side
        rim = _in_planes_grown(lung, 1.5 / pixel_mm) & (hu < CONTOUR_HU) & (result == 0)
        result[rim] = side
        aerated = (lung | rim) & (hu < CONTOUR_HU)
        if aerated.any():
            sure = opened(solid(aerated, pixel_mm, HILAR_CLOSING_MM), HILAR_OPENING_MM / pixel_mm)
            result[(lung | rim) & hila & ~sure] = UNKNOWN
    return result


def from_contours(contours: Labels, found: Labels, scan: Scan) -> Labels:
    """The contours with their holes filled. Away from the hila they gain what the network `found` beyond them.

    That is lesions at the pleura and thin recesses. Where a contour strays into the chest wall, nothing is known.
    """
    pixel_mm, result = scan.spacing_zyx_mm[1], np.zeros_like(contours)
    hila = _hila(contours, scan)
    for side in (RIGHT, LEFT):
        drawn = solid(contours == side, pixel_mm, HILAR_CLOSING_MM)
        result[drawn] = side
        result[(found == side) & ~hila & (result == 0)] = side
    result[(result > 0) & (found == 0) & ~hila & (scan.hu > -100)] = UNKNOWN
    return result


def opened(mask: Binary, radius: float) -> Binary:
    """What a disc of `radius` pixels can reach inside each slice of `mask`."""
    return _in_planes_grown(mask & ~_in_planes_grown(~mask, radius, within=mask), radius)


def _in_planes_grown(mask: Binary, radius: float, within: Binary | None = None) -> Binary:
    """Dilation by a disc, worked out only around `within`, or else around the mask."""
    around, result = mask if within is None else within, mask.copy()
    if around.any():
        z, *plane = bounding_box(around)
        margin = int(radius) + 1
        box = z, *(slice(max(axis.start - margin, 0), axis.stop + margin) for axis in plane)
        result[box] = [grown(section, radius) for section in mask[box]]
    return result


def _hila(labels: Labels, scan: Scan) -> Binary:
    lungs, hila = (labels == RIGHT) | (labels == LEFT), np.zeros(labels.shape, bool)
    if lungs.any():
        middle = np.array([(axis.start + axis.stop) / 2 for axis in bounding_box(lungs)])
        reach = HILA_REACH_MM / scan.spacing_zyx_mm
        ends = np.array([np.floor(middle - reach), np.ceil(middle + reach)]).clip(0).astype(int)
        hila[tuple(map(slice, *ends))] = True
    return hila
