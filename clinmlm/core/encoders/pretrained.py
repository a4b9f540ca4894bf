"""Hugging Face tokenizers and models, by name or folder. transformers is imported only when one is loaded."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinmlm.core.encoders.run_weights import held_model
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import json_digest

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

# Left alone, transformers reports its use, asks a service to convert `.bin` weights, and on a GPU fetches code to run.
_ASK_FOR_NOTHING_ELSE = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "USE_HUB_KERNELS": "NO",
}
_RESTORE = "restore the folder, or make the model again"
_WEIGHTS = (".safetensors", ".bin", ".onnx")
_WHOLE_WEIGHTS, _SMALL_FILES = {"model.safetensors", "pytorch_model.bin"}, (".json", ".txt", ".model")
_HUB_SECONDS = 3
_CAPITALISED = re.compile("[A-Z][a-z]+")
_LEAST_CASED_SHARE = 0.01  # of a vocabulary; BERT's cased one has 28%, and its uncased one none


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """`auto_class.from_pretrained`, quietly, never running a model's own code, and failing in one line."""
    os.environ.update(_ASK_FOR_NOTHING_ELSE)
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with held_model(name) as model:
        options["local_files_only"] = options.get("local_files_only") or _is_whole_in_cache(model)
        try:
            return auto_class.from_pretrained(model, trust_remote_code=False, **options)
        except Exception as error:  # the hub, safetensors and tokenizers each raise their own kinds
            cause = str(error).partition("\n")[0][:200]
            raise ClinmlmError(
                f"{name}: cannot be loaded ({cause}); give a Hugging Face model name or, offline, a whole model folder"
            ) from None


@cache
def _is_whole_in_cache(name: str) -> bool:
    """For a hub's model at its newest. It takes one request, where transformers makes several for each load."""
    from huggingface_hub import model_info, try_to_load_from_cache

    if Path(name).exists():
        return False
    try:
        info = model_info(name, timeout=_HUB_SECONDS)
    except Exception:  # transformers then says why, or does without the hub
        return False
    listed = {file.rfilename for file in info.siblings or () if "/" not in file.rfilename}
    places = {file: try_to_load_from_cache(name, file) for file in listed}
    held = {file for file, place in places.items() if isinstance(place, str) and Path(place).parent.name == info.sha}
    return bool(held & _WHOLE_WEIGHTS) and not any(file.endswith(_SMALL_FILES) for file in listed - held)


def load_config(name: str) -> Any:
    from transformers import AutoConfig

    return load_pretrained(AutoConfig, name)


def load_whole_model(auto_class: Any, name: str) -> Any:
    """A model to predict with, in fp32. transformers would fill in missing weights at random."""
    model, loading = load_pretrained(auto_class, name, dtype="float32", output_loading_info=True)
    _require_present(name, loading["missing_keys"])
    require_finite(name, model)
    return model


def require_encoder(name: str, model: Any, fresh: Iterable[str]) -> None:
    """`fresh` are the weights that the files did not give. Only a head's and the pooler's may be."""
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    _require_present(name, [key for key in fresh if key.startswith(prefix) and "pooler" not in key])
    require_finite(name, model)


def _require_present(name: str, missing: Collection[str]) -> None:
    if missing:
        raise ClinmlmError(f"{name}: {len(missing)} weights, such as {min(missing)}, are missing; {_RESTORE}")


def require_finite(name: str, model: Any) -> None:
    """For a model in fp32, where a sum of sound weights cannot overflow."""
    for key, weights in model.named_parameters():
        if not weights.sum().isfinite():
            raise ClinmlmError(f"{name}: {key} holds weights that are not numbers; {_RESTORE}")


def load_tokenizer(name: str, keep_case: bool | None = None) -> "PreTrainedTokenizerBase":
    """A vocabulary with capitals keeps case, unless `keep_case` is False, or it is None and the files say to lower it.

    The files of some cased models, such as BioBERT, say nothing, and transformers then takes them for uncased.
    """
    with held_model(name) as model:
        tokenizer = _load_tokenizer(model, keep_case)
    tokenizer.init_kwargs["local_files_only"] = False  # which is saved with it, and must not depend on the cache
    return tokenizer


def _load_tokenizer(name: str, keep_case: bool | None) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    tokenizer = load_pretrained(AutoTokenizer, name)
    # For a folder with no vocabulary, transformers makes a tokenizer of the special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ClinmlmError(f"{name}: holds no vocabulary; copy the model's tokenizer files into it")
    if keep_case is False or not _wastes_capitals(tokenizer):
        return tokenizer
    if keep_case or "do_lower_case" not in get_tokenizer_config(name):
        return load_pretrained(AutoTokenizer, name, do_lower_case=False)
    return tokenizer


def load_twin_tokenizer(name: str, other: "PreTrainedTokenizerBase") -> "PreTrainedTokenizerBase":
    """A model's tokenizer, keeping case if `other`, which may have been made from it, does."""
    return load_tokenizer(name, keep_case=not lowers_case(other))


def lowers_case(tokenizer: "PreTrainedTokenizerBase") -> bool:
    return getattr(tokenizer, "do_lower_case", False)


def _wastes_capitals(tokenizer: "PreTrainedTokenizerBase") -> bool:
    if not lowers_case(tokenizer):
        return False
    return sum(bool(_CAPITALISED.fullmatch(token)) for token in tokenizer.get_vocab()) > _LEAST_CASED_SHARE * len(
        tokenizer
    )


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


def model_fingerprint(model: str) -> str:
    """Of a folder's weights, config and vocabulary. A hub's model goes by its name."""
    return (
        weights_checksum(Path(model), "config.json", "tokenizer.json", "vocab.txt") if Path(model).is_dir() else model
    )


def weights_checksum(folder: Path, *more_files: str) -> str:
    digests = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("._") and (path.suffix in _WEIGHTS or path.name in more_files):  # ._ is a Mac's
            with path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return json_digest(digests)
