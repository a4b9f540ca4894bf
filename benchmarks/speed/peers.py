"""The Hugging Face side of each row, with the fastest settings found for it."""

import itertools
import math
import tempfile
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorForTokenClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from benchmarks.speed.race import EndLap
from clinmlm.core.formats.corpus import Corpus
from clinmlm.pretraining.settings import PretrainSettings

Blocks = list[np.ndarray]


def mask(settings: PretrainSettings, blocks: Blocks, lap_steps: int, end_lap: EndLap) -> None:
    """On bare tensors, which it takes two thirds faster than the dictionaries of run_mlm.py."""
    collator, batch_size = _collator(settings), settings.batch_size or 1
    batches = itertools.cycle(list(rows) for rows in torch.tensor(np.array(blocks)).long().split(batch_size))
    while True:
        end_lap(sum(collator(batch)["input_ids"].numel() for batch in itertools.islice(batches, lap_steps)))


def load(settings: PretrainSettings, blocks: Blocks, lap_steps: int, end_lap: EndLap) -> None:
    """In line, so on one core. The collator gets arrays, which it takes faster than the dictionaries of run_mlm.py."""
    import datasets

    collator = _collator(settings)

    def collate(rows: list[Any]) -> Any:
        return collator([row["input_ids"] for row in rows])

    with tempfile.TemporaryDirectory() as folder:
        examples = [{"input_ids": ids} for ids in blocks]
        datasets.Dataset.from_list(examples).save_to_disk(folder)
        dataset = datasets.load_from_disk(folder).with_format("numpy")
        loader = torch.utils.data.DataLoader(dataset, settings.batch_size, shuffle=True, collate_fn=collate)
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        while True:
            end_lap(sum(batch["input_ids"].numel() for batch in itertools.islice(batches, lap_steps)))


def train(settings: PretrainSettings, blocks: Blocks, lap_steps: int, end_lap: EndLap, **options: Any) -> None:
    collator = _collator(settings)
    if settings.model.endswith(".json"):
        model = AutoModelForMaskedLM.from_config(AutoConfig.from_pretrained(settings.model))
    else:
        model = AutoModelForMaskedLM.from_pretrained(settings.model)
    for module in model.modules() if settings.dropout is not None else ():
        if isinstance(module, torch.nn.Dropout):
            module.p = settings.dropout
    rows = max(model.config.vocab_size, len(collator.tokenizer))  # the collator may draw one of the corpus's markers
    model.resize_token_embeddings(rows, pad_to_multiple_of=64, mean_resizing=False)
    micro_batch = settings.micro_batch_size or settings.batch_size
    defaults = {
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": settings.batch_size // micro_batch,
        "train_sampling_strategy": "sequential",  # the blocks are all of one length, and in clinmlm's order
    }
    _run_trainer(model, collator, _examples(blocks), lap_steps, end_lap, defaults | options)


def finetune(
    model: str, windows: list[dict[str, list[int]]], labels: int, batch_size: int, end_lap: EndLap, **options: Any
) -> None:
    """NER on clinmlm's own windows of text. A lap is an epoch."""
    module = AutoModelForTokenClassification.from_pretrained(model, num_labels=labels)
    collator = DataCollatorForTokenClassification(AutoTokenizer.from_pretrained(model))
    defaults = {"per_device_train_batch_size": batch_size, "train_sampling_strategy": "group_by_length"}
    _run_trainer(module, collator, windows, math.ceil(len(windows) / batch_size), end_lap, defaults | options)


def _run_trainer(
    model: Any, collator: Any, examples: list[Any], lap_steps: int, end_lap: EndLap, options: dict[str, Any]
) -> None:
    on_gpu, tokens = torch.cuda.is_available(), 0

    class CountingTrainer(Trainer):
        def training_step(self, model: Any, inputs: dict[str, Any], *arguments: Any) -> Any:
            nonlocal tokens
            tokens += inputs["attention_mask"].sum() if "attention_mask" in inputs else inputs["input_ids"].numel()
            return super().training_step(model, inputs, *arguments)

    class Laps(TrainerCallback):
        def on_step_end(self, _arguments: Any, state: Any, *_: Any, **__: Any) -> None:
            nonlocal tokens
            if state.global_step % lap_steps == 0:
                end_lap(int(tokens))
                tokens = 0

    defaults = {
        "use_cpu": not on_gpu,
        "max_steps": 10**6,
        "optim": "adamw_torch_fused",
        "bf16": on_gpu,
        "torch_compile": on_gpu,
        "dataloader_num_workers": 6 if on_gpu else 1,
        "dataloader_persistent_workers": True,
        "dataloader_pin_memory": on_gpu,
        "accelerator_config": {"non_blocking": on_gpu},
        "logging_nan_inf_filter": False,  # it waits for the GPU at every step
        "logging_strategy": "no",
        "save_strategy": "no",
        "remove_unused_columns": False,
        "disable_tqdm": True,
    }
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, **defaults | options)
        collate = partial(_collate_without_idle_mask, collator)
        CountingTrainer(model, arguments, collate, examples, callbacks=[Laps()]).train()


def _collator(settings: PretrainSettings) -> DataCollatorForLanguageModeling:
    tokenizer = AutoTokenizer.from_pretrained(Corpus(settings.corpus).tokenizer_folder)
    return DataCollatorForLanguageModeling(tokenizer, mlm_probability=settings.mask_rate)


def _examples(blocks: Blocks) -> list[dict[str, list[int]]]:
    """With the special tokens marked beforehand, as run_mlm.py does for speed."""
    return [{"input_ids": ids.tolist(), "special_tokens_mask": [1, *[0] * (len(ids) - 2), 1]} for ids in blocks]


def _collate_without_idle_mask(collator: Any, examples: list[Any]) -> dict[str, Any]:
    """With no attention mask, SDPA may take its fastest kernel."""
    batch = dict(collator(examples))
    if batch["attention_mask"].all():
        del batch["attention_mask"]
    return batch
