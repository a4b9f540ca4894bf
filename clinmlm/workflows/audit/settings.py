"""The settings of `clinmlm audit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import simple_parsing

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.run import read_record, recorded_path
from clinmlm.core.settings.base import bounded
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.models.tasks import TASKS

FORMAT_VERSION = 1
LEAST_NOTES = 10


@dataclass(kw_only=True)
class AuditSettings(ReadingSettings):
    """Tests whether a model's training notes can be told from held-out ones, or whether it gives names back; or, with
    --task and --data, finds the test documents that a corpus holds. It exits with 3 if it finds a leak.

    $ clinmlm audit --run run
    $ clinmlm audit --corpus corpus --task ner --data annotated/
    """

    run: Path | None = None
    """A pretraining run. It fills in the corpus, both models and the shape of blocks, where they are not given."""
    corpus: str | None = None
    """The corpus whose training and held-out notes are compared, or that is searched."""

    # --- What the model remembers ---
    model: str | None = None
    """The model to test. A run stands for its newest weights."""
    base: str | None = None
    """A model that never saw the notes: the one that --model started from."""
    markers: Literal["on", "off"] | None = None
    """Whether the model was pretrained with markers round entities. Unset: as --run says, or on."""
    block_size: int | None = None
    """The --block_size that the model was pretrained with. Unset: as --run says, or 100."""
    notes: int = bounded(1000, ge=LEAST_NOTES, le=1_000_000)
    """The most training notes to score, and the most held-out ones."""
    note_pieces: int = bounded(512, ge=1, le=1_000_000)
    """A note is scored by the sentences that start within this many of its tokens."""
    rounds: int = bounded(10, ge=1, le=1_000_000)
    """How many random 15% masks of each note are averaged."""
    seed: int = bounded(0, ge=0, le=1_000_000)
    """Chooses the notes and the masks."""
    names: str | None = None
    """Test these patients' names instead: a name a line, or a table with a name column and perhaps `conditions`."""
    show_names: bool = simple_parsing.field(default=False, action="store_true")
    """Print the names that are found."""

    # --- The output ---
    output: Path | None = None
    """Also write this HTML page. For a corpus made with `preprocess --canaries` it plots them, and is RUN/audit.html
    unless given."""

    # --- Test documents in a corpus ---
    task: str | None = simple_parsing.choice(*TASKS, default=None)
    """The task whose test documents to look for."""
    data: Path | None = None
    """That task's annotated notes, as `finetune --data` takes them."""
    test_data: Path | None = None
    """In place of --data: annotated notes as `finetune --test_data` takes them, all of which count unless they give a
    split."""
    split: Literal["test", "all"] = "test"
    """Look for the documents that `finetune` would test on, or, as for --folds, for all."""
    split_seed: int = 0
    """The --split_seed that `finetune` was given."""
    show_ids: bool = simple_parsing.field(default=False, action="store_true")
    """Name the documents that are found. A name may hold a patient's id."""

    # --- The output ---
    json: bool = simple_parsing.field(default=False, action="store_true")
    """Print one JSON object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data and self.test_data:
            raise ClinmlmError("--data and --test_data are both given; audit one at a time")
        self.is_of_the_run = not (self.model or self.base)
        self.record = read_record(self.run) if self.run else {}
        self.corpus, self.base = self.corpus or self._from_run("corpus"), self.base or self._from_run("model")
        if self.run and not self.model:
            self.model = str(self.run)
        needed = ("corpus", "task", "labelled") if self.task or self.labelled else ("corpus", "model", "base")
        if missing := [f"--{name}".replace("labelled", "data") for name in needed if not getattr(self, name)]:
            fix = "add it" if "task" in needed else "give --run, or --corpus with --model and --base"
            raise ClinmlmError(f"the audit needs {' and '.join(missing)}; {fix}")

    @property
    def labelled(self) -> Path | None:
        return self.data or self.test_data

    def _from_run(self, name: str) -> str | None:
        return recorded_path(self.record, name) if self.record else None
