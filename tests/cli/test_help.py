import dataclasses
import re
import shlex
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from clinmlm.cli import COMMANDS, main
from clinmlm.core.settings.base import Settings, setting_names
from clinmlm.core.settings.flags import parse_settings
from clinmlm.core.settings.help import MAIN, examples, flags_of, groups_of
from docs.make_reference import PAGE, REGENERATE, SETTINGS, reference
from tests.helpers import ROOT


@pytest.mark.parametrize("command", SETTINGS)
def test_help_opens_with_an_example_and_few_flags_and_has_them_all(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([*command.split(), "--help"])
    assert stop.value.code == 0
    kind, text = SETTINGS[command], capsys.readouterr().out
    assert text.index(examples(kind)[0]) < text.index(f"{MAIN}:")
    assert 1 <= len(groups_of(kind)[MAIN]) <= 8
    assert sorted(flag.name for flag in flags_of(kind)) == sorted(setting_names(kind))
    assert all(flag.text and f"\n  {flag.usage}" in text for flag in flags_of(kind))


@pytest.mark.parametrize("command", SETTINGS)
def test_every_example_parses(command, monkeypatch):
    monkeypatch.setattr("clinmlm.workflows.audit.settings.read_record", lambda _: {"version": 1})
    monkeypatch.setattr("clinmlm.workflows.audit.settings.recorded_path", lambda _, name: name)
    for example in examples(SETTINGS[command]):
        example = example.replace("deepspeed launch/pretrain.py", "clinmlm pretrain")
        assert example.startswith(f"clinmlm {command}")
        skipped = 1 + len(command.partition(" --")[0].split())
        assert isinstance(parse_settings(SETTINGS[command], shlex.split(example)[skipped:], command), Settings)


@pytest.mark.slow
def test_no_commands_help_imports_torch_or_beam():
    script = f"""
import contextlib, sys
from clinmlm.cli import main
for command in {[*SETTINGS, "analyze"]!r}:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    assert not {{"torch", "transformers", "apache_beam", "deepspeed"}} & set(sys.modules), command
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert "usage: clinmlm analyze ANALYSIS" in done.stdout


def test_a_new_flag_joins_the_heading_above_it():
    @dataclasses.dataclass(kw_only=True)
    class Mine(Settings):
        """Tries.

        $ clinmlm try --shown 1
        """

        plain: int = 0
        # --- Speed ---
        shown: int = 0
        needed: int
        added: int = 0

    groups = {heading: [flag.name for flag in flags] for heading, flags in groups_of(Mine).items()}
    assert groups == {MAIN: ["shown", "plain", "needed"], "Speed": ["added"]}


def test_a_second_folder_may_follow_a_flag():
    settings = parse_settings(SETTINGS["analyze errors"], ["a", "--output", "page.html", "b"], "")
    assert (settings.results.name, settings.other.name) == ("a", "b")


def test_the_reference_is_current():
    is_current = PAGE.read_text(encoding="utf-8") == reference()
    assert is_current, f"docs/reference.md is stale; run `{REGENERATE}`"


def test_the_reference_renders_every_flag_and_its_links_lead_somewhere():
    assert {name.split()[0] for name in SETTINGS} == set(COMMANDS)
    page = MarkdownIt("commonmark").enable("table").render(reference())
    assert "<p>|" not in page and "<e>" not in page and "<em>" not in page
    for flag in (flag for kind in SETTINGS.values() for flag in flags_of(kind)):
        assert re.search(rf"<td>(<code>\S+</code>, )?<code>\[?(--{flag.name}|{flag.name.upper()})\b", page), flag.name
    assert page.count("<td><code>--line_joiner") == 1
    anchors = [title.lower().replace(" ", "-") for title in re.findall("<h[23]>(.*?)</h", page)]
    assert len(set(anchors)) == len(anchors) and set(re.findall('href="#(.*?)"', page)) <= set(anchors)
