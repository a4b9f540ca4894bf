"""The settings of `clinmlm tag`, `preprocess` and `vocabulary`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import bounded
from clinmlm.core.settings.stored import added_setting
from clinmlm.models.taggers import BUILT_IN, NO_TAGGER
from clinmlm.notes.files.sources import STANDARD_INPUT
from clinmlm.pseudonyms.settings import InputSettings

RECIPES = Path(__file__).with_name("recipes")
MOST_TOKENS = 1_000_000


@dataclass(kw_only=True)
class TagSettings(InputSettings):
    """Which notes to read, and how to find their entities."""

    # --- Finding entities ---
    tagger: str = BUILT_IN
    """What finds the entities of notes that bring none: `builtin` term lists and rules, an NER model (a Hugging Face
    token classifier), or `none`."""
    keep_types: bool = added_setting(False, before=False)
    """With a model as --tagger: give only its own types, under its own names, even in notes that bring entities."""
    lexicon: list[str] = field(default_factory=list)
    """More terms and codes for the built-in tagger: TSV, OBO, UMLS, RxNorm, Athena or MedCAT files, or the --output of
    `clinmlm lexicon`."""
    context_rules: list[str] = added_setting([], before=[])
    """YAML files of cues and headings, which extend the built-in rules for negation and other context."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lexicon and self.tagger != BUILT_IN:
            raise ClinmlmError(f"--lexicon is for the built-in tagger, but --tagger is {self.tagger}; remove one")
        if self.keep_types and not self.tags_with_model:
            raise ClinmlmError("--keep_types is for a model's types; give one as --tagger, or remove it")

    @property
    def tags_with_model(self) -> bool:
        return self.tagger not in (BUILT_IN, NO_TAGGER)


@dataclass(kw_only=True)
class TagCommandSettings(TagSettings):
    """Prints each note as a JSON line, with its sentences and entities.

    $ clinmlm tag --input notes.csv --text_column report --lexicon terms.arrow
    """

    keeps_origin: ClassVar = True

    # --- Replacing identifiers ---
    show_originals: bool = False
    """With --pseudonymise: also print the real ids, and the text that each surrogate replaced."""


@dataclass(kw_only=True)
class PreprocessSettings(TagSettings):
    """Turns notes into a corpus for `pretrain`, as an Apache Beam job. The same command resumes a stopped job. Any Beam
    option, such as --runner or --direct_num_workers, may follow.

    $ clinmlm preprocess --input notes/ --tokenizer base --output corpus
    $ clinmlm preprocess --input notes.csv --text_column report --lexicon terms.arrow --tokenizer base --output corpus
    """

    recipes: ClassVar = RECIPES

    tokenizer: str
    """The model that you will pretrain, for its tokenizer: a Hugging Face name or a folder."""
    output: str
    """The corpus folder, which every worker must be able to write."""

    # --- The corpus ---
    recipe: str | None = None
    """A named set of settings: entitybert-small, entitybert-big or swedish-clinical; or your own YAML file. Flags
    override it."""

    # --- What is kept ---
    min_entities: int = bounded(1, ge=0, lt=2**63)
    """Keep sentences with at least this many entities. Not applied with --tagger none."""
    sample_notes: int | None = added_setting(None, before=None, ge=1, lt=2**63)
    """Tag and keep only about this many of the notes, chosen by their hashes."""
    sample_sentences: int | None = bounded(None, ge=1, lt=2**63)
    """Keep a random sample of about this many sentences."""
    seed: int = bounded(0, ge=0, lt=2**63)
    """Chooses the samples, and the --canaries. The held-out split does not depend on it."""
    max_copies: int | None = bounded(None, ge=1, lt=2**63)
    """Keep at most this many copies of any sentence; 1 removes copy-forward and template text."""
    heldout_fraction: float = bounded(0.02, ge=0, lt=1)
    """The share of patients, or of notes that name no patient, held out for evaluation."""
    exclude_patients: list[str] = field(default_factory=list)
    """Files of patient ids, one a line or in a table, whose notes are left out."""
    exclude_notes: list[str] = added_setting([], before=[])
    """Files of notes, such as a task's test set. Their copies are left out, and so are their patients' notes."""

    # --- When the job fails ---
    max_bad_fraction: float = bounded(0.01, ge=0, le=1)
    """Fail when more than this share of the records cannot be read."""
    max_garbled_fraction: float = added_setting(0.02, before=1.0, ge=0, le=1)
    """Fail when more than this share of the notes hold wrongly decoded characters or left-over markup."""
    max_dropped_fraction: float | None = added_setting(None, before=1.0, ge=0, le=1)
    """Fail when --min_entities drops more than this share of the sentences. Unset: 0.8; 0.95 with --min_entities 2 or
    more; 0.5 for notes that are not in English and have no lexicon."""

    # --- The corpus ---
    overwrite: bool = False
    """Replace a finished corpus in --output, once the new one is whole."""
    keep_case: bool | None = added_setting(None, before=False)
    """Keep capitals, for a vocabulary that has them, such as BioBERT's. Unset: yes, unless its files say no."""
    canaries: bool = added_setting(False, before=False)
    """Add made-up patients to the training text, each in a known number of notes, for `audit` to look for."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_standard_input(self.input)
        if not self.output:
            raise ClinmlmError("--output is empty; name the corpus folder")
        if self.tagger == NO_TAGGER:
            self.min_entities = 0
        if self.canaries and (self.sample_notes or self.sample_sentences or self.min_entities > 2):
            raise ClinmlmError(
                "--sample_sentences or --sample_notes, or --min_entities above 2, would drop --canaries; remove one"
            )


@dataclass(kw_only=True)
class VocabularySettings(TagSettings):
    """Writes a copy of a model whose tokenizer suits the notes. Preprocess and pretrain with that copy.

    $ clinmlm vocabulary --input notes/ --model base --add 2000 --output base-with-words
    """

    model: str
    """A Hugging Face masked language model, by name or folder."""
    output: Path
    """The new model's folder."""

    # --- The vocabulary ---
    add: int = bounded(5000, ge=1, le=MOST_TOKENS)
    """Add up to this many whole words: those that save the most tokens."""
    new_size: int | None = bounded(None, ge=1, le=MOST_TOKENS)
    """In place of --add: train a new tokenizer of up to this many tokens."""
    min_patients: int = bounded(10, ge=1, le=MOST_TOKENS)
    """Use a word only if this many patients' notes hold it; with --patient_column none, this many notes."""
    sample_mb: int = bounded(200, ge=1, le=1_000_000)
    """Of a larger input, take a random sample of about this many megabytes of text. It is held in memory."""
    heldout_fraction: float = bounded(0.02, ge=0, lt=1)
    """The share of patients that `preprocess` holds out. Their notes give no words, and the printed figures are
    measured on them."""
    exclude_patients: list[str] = field(default_factory=list)
    """Files of patient ids, one a line or in a table, whose notes are left out."""
    keep_case: bool | None = added_setting(None, before=False)
    """Keep capitals, for a vocabulary that has them, such as BioBERT's. Unset: yes, unless its files say no."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_standard_input(self.input)


def _refuse_standard_input(inputs: list[str]) -> None:
    if STANDARD_INPUT in inputs:
        raise ClinmlmError("--input -: this command cannot read standard input; save the notes in a file")
