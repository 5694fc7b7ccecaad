"""Work that several models of one fold would each repeat, such as the Lasso and PCA of a wide block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib

T = TypeVar("T")

_RESULTS: ContextVar[dict[Any, Any] | None] = ContextVar("results", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """Within it, `shared` remembers. Nothing outlives it."""
    token = _RESULTS.set({})
    try:
        yield
    finally:
        _RESULTS.reset(token)


def shared(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, or its earlier result for arguments of equal content."""
    if (results := _RESULTS.get()) is None:
        return function(*arguments)
    key = function, joblib.hash(arguments, hash_name="sha1")
    if key not in results:
        results[key] = function(*arguments)
    return results[key]
