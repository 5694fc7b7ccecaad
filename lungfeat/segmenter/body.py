"""Finding the body in a stack of axial slices, whatever surrounds it."""

import torch
from torch import Tensor

from lungfeat.scan import AIR_HU
from lungfeat.segmenter.network import in_batches
from lungfeat.segmenter.planes import Window, dilated

TISSUE_ABOVE_HU = -500
HARMLESS_PADDING_HU = -950  # darker padding passes for air as it is
FLAT_PIXELS = 8  # so many equal pixels from a corner are padding, since a measured value has noise
SMALLEST_BODY_SHARE = 0.02  # of the picture inside the padding


def without_padding(hu: Tensor) -> Tensor:
    """The scan with air in place of a frame, of the outside of its circle, and of blank slices.

    Padding is a flat corner's value, as far as it runs along each row. A scan that holds no body
    besides is returned as it is: its lungs were cut out, and the flat value stands for the chest.
    """
    padded = torch.nonzero(_corner_values(hu).isfinite().any(1))[:, 0]
    if len(padded) == 0:
        return hu
    cleared = hu.clone()

    def step(part: slice) -> None:
        planes = hu[padded[part]]
        cleared[padded[part]] = planes.masked_fill_(_padding(planes), AIR_HU)

    in_batches(step, len(padded), hu.device, cpu_batch=4)
    before, after = _thinned(hu)[0], _thinned(cleared)[0]
    measured_tissue = _solid(after) & (after != after.roll(1, 2))
    holds_body = measured_tissue.sum() >= SMALLEST_BODY_SHARE * (before == after).sum()
    return cleared if holds_body else hu


def body_window(hu: Tensor) -> Window:
    """The rows and columns that hold the body in any slice, with a small margin."""
    thinned, steps = _thinned(hu)
    tissue = _solid(thinned)
    rows, columns = tissue.sum((0, 2)), tissue.sum((0, 1))
    return _extent(rows, steps[1], hu.shape[1]), _extent(columns, steps[2], hu.shape[2])


def _corner_values(hu: Tensor) -> Tensor:
    """For each slice, the padding in its four corners; NaN where there is none."""
    runs = [hu[:, row, end] for row in (0, -1) for end in (slice(FLAT_PIXELS), slice(-FLAT_PIXELS, None))]
    lowest, highest = torch.stack(runs, dim=1).aminmax(dim=2)
    return lowest.masked_fill((highest - lowest > 0.5) | (lowest < HARMLESS_PADDING_HU), torch.nan)


def _padding(planes: Tensor) -> Tensor:
    picture = torch.ones_like(planes, dtype=torch.bool)
    for values in _corner_values(planes).T:
        picture &= ~((planes - values[:, None, None]).abs_() <= 0.5)
    marks, width = picture.view(torch.uint8), planes.shape[2]
    found, first = marks.max(2, keepdim=True)
    last = width - 1 - marks.flip(2).max(2, keepdim=True).indices
    columns = torch.arange(width, device=planes.device)
    return (found == 0) | (columns < first) | (columns > last)


def _thinned(hu: Tensor) -> tuple[Tensor, list[int]]:
    steps = [max(1, length // target) for length, target in zip(hu.shape, (48, 128, 128), strict=True)]
    return hu[:: steps[0], :: steps[1], :: steps[2]], steps


def _solid(hu: Tensor) -> Tensor:
    """Tissue, eroded so that the couch, cables and clothes drop out."""
    return ~dilated(hu < TISSUE_ABOVE_HU)


def _extent(profile: Tensor, step: int, length: int) -> slice:
    held = torch.nonzero(profile >= 0.03 * profile.max())
    start, stop = int(held[0]) * step, (int(held[-1]) + 1) * step
    margin = 2 * step + (stop - start) // 50
    return slice(max(start - margin, 0), min(stop + margin, length))
