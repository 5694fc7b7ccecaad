"""A scan's sharpness and noise, and the filter that brings it to one smooth kernel.

The power of sharp edges falls with the cube of spatial frequency. How far the edges of the skin, bones and muscles
depart from that is the kernel's doing, with its noise. The lungs are left out, since their spectrum holds disease.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from lungfeat.errors import ScanError
from lungfeat.features.survey import Survey, grown
from lungfeat.scan import Scan

PATCH_MM = 24
LEAST_PATCHES = 50
METAL_HU = 1800
# Frequencies are in cycles per mm.
ANCHOR = 2 / PATCH_MM  # amplitudes are relative to that at this frequency
FLATTENING = 1.4  # by which the window, and the levelling of a sharp kernel's gain, hide its growth there
SHARPNESS_BAND = np.linspace(0.25, 0.45, 5)
WIDEST_PIXEL_MM = 2.0  # wider ones hold none of that band, and are smoother than the reference kernel

Curve = NDArray[np.float64]


def reference_response(frequency: NDArray) -> Curve:
    """The logarithm of the reference kernel's response: a Gaussian of 0.63 mm, with an exponential tail.

    It lies below that of the standard body kernels, since a scan that is smoother cannot be brought up to it.
    """
    return 0.1 - (np.minimum(frequency, 0.5) / 0.355) ** 2 - 5.5 * np.maximum(frequency - 0.5, 0)


@dataclass(frozen=True)
class Response:
    """The logarithm of a scan's amplitude at each frequency, beside that of sharp edges."""

    frequency: Curve
    log_amplitude: Curve

    @classmethod
    def measure(cls, survey: Survey) -> "Response | None":
        """None for a scan that has too little tissue outside the lungs, or pixels too wide."""
        if survey.pixel_mm.max() > WIDEST_PIXEL_MM or len(patches := _body_patches(survey)) < LEAST_PATCHES:
            return None
        frequency, power = _radial_power(patches, survey.pixel_mm)
        if not power.all():
            return None
        amplitude = np.log(power * frequency**3) / 2
        return cls(frequency, amplitude - np.interp(ANCHOR, frequency, amplitude))

    def excess(self, frequency: NDArray) -> Curve:
        """The logarithm of how much more the scan passes than the reference kernel.

        Structures coarser than `ANCHOR` differ too much between people to be measured. A kernel's share in them
        grows with the square of frequency, and so is extrapolated from just above.
        """
        finer = self.frequency > 1.25 * ANCHOR
        known = self.frequency[finer]
        measured = self.log_amplitude[finer] - reference_response(known)
        at_anchor = FLATTENING * np.mean(measured[:2] / ((known[:2] / ANCHOR) ** 2 - 1))
        coarse = np.linspace(0, 1, 5)
        return np.interp(
            frequency, [*coarse * ANCHOR, *known], [*coarse**2 * at_anchor, *measured + at_anchor]
        )

    @property
    def sharpness(self) -> float:
        """The amplitude of details of 1 to 2 mm, as a multiple of the reference kernel's."""
        return float(np.exp(self.excess(SHARPNESS_BAND).mean()))


def match_kernel(scan: Scan) -> Scan:
    """Smooth each slice to the reference kernel, by a filter estimated from this scan alone.

    Nothing is ever sharpened, and whole Hounsfield units stay whole.

    Parameters
    ----------
    scan
        It must show the chest wall or other tissue outside the lungs.

    Examples
    --------
    >>> import lungfeat
    >>> scan, _ = lungfeat.chest_phantom((8, 360, 360))
    >>> bool(np.diff(match_kernel(scan).hu).std() < np.diff(scan.hu).std())
    True
    """
    survey = Survey(scan)
    if survey.pixel_mm.max() > WIDEST_PIXEL_MM:
        return scan
    if (response := Response.measure(survey)) is None:
        raise ScanError(
            "The scan shows too little tissue outside the lungs to measure its kernel. "
            "Pass the scan as it was before cropping or masking, or leave out --match-kernel."
        )
    rows, columns = (
        np.arange(n) / (2 * n * mm) for n, mm in zip(scan.hu.shape[1:], survey.pixel_mm, strict=True)
    )
    gain = np.exp(-np.maximum(response.excess(np.hypot(rows[:, None], columns)), 0)).astype(np.float32)
    hu = np.empty_like(scan.hu)
    for plane, matched in zip(scan.hu, hu, strict=True):
        np.rint(fft.idctn(fft.dctn(plane) * gain, overwrite_x=True), out=matched)
    return replace(scan, hu=hu)


def noise_hu(survey: Survey) -> float:
    """The standard deviation within the most even tenth of the patches of fat and soft tissue, 9 mm wide.

    Evenness is judged by the means of the cells around, so that the choice does not favour quiet noise.
    """
    soft = ~grown(np.abs(survey.means) > 250, 2) & ~survey.padding
    soft[:, :2] = soft[:, -2:] = soft[:, :, :2] = soft[:, :, -2:] = False
    if soft.sum() < 10 * LEAST_PATCHES:
        return math.nan
    slices, rows, columns = (axis[:: 1 + soft.sum() // 20_000] for axis in np.nonzero(soft))
    around = sliding_window_view(survey.means, (5, 5), (1, 2))[slices, rows - 2, columns - 2]
    unevenness = around[:, ~np.pad(np.ones((3, 3), bool), 1)].std(axis=1)
    even, corners = unevenness <= np.quantile(unevenness, 0.1), np.zeros_like(soft)
    corners[slices[even], rows[even] - 1, columns[even] - 1] = True
    return float(np.sqrt(np.median(survey.patches(corners, (3, 3)).var(axis=(1, 2), ddof=1))))


def _body_patches(survey: Survey) -> NDArray[np.float32]:
    """Overlapping squares that are mostly tissue, and hold no lung, gas, metal or padding."""
    down, across = np.rint(PATCH_MM / survey.cell_mm).astype(int).tolist()
    corners = np.zeros_like(survey.tissue)
    if down > corners.shape[1] or across > corners.shape[2]:
        return np.empty((0, 0, 0), np.float32)
    allowed = (survey.tissue | survey.outside) & ~survey.padding & (survey.means < METAL_HU)
    clear, tissue = (
        sliding_window_view(cells, (down, across), (1, 2))[:, ::3, ::3] for cells in (allowed, survey.tissue)
    )
    chosen = clear.all(axis=(3, 4)) & (tissue.mean(axis=(3, 4)) > 0.5)
    corners[:, ::3, ::3][:, : chosen.shape[1], : chosen.shape[2]] = chosen
    return survey.patches(corners, (down, across))


def _radial_power(patches: NDArray[np.float32], pixel_mm: NDArray) -> tuple[Curve, Curve]:
    """The mean power in rings of frequency, from the first ring after zero."""
    height, width = patches.shape[1:]
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]).astype(np.float32)
    patches -= np.tensordot(patches, window / window.sum())[:, None, None]
    patches *= window
    power = np.square(np.abs(fft.rfft2(patches))).mean(axis=0)
    step = 1 / (width * pixel_mm[1])
    radius = np.hypot(fft.fftfreq(height, pixel_mm[0])[:, None], fft.rfftfreq(width, pixel_mm[1]))
    rings = np.rint(radius / step).astype(int).ravel()
    counts = np.bincount(rings)
    held = np.flatnonzero(counts)[1:]
    return held * step, np.bincount(rings, power.ravel())[held] / counts[held]
