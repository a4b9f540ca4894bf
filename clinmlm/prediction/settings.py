"""The settings of `clinmlm predict` and `export`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import simple_parsing
from simple_parsing import choice

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, bounded, require
from clinmlm.pseudonyms.settings import InputSettings
from clinmlm.tagging.linking import THRESHOLD

TABLE_SUFFIXES = (".csv", ".parquet", ".jsonl")
FINDINGS, OMOP = "findings", "omop"


@dataclass(kw_only=True)
class PredictSettings(InputSettings):
    """Writes a table of the findings in new notes, by rule or by fine-tuned models. Or prints one model's answers.

    $ clinmlm predict --input notes/ --lexicon terms.arrow --output findings.csv
    $ clinmlm predict --input notes/ --model ner-results negation-results --output findings.parquet
    """

    keeps_origin: ClassVar = True

    model: list[Path] = field(default_factory=list)
    """Fine-tuned models: each the --output of `finetune`, whose best run on dev is used, or a model's folder. One that
    finds entities comes first. Unset: the rules alone."""
    output: Path | None = None
    """The table of findings: a .csv, .parquet or .jsonl file. The same command goes on after a kill."""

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
    """Start again, and replace that table once the new one is whole."""

    # --- Entities, codes and context ---
    time_types: list[str] = field(default_factory=list)
    """The types that are times, or `none`. Unset: date, time, duration, frequency, timex and those of fine-tuning."""

    # --- Running the job ---
    max_bad_fraction: float = bounded(0.0, ge=0, le=1)
    """Leave out records that cannot be read, and fail only if they are more than this share. 0 stops at the first."""
    per_sentence: bool = simple_parsing.field(default=False, action="store_true")
    """classification, multilabel: label each sentence instead of the whole note."""
    batch_size: int = bounded(64, ge=1)
    """Instances in a batch."""
    device: str | None = None
    """Such as cuda:1 or cpu. Unset: the first GPU, or else the CPU."""
    precision: str = choice("auto", "fp32", "bf16", "fp16", default="auto")
    """Of the arithmetic, as for `finetune`. bf16 is faster on a CPU that has it, and may change a close call."""

    def __post_init__(self) -> None:
        self.model = [self.model] if isinstance(self.model, str | Path) else self.model
        super().__post_init__()
        if self.per_sentence and not self.model:
            raise ClinmlmError("--per_sentence is for a model that labels notes; give one, or remove it")
        if self.format == OMOP and self.pseudonymise:
            raise ClinmlmError("--format omop needs the notes' own ids, which --pseudonymise replaces; remove one")
        if self.output:
            require(self.output.suffix.lower() in TABLE_SUFFIXES, "output", "end in .csv, .parquet or .jsonl")
        elif len(self.model) != 1 or self.format == OMOP:
            maker = "several models make" if self.model[1:] else "this makes"
            raise ClinmlmError(f"{maker} a table of findings; name it, as in --output findings.csv")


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
