"""The settings of `finetune` and `score`. `training/defaults.py` chooses those that are left unset."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import simple_parsing
from simple_parsing import choice

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import bounded, require
from clinmlm.core.settings.stored import added_setting
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.models.tasks import ENTITY_TASKS, ONE_ENTITY_TASKS, TASKS

RECIPES = Path(__file__).with_name("recipes")

ALL_DOCUMENTS = "all"
MIN_LENGTH = 12  # two special tokens, four markers, and something to mark
_PLACES = ("data", "test_data", "model", "output", "recipe", "lexicon", "context_rules", "text_dir")


@dataclass(kw_only=True)
class FinetuneSettings(ReadingSettings):
    """Fine-tunes encoders on annotated notes. It chooses among settings on the dev notes, and scores the test notes
    once. What you leave unset is fitted to the model and the data. A flag whose text starts with a task's name is for
    that task.

    $ clinmlm finetune --task ner --data annotated/ --model base run/final --output results
    $ clinmlm finetune --task classification --data labelled.tsv --model run/final --output results --seeds 1 2 3
    """

    recipes: ClassVar = RECIPES
    recipe_sections: ClassVar = (*TASKS, "in_one_pass", *(f"{task}_in_one_pass" for task in ENTITY_TASKS))

    task: str = choice(*TASKS)
    """What to learn: ner finds entities; negation, attribute and doctimerel label them; tlink links them in time;
    classification, multilabel and pubmedqa label whole texts."""
    data: list[Path]
    """Annotated notes: a table, a folder of brat files, an annotation tool's export or a known corpus. Each is a
    training set of its own. In negation, each is also tested on the others."""
    model: list[str]
    """Encoders to compare: Hugging Face names or folders, pretraining runs, or their checkpoints."""
    output: Path
    """The folder for results, predictions and models. The same command again skips what is finished."""

    # --- Train, dev and test sets ---
    test_data: list[Path] = field(default_factory=list)
    """More test sets, such as another domain's: a corpus's given test or dev split, or else all of it."""

    # --- Training ---
    recipe: str | None = None
    """A named set of settings: entitybert or swedish-clinical, for a paper's, or tiny; or your own YAML file. Flags
    override it."""

    # --- For some tasks ---
    lexicon: list[str] = field(default_factory=list)
    """ner: term lists for the CRF (a linear model beside the encoder), besides the built-in terms; or `none`. Unset:
    those that --model was pretrained with."""
    context_rules: list[str] = field(default_factory=list)
    """negation, attribute: the rule files that you give `predict`, so that the model is compared with the same
    rules."""
    encoder_only: bool = added_setting(False, before=True)
    """ner: train the encoder alone, as the papers do: with no CRF, and no step that makes a note's repeated words
    agree."""

    # --- Training ---
    seeds: list[int] = bounded([42], ge=0, lt=2**32)
    """Random seeds. A model is trained for each."""
    learning_rate: list[float] = bounded([], gt=0)
    """Peak learning rates to try. Unset: one that suits the model's size and the batch."""
    batch_size: list[int] = bounded([], ge=1)
    """Batch sizes to try, in instances (inputs to the model). Unset: one that suits the number of examples."""
    embedding_rate_factor: float | None = added_setting(None, before=1.0, ge=0)
    """The word embeddings' rate, as a multiple of --learning_rate. Unset: 1, or 3 for a small NER model whose rate is
    unset too."""
    head_rate_factor: float | None = added_setting(None, before=1.0, gt=0)
    """The new output layer's rate, as a multiple of --learning_rate. Unset: 10 if that is unset too, or else 1."""
    frozen_encoder: bool = added_setting(False, before=False)
    """Train the output layer alone. That is less accurate, but `predict` then encodes a text once for all such models
    of one --model."""
    epochs: int | None = bounded(None, ge=1)
    """The most passes over the training set. Unset: until the dev score stops rising; 10 with a linear or constant
    --schedule."""
    patience: int | None = bounded(None, ge=1)
    """Stop after this many epochs without a better one, and keep the best. Unset: 2 or 3, and more where epochs are
    short."""
    stop_on: str = choice("score", "loss", default="score")
    """What makes an epoch better: the dev score or the dev loss."""
    schedule: str = choice("averaged", "linear", "constant", default="averaged")
    """The rate after warm-up. averaged holds it and averages recent weights, linear lowers it to zero, and constant
    only holds it."""
    warmup_fraction: float | None = bounded(None, ge=0, lt=1)
    """The share of steps over which the rate rises from zero. Unset: about an epoch."""
    class_weights: str = choice("none", "balanced", default="none")
    """With `balanced`, rare classes count for more in the loss: each by the inverse of its frequency."""

    # --- For some tasks ---
    pooling: str | None = choice("cls", "markers", "entity", default=None)
    """Tasks that label or link entities, without --one_pass: whether the answer is read at the first token, the markers
    round the entity, or its own tokens."""

    # --- Training ---
    max_length: int | None = bounded(None, ge=MIN_LENGTH)
    """The most tokens in one input to the model, with special tokens and markers. Longer notes are read in parts.
    Unset: one that suits the task and the model."""

    # --- For some tasks ---
    window: int = bounded(60, ge=0)
    """tlink: the most words between two entities that may be linked."""
    max_chunks: int | None = bounded(None, ge=1)
    """classification, multilabel, pubmedqa: the most parts of --max_length tokens to read of one note. Unset: all."""
    threshold: float | None = bounded(None, gt=0, lt=1)
    """multilabel, tlink: the least probability at which a label or link is given. Unset: chosen on dev for multilabel,
    and 0.1 for tlink."""
    one_pass: bool | None = added_setting(None, before=False)
    """Tasks that label or link entities: encode a stretch of text once for all its entities, which is faster. Unset:
    only for tlink."""
    target_recall: float | None = added_setting(None, before=None, gt=0, le=1)
    """ner, for a --phi_tagger: store the threshold at which this share of dev's entity words is found."""

    # --- Train, dev and test sets ---
    folds: int | None = bounded(None, ge=2)
    """Cross-validate over the whole corpus in this many folds, by patient or document, and pool the predictions."""
    split_seed: int = 0
    """Decides the splits that a corpus does not give. Keep it fixed between results that you compare."""
    keep_overlap: bool = added_setting(False, before=True)
    """Train also on texts and patients that dev or a test set has. Scores are then not those of unseen notes."""
    train_documents: list[str] = added_setting([], before=[])
    """For a learning curve: train on samples of this many patients or documents, such as `10 40 all`. Each seed draws
    its own, and a larger one holds the smaller."""
    dev_documents: int | None = added_setting(None, before=None, ge=1)
    """Choose on a sample of at most this many of dev's patients or documents, drawn by --split_seed."""

    # --- Hardware ---
    devices: list[str] = field(default_factory=list)
    """One process for each, such as `cuda:0 cuda:1` or `cpu cpu`. Unset: every GPU present, or else the CPU."""
    precision: str = choice("fastest", "auto", "fp32", "bf16", "fp16", default="fastest")
    """The number format of training. auto is bf16 or fp16 on a GPU, and fp32 on a CPU. fastest also takes bf16 on a
    CPU, where that is faster."""
    unpadded: bool | None = added_setting(None, before=False)
    """Run the encoder with no padding: BERT, DistilBERT, RoBERTa and ModernBERT can. Unset: yes on a CPU."""

    # --- Training ---
    keep_case: bool | None = added_setting(None, before=False)
    """Keep capitals, for a vocabulary that has them, such as BioBERT's. Unset: yes, unless its files say no."""

    # --- Hardware ---
    part: int = bounded(0, ge=0)
    """Which of the --parts this process trains, from 0."""
    parts: int = bounded(1, ge=1)
    """Divides the trainings between this many processes, as in a Slurm array. The last to finish writes the results."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.one_pass is None:
            self.one_pass = _is_one_pass(vars(self))
        if self.one_pass and (self.task not in ENTITY_TASKS or self.unpadded):
            fix = "--unpadded" if self.unpadded else "it"
            raise ClinmlmError(f"--one_pass is for {', '.join(ENTITY_TASKS)}, on the stock encoder; remove {fix}")
        sizes = [str(size).lstrip("0") for size in self.train_documents]
        is_size = re.compile(f"[0-9]{{1,9}}|{ALL_DOCUMENTS}").fullmatch
        require(all(map(is_size, sizes)), "train_documents", f"whole numbers from 1, or {ALL_DOCUMENTS}")
        self.train_documents = list(dict.fromkeys(sizes))
        for name in ("data", "model"):
            require(bool(getattr(self, name)), name, "one or more")
        for name in ("data", "test_data", "model", "seeds", "learning_rate", "batch_size"):
            setattr(self, name, list(dict.fromkeys(getattr(self, name))))
        require(bool(self.seeds), "seeds", "one or more")
        require(self.part < self.parts, "part", f"from 0 to {self.parts - 1}, as --parts is {self.parts}")
        if self.pooling == "entity" and self.task not in ONE_ENTITY_TASKS:
            raise ClinmlmError(f"--pooling entity is for {', '.join(ONE_ENTITY_TASKS)}; remove it")
        if self.attribute and self.task != "attribute":
            raise ClinmlmError("--attribute is for --task attribute; give that task, or remove it")
        for name in ("target_recall", "lexicon"):
            if getattr(self, name) and self.task != "ner":
                raise ClinmlmError(f"--{name} is for --task ner; remove it")

    @classmethod
    def section_applies(cls, section: str, values: Mapping[str, Any]) -> bool:
        task = values.get("task")
        return section == task or (section in ("in_one_pass", f"{task}_in_one_pass") and _is_one_pass(values))

    def sample_sizes(self) -> list[int | None]:
        """None stands for the whole training set."""
        return [None if size == ALL_DOCUMENTS else int(size) for size in self.train_documents or [ALL_DOCUMENTS]]

    def record(self) -> dict[str, Any]:
        """As JSON values, less those that say only where and on what the work runs."""
        values = dataclasses.asdict(self)
        for name in (*_PLACES, "devices", "part", "parts"):
            del values[name]
        return values


@dataclass(kw_only=True)
class ScoreSettings(ReadingSettings):
    """Scores predictions, with no model. The files that `finetune` keeps hold their gold labels; others need --data.
    With --pseudonymise it measures a set-up for replacing identifiers, and has other flags.

    $ clinmlm score --predictions results/seed42/annotated.predictions.jsonl
    $ clinmlm score --predictions their-brat/ --data annotated/ --task ner
    """

    predictions: Path
    """A file from `finetune` or `predict`; or PubMedQA's official file; or a folder of Anafora or brat files."""
    data: Path | None = None
    """The annotated notes to score against: their given test or dev split, or else all of them."""
    task: str | None = choice(*TASKS, default=None)
    """What the predictions are for. Needed where they are not in clinmlm's own format."""
    split: str | None = choice("train", "dev", "test", "all", default=None)
    """Score this given split of --data instead."""
    json: bool = simple_parsing.field(default=False, action="store_true")
    """Print JSON instead of a table."""


def _is_one_pass(values: Mapping[str, Any]) -> bool:
    if (chosen := values.get("one_pass")) is None:
        return values.get("task") == "tlink" and not values.get("unpadded")
    return str(chosen).lower() in ("true", "1", "yes", "on")
