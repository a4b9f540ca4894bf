"""The starting model, fitted to the corpus's tokenizer."""

import copy
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForMaskedLM, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from clinmlm.core.corpus import Corpus
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.pretrained import grow_embeddings, load_pretrained, load_tokenizer
from clinmlm.pretraining.model.packed import first_position
from clinmlm.pretraining.settings import PretrainSettings

_SPELLING_PROBE = "Åke's CT, 5 µg"


@dataclass(frozen=True)
class StartingModel:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    export_config: PretrainedConfig  # with the model's own dropout, whatever this run uses
    checksum: str  # the same for the same model, by whatever name or path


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
        model = _load_weights(settings.model, config, say)
        checksum = _checksum(weight.detach().contiguous().numpy().data for weight in model.base_model.parameters())
        tokenizer = _fit_vocabulary(model, tokenizer, settings)
    longest = model.config.max_position_embeddings - first_position(model)
    if settings.block_size > longest:
        raise ClinmlmError(f"--block_size is {settings.block_size}, but {settings.model} takes {longest}; lower it")
    if settings.activation_checkpointing and not model.supports_gradient_checkpointing:
        raise ClinmlmError(f"--activation_checkpointing: a {config.model_type} model does not support it; leave it out")
    export_config = copy.deepcopy(model.config)
    export_config.update(own_dropout)
    return StartingModel(model.train(), tokenizer, export_config, checksum)


def _checksum(parts: Iterable[bytes | memoryview]) -> str:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return f"{value:08x}"


def _load_weights(name: str, config: PretrainedConfig, say: Callable[[str], None]) -> PreTrainedModel:
    options = {"config": config, "dtype": torch.float32, "output_loading_info": True}
    model, report = load_pretrained(AutoModelForMaskedLM, name, **options)
    missing = sorted(report["missing_keys"])
    if lost := [key for key in missing if key.startswith(f"{model.base_model_prefix}.")]:
        raise ClinmlmError(f"{name}: lacks {len(lost)} encoder weights, such as {lost[0]}; copy the model again")
    if broken := [key for key, weight in model.named_parameters() if not weight.isfinite().all()]:
        raise ClinmlmError(f"{name}: {broken[0]} holds NaN or infinity; start from an earlier copy of the model")
    if missing:
        say(f"{name} has no masked-LM head, so the head starts from fresh weights")
    return model


def _fit_vocabulary(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: PretrainSettings
) -> PreTrainedTokenizerBase:
    """Gives the model a row for each of the corpus's tokens, and returns the tokenizer to export."""
    own = load_tokenizer(settings.model)
    old, new = own.get_vocab(), tokenizer.get_vocab()
    if _normalized(own) == _normalized(tokenizer):
        if old.items() <= new.items():
            grow_embeddings(model, len(own), len(tokenizer))
            return tokenizer
        if new.items() <= old.items():
            return own
    if not settings.replace_vocabulary:
        raise ClinmlmError(
            f"{settings.corpus}: its tokenizer does not match {settings.model}'s ({len(new):,} tokens against "
            f"{len(old):,}); preprocess with --tokenizer {settings.model}, or pass --replace_vocabulary"
        )
    _replace_embeddings(model, own, tokenizer)
    return tokenizer


def _normalized(tokenizer: PreTrainedTokenizerBase) -> str:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer.normalize_str(_SPELLING_PROBE) if normalizer else _SPELLING_PROBE


@torch.no_grad()
def _replace_embeddings(model: PreTrainedModel, own: PreTrainedTokenizerBase, new: PreTrainedTokenizerBase) -> None:
    """Each token starts as its namesake in the old vocabulary, or else as the mean of its old pieces."""
    roles = ("cls", "sep", "mask", "pad", "unk")
    namesakes = own.get_vocab() | {getattr(new, f"{role}_token"): getattr(own, f"{role}_token_id") for role in roles}
    pieces = []
    for token in new.convert_ids_to_tokens(list(range(len(new)))):
        if (namesake := namesakes.get(token)) is not None:
            pieces.append([namesake])
        else:
            text = new.convert_tokens_to_string([token]).removeprefix("##")
            pieces.append(own.encode(text, add_special_tokens=False) or [own.mask_token_id])

    def tables() -> list[torch.Tensor]:
        return [model.get_input_embeddings().weight, *model.get_output_embeddings().parameters()]

    rows = [torch.stack([table[ids].mean(0) for ids in pieces]) for table in tables()]
    model.resize_token_embeddings(len(new), mean_resizing=False)
    for table, values in zip(tables(), rows, strict=True):
        table.copy_(values)
    if new.pad_token_id != model.config.pad_token_id:
        if first_position(model):
            raise ClinmlmError(f"this model counts positions from its padding id, {own.pad_token_id}; keep that id")
        model.config.pad_token_id = model.get_input_embeddings().padding_idx = new.pad_token_id
