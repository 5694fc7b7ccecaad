"""What a stored form is, how an estimator becomes one, and how it is written down."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import LungfeatError


class Form:
    """A fitted step, as a frozen dataclass of arrays, JSON values and other forms.

    A form's name and fields are a lasting promise. A field may be added only with a default.
    """

    def apply(self, X: NDArray) -> NDArray:
        """New columns for the rows of `X`, or, from a classifier, the probability of each class."""
        raise NotImplementedError

    def extras(self, X: NDArray) -> dict[str, NDArray]:
        """Further results to list beside the probabilities, such as a score's points."""
        return {}

    def adapted(self, X: NDArray) -> "Form":
        """The form to use for these new rows. Only ComBat differs, as it measures a new site on them."""
        return self


FormType = TypeVar("FormType", bound=type[Form])
Freezer = Callable[[Any], Form]

_FORMS: dict[str, type[Form]] = {}
_NAMES: dict[type[Form], str] = {}
_FREEZERS: dict[str, Freezer] = {}


def stored(name: str) -> Callable[[FormType], FormType]:
    """Register a form under the name that it has on disk."""

    def register(kind: FormType) -> FormType:
        _FORMS[name], _NAMES[kind] = kind, name
        return kind

    return register


def freezer(*names: str) -> Callable[[Freezer], Freezer]:
    """Register how to freeze another library's estimators, each named as "package.Class"."""

    def register(function: Freezer) -> Freezer:
        _FREEZERS.update(dict.fromkeys(names, function))
        return function

    return register


def freeze(fitted: Any) -> Form:
    """The form that computes what a fitted estimator does."""
    if hasattr(fitted, "freeze"):
        return fitted.freeze()
    for kind in type(fitted).__mro__:
        if function := _FREEZERS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            return function(fitted)
    raise LungfeatError(f"A {type(fitted).__name__} has no stored form, so this model cannot be saved.")


def encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    """`value` as JSON. Its arrays are added to `arrays` and referred to by name."""
    if isinstance(value, Form):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}  # type: ignore[arg-type]
        return {"form": _NAMES[type(value)], "fields": encode(fields, arrays)["dict"]}
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.array(value, order="C")
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": {key: encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(data: Any, arrays: dict[str, NDArray]) -> Any:
    """The reverse of `encode`, with tuples for sequences. It builds registered forms and nothing else."""
    if isinstance(data, list):
        return tuple(decode(item, arrays) for item in data)
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return arrays[data["array"]]
    if "dict" in data:
        return {key: decode(item, arrays) for key, item in data["dict"].items()}
    if data["form"] not in _FORMS:
        raise LungfeatError(
            f"The model has a step {data['form']!r} that this release lacks. Upgrade lungfeat."
        )
    return _FORMS[data["form"]](**decode({"dict": data["fields"]}, arrays))
