"""A report's opening: which model is better, by how much and how surely, what it cost, and what the audit found."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from clinmlm.core.formats.run import read_record
from clinmlm.pretraining.run.files import read_metrics
from clinmlm.workflows.analysis.comparison import Comparison, Side
from clinmlm.workflows.audit.findings import finding, stored_audit
from clinmlm.workflows.pages.blocks import Section, Table
from clinmlm.workflows.report.comparisons import SHOWN, conclusion, points
from clinmlm.workflows.report.results import ByTask

TITLE = "The answer"
MADE_UP = "The notes are made up and model-labelled, so these figures show nothing about real notes."
_POINTS = (
    "Scores run from 0 to 100 points. A seed is one repeat of the training, with other random choices. The interval"
    " covers both the seeds and which patients were tested."
)
_COLUMNS = ["model", "task", "base", "this model", "change", "95% interval", "test patients", "verdict"]
Compared = Mapping[tuple[str, str], Sequence[Comparison]]  # by the base's name and the other model's


def answer_section(
    tasks: ByTask, compared: Compared, runs: Mapping[str, Sequence[Path]], caveats: Sequence[str]
) -> Section:
    blocks: list = [*caveats]
    blocks += [conclusion(each, *pair) for pair, comparisons in compared.items() for each in comparisons]
    if rows := [[model, *_cells(each)] for (_, model), comparisons in compared.items() for each in comparisons]:
        blocks.append(Table("Each model against its base", _COLUMNS, rows, _POINTS))
    elif tasks:
        scored = (
            f"{arm} scores {points(Side.of(own).mean)} of 100 on {task}"
            for task, arms in tasks.items()
            for arm, own in arms.items()
        )
        blocks.append(
            f"{'; '.join(scored)}. To learn whether that is a gain, fine-tune the base model on the same task."
        )
    elif runs:
        blocks.append("No task has been scored, so it is not known whether pretraining helped. Run clinmlm finetune.")
    blocks += _caveats_of_scores(tasks)
    if costs := [f"{name} took {cost}" for name, own in runs.items() if (cost := _cost(own[0]))]:
        blocks.append(f"Cost of one pretraining: {'; '.join(costs)}.")
    blocks += _audits(runs)
    return Section(TITLE, blocks)


def _caveats_of_scores(tasks: ByTask) -> Iterator[str]:
    for task, arms in tasks.items():
        if len({own.terms for own in arms.values() if own.terms}) > 1:
            yield (
                f"On {task} the models' CRFs had different terms, so a gain is not pretraining's alone."
                " To see that, fine-tune them with one --lexicon."
            )
        baselines = [(score, kind) for own in arms.values() for kind, score in own.baselines.items()]
        if baselines and max(baselines)[0] > max(Side.of(own).mean or 0 for own in arms.values()):
            score, kind = max(baselines)
            yield f"On {task} the {kind} baseline scores {points(score)}, which is above every model here."


def _cells(each: Comparison) -> list[object]:
    scores = points(each.a.mean), points(each.b.mean), points(each.difference, "+")
    interval = " to ".join(points(bound, "+") for bound in each.overall_interval or ()) or None
    return [each.name, *scores, interval, each.documents, SHOWN.get(each.verdict, "cannot tell")]


def _cost(run: Path) -> str | None:
    """From the logged rates, so it leaves out start-up, and steps that a kill made the run repeat."""
    lines = [{"tokens": 0}, *(line for line in read_metrics(run) if line.get("tokens_per_second"))]
    seconds = sum((line["tokens"] - before["tokens"]) / line["tokens_per_second"] for before, line in pairwise(lines))
    if not seconds:
        return None
    unit, size = ("hours", 3600) if seconds >= 7200 else ("minutes", 60) if seconds >= 120 else ("seconds", 1)
    hardware = read_record(run).get("hardware")  # the first release's runs do not say
    return f"{seconds / size:.{int(size > 60)}f} {unit}" + (f" on {hardware}" if hardware else "")


def _audits(runs: Mapping[str, Sequence[Path]]) -> Iterator[str]:
    audits = {name: next(filter(None, map(stored_audit, own)), None) for name, own in runs.items()}
    for name, record in audits.items():
        if record:
            yield " ".join([f"Audit of {name}:", finding(record), *record.get("caveats", ())])
    if lacking := [name for name, record in audits.items() if not record]:
        yield f"No audit of {', '.join(lacking)} is on record, so what it remembers of the notes is not known."
