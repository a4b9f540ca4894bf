"""The settings of `clinmlm pretrain`."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import simple_parsing

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, bounded
from clinmlm.core.settings.stored import added_setting

RECIPES = Path(__file__).parent / "recipes"
DEFAULT_STEPS = 200_000  # EntityBERT's, and the most that a run with no length takes
MOST_BLOCKS = 65_536  # in a batch
LENGTHS = ("steps", "epochs", "hours")
FROM_CONFIG = "ds_config"  # the schedule of a run whose DeepSpeed config has a scheduler
FAST_RECIPES = ("fast", "fast-mlm")  # their `steps` is only the most that they take

# These leave the batches and the updates as they are, so each start of a run may have its own.
HOW_IT_RUNS = frozenset(
    """output micro_batch_size loader_workers activation_checkpointing fast_path log_every eval_every save_every
    export_every keep_checkpoints stop_after timeout_seconds dry_run gpus link_gbps report_to""".split()  # noqa: SIM905
)
# The others are compared by what they lead to: checksums, what the DeepSpeed config holds, the steps and the rate.
FREE_SETTINGS = HOW_IT_RUNS | {"corpus", "mix", "model", "ds_config", "recipe"}
FREE_SETTINGS |= {"hours", "reference_rate", "size_exponent", "gradient_clipping"}


@dataclass(frozen=True)
class PretrainSettings(Settings):
    """Continues pretraining an encoder on a corpus. The length, the batch and the learning rate follow the model and
    the corpus. The same command resumes a stopped run.

    $ clinmlm pretrain --recipe fast --corpus corpus --model base --output run --hours 8 --dry_run
    $ deepspeed launch/pretrain.py --ds_config zero2 --recipe fast --corpus corpus --model base --output run
    """

    recipes: ClassVar = RECIPES

    corpus: str
    """A folder that `clinmlm preprocess` wrote, on a disk that all nodes share or in a bucket."""
    model: str
    """A Hugging Face masked language model, by name or folder; another run; or a config.json, for fresh weights."""
    output: str
    """The run's folder, on a disk that all nodes share."""
    ds_config: str = "zero0"
    """A DeepSpeed JSON file, or one that ships with clinmlm, such as zero0 to zero3. --deepspeed is the same."""
    recipe: str | None = None
    """A named set of settings: fast, fast-mlm, entitybert, randmask or swedish-clinical; or your own YAML file. Flags
    override it."""

    # --- What the model reads ---
    mix: list[str] = field(default_factory=list)
    """More corpora, as CORPUS=SHARE: general=0.1 fills a tenth of each batch. A share of 0 only logs its loss."""

    # --- Masking ---
    masking: Literal["entity", "random", "whole_word", "span"] = "entity"
    """What is hidden for the model to restore: whole entities, random tokens, whole words, or runs of words."""
    entity_rate: float = bounded(0.4, ge=0, le=1)
    """Entity masking: the share of a block's entities to choose."""
    other_rate: float = bounded(0.12, ge=0, le=1)
    """Entity masking: the share of its other tokens, or words, to choose."""
    other_unit: Literal["piece", "word"] = "piece"
    """Entity masking: whether --other_rate counts tokens (`piece`) or whole words."""
    mask_rate: float = bounded(0.15, ge=0, le=1)
    """The other maskings: the share of tokens to choose."""
    matched_rate: bool = False
    """The other maskings: choose as many tokens as entity masking would, in place of --mask_rate."""

    # --- What the model reads ---
    markers: Literal["on", "off"] | None = None
    """Put <e> </e> around events and <t> </t> around times. On, unless there is a --type_loss."""
    class_words: Literal["on", "off"] | None = None
    """Put a time's class, such as `date`, in place of its text. Follows --markers unless given."""
    packing: Literal["sentences", "single", "notes"] = "sentences"
    """A block holds whole sentences, one sentence, or notes joined by [SEP] and cut to length."""
    block_size: int = bounded(100, ge=8)
    """The most tokens in a block, which is one training sequence, counting its markers, [CLS] and [SEP]."""

    # --- What the model learns ---
    type_loss: float = added_setting(0.0, before=0.0, ge=0)
    """The weight of a second loss, for which a small head predicts each token's entity type and bounds."""
    type_positions: Literal["all", "words", "unmasked", "masked"] = added_setting("all", before="all")
    """The tokens whose type is predicted: all, the first of each word, or those left or chosen by the masking."""
    context_loss: float = added_setting(0.0, before=0.0, ge=0)
    """The weight, within the type loss, of each entity's negation, certainty, temporality and experiencer."""
    mlm_loss: float = added_setting(1.0, before=1.0, ge=0)
    """The weight of the masked-LM loss. At 0 the masks only hide text, and the model learns types alone."""

    # --- Length and batch ---
    steps: int | None = bounded(None, ge=1)
    """The run's length in updates; with no length, four passes over the notes, and at most 200,000 updates."""
    epochs: float | None = bounded(None, gt=0)
    """The run's length in passes over --corpus, in place of --steps."""
    hours: float | None = added_setting(None, before=None, gt=0)
    """The run's length in training time, over all its starts, in place of --steps. It implies --schedule wsd."""
    batch_size: int | None = bounded(None, ge=1, le=MOST_BLOCKS)
    """Blocks in an update, over all ranks; unless given here or in the DeepSpeed config, 16 to 256 by corpus size."""

    # --- Learning rate ---
    learning_rate: float | None = bounded(None, ge=0)
    """The peak rate; unless this or --reference_rate is given, 5e-5 for BERT-base and more for a smaller model."""
    reference_rate: float | None = added_setting(None, before=None, ge=0)
    """The peak rate for BERT-base and a batch of 32, to be scaled to this run's. --learning_rate overrides it."""
    size_exponent: float = added_setting(1.0, before=1.0, ge=0, le=2)
    """How steeply a scaled rate rises for a smaller model: 1 doubles it at half the width, and 0 leaves it."""
    embedding_rate_factor: float = added_setting(1.0, before=1.0, ge=0)
    """The word embeddings' learning rate, as a multiple of --learning_rate."""
    schedule: Literal["linear", "cosine", "constant", "wsd", "ds_config"] | None = added_setting(None, before="linear")
    """How the rate changes after warm-up. Unset: linear, unless --hours or --ds_config decides. wsd (warm-up, stable,
    decay) holds it and lowers it at the end, so that a run can be made longer."""
    warmup_steps: int = bounded(0, ge=0)
    """Updates over which the rate rises to its peak."""
    decay_fraction: float = added_setting(0.2, before=0.2, ge=0.01, le=0.9)
    """With --schedule wsd: the share of the steps, at the end, over which the rate falls."""

    # --- Optimizer and model ---
    weight_decay: float = bounded(0.0, ge=0)
    """The weight decay of the AdamW optimizer."""
    decay_biases: bool | None = added_setting(None, before=False)
    """Decay biases and norms too. Unless given, only an optimizer that the DeepSpeed config names does so."""
    gradient_clipping: float = added_setting(1.0, before=1.0, ge=0)
    """The gradient's largest norm, where the DeepSpeed config gives none or "auto"; 0 does not clip."""
    adam_beta1: float = bounded(0.9, ge=0, lt=1)
    """How slowly AdamW forgets past gradients."""
    adam_beta2: float = bounded(0.999, ge=0, lt=1)
    """How slowly AdamW forgets their squares."""
    adam_epsilon: float = bounded(1e-8, ge=0)
    """The small number that AdamW adds before it divides."""
    dropout: float | None = bounded(None, ge=0, lt=1)
    """Every dropout rate of the model, for this run; the model's own unless given."""
    precision: Literal["auto", "fastest", "fp32", "bf16"] = added_setting("auto", before="auto")
    """The number format. auto follows the DeepSpeed config, and is fp32 on a CPU. fastest also takes bf16 on a CPU that
    has it."""
    seed: int = bounded(42, ge=0, lt=2**63)
    """Decides the order, the masks, dropout and any fresh weights."""
    replace_vocabulary: bool = False
    """Accept a corpus whose vocabulary does not extend the model's. Each embedding starts from its old tokens."""

    # --- Speed and memory ---
    micro_batch_size: int | None = bounded(None, ge=1)
    """Blocks in one forward pass on one rank (process). Unset: chosen from the device's memory."""
    activation_checkpointing: bool = False
    """Compute each layer again in the backward pass, to save memory."""
    fast_path: Literal["auto", "compiled", "eager", "off"] = "auto"
    """auto compiles on a GPU and runs eagerly on a CPU; off runs the stock model on padded batches."""
    loader_workers: int = bounded(1, ge=0, le=64)
    """Threads on each rank that read and mask ahead of training; 0 does it in line."""

    # --- Logs, checkpoints and stopping ---
    log_every: int = bounded(10, ge=1)
    """Steps between training lines in metrics.jsonl."""
    eval_every: int | None = bounded(None, ge=1)
    """Steps between measurements of the loss on held-out notes. Unset: 100 to 5,000, growing with the run."""
    eval_blocks: int = bounded(512, ge=1, le=MOST_BLOCKS)
    """The most held-out blocks to score."""
    save_every: int = bounded(1000, ge=1)
    """Steps between checkpoints."""
    keep_checkpoints: int = bounded(2, ge=1)
    """How many checkpoints to keep."""
    export_every: int | None = bounded(None, ge=1)
    """Steps between Hugging Face exports under RUN/exports, from step 0, for checkpoint curves."""
    stop_after: int | None = bounded(None, ge=1)
    """Save and exit at this step. The same command without it resumes."""
    timeout_seconds: int = bounded(600, ge=1)
    """How long a rank waits for the others before it gives up."""

    # --- Planning a run ---
    dry_run: bool = False
    """Time a few steps, print what the run would take, and write nothing."""
    gpus: int | None = added_setting(None, before=None, ge=1, le=MOST_BLOCKS)
    """With --dry_run: the GPUs that the run will have, each like this device."""
    link_gbps: float | None = added_setting(None, before=None, gt=0)
    """With --dry_run: gigabits a second of the slowest link between them, such as a node's network."""

    # --- Logs, checkpoints and stopping ---
    report_to: list[str] = added_setting([], before=[])
    """Also log to `mlflow` or `wandb`, beside metrics.jsonl and TensorBoard. Each is an extra of that name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := set(self.report_to) - {"mlflow", "wandb"}:
            raise ClinmlmError(f"--report_to is {min(unknown)}; give mlflow or wandb, as TensorBoard is always written")
        if self.hours and self.epochs:
            raise ClinmlmError("--hours and --epochs both set the run's length; keep one")
        if self.hours and self.schedule not in (None, "wsd"):
            raise ClinmlmError(
                f"--schedule {self.schedule} cannot follow a time budget; with --hours, pass --schedule wsd"
            )
        if (self.gpus or self.link_gbps) and not self.dry_run:
            raise ClinmlmError("--gpus and --link_gbps only describe a --dry_run; a launcher starts a run's ranks")
        if self.schedule is None:
            object.__setattr__(self, "schedule", "wsd" if self.hours else "linear")
        by_entity = self.masking == "entity" or self.matched_rate
        if not (self.entity_rate + self.other_rate if by_entity else self.mask_rate):
            flags = "--entity_rate or --other_rate" if by_entity else "--mask_rate"
            raise ClinmlmError(f"no token would ever be masked; set {flags} above 0")
        if not (self.type_loss or self.mlm_loss):
            raise ClinmlmError("there would be no loss to learn from; set --mlm_loss or --type_loss above 0")
        if self.type_loss and (shown := [name for name in ("markers", "class_words") if getattr(self, name) == "on"]):
            raise ClinmlmError(f"--{shown[0]} on would give --type_loss its answers; pass --{shown[0]} off")
        if self.markers is None:
            object.__setattr__(self, "markers", "off" if self.type_loss else "on")
        self.mixed_shares()

    @property
    def has_length(self) -> bool:
        """Whether the user, a paper or the user's own recipe says how long the run is."""
        is_limit = self.recipe in (*FAST_RECIPES, "distill") and "steps" not in self.given
        return bool(self.hours or self.epochs or (self.steps and not is_limit))

    def mixed_shares(self) -> dict[str, float]:
        shares: dict[str, float] = {}
        for word in self.mix:
            path, _, share = word.rpartition("=")
            if not path or not re.fullmatch(r"0|0?\.[0-9]+", share):
                raise ClinmlmError(f"--mix {word}: give CORPUS=SHARE, with a share from 0 to below 1, as general=0.1")
            if Path(path).resolve() in {Path(other).resolve() for other in (self.corpus, *shares)}:
                raise ClinmlmError(f"--mix {path}: is given twice; keep one")
            shares[path] = float(share)
        return shares

    def fixed(self) -> dict[str, Any]:
        """The settings that must stay the same when the run resumes."""
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in FREE_SETTINGS}


@dataclass
class ConvertSettings(Settings):
    """Adds the model to a checkpoint that an earlier release wrote, so that any command can take it as --model.

    $ clinmlm convert run
    """

    checkpoint: str = simple_parsing.field(positional=True)
    """A checkpoint's folder, or a run's for its newest."""
    corpus: str | None = None
    """The run's corpus, if it has moved."""
    model: str | None = None
    """The model that the run started from, if it has moved."""
