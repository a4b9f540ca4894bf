"""Hugging Face tokenizers and models, by name or folder. transformers is imported only when one is loaded."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinmlm.core.errors import ClinmlmError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """`auto_class.from_pretrained`, quietly, never running a model's own code, and failing in one line."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub, safetensors and tokenizers each raise their own kinds
        cause = str(error).partition("\n")[0][:200]
        raise ClinmlmError(
            f"{name}: cannot be loaded ({cause}); give a Hugging Face model name or, offline, a whole model folder"
        ) from None


def load_tokenizer(name: str) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer

    tokenizer = load_pretrained(AutoTokenizer, name)
    # For a folder with no vocabulary, transformers makes a tokenizer of the special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ClinmlmError(f"{name}: holds no vocabulary; copy the model's tokenizer files into it")
    return tokenizer


def save_model_folder(model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase", folder: Path) -> None:
    # Not save_pretrained: where accelerate is installed, that imports DeepSpeed, which prints to stdout.
    from safetensors.torch import save_file

    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    tied = model.all_tied_weights_keys
    weights = {name: values.contiguous() for name, values in model.state_dict().items() if name not in tied}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    shutil.copymode(folder / "config.json", folder / "model.safetensors")  # it is written for its owner's eyes only
    tokenizer.save_pretrained(folder)


def first_position(model: "PreTrainedModel") -> int:
    """RoBERTa and its kin count positions from one past the padding id."""
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(positions, "padding_idx", None)
    return 0 if padding is None else padding + 1


def longest_input(model: "PreTrainedModel") -> int:
    return getattr(model.config, "max_position_embeddings", sys.maxsize) - first_position(model)


def grow_embeddings(model: "PreTrainedModel", known: int, size: int) -> None:
    """Makes room for `size` tokens. Rows from `known` to `size` start at, or around, the mean of those before."""
    if size <= known:
        return
    if size > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(size, mean_resizing=False)
    head = model.get_output_embeddings()
    for table in [model.get_input_embeddings().weight, *(head.parameters() if head is not None else [])]:
        table.data[known:size] = table.data[:known].mean(0)
    if model.config.model_type == "modernbert":
        import torch

        # One token at the bare mean ruins this model's predictions for the whole block, so add the old rows' spread.
        table = model.get_input_embeddings().weight.data
        noise = torch.randn(size - known, table.shape[1], generator=torch.Generator().manual_seed(0))
        table[known:size] += noise.to(table) * table[:known].std(0)
