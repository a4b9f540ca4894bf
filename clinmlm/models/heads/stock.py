"""The heads that transformers has itself, and where each is read."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from clinmlm.core.formats.taught_heads import TYPES
from clinmlm.models.heads import snippets
from clinmlm.models.heads.base import Head
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance


class TextHead(Head):
    """At the first token of each chunk of a note."""

    auto_class = AutoModelForSequenceClassification

    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        if len(ids) == len(instances):
            return logits
        return torch.stack(
            [self.over_chunks(chunks) for chunks in logits.split([len(each.rows) for each in instances])]
        )

    def over_chunks(self, logits: torch.Tensor) -> torch.Tensor:
        """A soft maximum, so that every chunk learns, and not only one that happens to lead."""
        return logits.logsumexp(0)

    def with_transformers(self, text: str, max_length: int) -> str:
        advice = "Mark the text as here." if self.markers else f"This reads only the first {max_length} tokens."
        return f"{advice}\n\n{snippets.fenced(snippets.PIPELINE.format(max_length=max_length, text=text, more=''))}"


class MultilabelHead(TextHead):
    is_multilabel = True

    def over_chunks(self, logits: torch.Tensor) -> torch.Tensor:
        """A label holds if any chunk shows it."""
        return logits.amax(0)

    def with_transformers(self, text: str, max_length: int) -> str:
        advice = f"A label is given from {self.task.threshold}. A text must fit {max_length} tokens."
        code = snippets.PIPELINE.format(max_length=max_length, text=text, more=", top_k=None")
        return f"{advice}\n\n{snippets.fenced(code)}"


class MarkerHead(Head):
    """The mean of the logits at the opening markers."""

    auto_class = AutoModelForTokenClassification
    suits_pipeline = False

    @property
    def pooled_markers(self) -> tuple[str, ...]:
        return self.markers[::2]

    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        if logits.ndim == 2:  # an ONNX export has pooled them already
            return logits
        pooled = builder.tokenizer.convert_tokens_to_ids(list(self.pooled_markers))
        places = np.flatnonzero(np.isin(ids, pooled)).reshape(len(ids), -1)
        return logits.flatten(0, 1)[torch.from_numpy(places).to(logits.device, non_blocking=True)].mean(1)

    def with_transformers(self, text: str, max_length: int) -> str:
        advice = f"The head reads at the opening markers, so mark the text as here. {snippets.NO_PIPELINE}"
        code = snippets.BY_TOKEN.format(text=text, choose=snippets.AT_MARKERS.format(markers=list(self.pooled_markers)))
        return f"{advice}\n\n{snippets.fenced(code.removeprefix('import re').lstrip())}"


class EntityHead(Head):
    """The mean of the logits at the entity's own tokens, in unmarked text, which is how pretraining teaches context."""

    auto_class = AutoModelForTokenClassification
    suits_pipeline = False

    @property
    def markers(self) -> tuple[str, ...]:
        return ()

    @property
    def taught_name(self) -> str:
        return self.task.column

    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        first, stop = np.array([each.entity for each in instances]).T[..., None]
        places = np.arange(ids.shape[1])
        shares = ((first <= places) & (places < stop)) / (stop - first)
        return (logits * torch.from_numpy(shares[..., None]).float().to(logits.device, non_blocking=True)).sum(1)

    def with_transformers(self, text: str, max_length: int) -> str:
        before, entity, after = re.split("</?e> ", text)
        choose = snippets.AT_ENTITY.format(start=len(before), last=len(before + entity.rstrip()) - 1)
        code = snippets.BY_TOKEN.format(text=before + entity + after, choose=choose).removeprefix("import re").lstrip()
        return f"The head reads at the entity's own tokens. {snippets.NO_PIPELINE}\n\n{snippets.fenced(code)}"

    def onnx_output(self) -> str:
        return "a line for each token. Their mean over an entity's tokens is its answer"


class TagHead(Head):
    """At the first token of each word."""

    auto_class = AutoModelForTokenClassification

    @property
    def taught_name(self) -> str:
        return TYPES

    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        words = np.concatenate([np.add(each.positions, row * ids.shape[1]) for row, each in enumerate(instances)])
        return logits.flatten(0, 1).index_select(0, torch.from_numpy(words).to(logits.device, non_blocking=True))

    def with_transformers(self, text: str, max_length: int) -> str:
        advice = "This is the encoder alone, with no CRF. The first token of each word carries its BIO tag."
        advice += f" The text must fit {max_length} tokens."
        return f"{advice}\n\n{snippets.fenced(snippets.BY_TOKEN.format(text=f' {text}', choose=snippets.AT_WORDS))}"

    def onnx_output(self) -> str:
        return "a line for each token, from the encoder alone. The first token of each word carries its BIO tag"
