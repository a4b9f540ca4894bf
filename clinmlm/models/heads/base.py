"""The one interface of heads. Its own methods are those of a stock Hugging Face head with one label for each line."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from clinmlm.core.encoders.pretrained import save_model_folder
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance, Task


class Head(ABC):
    auto_class: ClassVar[Any]  # the class of transformers that loads the stock part
    suits_pipeline: ClassVar[bool] = True  # False: a text-classification pipeline would read where it never learned
    is_multilabel: ClassVar[bool] = False
    least_rate: ClassVar[float] = 0.0  # of its own weights, whatever rate the encoder can bear

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def markers(self) -> tuple[str, ...]:
        """The tokens that the vocabulary needs."""
        return self.task.markers

    @property
    def pooled_markers(self) -> tuple[str, ...]:
        """Those at which it reads."""
        return ()

    @property
    def taught_name(self) -> str:
        """Of the pretraining's head that reads as this one does, and that it may start from."""
        return ""

    def stock_labels(self, labels: list[str]) -> list[str]:
        """What the Hugging Face config names."""
        return labels

    def around(self, stock: Any, labels: list[str], folder: Path | None = None) -> Any:
        """The whole model, from its stock part. Any weights of the head's own are new, or from `folder`."""
        return stock

    def save(self, module: Any, builder: InputBuilder, folder: Path) -> None:
        save_model_folder(module, builder.tokenizer, folder)

    def encoder_of(self, module: Any) -> Any:
        return module.base_model

    def more_inputs(self, instances: Sequence[Instance]) -> dict[str, np.ndarray]:
        """What the model takes besides its ids and their mask."""
        return {}

    @abstractmethod
    def lines(
        self, logits: torch.Tensor, ids: np.ndarray, instances: Sequence[Instance], builder: InputBuilder
    ) -> torch.Tensor:
        """The lines of all the instances, in order, from the model's output for the padded `ids`."""

    @abstractmethod
    def with_transformers(self, text: str, max_length: int) -> str:
        """How to use the model without clinmlm, for its card. `text` is an example, with any markers."""

    def onnx_output(self) -> str:
        """What an export's logits hold, for its card."""
        return "a line for each row" + ", whose text must be marked as in the model's own card" * bool(self.markers)
