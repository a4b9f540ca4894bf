"""A classifier's encoder on packed tokens, under its stock head."""

from collections.abc import Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from transformers.modeling_outputs import BaseModelOutputWithPooling

from clinmlm.core.encoders.backbone import PackedBackbone
from clinmlm.core.encoders.families import family_of
from clinmlm.core.encoders.rows import Blocks, Rows, upload

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def backbone_of(module: "PreTrainedModel") -> PackedBackbone | None:
    family = family_of(module.config)
    return family(module) if family else None


def unpadded_output(backbone: PackedBackbone, rows: Sequence[np.ndarray], inputs: dict[str, torch.Tensor]) -> Any:
    """What `backbone.model(**inputs)` gives, where `inputs` are the rows, padded."""
    lengths = [len(row) for row in rows]
    arrays = np.concatenate(rows), np.concatenate(list(map(np.arange, lengths))), np.cumsum([0, *lengths])
    ids, positions, bounds = upload(tuple(array.astype(np.int32) for array in arrays), inputs["input_ids"].device)
    blocks = Blocks(ids, positions, Rows(bounds, len(ids), max(lengths)))
    hidden, pooler = blocks.rows.pad(backbone(blocks)), getattr(backbone.body, "pooler", None)
    encoded = BaseModelOutputWithPooling(hidden, None if pooler is None else pooler(hidden))
    # Copies that share the weights, since other threads may be running the model.
    model, body = copy(backbone.model), copy(backbone.body)
    body.forward = lambda *_, **__: encoded
    model._modules = model._modules | {model.base_model_prefix: body}
    return model(**inputs)
