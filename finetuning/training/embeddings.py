"""Training only the rows of the word embeddings that a small corpus uses.

A row that no text uses never has a gradient, and Adam without weight decay leaves it as it is. Passing over those rows
gives the same weights, and spares a small model a third of each step on a CPU.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from clinmlm.models.classifier import Classifier
from clinmlm.models.tasks.base import Instance

# These look up nothing but their input's ids in the table, and share it with no other layer.
FAMILIES = ("bert", "roberta", "xlm-roberta", "distilbert", "deberta-v2", "modernbert")


@contextmanager
def only_used_embeddings(classifier: Classifier, instances: Sequence[Instance]) -> Iterator[None]:
    """Inside, the model can read only these instances."""
    module = classifier.module
    if classifier.device.type != "cpu" or module.config.model_type not in FAMILIES:
        yield
        return
    table = module.get_input_embeddings()
    whole, padding = table.weight, table.padding_idx
    is_used = np.zeros(len(whole), bool)
    is_used[[classifier.builder.tokenizer.pad_token_id or 0, padding or 0]] = True
    for row in (row for instance in instances for row in instance.rows):
        is_used[row] = True
    used, places = torch.from_numpy(np.flatnonzero(is_used)), torch.from_numpy(is_used.cumsum() - 1)
    table.weight = torch.nn.Parameter(whole.data[used], whole.requires_grad)
    table.padding_idx = None if padding is None else int(places[padding])
    try:
        with table.register_forward_pre_hook(lambda _, ids: places[ids[0]]):
            yield
    finally:
        whole.data[used] = table.weight.data
        table.weight, table.padding_idx = whole, padding
