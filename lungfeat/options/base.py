"""Groups of options, and the functions that take them."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

from lungfeat.errors import LungfeatError

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    """How `--help` and the API reference describe a field of an `OptionGroup`."""

    help: str
    metavar: str | None = None
    short: str | None = None  # such as "-j"
    cli_type: Any = None  # where Python accepts more than the command line, such as a DataFrame for a path


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Options that travel together: fields annotated with an `Option`, or other groups.

    A field whose default is a tuple may be repeated. From Python it also takes one value, or a dict in
    place of NAME=VALUE pairs.
    """

    heading: ClassVar[str | None] = None  # of the group's panel in --help

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(field.default, tuple):
                object.__setattr__(self, field.name, _repeated(getattr(self, field.name)))

    @classmethod
    def parameters(cls) -> dict[str, inspect.Parameter]:
        """Every option, as a keyword argument."""
        found: dict[str, inspect.Parameter] = {}
        for name, parameter in inspect.signature(cls).parameters.items():
            if _is_group(parameter.annotation):
                found |= parameter.annotation.parameters()
            elif get_origin(parameter.annotation) is Annotated:
                found[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)
        return found

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """The group, from those of `arguments` that belong to it. None stands for the default."""
        values = {}
        for name, parameter in inspect.signature(cls).parameters.items():
            if _is_group(parameter.annotation):
                values[name] = parameter.annotation.from_arguments(arguments)
            elif arguments.get(name) is not None:
                values[name] = arguments[name]
        return cls(**values)


def public(function: Callable[..., T]) -> Callable[..., T]:
    """Make a function part of the Python API.

    Each of its `OptionGroup` parameters becomes that group's keyword arguments, in the signature and in
    the docstring. Its errors name those arguments, where the command line's name options.
    """
    declared = inspect.signature(function)
    groups = {name: kind for name, each in declared.parameters.items() if (kind := _group_of(each, function))}
    options = {name: each for group in groups.values() for name, each in group.parameters().items()}
    own = [each for name, each in declared.parameters.items() if name not in groups]
    plain = [each.replace(annotation=get_args(each.annotation)[0]) for each in options.values()]
    signature = declared.replace(parameters=[*own, *plain])

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> T:
        given = {name: kwargs.pop(name) for name in options if name in kwargs}
        try:
            for name, group in groups.items():
                kwargs[name] = group.from_arguments(given)
            return function(*args, **kwargs)
        except LungfeatError as error:
            error.name_arguments(signature.parameters)
            raise

    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    if options:
        wrapper.__doc__ = f"{inspect.getdoc(function)}\n\n{_documentation(options.values())}"
    return wrapper


def _is_group(annotation: Any) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, OptionGroup)


def _group_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> type[OptionGroup] | None:
    """Annotations are text in a module that postpones them, so they are looked up by name."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        annotation = function.__globals__.get(annotation)
    return annotation if _is_group(annotation) else None


def _repeated(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{name}={each}" for name, values in value.items() for each in _repeated(values))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(value)
    return () if value is None else (value,)


def _documentation(options: Iterable[inspect.Parameter]) -> str:
    lines = ["Other Parameters", "----------------"]
    for parameter in options:
        option = get_args(parameter.annotation)[1]
        form = f"``{option.metavar}``. " if option.metavar and "=" in option.metavar else ""
        lines += [parameter.name, textwrap.indent(textwrap.fill(form + option.help, 100), "    ")]
    return "\n".join(lines)
