"""`clinmlm analyze errors` on one model."""

from pathlib import Path

from clinmlm.workflows.analysis.mistakes.dev_set import DevSet
from clinmlm.workflows.analysis.mistakes.matching import find_mistakes
from clinmlm.workflows.analysis.mistakes.sections import counts_section, mistakes_section, suspects_section
from clinmlm.workflows.analysis.mistakes.suspects import find_suspects
from clinmlm.workflows.pages.page import write_page

PAGE = "errors.html"


def describe_mistakes(dev: DevSet, output: Path | None, show_text: bool) -> str:
    """What it returns holds no note text, and no note's id."""
    mistakes, counts = find_mistakes(dev.task.name, dev.scored)
    suspects = find_suspects(dev.task, dev.notes, mistakes) if dev.notes else []
    sections = [counts_section(dev, mistakes, counts)]
    lines = [sections[0].as_text(), ""]
    if dev.notes:
        lines.append(f"Labels that look mistaken, in the dev and training notes: {len(suspects):,}.")
    if show_text:
        output = output or dev.folder / PAGE
        sections += [mistakes_section(dev, mistakes), suspects_section(dev, suspects)]
    else:
        lines.append("--show_text writes a private page that shows each mistake in its sentence.")
    if output:
        write_page(output, f"Mistakes on dev: {dev.task.name}, {dev.results['data']}", sections, show_text)
        lines.append(f"The page is {output}" + " (it holds patients' text, and is closed to other users)" * show_text)
    return "\n".join(lines)
