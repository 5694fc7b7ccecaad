"""Groups of options as a command's parameters."""

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, get_args, get_origin

import typer

from lungfeat.options.base import OptionGroup

Command = Callable[..., None]


def takes(*groups: type[OptionGroup]) -> Callable[[Command], Command]:
    """Give a command the options of `groups`, which it receives as `**options` for its Python function."""

    def decorate(command: Command) -> Command:
        own = [
            each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD
        ]
        parameters = [*own, *(parameter for group in groups for parameter in _parameters(group))]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def _parameters(group: type[OptionGroup]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(group).parameters.values():
        if get_origin(parameter.annotation) is Annotated:
            yield _for_typer(parameter, group.heading)
        elif inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, OptionGroup):
            yield from _parameters(parameter.annotation)


def _for_typer(parameter: inspect.Parameter, heading: str | None) -> inspect.Parameter:
    kind, option = get_args(parameter.annotation)
    default: Any = parameter.default
    if isinstance(default, tuple):
        kind, default = list[option.cli_type or get_args(kind)[0]] | None, None  # type: ignore[misc]
    elif option.cli_type:
        kind = option.cli_type | None
    name = parameter.name.replace("_", "-")
    names = [f"--{name}/--no-{name}" if kind == bool | None else f"--{name}", *filter(None, [option.short])]
    described = typer.Option(
        *names,
        help=option.help,
        metavar=option.metavar,
        show_default=default not in (None, False) or kind is int,
        rich_help_panel=None if default is parameter.empty else heading,
    )
    return parameter.replace(
        kind=parameter.KEYWORD_ONLY, annotation=Annotated[kind, described], default=default
    )
