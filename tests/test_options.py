import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

import lungfeat
from lungfeat.cli import app
from lungfeat.cli.options import takes
from lungfeat.errors import LungfeatError
from lungfeat.options.base import Option, OptionGroup, public


@dataclass(frozen=True)
class Inner(OptionGroup):
    label_cut: Annotated[float, Option("Where to cut.")] = 0.5
    pairs: Annotated[Sequence[str], Option("Some pairs.", "A=B")] = ()


@dataclass(frozen=True)
class Outer(OptionGroup):
    inner: Inner
    jobs: Annotated[int | None, Option("How many.", "N", "-j")] = None
    fill: Annotated[bool | None, Option("Whether to fill.")] = None


@public
def work(source, *, options: Outer):
    """Do it."""
    if source == "bad":
        raise LungfeatError("In a--label-cut, change --label-cut or -j, not --other.")
    return options


def test_groups_become_keyword_arguments():
    assert list(inspect.signature(work).parameters) == ["source", "label_cut", "pairs", "jobs", "fill"]
    assert "label_cut\n    Where to cut." in work.__doc__
    assert work("x", label_cut=None, jobs=2) == Outer(Inner(0.5), 2)
    with pytest.raises(TypeError, match="folds"):
        work("x", folds=3)


@pytest.mark.parametrize(
    ("given", "read"),
    [("a=1", ("a=1",)), (["a=1"], ("a=1",)), ({"a": [1, 2], "b": "x"}, ("a=1", "a=2", "b=x"))],
)
def test_a_repeated_option_takes_one_value_a_list_or_a_dict(given, read):
    assert work("x", pairs=given).inner.pairs == read


def test_errors_name_arguments_in_python_and_options_on_the_command_line():
    with pytest.raises(LungfeatError) as raised:
        work("bad")
    assert str(raised.value) == "In a--label-cut, change `label_cut` or `jobs`, not --other."
    assert raised.value.message == "In a--label-cut, change --label-cut or -j, not --other."


def test_groups_become_a_commands_options():
    command, seen = typer.Typer(), []

    @command.command()
    @takes(Outer)
    def run(source: str, **options):
        seen.append(work(source, **options))

    for arguments in ("x", "x --label-cut 2 --pairs a=1 --pairs b=2 -j 3 --no-fill"):
        assert CliRunner().invoke(command, arguments).exit_code == 0
    assert seen == [Outer(Inner()), Outer(Inner(2, ("a=1", "b=2")), 3, False)]


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_option_of_a_command_is_an_argument_of_its_function(name):
    command = typer.main.get_command(app).commands[name]
    arguments = inspect.signature(getattr(lungfeat, name.replace("-", "_"))).parameters
    options = {
        each.name for part in getattr(command, "commands", {name: command}).values() for each in part.params
    }
    assert options <= set(arguments)
    assert all(each.kind != each.VAR_KEYWORD for each in arguments.values())
