"""Writes reference.md from the commands' settings and recipes: python -m docs.make_reference"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from clinmlm.cli import GROUPS, analyze
from clinmlm.core.settings.help import MAIN, Flag, description, examples, flags_of, groups_of
from clinmlm.finetuning.settings import FinetuneSettings, ScoreSettings
from clinmlm.prediction.settings import ExportSettings, PredictSettings
from clinmlm.preprocessing.settings import PreprocessSettings, TagCommandSettings, VocabularySettings
from clinmlm.pretraining.settings import ConvertSettings, PretrainSettings
from clinmlm.workflows.analysis.comparison import CompareSettings
from clinmlm.workflows.analysis.identifier_scores import IdentifierScoreSettings
from clinmlm.workflows.audit.settings import AuditSettings
from clinmlm.workflows.demo import DemoSettings
from clinmlm.workflows.distillation.settings import DistillSettings
from clinmlm.workflows.doctor import DoctorSettings
from clinmlm.workflows.inspection import InspectSettings
from clinmlm.workflows.lexicon import LexiconSettings
from clinmlm.workflows.report.command import ReportSettings
from clinmlm.workflows.studies.command import StudySettings

PAGE = Path(__file__).with_name("reference.md")
REGENERATE = "python -m docs.make_reference"
SETTINGS: dict[str, Any] = {
    **{f"analyze {name}": kind for name, (kind, _) in analyze.ANALYSES.items()},
    "audit": AuditSettings,
    "compare": CompareSettings,
    "convert": ConvertSettings,
    "demo": DemoSettings,
    "distill": DistillSettings,
    "doctor": DoctorSettings,
    "export": ExportSettings,
    "finetune": FinetuneSettings,
    "inspect": InspectSettings,
    "lexicon": LexiconSettings,
    "predict": PredictSettings,
    "preprocess": PreprocessSettings,
    "pretrain": PretrainSettings,
    "report": ReportSettings,
    "score": ScoreSettings,
    "score --pseudonymise": IdentifierScoreSettings,
    "study": StudySettings,
    "tag": TagCommandSettings,
    "vocabulary": VocabularySettings,
}
_OPENING = f"""\
# Reference

Every command and flag, as `--help` gives them, and the [recipes](#recipes).
`{REGENERATE}` writes this page from the settings, so change those and not the page.

`N` is a whole number, `X` is any number, and `...` stands for one or more values. A flag with no value is a switch,
which is off unless given. A flag with no default is unset, and its text says what happens then. In the examples, `base`
is a Hugging Face encoder's name or folder. [The glossary](glossary.md) explains the terms."""


def reference() -> str:
    summaries = {name: summary for group in GROUPS.values() for name, summary in group.items()}
    commands = [name for first in summaries for name in SETTINGS if name.split()[0] == first]
    rows = [
        [heading * (not n), ", ".join(_link(each) for each in commands if each.split()[0] == name), summary]
        for heading, group in GROUPS.items()
        for n, (name, summary) in enumerate(group.items())
    ]
    parts = [_OPENING, _table(["", "Command", "Does"], rows), "## Commands"]
    shared: dict[str, dict[str, Flag]] = defaultdict(dict)
    users = defaultdict(list)
    for name in commands:
        kind = SETTINGS[name]
        parts += [f"### {name}", _prose(description(kind)), "\n".join(["```bash", *examples(kind), "```"])]
        for heading, flags in groups_of(kind).items():
            if own := [flag for flag in flags if heading == MAIN or flag.owner is kind]:
                parts += [f"**{heading}**"] * (heading != MAIN) + [_flag_table(own)]
        inherited = [flag for flag in flags_of(kind) if flag.owner is not kind and flag.heading]
        for flag in inherited:
            shared[str(flag.heading)][flag.name] = flag
        if headings := list(dict.fromkeys(str(flag.heading) for flag in inherited)):
            parts.append(f"It also takes these shared flags: {', '.join(map(_link, headings))}.")
        for heading in headings:
            users[heading].append(name)
    parts.append("## Shared flags")
    for heading, by_name in shared.items():
        parts += [f"### {heading}", f"For {', '.join(map(_link, users[heading]))}.", _flag_table(by_name.values())]
    parts += ["## Recipes", "`--recipe NAME` sets these values. A flag overrides them, and a blank keeps its default."]
    parts[-1] += " To turn off a switch that a recipe turns on, give it `false`, as in `--encoder_only false`."
    for name in commands:
        parts += _recipes(name) if SETTINGS[name].recipes else ()
    return "\n\n".join(parts) + "\n"


def _recipes(command: str) -> Iterator[str]:
    texts = {path.stem: path.read_text() for path in sorted(SETTINGS[command].recipes.glob("*.yaml"))}
    values = {name: dict(_flat(yaml.load(text, yaml.BaseLoader))) for name, text in texts.items()}
    openings = {name: re.match(r"(#.*\n)*", text)[0].replace("#", "").split() for name, text in texts.items()}  # type: ignore[index]
    yield f"### Recipes of {command}"
    yield "\n".join(f"- `{name}`: {_prose(' '.join(words))}" for name, words in openings.items())
    order = [flag.name for flag in flags_of(SETTINGS[command])]
    keys = sorted({key for own in values.values() for key in own}, key=lambda key: (key[0], order.index(key[1])))
    rows = (
        [
            f"`--{flag}`" + f" ({case.replace('_', ' ')})" * bool(case),
            *(own.get((case, flag), "") for own in values.values()),
        ]
        for case, flag in keys
    )
    yield _table(["Flag", *values], rows)


def _flat(recipe: dict[str, Any], case: str = "") -> Iterator[tuple[tuple[str, str], str]]:
    for name, value in recipe.items():
        if isinstance(value, dict):
            yield from _flat(value, name)
        else:
            yield (case, name), " ".join(value) if isinstance(value, list) else value


def _flag_table(flags: Iterable[Flag]) -> str:
    return _table(["Flag", "Default", "Meaning"], map(_flag_row, flags))


def _flag_row(flag: Flag) -> list[str]:
    usage, _, value = flag.usage.rpartition(" ")
    if "|" in value and value[0] != "[":  # choices go with the text, which has room for them
        choices = ", ".join(f"`{each}`" for each in value.strip(".").split("|"))
        usage, text = f"{usage} CHOICE", f"{_prose(flag.text)} Choices: {choices}."
    else:
        usage, text = flag.usage, _prose(flag.text)
    default = flag.default if flag.default in ("", "required") else f"`{flag.default}`"
    return [", ".join(f"`{each}`" for each in usage.split(", ")), default, text]


def _prose(text: str) -> str:
    """Flags become code, and signs that Markdown would act on stay signs."""

    def shown(found: re.Match[str]) -> str:
        return found[1] or (f"`{found[2]}`" if found[2] else f"\\{found[3]}")

    return re.sub(r"(`[^`]*`)|(--\w+)|([<*\[~$])", shown, text)


def _link(heading: str) -> str:
    return f"[{heading}](#{re.sub('[^a-z0-9 _-]', '', heading.lower()).replace(' ', '-')})"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
