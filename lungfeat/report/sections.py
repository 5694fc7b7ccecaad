"""A report as a list of sections, whose tables and figures are also saved as files of their own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from lungfeat.report.page import describe_figure, figure_bytes, image_html, write_page
from lungfeat.tables import write_table


@dataclass(frozen=True)
class Caution:
    text: str


@dataclass(frozen=True, eq=False)
class Table:
    """Saved whole as tables/<name>.csv, while the page shows the first `rows` rows."""

    name: str
    frame: pd.DataFrame
    caption: str = ""
    rows: int = 60


@dataclass(frozen=True, eq=False)
class Plot:
    """Saved as figures/<name>.svg and .png."""

    name: str
    figure: Figure
    caption: str = ""
    alt: str = ""  # what it shows, for a reader who cannot see it; by default its axes and legend


Item = str | Markup | Caution | Table | Plot


@dataclass(frozen=True, eq=False)
class Section:
    """A heading and its items. A plain string is a paragraph. A section without items is not shown."""

    title: str
    items: Sequence[Item]


def write_sections(folder: Path, template: str, sections: Sequence[Section], **context: Any) -> None:
    """Write report.html, tables/ and figures/ in `folder`."""
    taken: set[str] = set()
    shown = [(s.title, [_export(item, folder, taken) for item in s.items]) for s in sections if s.items]
    write_page(folder / "report.html", template, sections=shown, **context)


def _export(item: Item, folder: Path, taken: set[str]) -> dict[str, Any]:
    """Save an item's files, and return what the page needs to show it."""
    if isinstance(item, Table):
        file = f"{_file_stem('tables', item.name, taken)}.csv"
        write_table(item.frame, folder / file)
        return {"kind": "table", "item": item, "file": file}
    if isinstance(item, Plot):
        stem, drawing = _file_stem("figures", item.name, taken), figure_bytes(item.figure)
        (folder / "figures").mkdir(exist_ok=True)
        (folder / f"{stem}.svg").write_bytes(drawing)
        (folder / f"{stem}.png").write_bytes(figure_bytes(item.figure, "png"))
        alt = item.alt or describe_figure(item.figure)
        return {"kind": "plot", "item": item, "image": image_html(drawing, "image/svg+xml", alt)}
    kind = "caution" if isinstance(item, Caution) else "html" if isinstance(item, Markup) else "text"
    return {"kind": kind, "item": item}


def _file_stem(subfolder: str, name: str, taken: set[str]) -> str:
    """A name may hold a user's text, which must not become a path or clash with another."""
    stem = plain = f"{subfolder}/{re.sub(r'[^a-z0-9_-]+', '_', name.lower())[:60]}"
    count = 1
    while stem in taken:
        count += 1
        stem = f"{plain}_{count}"
    taken.add(stem)
    return stem
