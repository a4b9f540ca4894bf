"""The flags of every command that takes `--pseudonymise`."""

from dataclasses import dataclass
from pathlib import Path

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import RESULTS_FILE, best_model
from clinmlm.core.settings.base import Settings, setting_names
from clinmlm.core.settings.stored import added_setting
from clinmlm.notes.settings import NoteSettings


@dataclass(kw_only=True)
class PseudonymSettings(Settings):
    """How identifiers are found and replaced."""

    # --- Replacing identifiers ---
    pseudonymise: bool = added_setting(False, before=False)
    """Replace names, dates and other identifiers with surrogates (made-up values). They are found by patterns, by the
    note's own columns, and by --roster and --phi_tagger."""
    pseudonym_key: str | None = added_setting(None, before=None)
    """The file of the secret that surrogates are drawn from. A missing one is made. Keep it, and never share it."""
    identifier_columns: list[str] = added_setting([], before=[])
    """Columns or JSON keys of the patient's identifiers, besides those with usual names, such as `patient_name`."""
    roster: str | None = added_setting(None, before=None)
    """A table of patients' identifiers, such as names and addresses, with a row for each patient."""
    phi_tagger: str | None = added_setting(None, before=None)
    """A token classifier that finds identifiers: a Hugging Face name or folder, or the --output of `finetune`."""
    phi_threshold: float | None = added_setting(None, before=None, gt=0, lt=1)
    """A word is replaced if --phi_tagger gives it at least this probability. Unset: what `finetune --target_recall`
    chose, or 0.5."""
    phi_keep: list[str] = added_setting([], before=[])
    """Kinds of identifier, or types of --phi_tagger, to leave as they are, such as `age sex`."""
    patterns_are_enough: bool = added_setting(False, before=False)
    """Accept notes whose patient's name no column, --roster or --phi_tagger gives. Only names after a title or a label
    are then replaced."""
    locale: str = added_setting("en_US", before="en_US")
    """The notes' language and country, for surrogates, canaries and the order of a date's numbers."""

    def check_pseudonyms(self, needs_key: bool = True) -> None:
        sources = [name for name in setting_names(PseudonymSettings) if name not in ("pseudonymise", "locale")]
        if not self.pseudonymise and (given := [name for name in sources if getattr(self, name)]):
            raise ClinmlmError(f"--{given[0]} does nothing by itself; add --pseudonymise")
        if self.pseudonymise and needs_key and not self.pseudonym_key:
            raise ClinmlmError(
                "--pseudonymise needs a secret; give --pseudonym_key FILE, which is made if it is missing"
            )
        if self.phi_threshold and not self.phi_tagger:
            raise ClinmlmError("--phi_threshold does nothing by itself; give a --phi_tagger")
        self.pseudonym_key, self.roster = (
            path and storage.absolute(str(path)) for path in (self.pseudonym_key, self.roster)
        )
        if self.phi_tagger and Path(self.phi_tagger, RESULTS_FILE).is_file():
            self.phi_tagger = str(best_model(Path(self.phi_tagger)))


@dataclass(kw_only=True)
class InputSettings(PseudonymSettings, NoteSettings):
    """Which notes to read, and whether to replace their identifiers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_pseudonyms()
