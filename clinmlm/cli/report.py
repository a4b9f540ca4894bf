from dataclasses import dataclass
from pathlib import Path

from simple_parsing import field

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings import parse_settings
from clinmlm.studies.layout import REPORT_FILE


@dataclass
class ReportSettings:
    """Writes one HTML page that needs no other file, and its tables and figures as CSV and SVG."""

    folders: list[Path] = field(positional=True, nargs="+")
    """One study; or any corpora, runs and results. The first results are what the others are compared with."""
    output: Path = Path(REPORT_FILE)
    """The page. Its tables and figures go into a folder beside it."""
    examples: int = 0
    """Also show this many masked blocks of each corpus. They are patients' text."""


def run(argv: list[str]) -> None:
    settings = parse_settings(ReportSettings, argv, "report")
    if settings.examples < 0:
        raise ClinmlmError(f"--examples is {settings.examples}; give 0 or more")
    from clinmlm.studies.report.contents import report_on
    from clinmlm.studies.report.page import write_page

    files = write_page(settings.output, *report_on(settings.folders, settings.examples), settings.examples > 0)
    print(f"The report is {settings.output}. Its tables and figures are in {files}.")
