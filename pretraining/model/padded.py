"""Any Hugging Face masked language model, through its own forward pass on a padded batch."""

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from clinmlm.pretraining.model.head import cross_entropy
from clinmlm.pretraining.model.tensors import Tensors

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class PaddedEncoder(nn.Module):
    def __init__(self, model: "PreTrainedModel", masked_head: bool, recompute: bool) -> None:
        """With `masked_head`, the model's head is shown the masked positions only."""
        super().__init__()
        self.model, self.masked_head = model, masked_head
        if recompute:
            # transformers is renaming the method, and warns of the old name.
            enable = getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)
            enable({"use_reentrant": True})

    def forward(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        rows = batch.token_rows
        places = rows.places[batch.masked]
        inputs = {"input_ids": rows.pad(batch.ids, self.model.config.pad_token_id or 0), "attention_mask": rows.real}
        if not self.masked_head:
            return cross_entropy(self.model(**inputs).logits.flatten(0, 1)[places], batch.labels)

        def keep_masked(_module: nn.Module, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state.flatten(0, 1).index_select(0, places)[None]

        with self.model.base_model.register_forward_hook(keep_masked):
            return cross_entropy(self.model(**inputs).logits[0], batch.labels)
