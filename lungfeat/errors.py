"""Errors that a user can act on. Each message says what is wrong, where, and what to do."""

import importlib
import re
from collections.abc import Collection
from types import ModuleType

_OPTION = re.compile(r"(?<![^\s(])(?:--[a-z][a-z-]*|-[oj]\b)")
_SHORT = {"-o": "output", "-j": "jobs"}


class LungfeatError(Exception):
    """Bad usage or input. The command line prints the message and exits with status 2.

    Messages are written with the command line's options, and `message` always holds them so.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def name_arguments(self, arguments: Collection[str]) -> None:
        """Spell the options that are among a Python function's `arguments` as that function does."""

        def spell(option: re.Match[str]) -> str:
            name = _SHORT.get(option[0], option[0][2:].replace("-", "_"))
            return f"`{name}`" if name in arguments else option[0]

        self.args = (_OPTION.sub(spell, self.args[0]),)


class ScanError(LungfeatError):
    """A scan cannot be used. In a batch it costs that case alone."""


class MaskError(ScanError):
    """A mask cannot be used with its scan."""


class TableError(LungfeatError):
    """A table cannot be read, or does not fit the request."""


class WeightsError(LungfeatError):
    """Network weights are missing, damaged or of another architecture."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise LungfeatError(
            f"This needs {error.name}, which is not installed. "
            f'In your copy of lungfeat, run: pip install ".[{extra}]"'
        ) from error
