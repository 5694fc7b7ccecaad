"""The frame of every report: one offline HTML file in which users' text stays text."""

from __future__ import annotations

import base64
import functools
import io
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
    return image_html(figure_bytes(figure), "image/svg+xml", alt)


def table_html(frame: pd.DataFrame) -> Markup:
    """The columns of `frame` as a table. The index is left out."""
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    columns = [_format_column(str(name), column) for name, column in frame.items()]
    rows = zip(*columns, strict=True)
    template = _environment().get_template("table.html")
    return Markup(template.render(names=list(frame.columns), numeric=numeric, rows=rows))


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
