from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.flags import parse_settings
from clinmlm.core.settings.help import description
from clinmlm.core.terminal import aligned
from clinmlm.workflows.analysis import command as analyses

ANALYSES: dict[str, Any] = {
    "errors": (analyses.ErrorsSettings, analyses.errors),
    "pieces": (analyses.PiecesSettings, analyses.pieces),
    "ablate": (analyses.AblateSettings, analyses.ablate),
    "attention": (analyses.AttentionSettings, analyses.attention),
}


def run(argv: list[str]) -> None:
    name, *arguments = argv or ["--help"]
    if name in ("-h", "--help"):
        rows = [[f"  {each}", description(kind).partition(". ")[0].rstrip(".")] for each, (kind, _) in ANALYSES.items()]
        print("usage: clinmlm analyze ANALYSIS [--help]\n", aligned(rows), sep="\n")
    elif name not in ANALYSES:
        raise ClinmlmError(f"no analysis {name}; choose from {', '.join(ANALYSES)}")
    else:
        kind, analyse = ANALYSES[name]
        result = analyse(settings := parse_settings(kind, arguments, f"analyze {name}"))
        print(result if isinstance(result, str) else result.as_text())
        if settings.output and not isinstance(result, str):
            print(f"\nThe page is {settings.output}")
