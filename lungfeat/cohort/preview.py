"""One picture of a case: its flagged regions, its mask on the scan, its emphysema and its histogram."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from lungfeat.scan import Box, Mask, Scan, bounding_box
from lungfeat.segmenter.flags import Flag, Quality

Colour = tuple[int, int, int]

MIME = "image/webp"
PANEL = 172  # pixels a side
LARGE_PANEL = 2 * PANEL
MOST_FLAGS = 3
REVIEW_SEVERITY = 1.0
WINDOW_HU = (-1024, 300)
EMPHYSEMA_HU = -950
HISTOGRAM_HU = np.arange(-1030, 101, 10)
MARGIN_MM = 20
ORANGE, BLUE, YELLOW, GREY = (255, 150, 30), (60, 180, 255), (255, 232, 61), (190, 190, 190)
# The right side is warm and the left cool, in both schemes.
COLOURS = {
    "sides": [ORANGE, BLUE],
    "lobes": [BLUE, (60, 230, 160), ORANGE, (255, 240, 70), (255, 90, 140)],
    "region": [ORANGE, BLUE, (60, 230, 160), (255, 240, 70), (255, 90, 140)],
}


def render_preview(scan: Scan, mask: Mask, quality: Quality | None = None) -> bytes:
    """A row of three large views for each of the worst flags, above a strip of six small ones, as WebP."""
    tight = bounding_box(mask.labels)
    rows = [_flag_row(scan, mask, tight, flag) for flag in _pictured(quality)] + [
        _overview(scan, mask, tight)
    ]
    picture = np.vstack([np.hstack([np.asarray(panel) for panel in row]) for row in rows])
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "WEBP", quality=72, method=2)
    return buffer.getvalue()


def view_of(volume: NDArray, axis: int, index: int) -> NDArray:
    """A slice as radiologists show it: the patient's right or front on the left, and the head or front on top."""
    plane = volume[(slice(None),) * axis + (index,)]
    return plane[::-1] if axis else plane


def centre_of(box: Box) -> tuple[int, int, int]:
    """A point of the box whose three planes all cut lung, rather than the mediastinum."""
    return _along(box[0], 0.52), _along(box[1], 0.56), _along(box[2], 0.25)


def _pictured(quality: Quality | None) -> list[Flag]:
    """The worst flags that have a place. A mask to review is shown large even if none has."""
    if quality is None:
        return []
    placed = [flag for flag in quality.findings if flag.point]
    return placed[:MOST_FLAGS] or list(quality.findings[:1] if quality.severity >= REVIEW_SEVERITY else ())


def _flag_row(scan: Scan, mask: Mask, tight: Box, flag: Flag) -> list[Image.Image]:
    point = flag.point or centre_of(tight)
    marked = tuple(slice(*span) for span in flag.box) if flag.box else None
    box = _widened(scan, tight, marked or tight)
    row = [_view(scan, mask, box, axis, index, LARGE_PANEL, marked) for axis, index in enumerate(point)]
    for panel, caption in zip(
        row, (f"{flag.name}, slice {point[0] + 1}", "coronal", "sagittal"), strict=True
    ):
        _write(panel, caption, (LARGE_PANEL / 2, LARGE_PANEL - 12), YELLOW)
    return row


