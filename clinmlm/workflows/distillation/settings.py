"""The settings of `clinmlm distill`."""

from dataclasses import dataclass, field
from pathlib import Path

from simple_parsing import choice

from clinmlm.core.settings.base import bounded
from clinmlm.pseudonyms.settings import InputSettings

STAGES = ("preprocess", "pretrain", "finetune")


@dataclass(kw_only=True)
class DistillSettings(InputSettings):
    """Teaches a small model what a larger NER model finds in your notes. Any Beam option may follow.

    $ clinmlm distill --teacher results --data annotated/ --input notes/ --model small --output student
    """

    teacher: Path
    """The --output of `clinmlm finetune --task ner`, or of an earlier `distill`."""
    model: str
    """The small encoder to teach: a Hugging Face name or folder, or a pretraining run."""
    data: Path
    """The annotated notes that the teacher was fine-tuned on. They are read and split as they were for it."""
    output: Path
    """The folder for the student's results, with its `corpus` and `run`. The same command goes on where it stopped."""

    # --- Teaching ---
    test_data: list[Path] = field(default_factory=list)
    """More test sets, as for `finetune`. They too stay out of what the student reads."""
    text_dir: Path | None = None
    """The folder of the annotated notes' texts, if `finetune` was given one."""
    exclude_patients: list[str] = field(default_factory=list)
    """Files of patient ids, one a line or in a table, whose notes are left out."""
    sample_notes: int = bounded(100_000, ge=1)
    """The teacher tags a sample of about this many notes, where there are more."""
    epochs: float | None = bounded(None, gt=0)
    """The student's passes over the tagged notes. Unset: four, and at most 50,000 updates."""
    ds_config: str | None = None
    """The DeepSpeed config for teaching, as for `pretrain`."""
    seeds: list[int] = bounded([], ge=0, lt=2**32)
    """One fine-tuning of the student for each. Unset: the seed of the teacher's best run."""

    # --- Running it in stages ---
    stage: str | None = choice(*STAGES, default=None)
    """Run only this stage, as in a job of its own on a cluster."""
    dry_run: bool = False
    """Only prepare --output, and print each stage as a plain command, to run with more flags or under a launcher."""
