"""From stored values to Hounsfield units, and the checks that they are such."""

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.scan import AIR_HU

# Scanners pad outside their circle with -1500 to -3024. Noise reaches a little below -1024, and is kept.
PADDING_HU = -1500.0
AERATED_HU = -400.0
MIN_LUNG_SHARE = 0.03  # of the body, in the slice that shows most; a real chest has 0.2 or more
MIN_BODY_MM = 150.0  # a narrower image is a crop, which need not show both air and tissue
HIGHEST_AIR_HU = -990.0  # many tools clip at -1000, which loses only noise
_MISCALIBRATED_AIR_HU = -915.0
_SOFT_TISSUE_TOP_HU, _BONE_TOP_HU = 300.0, 1500.0
_MIN_CLIPPED_VOXELS = 20
_NEAR_HU = 40.0
_SAMPLE_SHAPE = (64, 128, 128)
_USE_ORIGINAL = "Pass the original DICOM files, or convert them again without windowing or normalising."


def rescale(stored: NDArray, slope: float, intercept: float, out: NDArray[np.float32]) -> None:
    """Write one slice of `stored * slope + intercept` to `out`."""
    if slope == 1 and intercept.is_integer():
        np.add(stored, np.float32(intercept), out=out, casting="same_kind")
        return
    values = stored * np.float64(slope) + intercept
    whole = np.round(values)
    # Whole units that were squeezed into another scale come back within half a step of where they were.
    # Left so, those on a bin's edge would fall to either side.
    were_whole = np.abs(values - whole).max() <= min(0.51 * abs(slope), 0.25)
    out[...] = whole + 0.0 if were_whole else values


def pad_with_air(hu: NDArray[np.float32], name: str) -> None:
    """Set the padding outside the scan circle to air, in place, refusing values that are not numbers."""
    for plane in hu:
        lowest = plane.min()
        if not np.isfinite(lowest) or not np.isfinite(plane.max()):
            count = sum(np.count_nonzero(~np.isfinite(each)) for each in hu)
            raise ScanError(f"{name} holds NaN or infinity in {count:,} voxels. {_USE_ORIGINAL}")
        if lowest <= PADDING_HU:
            np.copyto(plane, AIR_HU, where=plane <= PADDING_HU)


def check_units(hu: NDArray[np.float32], width_mm: float, lungs: bool, name: str) -> tuple[str, ...]:
    """Refuse values that are not whole Hounsfield units, or show no `lungs`. Returns the scan's flags.

    Padding must not have been set to air yet.
    """
    sample = _thinned(hu)
    if not np.isfinite(sample).all():
        return ()  # pad_with_air names this fault
    is_plausible = _has_air_and_tissue if lungs or width_mm >= MIN_BODY_MM else _is_plausible_crop
    if not is_plausible(sample):
        raise ScanError(
            f"{name} is not in Hounsfield units: its values run from {sample.min():g} to {sample.max():g} "
            f"with a median of {np.median(sample):g}, but air is about -1000 and soft tissue about 0. "
            f"It may be offset by 1024, windowed, normalised, a mask or an MRI. {_USE_ORIGINAL}"
        )
    floor, ceiling = _clipped_below(sample), _clipped_above(sample)
    if floor is not None or ceiling < _SOFT_TISSUE_TOP_HU:
        limit = f"above {ceiling:g}" if floor is None else f"below {floor:g}"
        raise ScanError(
            f"{name} is not in Hounsfield units throughout: it was windowed, and all values {limit} HU "
            f"are clipped. {_USE_ORIGINAL}"
        )
    if lungs and not _shows_lungs(sample):
        raise ScanError(
            f"{name} has no lungs in view: no slice shows air inside a body. Check that it is a chest CT. "
            "To measure another organ, give its mask and --roi."
        )
    return ("clipped_bone",) if ceiling < _BONE_TOP_HU else ()


def enclosed_air_voxels(hu: NDArray[np.float32]) -> float:
    """About how many aerated voxels lie inside the body."""
    sample = _thinned(hu)
    return np.count_nonzero(enclosed_air(sample)) * hu.size / sample.size


def enclosed_air(hu: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The aerated pixels that have tissue on all four sides, within their axial slice."""
    tissue = hu > AERATED_HU
    enclosed = ~tissue
    for axis in (1, 2):
        enclosed &= np.logical_or.accumulate(tissue, axis)
        enclosed &= np.flip(np.logical_or.accumulate(np.flip(tissue, axis), axis), axis)
    return enclosed


def _thinned(hu: NDArray[np.float32]) -> NDArray[np.float32]:
    steps = (max(size // wanted, 1) for size, wanted in zip(hu.shape, _SAMPLE_SHAPE, strict=True))
    return np.ascontiguousarray(hu[tuple(slice(None, None, step) for step in steps)])


def _has_air_and_tissue(sample: NDArray[np.float32]) -> bool:
    if np.mean(np.abs(sample) < 200) < 0.002:
        return False
    if np.mean((sample > PADDING_HU) & (sample < AERATED_HU)) >= 0.002:
        return True
    # What is left may be cropped to the inside of a body.
    measured = sample[sample > PADDING_HU]
    return bool(measured.min() < -20 and abs(np.median(measured)) < 100 and np.percentile(measured, 90) < 600)


def _is_plausible_crop(sample: NDArray[np.float32]) -> bool:
    if sample.size < 1000:  # too few voxels to judge, as in the IBSI's digital phantom
        return True
    is_normalised = np.abs(sample).max() < 20
    is_offset = sample.min() >= 0 and (min(sample.shape[1:]) >= 64 or np.percentile(sample, 90) > 800)
    return not (is_normalised or is_offset)


def _shows_lungs(sample: NDArray[np.float32]) -> bool:
    body, air = (np.count_nonzero(part, axis=(1, 2)) for part in (sample > AERATED_HU, enclosed_air(sample)))
    return bool((air > MIN_LUNG_SHARE * np.maximum(body, body.max() / 4)).any())


def _clipped_below(sample: NDArray[np.float32]) -> float | None:
    """The value above air's at which low values pile up, if there is one."""
    floor = float(sample.min(initial=np.inf, where=sample > PADDING_HU))
    if floor <= HIGHEST_AIR_HU or len(np.unique(sample)) < 20:  # a drawn phantom has few values
        return None
    if floor > _MISCALIBRATED_AIR_HU:
        return floor if _is_pile(sample, floor, 0.005) else None
    # A scanner's own floor, shifted by poor calibration, takes only the lower tail of the air around the body.
    inside = enclosed_air(sample)
    around = (sample > PADDING_HU) & (sample < AERATED_HU) & ~inside
    return floor if np.count_nonzero((sample == floor) & around) > 0.7 * np.count_nonzero(around) else None


def _clipped_above(sample: NDArray[np.float32]) -> float:
    """The value at which a continuous range of values is cut off; infinity if there is none."""
    ceiling = float(sample.max())
    has_neighbours = len(np.unique(sample[sample > ceiling - _NEAR_HU])) > 8
    return ceiling if has_neighbours and _is_pile(sample, ceiling, 0.0005) else np.inf


def _is_pile(sample: NDArray[np.float32], value: float, min_share: float) -> bool:
    """Whether far more voxels have this value than any beside it."""
    at, near = np.count_nonzero(sample == value), np.count_nonzero(np.abs(sample - value) < _NEAR_HU)
    return bool(at >= max(min_share * sample.size, _MIN_CLIPPED_VOXELS, near / 8))
