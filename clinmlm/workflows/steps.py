"""A workflow shows each of its steps as the command that a user would type."""

import shlex
from collections.abc import Sequence
from typing import Any

from clinmlm.core.terminal import say

_POSITIONAL = ("folders", "results")


def command_line(command: str, flags: dict[str, Any], more: Sequence[str] = ()) -> str:
    words = ["clinmlm", *command.split()]
    for name, value in flags.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += [*[f"--{name}"] * (name not in _POSITIONAL), *map(str, values)]
    return shlex.join([*words, *more])


def shown_step(command: str, kind: Any, more: Sequence[str] = (), /, **flags: Any) -> Any:
    """Gives the command's settings, of the dataclass `kind`. `more` are words that follow them, as Beam's options."""
    say(f"\n$ {command_line(command, flags, more)}")
    return kind(**flags)
