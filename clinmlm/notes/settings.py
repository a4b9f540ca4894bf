"""The flags of every command that reads notes."""

import io
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, Literal

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings
from clinmlm.core.settings.stored import added_setting

NO_COLUMN = "none"
DATE_ORDERS = ("mdy", "dmy", "ymd")
Quotes = Literal["auto", "csv", "literal"]


@dataclass(kw_only=True)
class NoteSettings(Settings):
    """Which notes to read."""

    keeps_origin: ClassVar[bool] = False  # whether the command shows each note's date, and offsets into it as stored

    # --- Reading notes ---
    input: list[str]
    """The notes: files, folders or globs, local or in a bucket. Each file's format is recognised. For `tag` and
    `predict`, `-` is standard input."""
    text_column: str | None = None
    """The column or JSON key that holds the note. By default `text`, `note_text` or another usual name."""
    patient_column: str | None = None
    """The column or JSON key that names the patient. By default `subject_id`, `pat_id` or another usual name."""
    id_column: str | None = added_setting(None, before=None)
    """The column or JSON key that names the note. By default `note_id` or another usual name."""
    line_column: str | None = added_setting(None, before=None)
    """The column that numbers the rows of a note that is cut over several. By default `line`; `none` joins no rows."""
    line_joiner: Literal["auto", "space", "newline", "nothing"] = added_setting("auto", before="space")
    """What goes between those rows. `auto` is `nothing` for markup and for rows of one length, and else `space`."""
    version_column: str | None = added_setting(None, before=None)
    """The column that numbers a note's versions, of which the last is read. By default `note_csn_id`; or `none`."""

    # --- Choosing notes ---
    keep: list[str] = added_setting([], before=[])
    """COLUMN=VALUE: read only such notes. A note needs one of the values given for each column."""
    since: str | None = added_setting(None, before=None)
    """Read only notes of this day or later, such as 2019-01-31."""
    until: str | None = added_setting(None, before=None)
    """Read only notes of this day or earlier."""
    date_column: str | None = added_setting(None, before=None)
    """The column of the note's date. By default `note_date`, `contact_date` or another usual name."""
    date_order: Literal["mdy", "dmy", "ymd"] | None = added_setting(None, before=None)
    """How that column writes a date such as 3/2/2017: month, day or year first."""
    keep_superseded: bool = added_setting(False, before=False)
    """Also read FHIR documents whose status is `superseded`."""

    # --- Reading notes ---
    keep_markup: bool = added_setting(False, before=False)
    """Leave RTF and HTML as they are, and do not turn them into plain text."""
    encoding: str = "utf-8"
    """The encoding of text, CSV and JSON files, such as cp1252 or utf-16."""
    quotes: Quotes = added_setting("auto", before="auto")
    """What a `"` in a table means: with `csv` it encloses a cell, and with `literal` it is text. `auto` is csv, but
    stops where in doubt."""
    marked: bool = False
    """The notes already mark their entities with `<e> </e>` and their times with `<t> </t>`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.input:
            raise ClinmlmError("--input is empty; give the files, folders or globs that hold the notes")
        check_encoding(self.encoding)
        if not all(rule.find("=") > 0 for rule in self.keep):
            raise ClinmlmError("--keep has a word that is not COLUMN=VALUE; write as in 'note_type=Progress Notes'")
        first, last = self.period()
        if first > last:
            raise ClinmlmError("--since is later than --until; swap them")

    def named_columns(self) -> dict[str, str]:
        """Those that flags name, by their role."""
        asked = {role: getattr(self, f"{role}_column") for role in ("patient", "id", "line", "version", "date")}
        return {role: column for role, column in asked.items() if column not in (None, NO_COLUMN)}

    def period(self) -> tuple[date, date]:
        try:
            return date.fromisoformat(self.since or str(date.min)), date.fromisoformat(self.until or str(date.max))
        except ValueError:
            raise ClinmlmError("--since or --until is not a day as year-month-day; write as in 2019-01-31") from None


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise ClinmlmError(f"--encoding {encoding}: no such encoding; try utf-8, cp1252 or utf-16") from None
