"""One small picture of a case: its mask on the scan, its emphysema and its histogram."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from lungfeat.scan import Box, Mask, Scan, bounding_box

MIME = "image/webp"
PANEL = 172  # pixels a side
WINDOW_HU = (-1024, 300)
EMPHYSEMA_HU = -950
HISTOGRAM_HU = np.arange(-1030, 101, 10)
MARGIN_MM = 20
ORANGE, BLUE, GREY = (255, 150, 30), (60, 180, 255), (190, 190, 190)
# The right side is warm and the left cool, in both schemes.
COLOURS = {
    "sides": [ORANGE, BLUE],
    "lobes": [BLUE, (60, 230, 160), ORANGE, (255, 240, 70), (255, 90, 140)],
    "region": [ORANGE, BLUE, (60, 230, 160), (255, 240, 70), (255, 90, 140)],
}


def render_preview(scan: Scan, mask: Mask) -> bytes:
    """Three axial views from apex to base, a coronal view, an emphysema map and a histogram, as WebP."""
    tight = bounding_box(mask.labels)
    z, y, x = box = _widened(tight, scan)
    hu, labels, (z_mm, y_mm, x_mm) = scan.hu, mask.labels, scan.spacing_zyx_mm
    axial_mm = (x.stop - x.start) * x_mm, (y.stop - y.start) * y_mm
    coronal_mm = axial_mm[0], (z.stop - z.start) * z_mm
    levels = [_along(tight[0], share) for share in (0.8, 0.52, 0.25)]
    panels = [_overlay(hu[level, y, x], labels[level, y, x], axial_mm, mask) for level in levels]
    row = _along(tight[1], 0.56)
    panels.append(_overlay(hu[z, row, x][::-1], labels[z, row, x][::-1], coronal_mm, mask))
    sampled = tuple(slice(axis.start, axis.stop, 1 + (axis.stop - axis.start) // PANEL) for axis in box)
    inside, values = labels[sampled] > 0, hu[sampled]
    panels.append(_emphysema_map(inside & (values < EMPHYSEMA_HU), inside, coronal_mm))
    panels = [_marked_with_sides(panel) for panel in panels] + [_histogram(values[inside])]
    strip = Image.new("RGB", (PANEL * len(panels), PANEL))
    for index, panel in enumerate(panels):
        strip.paste(panel, (index * PANEL, 0))
    buffer = io.BytesIO()
    strip.save(buffer, "WEBP", quality=72, method=2)
    return buffer.getvalue()


def _widened(box: Box, scan: Scan) -> Box:
    """The box with a margin, and at least half the scan, so that what a mask has lost still shows."""
    axes = []
    for axis, length, step_mm in zip(box, scan.hu.shape, scan.spacing_zyx_mm, strict=True):
        margin = round(MARGIN_MM / step_mm)
        start, stop = min(axis.start - margin, length // 4), max(axis.stop + margin, 3 * length // 4)
        axes.append(slice(max(start, 0), min(stop, length)))
    return axes[0], axes[1], axes[2]


def _along(axis: slice, share: float) -> int:
    return int(axis.start + share * (axis.stop - axis.start))


def _fitted(plane: NDArray, size_mm: tuple[float, float], resampling: Image.Resampling) -> NDArray:
    """`plane` in its true proportions, in the middle of a square panel."""
    width, height = (max(1, round((PANEL - 4) * length / max(size_mm))) for length in size_mm)
    resized = Image.fromarray(np.ascontiguousarray(plane)).resize((width, height), resampling)
    panel = Image.new(resized.mode, (PANEL, PANEL))
    panel.paste(resized, ((PANEL - width) // 2, (PANEL - height) // 2))
    return np.array(panel)


def _overlay(hu: NDArray, labels: NDArray, size_mm: tuple[float, float], mask: Mask) -> Image.Image:
    grey = _fitted(np.interp(hu, WINDOW_HU, (0, 225)).astype(np.uint8), size_mm, Image.Resampling.BILINEAR)
    labels = _fitted(labels, size_mm, Image.Resampling.NEAREST)
    edge = np.any([labels != np.roll(labels, shift, axis) for shift in (1, -1) for axis in (0, 1)], axis=0)
    palette = np.array(COLOURS[mask.scheme])
    colour = palette[(labels.astype(int) - 1) % len(palette)]
    opacity = np.where(labels > 0, np.where(edge, 1, 0.1), 0)[..., None]
    return Image.fromarray((grey[..., None] * (1 - opacity) + colour * opacity).astype(np.uint8))


def _emphysema_map(dark: NDArray, inside: NDArray, size_mm: tuple[float, float]) -> Image.Image:
    """Seen from the front: the share of the mask on each line of sight that is dark, from 0 to 50%."""
    depth = inside.sum(axis=1)[::-1]
    share = dark.sum(axis=1)[::-1] / np.maximum(depth, 1)
    ramp = np.array([(55, 60, 75), (215, 50, 40), (255, 235, 120)]).T
    colours = np.dstack([np.interp(share, (0, 0.25, 0.5), channel) * (depth > 0) for channel in ramp])
    panel = Image.fromarray(_fitted(colours.astype(np.uint8), size_mm, Image.Resampling.BILINEAR))
    ImageDraw.Draw(panel).text((PANEL / 2, PANEL - 2), "below -950 HU", GREY, anchor="md", font_size=11)
    return panel


def _marked_with_sides(panel: Image.Image) -> Image.Image:
    for letter, x, colour in (("R", 10, ORANGE), ("L", PANEL - 10, BLUE)):
        ImageDraw.Draw(panel).text(
            (x, 11), letter, colour, anchor="mm", font_size=14, stroke_width=2, stroke_fill=(0, 0, 0)
        )
    return panel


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
