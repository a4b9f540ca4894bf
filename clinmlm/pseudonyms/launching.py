"""What the launcher does for --pseudonymise: it checks the key and the roster first, and says what was replaced."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.terminal import printable, say
from clinmlm.notes.files.sources import STANDARD_INPUT, Source
from clinmlm.notes.note import Dropped, Note
from clinmlm.notes.patients import OptOuts
from clinmlm.notes.reader import Reader
from clinmlm.pseudonyms.key import keyed_ids, make_missing_key
from clinmlm.pseudonyms.kinds import NAME_SOURCES, REPLACED, kind_of, names_the_patient
from clinmlm.pseudonyms.known import has_name
from clinmlm.pseudonyms.locales import load_locale
from clinmlm.pseudonyms.roster import roster_columns
from clinmlm.pseudonyms.settings import InputSettings

if TYPE_CHECKING:
    from clinmlm.pseudonyms.replacing import Pseudonymiser

_FILES_PEEKED, _RECORDS_PEEKED = 100, 100


def read_input(
    settings: InputSettings,
    sources: list[Source],
    excluded: OptOuts | None = None,
    on_error: Callable[[Source, Exception], None] | None = None,
    real_ids: bool = False,
) -> tuple[Reader, Iterator[Note | Dropped]]:
    """A command's notes, in this process, and their reader. If asked, they are pseudonymised and get keyed ids.

    `excluded` goes by the real ids. A caller that splits by patient asks for `real_ids`, and shows none.
    """
    files = prepare(settings, sources)
    pseudonymise = load_pseudonymiser(settings) if settings.pseudonymise else None
    reader = Reader(settings, excluded, pseudonymise)
    shown = keyed_ids(None if real_ids else settings.pseudonym_key)
    return reader, (
        shown(pseudonymise(note, reader.tally.counts)) if pseudonymise and isinstance(note, Note) else note
        for note in reader.read_all(files, on_error)
    )


def load_pseudonymiser(settings: InputSettings, tagger: str | None = None) -> "Pseudonymiser":
    from clinmlm.pseudonyms.replacing import Pseudonymiser  # its patterns and Faker would slow every command's start

    return Pseudonymiser(settings, tagger)


def prepare(settings: InputSettings, sources: Iterable[Source], output: str | Path | None = None) -> Iterable[Source]:
    """Checks that names will be found, makes a missing key, and gives the sources less the key and the roster."""
    if not settings.pseudonym_key:
        return sources
    load_locale(settings.locale)
    for path in filter(None, (settings.pseudonym_key, settings.roster)):
        if output and _resolved(path).startswith(f"{_resolved(str(output))}/"):
            raise ClinmlmError(f"{path}: lies inside --output, which others may get; keep it elsewhere")
    sources = without_secrets(settings, sources)
    first = list(islice(sources, _FILES_PEEKED))
    has_names = any([_roster_has_names(settings), _notes_have_names(settings, first)])  # each says what it took
    if not (has_names or settings.phi_tagger or settings.patterns_are_enough):
        raise ClinmlmError(
            f"--pseudonymise would leave the patients' names, since no column such as patient_name gives them; "
            f"{NAME_SOURCES}"
        )
    make_missing_key(settings.pseudonym_key)
    return chain(first, sources)


def without_secrets(settings: InputSettings, sources: Iterable[Source]) -> Iterator[Source]:
    secrets = {_resolved(path) for path in (settings.pseudonym_key, settings.roster) if path}
    return (source for source in sources if not secrets or _resolved(source.path) not in secrets)


def _roster_has_names(settings: InputSettings) -> bool:
    if not settings.roster:
        return False
    if len(storage.list_files(settings.roster)) != 1:
        raise ClinmlmError(f"--roster {settings.roster}: is not a file; give a table with a row for each patient")
    _, used, others = roster_columns(settings.roster, settings.patient_column, settings.encoding, settings.quotes)
    say(printable(f"roster: {_with_kinds(used)}" + f"; passed over: {', '.join(others)}" * bool(others)))
    return any(map(names_the_patient, used))


def _notes_have_names(settings: InputSettings, sources: list[Source]) -> bool:
    """By the first records. Where there are none to see, as on standard input, each note is checked as it is read."""
    from clinmlm.pseudonyms.replacing import IdentifierColumns

    reader = Reader(settings, private=IdentifierColumns(settings))
    files = [source for source in sources if source.path != STANDARD_INPUT]
    is_empty = True
    for source in files:
        records = list(islice(reader.peek(source), _RECORDS_PEEKED))
        lists = (each.known if isinstance(each, Note) else json.loads(each.known or "[]") for each in records)
        known = [pair for own in lists for pair in own]
        if has_name(known) or any(isinstance(each, Note) and each.identifiers is not None for each in records):
            if known:
                say(printable(f"identifiers: {_with_kinds(dict(known))}"))
            return True
        is_empty &= not records
    return is_empty


def _with_kinds(columns: Iterable[str]) -> str:
    return ", ".join(f"{column} as {kind_of(column)}" for column in columns)


def _resolved(path: str) -> str:
    return storage.tidy(path) if storage.is_remote(path) else str(Path(path).resolve())


def replaced_by_kind(counts: Mapping[str, int]) -> dict[str, int]:
    return {name.removeprefix(REPLACED): count for name, count in sorted(counts.items()) if name.startswith(REPLACED)}


def tell(settings: InputSettings, counts: Mapping[str, int]) -> None:
    if not settings.pseudonymise:
        return
    listed = ", ".join(f"{count:,} {kind}" for kind, count in replaced_by_kind(counts).items())
    say(f"replaced: {listed or 'nothing'}. Some identifiers will have been missed; review a sample with `clinmlm tag`.")
