"""`clinmlm report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simple_parsing import field

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, bounded
from clinmlm.core.terminal import aligned, say
from clinmlm.workflows.pages.blocks import Section
from clinmlm.workflows.studies.layout import REPORT_FILE


@dataclass
class ReportSettings(Settings):
    """Writes one HTML page that needs no other file, and its tables and figures as CSV and SVG.

    $ clinmlm report corpus run results
    """

    folders: list[Path] = field(positional=True, nargs="+")
    """One study; or any corpora, runs and results. The first results are what the others are compared with."""
    output: Path = Path(REPORT_FILE)
    """The page. Its tables and figures go into a folder beside it."""
    examples: int = bounded(0, ge=0)
    """Also show this many masked blocks of each corpus. They are patients' text."""
    number_names: bool = field(default=False, action="store_true")
    """For sharing: numbers in place of the names of folders, files, tasks and labels. The key goes to stderr."""


class Report(NamedTuple):
    sections: list[Section]
    files: Path  # the folder of its tables and figures

    @property
    def answer(self) -> str:
        """The page's opening, as text."""
        return self.sections[0].as_text()


def report(settings: ReportSettings) -> Report:
    if settings.examples and settings.number_names:
        raise ClinmlmError("--examples shows patients' text, and --number_names is for sharing; remove one")
    from clinmlm.workflows.pages.page import write_page
    from clinmlm.workflows.report.contents import report_on
    from clinmlm.workflows.report.naming import Names

    names = Names(settings.number_names)
    title, sections = report_on(settings.folders, settings.examples, names)
    files = write_page(settings.output, title, sections, settings.examples > 0)
    if key := [[number, name] for own in names.given.values() for name, number in own.items()]:
        say(aligned(key))
    return Report(sections, files)
