"""The starting model, fitted to the corpus's tokenizer."""

import copy
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForMaskedLM, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from clinmlm.core.encoders.pretrained import (
    load_pretrained,
    load_tokenizer,
    load_twin_tokenizer,
    longest_input,
    require_encoder,
)
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import Corpus
from clinmlm.core.formats.taught_heads import read_heads
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.pretraining.model.type_head import add_type_head
from clinmlm.pretraining.model.vocabulary import extends, fit_embeddings
from clinmlm.pretraining.run.lineage import earlier_runs
from clinmlm.pretraining.settings import PretrainSettings


@dataclass(frozen=True)
class StartingModel:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    export_config: PretrainedConfig  # with the model's own dropout, whatever this run uses
    checksum: str  # the same for the same model, by whatever name or path
    earlier_runs: list[dict[str, str]]


def load_starting_model(settings: PretrainSettings, corpus: Corpus, say: Callable[[str], None]) -> StartingModel:
    tokenizer = load_tokenizer(corpus.tokenizer_folder)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise ClinmlmError(f"{corpus.tokenizer_folder}: lacks [CLS], [SEP] or [MASK]; use an encoder's tokenizer")
    config = load_pretrained(AutoConfig, settings.model)
    if type(config) not in AutoModelForMaskedLM._model_mapping or getattr(config, "is_decoder", False):
        raise ClinmlmError(f"{settings.model}: a {config.model_type} is no masked language model; give an encoder")
    own_dropout = {
        name: rate for name, rate in config.to_dict().items() if "dropout" in name and type(rate) in (int, float)
    }
    if settings.dropout is not None:
        config.update(dict.fromkeys(own_dropout, settings.dropout))
    torch.manual_seed(settings.seed)
    if settings.model.endswith(".json"):
        config.update({"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id})
        model = AutoModelForMaskedLM.from_config(config, dtype=torch.float32)
        checksum = _checksum([Path(settings.model).read_bytes()])
    else:
        model = load_weights(settings.model, config, say)
        checksum = _checksum(weight.detach().contiguous().numpy().data for weight in model.base_model.parameters())
        tokenizer = _fit_vocabulary(model, tokenizer, settings)
    if settings.block_size > (longest := longest_input(model)):
        raise ClinmlmError(f"--block_size is {settings.block_size}, but {settings.model} takes {longest}; lower it")
    if settings.activation_checkpointing and not model.supports_gradient_checkpointing:
        raise ClinmlmError(f"--activation_checkpointing: a {config.model_type} model does not support it; leave it out")
    export_config = copy.deepcopy(model.config)
    export_config.update(own_dropout)
    if settings.type_loss and corpus.counts["entities"]:
        stored = corpus.counts.get("entities_by_context", {}).keys() if settings.context_loss else ()
        context = [name for name, values in CONTEXT_VALUES.items() if any(value in stored for value in values)]
        head = add_type_head(model, corpus.entity_types, settings.seed, context, settings.context_loss)
        head.start_from(read_heads(settings.model))
    return StartingModel(model.train(), tokenizer, export_config, checksum, earlier_runs(settings.model))


def _checksum(parts: Iterable[bytes | memoryview]) -> str:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return f"{value:08x}"


def load_weights(name: str, config: PretrainedConfig, say: Callable[[str], None]) -> PreTrainedModel:
    options = {"config": config, "dtype": torch.float32, "output_loading_info": True}
    model, report = load_pretrained(AutoModelForMaskedLM, name, **options)
    require_encoder(name, model, report["missing_keys"])
    if report["missing_keys"]:
        say(f"{name} has no masked-LM head, so the head starts from fresh weights")
    return model


def _fit_vocabulary(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: PretrainSettings
) -> PreTrainedTokenizerBase:
    """Gives the model a row for each of the corpus's tokens, and returns the tokenizer to export."""
    own = load_twin_tokenizer(settings.model, tokenizer)
    if len(own) > len(tokenizer) and extends(own, tokenizer):
        return own
    if not extends(tokenizer, own) and not settings.replace_vocabulary:
        raise ClinmlmError(
            f"{settings.corpus}: its tokenizer does not match {settings.model}'s ({len(tokenizer):,} tokens against "
            f"{len(own):,}); preprocess with --tokenizer {settings.model}, or pass --replace_vocabulary"
        )
    fit_embeddings(model, own, tokenizer)
    return tokenizer
