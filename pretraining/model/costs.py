"""What a model costs in arithmetic and memory, and what the device can give."""

import copy
import time
from typing import TYPE_CHECKING

import numpy as np
import psutil
import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from clinmlm.core.devices import has_fast_bf16
from clinmlm.core.encoders.cpu.launching import suits
from clinmlm.core.encoders.cpu.products import product
from clinmlm.pretraining.data.batch import Batch, join
from clinmlm.pretraining.model.paths import autocast, make_encoder
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.model.type_head import type_head_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel

BYTES_PER_WEIGHT = 24  # the weight, Adam's two moments, the gradient, and working copies
BACKWARD_ROOM = 1.3  # for the backward pass's own tensors, and fragmentation


class FlopCounter:
    """Matrix products in a training step. Work that a path leaves out is not counted, nor is padding."""

    def __init__(self, model: "PreTrainedModel", path: str) -> None:
        config = model.config
        self.width, self.layers, self.path = config.hidden_size, config.num_hidden_layers, path
        linears = [module for module in model.base_model.modules() if isinstance(module, torch.nn.Linear)]
        self.body = sum(module.weight.numel() for module in linears)
        self.head = self.width * (self.width + config.vocab_size)
        self.local_layers = list(getattr(config, "layer_types", None) or ()).count("sliding_attention")
        self.window_keys = 2 * config.sliding_window + 1 if self.local_layers else 0
        type_head = type_head_of(model)
        self.type_head = 0 if type_head is None else type_head.weight.numel()

    def __call__(self, batch: Batch) -> float:
        tokens, labels, lengths = len(batch.ids), len(batch.labels), np.diff(batch.bounds).astype(float)
        products = tokens * (self.body + self.type_head) + (tokens if self.path == "stock" else labels) * self.head
        pairs = self.layers * (lengths @ lengths)
        is_packed = self.path in ("compiled", "packed")
        if is_packed:
            pairs -= self.local_layers * (lengths @ np.maximum(lengths - self.window_keys, 0))
        if is_packed and not self.type_head:
            products -= (tokens - labels) * (self.body / self.layers - 2 * self.width**2)
            pairs -= lengths @ (lengths - np.diff(batch.masked_bounds))
        return 6 * (products + 2 * self.width * float(pairs))


def measure_matmul_peak(device: torch.device, dtype: torch.dtype) -> float:
    """FLOP/s of one large matrix product, at its best of a few tries."""
    size = 8192 if device.type == "cuda" else 1024 if dtype == torch.float32 or has_fast_bf16(device) else 256
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    out, seconds = torch.empty_like(matrix), []
    for _ in range(5):
        wait_for(device)
        start = time.perf_counter()
        product(matrix, matrix.T) if suits(matrix) else torch.mm(matrix, matrix.T, out=out)
        wait_for(device)
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def device_memory(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total


def largest_micro_batch(
    model: "PreTrainedModel",
    path: str,
    recompute: bool,
    batch: Batch,
    block_size: int,
    device: torch.device,
    dtype: torch.dtype,
) -> int:
    """How many full blocks fit, from the bytes that a forward pass keeps for each further token of `batch`."""
    encoder = make_encoder(copy.deepcopy(model), path).to(device).train()

    def kept_bytes(part: Batch) -> int:
        sizes: dict[StorageWeakRef, int] = {}

        def note(tensor: Tensor) -> Tensor:
            storage = tensor.untyped_storage()
            sizes.setdefault(StorageWeakRef(storage), storage.nbytes())
            return tensor.new_empty(0)  # no backward pass follows, and what it would need may not fit

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), autocast(device, dtype):
            encoder(to_tensors(part, device))
        return sum(sizes.values())

    token_bytes = (kept_bytes(join([batch, batch])) - kept_bytes(batch)) / len(batch.ids)
    # The logits' gradient is as large as they are, and is never kept.
    logit_bytes = 8 * model.config.vocab_size * (1 if path == "stock" else len(batch.labels) / len(batch.ids))
    if recompute:  # one layer's share, and each layer's input
        layers = model.config.num_hidden_layers
        token_bytes = token_bytes / layers + 4 * layers * model.config.hidden_size + logit_bytes
    room = 0.9 * device_memory(device) - BYTES_PER_WEIGHT * model.num_parameters()
    return max(1, int(room / ((BACKWARD_ROOM * token_bytes + logit_bytes) * block_size)))
