"""The model of `--one_pass`: a plain encoder, and a head of our own that scores every candidate of a window."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn
from torch.nn import functional
from transformers import AutoModel
from transformers.modeling_outputs import SequenceClassifierOutput

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import HEAD_FILE
from clinmlm.models.heads.base import Head
from clinmlm.models.heads.snippets import NO_PIPELINE
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance
from clinmlm.models.tasks.windows import BOUNDS, FEATURE_VALUES, FEATURES, ROLES, Window

if TYPE_CHECKING:
    from transformers import PreTrainedModel

NO_STOCK_HEAD = "UNTRAINED HEAD: see README.md"
WIDTH = 128
TOKEN_DROPOUT = 0.15  # with a few dozen notes, a model would otherwise learn their words by heart


class CandidateScorer(nn.Module):
    def __init__(self, hidden_size: int, embedding_size: int, labels: int) -> None:
        super().__init__()
        self.roles = nn.Embedding(ROLES, embedding_size, padding_idx=0)
        self.project = nn.Linear(hidden_size, BOUNDS * WIDTH)
        self.features = nn.Embedding(FEATURES * FEATURE_VALUES, WIDTH)
        self.mix = nn.Linear(2 * WIDTH, WIDTH)
        self.classify = nn.Linear(WIDTH, labels)
        self.dropout = nn.Dropout(0.3)
        nn.init.normal_(self.roles.weight[1:], std=0.02)
        nn.init.normal_(self.features.weight, std=0.3)

    def forward(self, hidden: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        """A candidate is its row's number, its bounds in that row, and its features."""
        row, bounds, features = candidates.split([1, BOUNDS, FEATURES], 1)
        columns = torch.arange(max(BOUNDS, FEATURES), device=candidates.device)
        # Each token is projected once, since there are far more pairs than tokens.
        projected = self.project(self.dropout(hidden)).reshape(-1, WIDTH)
        places = (row * hidden.shape[1] + bounds) * BOUNDS + columns[:BOUNDS]
        left, right = (
            projected.index_select(0, places[:, n]) + projected.index_select(0, places[:, n + 1]) for n in (0, 2)
        )
        facts = self.features(features + columns[:FEATURES] * FEATURE_VALUES).sum(1)
        pair = torch.cat([functional.gelu(left + right + facts), left * right], 1)
        return self.classify(functional.gelu(self.mix(pair) + facts))


class OnePassModel(nn.Module):
    def __init__(self, body: "PreTrainedModel", labels: int) -> None:
        super().__init__()
        self.body, self.config = body, body.config
        self.head = CandidateScorer(body.config.hidden_size, body.get_input_embeddings().embedding_dim, labels)

    def get_input_embeddings(self) -> nn.Module:
        return self.body.get_input_embeddings()

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, roles: torch.Tensor, candidates: torch.Tensor
    ) -> SequenceClassifierOutput:
        embedded = self.get_input_embeddings()(input_ids)
        if self.training:
            embedded = embedded * (torch.rand_like(embedded[..., :1]) > TOKEN_DROPOUT)
        embedded = embedded + self.head.roles(roles)
        hidden = self.body(inputs_embeds=embedded, attention_mask=attention_mask).last_hidden_state
        return SequenceClassifierOutput(logits=self.head(hidden, candidates))


class CandidateHead(Head):
    auto_class = AutoModel
    suits_pipeline = False
    least_rate = 4e-3

    @property
    def markers(self) -> tuple[str, ...]:
        return ()

    def stock_labels(self, labels: list[str]) -> list[str]:
        return [NO_STOCK_HEAD]  # what a stock head would answer, if someone put one on the encoder

    def around(self, stock: Any, labels: list[str], folder: Path | None = None) -> OnePassModel:
        module = OnePassModel(stock, len(labels))
        if folder:
            try:
                module.head.load_state_dict(load_file(folder / HEAD_FILE))
            except (SafetensorError, RuntimeError, FileNotFoundError):
                message = f"{folder / HEAD_FILE}: is missing or damaged; restore it or fine-tune again"
                raise ClinmlmError(message) from None
        return module

    def save(self, module: OnePassModel, builder: InputBuilder, folder: Path) -> None:
        super().save(module.body, builder, folder)
        (folder / HEAD_FILE).write_bytes(save(module.head.state_dict()))

    def encoder_of(self, module: OnePassModel) -> Any:
        return module.body

    def more_inputs(self, instances: Sequence[Instance]) -> dict[str, np.ndarray]:
        windows = cast(Sequence[Window], instances)
        roles = np.zeros((len(windows), max(len(each.roles) for each in windows)), np.int64)
        for row, each in zip(roles, windows, strict=True):
            row[: len(each.roles)] = each.roles
        tables = [np.insert(each.table, 0, number, axis=1) for number, each in enumerate(windows)]
        return {"roles": roles, "candidates": np.concatenate(tables)}

    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        return logits

    def with_transformers(self, text: str, max_length: int) -> str:
        return f"You cannot: the head is clinmlm's own, and `AutoModel` loads only the encoder. {NO_PIPELINE}"

    def onnx_output(self) -> str:
        return "a line for each of `candidates`. That input and `roles` are made by `Predictor`"
