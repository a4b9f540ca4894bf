"""The settings that every command which reads a labelled corpus shares."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import simple_parsing
from simple_parsing import choice

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings
from clinmlm.core.settings.stored import added_setting
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.core.text.document import Entity
from clinmlm.notes.settings import Quotes, check_encoding
from clinmlm.notes.tables.columns import plain_name

Rule = Literal["auto", "latest", "majority", "union", "skip"]


def plain_label(label: str) -> str:
    return plain_name(label).casefold()


@dataclass(kw_only=True)
class ReadingSettings(Settings):
    """How a labelled corpus is read."""

    # --- Reading annotated notes ---
    text_column: str = "text"
    """Tables and JSON: the column of the text. Where there is none named `text`, another usual name is taken."""
    label_column: str | None = None
    """Tables and JSON: the labels' column, if not `label`, `labels` or `codes`. INCEpTION: the feature that holds a
    span's type."""
    group_column: str | None = simple_parsing.field(default=None, alias="--patient_column")
    """Tables and JSON Lines: the column of the patient or document, whose rows stay in one of train, dev and test.
    Unset: a column with a usual name."""

    # --- Choosing labels ---
    attribute: str | None = added_setting(None, before=None)
    """attribute: the name of the choice that annotators made on a span, such as `experiencer`, in any case."""
    negated_label: str | None = None
    """negation: the label that means negated, where it is not 1, `negated` or `absent`."""
    skip_labels: list[str] = added_setting([], before=[])
    """Leave out the rows or entities with these labels, such as NA, or in negation a third choice such as Family."""
    keep_labels: list[str] = added_setting([], before=["*"])
    """Accept these labels, which would be refused as odd, as classes; in negation, as not negated. `*` stands for
    all."""

    # --- Reading annotated notes ---
    prefer_annotator: list[str] = added_setting([], before=[])
    """Whose version of a note is read, the most trusted first: a user, or the file or folder with their work."""
    disagreements: Rule = added_setting("auto", before="latest")
    """What to do where annotators' versions of a note differ, and --prefer_annotator does not decide. auto takes the
    latest in Label Studio, and is otherwise an error."""
    keep_unfinished: bool = added_setting(False, before=True)
    """Also read INCEpTION's and Anafora's notes in progress, and Label Studio's untouched copies of predictions."""
    skip_bad_spans: bool = added_setting(False, before=False)
    """Leave out spans whose offsets do not match the words stored with them, or, with none stored, that cut a word."""

    # --- Choosing labels ---
    entity_types: list[str] = field(default_factory=list)
    """ner, negation, attribute: use only entities of these types."""

    # --- Reading annotated notes ---
    text_dir: Path | None = None
    """Anafora, and Label Studio with uploaded files: the folder of the notes' texts, where they are kept apart."""
    file_pattern: str | None = None
    """Anafora: a regular expression that the names of the XML files to read must contain."""

    # --- Choosing labels ---
    group_codes: str = choice("auto", "none", "category", "block", "chapter", default="auto")
    """multilabel: the level that ICD-10 codes are grouped to. auto: blocks if every label is a code, else none."""
    code_system: str = choice("cm", "who", default="cm")
    """multilabel: whose blocks and chapters, ICD-10-CM's or the WHO's."""
    code_prefixes: list[str] = field(default_factory=list)
    """multilabel: use only labels that start so, such as K."""
    time_types: list[str] = added_setting([], before=[])
    """tlink on a tool's export: the entity types that are times, if not date, time, duration, frequency or timex."""

    # --- Reading annotated notes ---
    encoding: str = added_setting("utf-8", before="utf-8")
    """Tables and JSON: the encoding, such as cp1252."""
    quotes: Quotes = added_setting("auto", before="auto")
    """Tables: with `csv` a `"` encloses a cell, and with `literal` it is text. `auto` is csv, but stops where in
    doubt."""
    keep_markup: bool = added_setting(False, before=False)
    """classification, multilabel: leave RTF and HTML as they are."""

    @property
    def asked_text_column(self) -> str | None:
        return None if self.text_column == ReadingSettings.text_column else self.text_column

    def is_asked_attribute(self, name: str) -> bool:
        return bool(self.attribute) and plain_label(name) == plain_label(self.attribute or "")

    def choice_on(self, mention: Entity) -> str | None:
        """Its value of --attribute."""
        return next((value for name, value in mention.attributes if self.is_asked_attribute(name)), None)

    def skips(self, label: str) -> bool:
        return plain_label(label) in map(plain_label, self.skip_labels)

    def keeps(self, label: str) -> bool:
        return "*" in self.keep_labels or plain_label(label) in map(plain_label, self.keep_labels)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoding(self.encoding)
        if self.attribute and self.attribute.casefold() in CONTEXT_VALUES:  # so that it fills the rule's column
            self.attribute = self.attribute.casefold()
        try:
            re.compile(self.file_pattern or "")
        except re.error as error:
            raise ClinmlmError(f"--file_pattern: not a regular expression ({error}); mend it") from None
