"""The models of one fold often need the same fit on the same rows, which is then made once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib
import numpy as np

T = TypeVar("T")

_CACHE: ContextVar[dict[str, Any] | None] = ContextVar("fits", default=None)


@contextmanager
def reusing_fits() -> Iterator[None]:
    token = _CACHE.set({})
    try:
        yield
    finally:
        _CACHE.reset(token)


def once(fit: Callable[..., T], *arguments: Any) -> T:
    """`fit(*arguments)`. Inside `reusing_fits`, equal calls share one result, which must not be changed."""
    if (cache := _CACHE.get()) is None:
        return fit(*arguments)
    key = joblib.hash(
        [fit, *(np.ascontiguousarray(a) if isinstance(a, np.ndarray) else a for a in arguments)],
        hash_name="sha1",
    )
    if key not in cache:
        cache[key] = fit(*arguments)
    return cache[key]
