"""Recognising what names a person, and so may reach no output."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.tables.headings import says


def personal_kind(heading: str) -> str:
    """What a column of this heading holds, if no output may show it, or ""."""
    return says(heading, "names", "birth dates", "accession numbers", "personal details")


def is_name(text: str) -> bool:
    """`Doe^Jane` as DICOM writes it, `Jane Doe`, `Doe, J.` or 王小明, but not `Lung Cancer`."""
    parts = re.findall(r"[^\W\d_]+", text)
    written = 1 < len(parts) <= 4 and all(part[0].isupper() for part in (parts[0], parts[-1]))
    chinese = re.fullmatch(
        "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘于蒋蔡余杜叶程][一-鿿]{1,2}",
        text,
    )
    return bool(
        "^" in text or chinese or (written and not re.search(r"[\d_/]", text) and not says(text, "thing"))
    )


def without_names(ids: NDArray[np.object_]) -> NDArray[np.object_]:
    """IDs with "" in place of those that seem to be people's names."""
    cells = pd.Series(ids, dtype=object)
    words = cells.str.fullmatch(r"[^\W\d]{3,}([ ,.'^_-]+[^\W\d]*)*|[一-鿿]{2,}")
    letters = cells.str.replace(r"[\d_]+", " ", regex=True).str.strip()
    full = letters.map(is_name) & letters.str.contains(r"\w{3}[ ,^]+\w{3}")
    return np.where(
        full | (words & (cells.str.istitle() | (words.sum() >= 10) | ~cells.map(str.isascii))), "", ids
    )
