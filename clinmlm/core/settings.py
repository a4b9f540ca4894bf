"""A stage's settings dataclass, filled from a recipe and then from flags."""

import argparse
import dataclasses
import difflib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import simple_parsing
import yaml

from clinmlm.core.errors import ClinmlmError

Settings = TypeVar("Settings")


class _HelpFormatter(simple_parsing.SimpleHelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str:
        # argparse reads help as a format string, and the settings speak of percentages.
        return re.sub(r"%(?!\()", "%%", super()._get_help_string(action) or "")


class _Parser(simple_parsing.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ClinmlmError(f"{message}; see `{self.prog} --help`")


def parse_settings(kind: type[Settings], argv: Sequence[str], command: str, recipes: Path | None = None) -> Settings:
    """Where `recipes` is given, `kind` has a `recipe` field: the name of a YAML file in that folder, or a path."""
    settings, unknown = parse_known_settings(kind, argv, command, recipes)
    if unknown:
        raise unknown_setting(unknown[0], _flags(kind), f"clinmlm {command}")
    return settings


def parse_known_settings(
    kind: type[Settings], argv: Sequence[str], command: str, recipes: Path | None = None
) -> tuple[Settings, list[str]]:
    """Also returns the arguments that are not settings of `kind`."""
    if recipes:
        finder = _Parser(prog=f"clinmlm {command}", add_help=False, allow_abbrev=False)
        finder.add_argument("--recipe")
        if recipe := finder.parse_known_args(list(argv))[0].recipe:
            argv = [*_recipe_flags(kind, recipe, recipes), *argv]  # of two values for a flag, the last wins
    parser = _Parser(prog=f"clinmlm {command}", allow_abbrev=False, formatter_class=_HelpFormatter)
    parser.add_arguments(kind, dest="settings")
    parsed, unknown = parser.parse_known_args(list(argv))
    return parsed.settings, unknown


def unknown_setting(name: str, known: Iterable[str], place: str) -> ClinmlmError:
    name = name.partition("=")[0]
    close = difflib.get_close_matches(name, list(known), n=1)
    fix = f"did you mean {close[0]}?" if close else "remove it"
    return ClinmlmError(f"{place}: unknown setting {name}; {fix}")


def _flags(kind: Any) -> list[str]:
    return [f"--{field.name}" for field in dataclasses.fields(kind)]


def _recipe_flags(kind: Any, recipe: str, recipes: Path) -> list[str]:
    shipped = {path.stem: path for path in sorted(recipes.glob("*.yaml"))}
    path = shipped.get(recipe, Path(recipe))
    if not path.is_file():
        raise ClinmlmError(f"--recipe {recipe}: no such recipe; give a YAML file or one of {', '.join(shipped)}")
    try:
        # BaseLoader keeps values as text, so `on` and `5e-5` mean what they do as flags.
        values = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise ClinmlmError(f"{path}: not valid UTF-8 YAML ({' '.join(str(error).split())}); mend it") from None
    if not isinstance(values, dict):
        raise ClinmlmError(f"{path}: a recipe is lines of `setting: value`; rewrite it so")
    names = [field.name for field in dataclasses.fields(kind)]
    flags = []
    for name, value in values.items():
        if name not in names:
            raise unknown_setting(name, names, str(path))
        flags += [f"--{name}", *map(str, value)] if isinstance(value, list) else [f"--{name}={value}"]
    return flags
