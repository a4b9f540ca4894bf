"""`clinmlm lexicon`."""

from dataclasses import dataclass

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings
from clinmlm.tagging.lexicons import StoredLexicon, open_lexicons
from clinmlm.tagging.lexicons.stored import write_lexicons


@dataclass(kw_only=True)
class LexiconSettings(Settings):
    """Compiles lexicons (lists of terms and their codes) into one file for --lexicon, which opens at once, and which a
    machine's workers share.

    $ clinmlm lexicon --input MRCONSO.RRF our-terms.tsv --output terms.arrow
    """

    input: list[str]
    """Tables of terms, OBO ontologies, MRCONSO.RRF, RXNCONSO.RRF, Athena's CONCEPT.csv or MedCAT's CSV."""
    output: str
    """A new file, such as terms.arrow."""


def compile_lexicon(settings: LexiconSettings) -> StoredLexicon:
    output = storage.absolute(settings.output)
    if not settings.input:
        raise ClinmlmError("--input: names no file; give one or more lexicons")
    if storage.list_files(output):
        raise ClinmlmError(f"{settings.output}: exists already; remove it, or give a new --output")
    storage.make_folder(output.rpartition("/")[0])
    return write_lexicons(open_lexicons(settings.input), output)
