from dataclasses import dataclass, field
from typing import Literal

import pytest

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings import parse_known_settings, parse_settings


@dataclass(frozen=True)
class Settings:
    output: str
    recipe: str | None = None
    learning_rate: float = 0.15
    """15% unless given."""
    markers: Literal["on", "off"] = "on"
    dry_run: bool = False
    steps: int | None = 5
    seeds: list[int] = field(default_factory=list)


@pytest.fixture
def parse(tmp_path):
    def parse(recipe, *flags):
        (tmp_path / "mine.yaml").write_bytes(recipe if isinstance(recipe, bytes) else recipe.encode())
        return parse_settings(Settings, ["--output", "o", "--recipe", "mine", *flags], "try", tmp_path)

    return parse


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_means_what_its_flags_would(parse, encoding):
    recipe = "# å\r\nlearning_rate: 5e-5\r\nmarkers: off\r\ndry_run: true\r\nseeds: [1, 2]\r\n"
    assert parse(recipe.encode(encoding)) == Settings("o", "mine", 5e-5, "off", True, 5, [1, 2])


def test_flags_override_a_recipe(parse):
    settings = parse("steps: 7\nseeds: [1, 2]\ndry_run: true", "--steps=9", "--seeds", "3", "--dry_run=false")
    assert (settings.steps, settings.seeds, settings.dry_run) == (9, [3], False)


def test_a_recipe_may_be_a_path_or_empty(tmp_path):
    (tmp_path / "r.yml").write_text("")
    assert parse_settings(Settings, ["--output=o", f"--recipe={tmp_path}/r.yml"], "try", tmp_path / "none").steps == 5


@pytest.mark.parametrize(
    ("recipe", "flags", "expected"),
    [
        ("", ["--learning-rate=1"], "clinmlm try: unknown setting --learning-rate; did you mean --learning_rate?"),
        ("", ["--step", "1"], "did you mean --steps?"),
        ("", ["--steps", "many"], "argument --steps"),
        ("", ["--recipe", "other"], "other: no such recipe; give a YAML file or one of mine"),
        ("stepz: 1", [], "mine.yaml, line 1: unknown setting stepz; did you mean steps?"),
        ("markers: maybe", [], "mine.yaml: argument --markers"),
        ("steps: 1\nsteps: 2", [], "mine.yaml, line 2: steps is given twice"),
        ("output: {a: b}", [], "mine.yaml, line 1: "),
        ("seeds: [[1]]", [], "mine.yaml, line 1: "),
        ("output:", [], "mine.yaml, line 1: "),
        ("- steps", [], "lines of `setting: value`"),
        ("steps: [1", [], "not valid UTF-8 YAML"),
        ("output: å".encode("latin-1"), [], "not valid UTF-8 YAML"),
    ],
)
def test_a_fault_gets_one_line(parse, recipe, flags, expected):
    with pytest.raises(ClinmlmError) as raised:
        parse(recipe, *flags)
    (line,) = str(raised.value).splitlines()
    assert expected in line


def test_other_arguments_can_be_passed_on():
    assert parse_known_settings(Settings, ["--runner=x", "--output=o"], "try") == (Settings("o"), ["--runner=x"])


def test_help_shows_each_fields_words(capsys):
    with pytest.raises(SystemExit):
        parse_settings(Settings, ["--help"], "try")
    assert "15% unless given." in capsys.readouterr().out
