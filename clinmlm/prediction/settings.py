"""The settings of `clinmlm predict` and `export`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import simple_parsing
from simple_parsing import choice

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, bounded, require
from clinmlm.notes.files.sources import STANDARD_INPUT
from clinmlm.pseudonyms.settings import InputSettings
from clinmlm.tagging.linking import THRESHOLD

TABLE_SUFFIXES = (".csv", ".parquet", ".jsonl")
FINDINGS, OMOP = "findings", "omop"


@dataclass(kw_only=True)
class PredictSettings(InputSettings):
    """Writes a table of the findings in new notes, by rule or by fine-tuned models. Or prints one model's answers.

    $ clinmlm predict --input notes/ --lexicon terms.arrow --output findings.csv
    $ clinmlm predict --input notes/ --model ner-results negation-results --output findings/

    Run again, the second does only the notes that are new or changed. Beam's own options, such as --runner, choose
    where it runs.
    """

    keeps_origin: ClassVar = True

    model: list[Path] = field(default_factory=list)
    """Fine-tuned models: each the --output of `finetune`, whose best run on dev is used, or a model's folder. One that
    finds entities comes first. Unset: the rules alone."""
    output: str | None = None
    """The table of findings: a folder of Parquet parts if it ends in /, or else a .csv, .parquet or .jsonl file. The
    same command goes on after a kill."""

    # --- The output ---
    format: str = choice(FINDINGS, OMOP, default=FINDINGS)
    """The table's columns: our own, or those of OMOP's NOTE_NLP."""
    first_note_nlp_id: int = bounded(1, ge=0, lt=2**62)
    """With --format omop: the first row's id, for adding to a table that has rows."""

    # --- Entities, codes and context ---
    lexicon: list[str] = field(default_factory=list)
    """Term lists or vocabularies, as for `tag`. They give the codes, and the entities where no model does."""
    link_threshold: float = bounded(THRESHOLD, ge=0, le=1)
    """A span gets the code of the nearest name only if that scores this much. 1 takes matching names alone."""
    context_rules: list[str] = field(default_factory=list)
    """YAML files of cues and headings, which extend the built-in rules for negation and other context."""
    no_fallback: bool = simple_parsing.field(default=False, action="store_true")
    """Use a model even if the built-in rules did its task, such as negation, better on its dev set."""

    # --- The output ---
    overwrite: bool = simple_parsing.field(default=False, action="store_true")
    """Start afresh, and replace the table once the new one is whole."""
    dry_run: bool = simple_parsing.field(default=False, action="store_true")
    """Write nothing, and estimate from a sample the hours and the size that the whole input would take."""

    # --- Updating a folder ---
    append: bool = simple_parsing.field(default=False, action="store_true")
    """The input is only the latest notes. They are added, or replace those of the same id, and the others stay."""
    exclude_patients: list[str] = field(default_factory=list)
    """Files of patient ids, one a line or in a table. Their notes are left out, and their stored rows are removed."""
    max_removed_fraction: float = bounded(0.25, ge=0, le=1)
    """Refuse an input that lacks more than this share of the table's notes."""

    # --- Entities, codes and context ---
    time_types: list[str] = field(default_factory=list)
    """The types that are times, or `none`. Unset: date, time, duration, frequency, timex and those of fine-tuning."""

    # --- Running the job ---
    max_bad_fraction: float = bounded(0.0, ge=0, le=1)
    """Leave out records that cannot be read, and fail only if they are more than this share. 0 stops at the first."""
    per_sentence: bool = simple_parsing.field(default=False, action="store_true")
    """classification, multilabel: label each sentence instead of the whole note."""
    batch_size: int = bounded(64, ge=1)
    """On a GPU: instances in a batch."""
    device: str | None = None
    """Such as cuda:1 or cpu. Unset: the first GPU, or else the CPU."""
    precision: str = choice("auto", "fp32", "bf16", "fp16", "int8", default="auto")
    """Of the arithmetic. auto: the fastest here that cost the model under 0.005 on its dev set, or else fp32."""

    def __post_init__(self) -> None:
        self.model = [self.model] if isinstance(self.model, str | Path) else self.model
        has_no_suffix = self.output and not Path(self.output).suffix
        if has_no_suffix and (isinstance(self.output, Path) or Path(f"{self.output}").is_dir()):
            self.output = f"{self.output}".rstrip("/") + "/"  # which a Path drops
        super().__post_init__()
        if self.append and (self.overwrite or not self.is_folder):
            raise ClinmlmError("--append adds to a folder of parts; end --output with /, and give no --overwrite")
        if self.per_sentence and not self.model:
            raise ClinmlmError("--per_sentence is for a model that labels notes; give one, or remove it")
        if self.format == OMOP and self.pseudonymise:
            raise ClinmlmError("--format omop needs the notes' own ids, which --pseudonymise replaces; remove one")
        if self.output:
            is_known = self.is_folder or Path(self.output).suffix.lower() in TABLE_SUFFIXES
            require(is_known, "output", "end in .csv, .parquet or .jsonl, or in / for a folder of parts")
        elif not self.dry_run and (len(self.model) != 1 or self.format == OMOP):
            maker = "several models make" if self.model[1:] else "this makes"
            raise ClinmlmError(f"{maker} a table of findings; name it, as in --output findings.csv")

    @property
    def is_folder(self) -> bool:
        return (self.output or "").endswith("/")

    @property
    def has_pipe(self) -> bool:
        """Among its input. It can be read once, and by the launcher alone."""
        return any(path == STANDARD_INPUT or Path(path).is_fifo() for path in self.input)


@dataclass(kw_only=True)
class ExportSettings(Settings):
    """Writes a fine-tuned model in another format, once it has shown that the answers stay the same.

    $ clinmlm export --model results --onnx --output exported
    """

    model: Path
    """A results folder, whose best run on dev is used, or a model's folder."""
    output: Path
    """The new folder. `predict` takes it as a --model."""
    onnx: bool = simple_parsing.field(default=False, action="store_true")
    """As ONNX, for ONNX Runtime. It needs clinmlm[onnx]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.onnx:
            raise ClinmlmError("no format is named; give --onnx")
