"""Text from bytes, for tables, manifests and parameter files alike."""

import os
from pathlib import Path

import webencodings

from lungfeat.errors import TableError


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text by its byte-order mark, else in `encoding`, else in UTF-8."""
    try:
        return webencodings.decode(data, encoding or "utf-8", errors="strict")[0]
    except LookupError:
        raise TableError(f"--encoding {encoding!r} is unknown. Give one such as cp1252 or gbk.") from None
    except UnicodeError:
        raise TableError(
            f"it is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding with --encoding: "
            'cp1252 in western Europe and America, gbk in China (in Python, encoding="gbk").'
        ) from None


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    try:
        return decode(Path(path).read_bytes(), encoding)
    except TableError as error:
        raise TableError(f"{Path(path).name}: {error.message}") from None
