"""What the families of encoders share: the walk through the layers, and the arithmetic that all of them have.

A family runs the Hugging Face module's own weights. Its arithmetic is in plain functions of tensors, so that one
compiled copy of each serves every layer and every batch shape on a GPU. On a CPU, `linear`, `gelu`, `norm`, `dropout`
and `attend` call the kernels in `cpu/`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from clinmlm.core.encoders.compiling import compiled
from clinmlm.core.encoders.cpu import products, rowwise
from clinmlm.core.encoders.cpu.launching import suits
from clinmlm.core.encoders.dropout import Mask, draw_mask
from clinmlm.core.encoders.rows import Blocks, Chosen

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

Weights = tuple[Tensor, Tensor | None]  # with the bias, if there is one
# How far a result may lie from the stock model's, as a share of its norm.
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.15, torch.float16: 0.15}


class PackedBackbone(ABC):
    def __init__(self, model: "PreTrainedModel", compiles: bool = False, recompute: bool = False) -> None:
        self.model, self.body, self.config = model, model.base_model, model.config
        self.compiles, self.recompute, self._calls_modules = compiles, recompute, False

    @staticmethod
    @abstractmethod
    def suits(config: "PretrainedConfig") -> bool: ...

    @abstractmethod
    def layers(self) -> Sequence[nn.Module]: ...

    @abstractmethod
    def embed(self, blocks: Blocks, dtype: torch.dtype) -> Tensor: ...

    @abstractmethod
    def layer(self, layer: Any, hidden: Tensor, blocks: Blocks, chosen: Chosen | None, dtype: torch.dtype) -> Tensor:
        """With `chosen`, it gives those rows only. `dtype` is that of the matrix products."""

    @abstractmethod
    def head_transform(self) -> tuple[nn.Linear, nn.LayerNorm]:
        """What a masked-LM head has before its vocabulary, with a GELU between the two."""

    def finish(self, hidden: Tensor, dtype: torch.dtype) -> Tensor:
        return hidden

    def __call__(self, blocks: Blocks, chosen: Chosen | None = None) -> Tensor:
        """The last hidden states, of every token or of those chosen."""
        device, layers = blocks.ids.device.type, self.layers()
        words = self.model.get_input_embeddings().weight
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else words.dtype
        with torch.autocast(device, enabled=False):  # which would widen the activations at every norm
            hidden = self.embed(blocks, dtype)
            for layer in layers:
                run = layer if self._calls_modules else partial(self.layer, layer)
                # A reentrant checkpoint whose input is frozen would leave the layer's own weights with no gradient.
                if self.recompute and self.model.training and hidden.requires_grad:
                    run = partial(checkpoint, run, use_reentrant=True)
                hidden = run(hidden, blocks, chosen if layer is layers[-1] else None, dtype)
            return self.finish(hidden, dtype)

    def take_over_layers(self) -> None:
        """ZeRO-3 gathers and frees a layer's weights when its module is called. It then takes no padded input."""
        for layer in self.layers():
            layer.forward = partial(self.layer, layer)
        self._calls_modules = True

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Evaluation is too rare to repay compiling."""
        return (compiled(function) if self.compiles and self.model.training else function)(*arguments)

    def mask(self, module: nn.Module, like: Tensor, width: int | None = None) -> Mask | None:
        return draw_mask(like, self.rate(module), width) if self.model.training else None

    def rate(self, dropout: nn.Module) -> float:
        return dropout.p if self.model.training and isinstance(dropout, nn.Dropout) else 0.0


def weights(module: Any) -> Weights:
    return module.weight, module.bias


def linear(rows: Tensor, weights: Weights) -> Tensor:
    weight, bias = weights
    if suits(rows) and products.has_own_products():
        return products.Linear.apply(rows, weight, bias)
    # ZeRO-3 puts a function of its own in the place of `functional.linear`, which the compiler cannot trace.
    function = torch.ops.aten.linear if torch.compiler.is_compiling() else functional.linear
    return function(rows, weight.to(rows.dtype), None if bias is None else bias.to(rows.dtype))


def gelu(rows: Tensor) -> Tensor:
    return rowwise.Gelu.apply(rows) if suits(rows) else functional.gelu(rows)


def norm(rows: Tensor, weights: Weights, epsilon: float, dtype: torch.dtype = torch.float32) -> Tensor:
    """Computed in fp32, whatever the `dtype` of the result."""
    weight, bias = weights
    if suits(rows, dtype, weight.dtype):
        return rowwise.Norm.apply(rows, weight, bias, epsilon, dtype)
    bias = None if bias is None else bias.float()
    return functional.layer_norm(rows.float(), rows.shape[1:], weight.float(), bias, epsilon).to(dtype)
