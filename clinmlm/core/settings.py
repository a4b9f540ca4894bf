"""A stage's settings dataclass, filled from a recipe and then from flags."""

import argparse
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import simple_parsing
from simple_parsing.utils import Dataclass

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.yaml_file import find_yaml, read_yaml, unknown_setting

Settings = TypeVar("Settings", bound=Dataclass)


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
        raise unknown_setting(unknown[0], (f"--{name}" for name in setting_names(kind)), f"clinmlm {command}")
    return settings


def parse_known_settings(
    kind: type[Settings], argv: Sequence[str], command: str, recipes: Path | None = None
) -> tuple[Settings, list[str]]:
    """Also returns the arguments that are not settings of `kind`."""
    path, recipe_flags = None, []
    if recipes:
        finder = _Parser(prog=f"clinmlm {command}", add_help=False, allow_abbrev=False)
        finder.add_argument("--recipe")
        if recipe := finder.parse_known_args(list(argv))[0].recipe:
            path = find_yaml(recipe, recipes, "recipe")
            entries = read_yaml(path).mapping(setting_names(kind))
            recipe_flags = [word for name, entry in entries.items() for word in entry.as_flag(name)]
    parser = _Parser(prog=f"clinmlm {command}", allow_abbrev=False, formatter_class=_HelpFormatter)
    parser.add_arguments(kind, dest="settings")
    try:
        parsed, unknown = parser.parse_known_args([*recipe_flags, *argv])  # of two values for a flag, the last wins
    except ClinmlmError as error:
        from_recipe = {word.partition("=")[0] for word in recipe_flags} - {word.partition("=")[0] for word in argv}
        flag = re.search(r"--\w+", str(error))
        raise ClinmlmError(f"{path}: {error}" if flag and flag[0] in from_recipe else str(error)) from None
    return parsed.settings, unknown


def setting_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]
