import json
from dataclasses import asdict, dataclass
from pathlib import Path

from simple_parsing import field

from clinmlm.core.settings import parse_settings
from clinmlm.core.terminal import aligned
from clinmlm.studies.comparison import FORMAT_VERSION, compare, read_pairs
from clinmlm.studies.report.blocks import Section
from clinmlm.studies.report.comparisons import METHOD, comparison_lines, comparison_table


@dataclass
class CompareSettings:
    """Tests whether B's scores differ from A's, task by task."""

    a: Path = field(positional=True)
    """The baseline: one model's results folder, an arm's in a study, or a CSV file with `seed` and `score` columns."""
    b: Path = field(positional=True)
    """The other model's."""
    json: bool = field(default=False, action="store_true")
    """Print one JSON object."""


def run(argv: list[str]) -> None:
    settings = parse_settings(CompareSettings, argv, "compare")
    pairs = read_pairs(settings.a, settings.b)
    comparisons = compare(pairs)
    if settings.json:
        tasks = [asdict(each) | {"verdict": each.verdict} for each in comparisons]
        headlines = [task for task, (measure, _) in zip(tasks, pairs, strict=True) if measure.is_headline]
        top = headlines[0] if len(headlines) == 1 else dict.fromkeys(tasks[0])
        print(json.dumps({"version": FORMAT_VERSION, **top, "tasks": tasks}, indent=1))
        return
    print(f"A: {settings.a}\nB: {settings.b}", *(aligned(comparison_lines(each)) for each in comparisons), sep="\n\n")
    print("", Section("", [comparison_table(comparisons, "A", "B"), METHOD]).as_text(), sep="\n")
