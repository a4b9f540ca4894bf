"""A fine-tuned model's folder: how its weights start, and how they are saved, checked and loaded."""

from pathlib import Path
from typing import Any, NamedTuple

import torch

from clinmlm.core.encoders.pretrained import (
    grow_embeddings,
    load_pretrained,
    load_tokenizer,
    load_whole_model,
    require_encoder,
    require_finite,
)
from clinmlm.core.formats.taught_heads import read_heads
from clinmlm.core.text.entity_types import stand_in_name
from clinmlm.models.heads import Head, head_of
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.onnx_module import OnnxModule
from clinmlm.models.task_file import ONNX_FILE, read_task_file, write_task_file
from clinmlm.models.tasks.base import Task

_WHOLE_TEXT_PIPELINES = ("text-classification", "sentiment-analysis")


class Description(NamedTuple):
    task: Task
    builder: InputBuilder
    labels: list[str]


def start_module(name: str, head: Head, known: int, size: int, labels: list[str]) -> Any:
    """A base model under a new head. Its vocabulary grows from `known` tokens to `size`."""
    named = head.stock_labels(labels)
    module, loading = load_pretrained(
        head.auto_class,
        name,
        id2label=dict(enumerate(named)),
        label2id={label: column for column, label in enumerate(named)},
        problem_type="multi_label_classification" if head.is_multilabel else None,
        ignore_mismatched_sizes=True,  # the head of a model that was fine-tuned before
        dtype=torch.float32,
        output_loading_info=True,
    )
    require_encoder(name, module, [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])])
    # Masked-LM exports have no pooler and base models do. Every model starts a new one, so that they compare.
    if (pooler := getattr(module.base_model, "pooler", None)) is not None:
        for weights in pooler.parameters():
            torch.nn.init.normal_(weights, std=0.02 if weights.dim() > 1 else 0.0)
    grow_embeddings(module, known, size)
    # ModernBERT has a layer, `head`, between its encoder and its classifier, which a taught head did not read through.
    if (taught := read_heads(name).get(head.taught_name)) and not hasattr(module, "head"):
        as_taught = [label[:2] + stand_in_name(label[2:]) if label[1:2] == "-" else label for label in labels]
        taught.copy_into(as_taught, module.classifier.weight, module.classifier.bias)
    vars(module.config).pop("custom_pipelines", None)
    if not head.suits_pipeline:  # an entry with no code makes such a pipeline refuse
        module.config.custom_pipelines = {kind: {"see": "README.md"} for kind in _WHOLE_TEXT_PIPELINES}
    return head.around(module, labels)


def load_module(folder: Path, description: Description) -> Any:
    if (folder / ONNX_FILE).exists():
        return OnnxModule(folder / ONNX_FILE)
    head = head_of(description.task)
    module = head.around(load_whole_model(head.auto_class, str(folder)), description.labels, folder)
    require_finite(str(folder), module)
    return module


def read_description(folder: Path) -> Description:
    task, max_length, labels, _ = read_task_file(folder)
    return Description(task, InputBuilder(load_tokenizer(str(folder)), max_length), labels)


def write_description(folder: Path, description: Description, **more: float) -> None:
    """After the weights."""
    task, builder, labels = description
    write_task_file(folder, task, builder.max_length, labels, **more)
