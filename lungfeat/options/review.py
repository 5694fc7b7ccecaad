"""Options of `review`."""

from dataclasses import dataclass
from typing import Annotated

from lungfeat.options.base import Option, OptionGroup


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(OptionGroup):
    port: Annotated[int, Option("The port to listen on, as for an SSH tunnel. 0 takes a free one.", "N")] = 0
    no_browser: Annotated[bool, Option("Only print the address.")] = False
