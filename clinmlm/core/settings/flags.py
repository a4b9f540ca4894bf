"""A settings class as a command's flags and `--help`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, TypeVar

import simple_parsing
from simple_parsing import docstring

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, setting_names
from clinmlm.core.settings.help import help_text
from clinmlm.core.settings.yaml_file import unknown_setting

Parsed = TypeVar("Parsed", bound=Settings)


class _Parser(simple_parsing.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ClinmlmError(f"{message}; see `{self.prog} --help`")


@contextmanager
def _without_docstrings() -> Iterator[None]:
    """For a --help of its own, the parser would parse the class's source again for each field."""
    read = docstring.get_attribute_docstring
    docstring.get_attribute_docstring = lambda *_: docstring.AttributeDocString()
    try:
        yield
    finally:
        docstring.get_attribute_docstring = read


def parse_settings(kind: type[Parsed], argv: Sequence[str], command: str) -> Parsed:
    settings, unknown = parse_known_settings(kind, argv, command)
    if unknown:
        raise unknown_setting(unknown[0], (f"--{name}" for name in setting_names(kind)), f"clinmlm {command}")
    return settings


def parse_known_settings(kind: type[Parsed], argv: Sequence[str], command: str) -> tuple[Parsed, list[str]]:
    """Also returns the arguments that are not settings of `kind`."""
    if {"-h", "--help"} & set(argv):
        print(help_text(kind, command))
        raise SystemExit(0)
    parser = _Parser(prog=f"clinmlm {command}", allow_abbrev=False, add_help=False)
    with _without_docstrings():
        parser.add_arguments(kind, dest="settings")  # type: ignore[type-var]
    parser._preprocessing(args=list(argv))  # which adds the flags
    optional = [action for action in parser._actions if not action.option_strings and action.nargs == "?"]
    for action in parser._actions:
        if "typing.Literal" in getattr(action.type, "__name__", ""):  # a choice that may be left out
            action.type = str
        if not action.option_strings:
            action.metavar = action.dest.rpartition(".")[2].upper()
        if action not in optional:  # only what is typed is taken; the class has the recipe and the defaults
            action.default, action.required = argparse.SUPPRESS, not action.option_strings
    typed, unknown = argparse.ArgumentParser.parse_known_args(parser, argv)
    for action in optional:  # argparse gives up on one as soon as it meets a flag
        if getattr(typed, action.dest) is None and unknown and not unknown[0].startswith("-"):
            setattr(typed, action.dest, unknown.pop(0))
    given = {name.rpartition(".")[2]: value for name, value in vars(typed).items()}
    return kind(**given), unknown
