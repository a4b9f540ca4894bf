"""Reads the built-in `rules.yaml`, and the user's files of the same form."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Annotated, Literal, NamedTuple

import pydantic
import yaml

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError, decoding
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.tagging.context.phrases import Alphabet, Phrases, any_of
from clinmlm.tagging.labels import type_of_label

Values = tuple[tuple[str, str], ...]  # attributes' names and values
_ATTRIBUTE_OF = {value: name for name, values in CONTEXT_VALUES.items() for value in values}
_LIST_ITEM = re.compile(r"(?:\([^()]*\)|[^,])+")  # a comma in brackets is a choice
MAX_WORDS = 100  # of a scope, which keeps time linear in a note with no full stop


def _as_list(given: object) -> object:
    if not isinstance(given, str):
        return given
    return [each.strip() for each in _LIST_ITEM.findall(given) if each.strip()]


_List = Annotated[list[str], pydantic.BeforeValidator(_as_list)]


class _Entry(pydantic.BaseModel, extra="forbid"):
    sets: _List = []
    only_types: _List = []
    except_types: _List = ["anatomical_site"]  # `no pain in the chest` denies no chest


class _Trigger(_Entry):
    sets: _List
    cues: _List
    scope: Literal["forward", "backward", "both", "either", "self", "answer", "box"] = "forward"
    words: int = pydantic.Field(MAX_WORDS, ge=1, le=MAX_WORDS)
    until: _List = []
    unless: _List = []
    weak: bool = False


class _Section(_Entry):
    headings: _List


class _File(pydantic.BaseModel, extra="forbid"):
    version: Literal["1"] = "1"
    lists: dict[str, _List] = {}
    triggers: list[_Trigger] = []
    false_cues: _List = []
    ends: dict[str, _List] = {}
    sections: dict[str, _Section] = {}


class Effect(NamedTuple):
    """What a trigger or a heading says of the entities in its scope."""

    values: Values
    only_types: frozenset[str]
    except_types: frozenset[str]
    weak: bool = False  # it overrules a heading, but no other trigger


class Trigger(NamedTuple):
    effect: Effect
    scope: str
    words: int
    ends: tuple[re.Pattern[str], ...]
    unless: re.Pattern[str] | None


def plain_type(name: str) -> str:
    """So that a rule for `medication` holds for a model's `Drug`."""
    return type_of_label(name) or name.casefold()


class RuleSet:
    """A later file's meaning of a phrase replaces an earlier one's. Lists and ends add up."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.alphabet = Alphabet()
        self._names: dict[str, str] = {}  # of each heading's section
        self._sections: dict[str, Effect] = {}
        read = [(path, _read(path)) for path in (str(files(__package__) / "rules.yaml"), *paths)]
        for name in dict.fromkeys(name for _, file in read for name in file.lists):
            for path, file in read:
                with _naming(path):
                    self.alphabet.add_list(name, file.lists.get(name, []))
        ends: dict[str, list[str]] = defaultdict(list)
        for path, file in read:
            with _naming(path):
                for name, patterns in file.ends.items():
                    if name not in ("all", *_ATTRIBUTE_OF):
                        raise ValueError(f"`ends` has `{name}`; choose from all, {', '.join(_ATTRIBUTE_OF)}")
                    ends[name] += self.alphabet.spell(patterns)
        self._ends = {value: any_of(ends["all"] + ends[value]) for value in _ATTRIBUTE_OF}
        cues: dict[str, list[Trigger]] = {}
        for path, file in read:
            with _naming(path):
                cues |= self._cues(file)
                self._add_sections(file)
        self.cues = Phrases(cues)
        self.headings = {phrase: (name, self._sections[name]) for phrase, name in self._names.items()}
        self.closers = frozenset(self.alphabet.spell(["<closer>"]))
        self.leaders = tuple(self.alphabet.spell(["<leader>"]))
        self.nothing = any_of(self.alphabet.spell(["<nothing>"]))
        self.conjunctions = frozenset(self.alphabet.spell(["<conjunction>"]))

    def _cues(self, file: _File) -> dict[str, list[Trigger]]:
        spell = self.alphabet.spell
        cues: dict[str, list[Trigger]] = {phrase: [] for phrase in spell(file.false_cues)}
        for entry in file.triggers:
            if not (effect := _effect(entry)).values:
                raise ValueError(f"a trigger sets nothing; choose from {', '.join(_ATTRIBUTE_OF)}")
            ends = (self._ends[entry.sets[0]], *([any_of(spell(entry.until))] if entry.until else []))
            unless = any_of(spell(entry.unless)) if entry.unless else None
            trigger = Trigger(effect._replace(weak=entry.weak), entry.scope, entry.words, ends, unless)
            for phrase in set(spell(entry.cues)):
                cues.setdefault(phrase, []).append(trigger)
        return cues

    def _add_sections(self, file: _File) -> None:
        for name, entry in file.sections.items():
            if "sets" in entry.model_fields_set or name not in self._sections:
                self._sections[name] = _effect(entry)
            self._names |= dict.fromkeys(self.alphabet.spell(entry.headings), name)


def _effect(entry: _Entry) -> Effect:
    if unknown := [value for value in entry.sets if value not in _ATTRIBUTE_OF]:
        raise ValueError(f"`sets` has `{unknown[0]}`; choose from {', '.join(_ATTRIBUTE_OF)}")
    values = tuple((_ATTRIBUTE_OF[value], value) for value in entry.sets)
    only_types = frozenset(map(plain_type, entry.only_types))
    return Effect(values, only_types, frozenset(map(plain_type, entry.except_types)) - only_types)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ClinmlmError(f"{path}: {error}") from None


def _read(path: str) -> _File:
    try:
        with decoding(path, at_once=True):
            text = storage.read_bytes(path).decode("utf-8-sig")
        return _File.model_validate(yaml.load(text, yaml.CBaseLoader))  # which leaves `no` a word, and runs nothing
    except (FileNotFoundError, IsADirectoryError):
        raise ClinmlmError(f"{path}: no such file of context rules; check the path") from None
    except yaml.YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ClinmlmError(f"{path}{line}: is not YAML; mend it, and put phrases with signs in quotes") from None
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f", {part + 1 if isinstance(part, int) else part}" for part in fault["loc"])
        reason = "must hold names and their values" if fault["type"] == "model_type" else fault["msg"].lower()
        raise ClinmlmError(f"{path}{place}: {reason}; see the form of context rules in docs/tagging.md") from None
