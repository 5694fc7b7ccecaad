"""The frame of every report: one offline HTML file in which users' text stays text."""

from __future__ import annotations

import base64
import functools
import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from markupsafe import Markup

import lungfeat
from lungfeat.atomic import atomic_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

BRIEF_CELL = 24  # characters
# The classes of base.html for tables of up to so many characters across.
TABLE_SIZES = {"narrow": 44, "medium": 84, "wide": 124, "widest": math.inf}

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, so it has every script's glyphs
    "svg.hashsalt": "lungfeat",
    "text.parse_math": False,  # a column may have dollar signs in its name
}


@contextmanager
def plot_style() -> Iterator[None]:
    """The look of every figure. Use it around the drawing code, or as `@plot_style()`."""
    import matplotlib  # half a second, which a page without figures is spared

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


@plot_style()
def figure_bytes(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as SVG, or as a PNG of 300 dots per inch."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=300, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def image_html(data: bytes, mime: str, alt: str = "") -> Markup:
    """An `<img>` that carries its own picture."""
    encoded = base64.b64encode(data).decode("ascii")
    return Markup('<img src="data:{};base64,{}" alt="{}">').format(mime, encoded, alt)


def figure_html(figure: Figure, alt: str = "") -> Markup:
    return image_html(figure_bytes(figure), "image/svg+xml", alt or describe_figure(figure))


def describe_figure(figure: Figure) -> str:
    """Alternative text from each panel's title, axes and labelled lines."""
    sentences = []
    for axes in figure.axes:
        quantities = " against ".join(filter(None, [axes.get_ylabel(), axes.get_xlabel()]))
        labels = axes.get_legend_handles_labels()[1]
        if not labels and not axes.get_ylabel():
            labels = [tick.get_text() for tick in axes.get_yticklabels()]
        subject = ": ".join(filter(None, [axes.get_title(), quantities])) or "A chart"
        sentences.append(f"{subject}, for {'; '.join(labels[:10])}." if labels else f"{subject}.")
    return " ".join(sentences)


def table_html(frame: pd.DataFrame) -> Markup:
    """The columns of `frame` as a table. The index is left out."""
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    columns = [_format_column(str(name), column) for name, column in frame.items()]
    width = sum(_least_width(str(name), cells) for name, cells in zip(frame.columns, columns, strict=True))
    return Markup(
        render_page(
            "table.html",
            names=list(frame.columns),
            numeric=numeric,
            rows=zip(*columns, strict=True),
            brief=BRIEF_CELL,
            size=next(size for size, most in TABLE_SIZES.items() if width <= most),
        )
    )


def _least_width(name: str, cells: list[str]) -> int:
    """In characters, with the padding. A brief cell wraps at its spaces, and a long one anywhere."""
    words = [word for cell in cells for word in (cell if len(cell) <= BRIEF_CELL else "x" * 12).split()]
    return 2 + max(map(len, [*name.split(), *words]), default=0)


def _format_column(name: str, column: pd.Series) -> list[str]:
    """Beside larger numbers a tiny one reads best as 0.000, unless it is a p-value."""
    if column.dtype.kind == "f" and column.abs().max() >= 0.01 and not re.search(r"(?i)\bp(\b|_)", name):
        column = column.round(3) + 0.0
    return [format_cell(value) for value in column]


def format_cell(value: object) -> str:
    if value is None or value is pd.NA or value != value:
        return "–"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def render_page(template: str, **context: Any) -> str:
    """Fill a template of `templates/`, which extends "base.html". Every value is escaped."""
    return _environment().get_template(template).render(**context)


def write_page(path: Path, template: str, **context: Any) -> None:
    html = render_page(template, **context)
    with atomic_file(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lungfeat.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = lungfeat.__version__
    environment.filters.update(table=table_html, figure=figure_html, cell=format_cell)
    return environment
