"""The settings that a user leaves unset, from the model's size and the number of examples."""

import math
from collections.abc import Sequence
from typing import Any

from clinmlm.core.formats.taught_heads import TYPES, read_heads
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.tasks import ONE_ENTITY_TASKS
from clinmlm.models.tasks.base import Task

RATE_TIMES_LAYERS = 4.5e-4  # at the smallest batch; a shallow model bears a higher rate
SMALLEST_BATCH, LARGEST_BATCH = 4, 32
STEPS_PER_EPOCH = 128  # what the batch size aims at
WAITING_STEPS = 150  # with no better dev score, before training stops
MOST_EPOCHS, MOST_STEPS_OF_SHORT_EPOCHS = 30, 2000
THRESHOLDS = (0.5, 0.4, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0.6, 0.7)  # of equally good ones on dev, the first wins
_WORDS_PER_WINDOW = 64
_PAIRS_PER_ENTITY = 15
_MANY_EXAMPLES = 2000
_LEAST_BF16_WIDTH = 128  # BERT-tiny's, where bf16 saves a CPU only a quarter of the time


def unset_settings(
    settings: FinetuneSettings, task: Task, config: Any, train: Sequence[LabelledNote], share: float = 1
) -> dict[str, Any]:
    """`config` is the model's, and a trial trains on about this `share` of the notes.

    Examples are counted without a tokenizer, so that two models of one size get the same settings.
    """
    examples = share * sum(_examples(task, note) for note in train)
    is_small = config.num_hidden_layers < 6 or config.hidden_size < 512
    least = SMALLEST_BATCH // 2 if task.name == "tlink" and task.one_pass else SMALLEST_BATCH  # of hundreds of pairs
    batch = min(2 ** round(math.log2(max(examples / STEPS_PER_EPOCH, least))), LARGEST_BATCH)
    batch = min(settings.batch_size, default=batch)
    rate = RATE_TIMES_LAYERS / config.num_hidden_layers * max(batch / SMALLEST_BATCH, 1) ** (1 / 3)
    scales_rates = not (settings.learning_rate or task.one_pass)  # a user's own rate holds for every weight
    steps = math.ceil(examples / batch)
    is_taught = task.name in ("negation", "attribute") and bool(read_heads(config.name_or_path).keys() - {TYPES})
    reads_entity = is_taught or (settings.frozen_encoder and task.name in ONE_ENTITY_TASKS)  # it can learn no markers
    is_open_ended = settings.schedule == "averaged"
    chosen = {
        "learning_rate": [float(f"{rate:.2g}")],
        "embedding_rate_factor": 3.0 if scales_rates and is_small and task.head == "tokens" else 1.0,
        "head_rate_factor": 10.0 if scales_rates else 1.0,
        "batch_size": [batch],
        "epochs": max(MOST_EPOCHS, MOST_STEPS_OF_SHORT_EPOCHS // steps) if is_open_ended else 10,
        "patience": max(2 if steps > 2 * STEPS_PER_EPOCH else 3, math.ceil(WAITING_STEPS / steps))
        if is_open_ended
        else 3,
        "max_length": _length(task, is_small),
        # A large model with many examples learns to gather at the first token, where stock pipelines read.
        "pooling": "entity" if reads_entity else "markers" if is_small or examples < _MANY_EXAMPLES else "cls",
        "threshold": {"multilabel": None, "tlink": 0.1}.get(task.name, 0.5),
    }
    return {name: value for name, value in chosen.items() if getattr(settings, name) in (None, [])}


def precision_for(settings: FinetuneSettings, config: Any) -> str:
    return "auto" if settings.precision == "fastest" and config.hidden_size < _LEAST_BF16_WIDTH else settings.precision


def _examples(task: Task, note: LabelledNote) -> int:
    if task.one_pass or task.head == "tokens":
        return math.ceil(len(note.text.split()) / _WORDS_PER_WINDOW) or 1
    return len(note.mentions) * (_PAIRS_PER_ENTITY if task.name == "tlink" else 1) if task.markers else 1


def _length(task: Task, is_small: bool) -> int:
    if task.name == "tlink":
        return 192 if task.one_pass else 100
    if task.one_pass or task.head == "tokens" or task.name == "attribute":
        return 128
    return 64 if task.markers else 128 if is_small else 512