def _overview(scan: Scan, mask: Mask, tight: Box) -> list[Image.Image]:
    """Three axial views from apex to base, a coronal view, an emphysema map and a histogram."""
    box = _widened(scan, tight)
    cuts = [*((0, _along(tight[0], share)) for share in (0.8, 0.52, 0.25)), (1, centre_of(tight)[1])]
    views = [_view(scan, mask, box, axis, index, PANEL) for axis, index in cuts]
    sampled = tuple(slice(axis.start, axis.stop, 1 + (axis.stop - axis.start) // PANEL) for axis in box)
    inside, values = mask.labels[sampled] > 0, scan.hu[sampled]
    emphysema = _emphysema_map(inside & (values < EMPHYSEMA_HU), inside, _size_mm(scan, box, 1))
    return [*views, _with_directions(emphysema, "RL"), _histogram(values[inside])]


def _widened(scan: Scan, *boxes: Sequence[slice]) -> Box:
    """The boxes with a margin, and at least half the scan, so that what a mask has lost still shows."""
    axes = []
    for length, step_mm, *spans in zip(scan.hu.shape, scan.spacing_zyx_mm, *boxes, strict=True):
        margin = round(MARGIN_MM / step_mm)
        start = min(length // 4, *(span.start - margin for span in spans))
        stop = max(3 * length // 4, *(span.stop + margin for span in spans))
        axes.append(slice(max(start, 0), min(stop, length)))
    return axes[0], axes[1], axes[2]


def _along(axis: slice, share: float) -> int:
    return int(axis.start + share * (axis.stop - axis.start))


def _size_mm(scan: Scan, box: Box, axis: int) -> NDArray:
    """The width and height of the box's slices across `axis`."""
    return np.delete([span.stop - span.start for span in box] * scan.spacing_zyx_mm, axis)[::-1]


def _view(
    scan: Scan, mask: Mask, box: Box, axis: int, index: int, side: int, marked: Sequence[slice] | None = None
) -> Image.Image:
    size_mm, within = _size_mm(scan, box, axis), index - box[axis].start
    grey = np.interp(view_of(scan.hu[box], axis, within), WINDOW_HU, (0, 225)).astype(np.uint8)
    labels = _fitted(view_of(mask.labels[box], axis, within), size_mm, side, Image.Resampling.NEAREST)
    panel = _overlay(
        _fitted(grey, size_mm, side, Image.Resampling.BILINEAR), labels, COLOURS[mask.scheme or "region"]
    )
    if marked:
        region = np.zeros(scan.hu.shape, np.uint8)
        region[tuple(index if each == axis else span for each, span in enumerate(marked))] = 255
        shown = _fitted(view_of(region[box], axis, within), size_mm, side, Image.Resampling.BILINEAR)
        if corners := Image.fromarray(shown).getbbox():
            ImageDraw.Draw(panel).rectangle(np.add(corners, (-4, -4, 3, 3)).tolist(), outline=YELLOW, width=2)
    return _with_directions(panel, "AP" if axis == 2 else "RL")


def _fitted(plane: NDArray, size_mm: NDArray, side: int, resampling: Image.Resampling) -> NDArray:
    """`plane` in its true proportions, in the middle of a square panel."""
    width, height = (max(1, round((side - 4) * length / max(size_mm))) for length in size_mm)
    resized = Image.fromarray(np.ascontiguousarray(plane)).resize((width, height), resampling)
    panel = Image.new(resized.mode, (side, side))
    panel.paste(resized, ((side - width) // 2, (side - height) // 2))
    return np.array(panel)


def _overlay(grey: NDArray, labels: NDArray, palette: Sequence[Colour]) -> Image.Image:
    edge = np.any([labels != np.roll(labels, shift, axis) for shift in (1, -1) for axis in (0, 1)], axis=0)
    colour = np.array(palette)[(labels.astype(int) - 1) % len(palette)]
    opacity = np.where(labels > 0, np.where(edge, 1, 0.1), 0)[..., None]
    return Image.fromarray((grey[..., None] * (1 - opacity) + colour * opacity).astype(np.uint8))


def _emphysema_map(dark: NDArray, inside: NDArray, size_mm: NDArray) -> Image.Image:
    """Seen from the front: the share of the mask on each line of sight that is dark, from 0 to 50%."""
    depth = inside.sum(axis=1)[::-1]
    share = dark.sum(axis=1)[::-1] / np.maximum(depth, 1)
    ramp = np.array([(55, 60, 75), (215, 50, 40), (255, 235, 120)]).T
    colours = np.dstack([np.interp(share, (0, 0.25, 0.5), channel) * (depth > 0) for channel in ramp])
    panel = Image.fromarray(_fitted(colours.astype(np.uint8), size_mm, PANEL, Image.Resampling.BILINEAR))
    ImageDraw.Draw(panel).text((PANEL / 2, PANEL - 2), "below -950 HU", GREY, anchor="md", font_size=11)
    return panel


def _with_directions(panel: Image.Image, letters: str) -> Image.Image:
    for letter, x in zip(letters, (10, panel.width - 10), strict=True):
        _write(panel, letter, (x, 11), {"R": ORANGE, "L": BLUE}.get(letter, GREY))
    return panel


def _write(panel: Image.Image, text: str, centre: tuple[float, float], colour: Colour) -> None:
    ImageDraw.Draw(panel).text(
        centre, text, colour, anchor="mm", font_size=14, stroke_width=2, stroke_fill=(0, 0, 0)
    )


def _histogram(values: NDArray) -> Image.Image:
    counts, _ = np.histogram(values, len(HISTOGRAM_HU) - 1, (HISTOGRAM_HU[0], HISTOGRAM_HU[-1]))
    panel = Image.new("RGB", (PANEL, PANEL))
    draw, floor = ImageDraw.Draw(panel), PANEL - 18
    edges = np.linspace(12, PANEL - 6, len(HISTOGRAM_HU))
    for index in np.flatnonzero(counts):
        top = floor - (floor - 12) * counts[index] / counts.max()
        colour = (235, 80, 60) if HISTOGRAM_HU[index] < EMPHYSEMA_HU else GREY
        draw.rectangle((edges[index], top, edges[index + 1], floor), colour)
    for tick, label in ((-1000, "-1000"), (-500, "-500"), (0, "0 HU")):
        x = float(np.interp(tick, HISTOGRAM_HU, edges))
        draw.line((x, floor, x, floor + 3), GREY)
        draw.text((x, PANEL - 2), label, GREY, anchor="md", font_size=11)
    return panel
