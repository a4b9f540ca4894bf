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
from simple_parsing.utils import Dataclass

from clinmlm.core.errors import ClinmlmError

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
        raise unknown_setting(unknown[0], _flags(kind), f"clinmlm {command}")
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
            path = _find_recipe(recipe, recipes)
            recipe_flags = _recipe_flags(kind, path)
    parser = _Parser(prog=f"clinmlm {command}", allow_abbrev=False, formatter_class=_HelpFormatter)
    parser.add_arguments(kind, dest="settings")
    try:
        parsed, unknown = parser.parse_known_args([*recipe_flags, *argv])  # of two values for a flag, the last wins
    except ClinmlmError as error:
        from_recipe = {word.partition("=")[0] for word in recipe_flags} - {word.partition("=")[0] for word in argv}
        flag = re.search(r"--\w+", str(error))
        raise ClinmlmError(f"{path}: {error}" if flag and flag[0] in from_recipe else str(error)) from None
    return parsed.settings, unknown


def unknown_setting(name: str, known: Iterable[str], place: str) -> ClinmlmError:
    name = name.partition("=")[0]
    close = difflib.get_close_matches(name, list(known), n=1)
    fix = f"did you mean {close[0]}?" if close else "remove it"
    return ClinmlmError(f"{place}: unknown setting {name}; {fix}")


def _flags(kind: Any) -> list[str]:
    return [f"--{field.name}" for field in dataclasses.fields(kind)]


def _find_recipe(recipe: str, recipes: Path) -> Path:
    shipped = {path.stem: path for path in sorted(recipes.glob("*.yaml"))}
    path = shipped.get(recipe, Path(recipe))
    if not path.is_file():
        raise ClinmlmError(f"--recipe {recipe}: no such recipe; give a YAML file or one of {', '.join(shipped)}")
    return path


def _recipe_flags(kind: Any, path: Path) -> list[str]:
    try:
        # Nodes keep values as text, so `on` and `5e-5` mean what they do as flags.
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ClinmlmError(f"{path}: not valid UTF-8 YAML ({' '.join(str(error).split())}); mend it") from None
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise ClinmlmError(f"{path}: a recipe is lines of `setting: value`; rewrite it so")
    names, flags = [field.name for field in dataclasses.fields(kind)], {}
    for key, node in root.value:
        name, place = key.value, f"{path}, line {key.start_mark.line + 1}"
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if not all(isinstance(item, yaml.ScalarNode) and item.value for item in [key, *items]):
            raise ClinmlmError(f"{place}: a setting takes a value, or a list of values; give one, or remove the line")
        if name not in names:
            raise unknown_setting(name, names, str(path))
        if name in flags:
            raise ClinmlmError(f"{place}: {name} is given twice; keep one")
        flags[name] = [f"--{name}={node.value}"] if items == [node] else [f"--{name}", *(item.value for item in items)]
    return [word for words in flags.values() for word in words]
