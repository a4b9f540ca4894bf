"""An encoder with a task's head, from instances to logits and answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint
from transformers import AutoModel, PreTrainedModel

from clinmlm.core.devices import open_device
from clinmlm.core.encoders.backbone import TOLERANCES, PackedBackbone
from clinmlm.core.encoders.pretrained import load_config, load_tokenizer, longest_input
from clinmlm.core.text.markers import add_markers
from clinmlm.models import folder as stored
from clinmlm.models.decoder import Decoder, Instances
from clinmlm.models.devices import Device
from clinmlm.models.heads import head_of
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance, Task
from clinmlm.models.unpadded import backbone_of, unpadded_output

MAX_TOKENS_AT_ONCE = 8192  # a larger batch takes several passes, so memory does not depend on --batch_size
_PROBES = "No fever, cough or chest pain since the last visit, and she sleeps well.", "Rash since Monday."


def make_builder(name: str, task: Task, max_length: int, keep_case: bool | None = None) -> tuple[InputBuilder, int]:
    """With the task's markers, and no longer than the model allows. Also gives the vocabulary's former size."""
    tokenizer = load_tokenizer(name, keep_case)
    known = len(tokenizer)
    if markers := head_of(task).markers:
        add_markers(tokenizer, markers)
    with torch.device("meta"):
        skeleton = AutoModel.from_config(load_config(name))
    return InputBuilder(tokenizer, min(max_length, longest_input(skeleton))), known


class Classifier(Decoder):
    def __init__(
        self, task: Task, builder: InputBuilder, module: Any, device: Device, labels: list[str] | None = None
    ) -> None:
        super().__init__(task, builder, labels or [label for _, label in sorted(module.config.id2label.items())])
        self.head = head_of(task)
        self.device = open_device(device.name)
        self.precision = device.dtype
        self.module = module.to(self.device)
        self.pooled_ids = builder.tokenizer.convert_tokens_to_ids(list(self.head.pooled_markers))
        self._backbone: PackedBackbone | None = None

    @classmethod
    def start(
        cls, name: str, task: Task, builder: InputBuilder, known: int, labels: list[str], device: Device
    ) -> "Classifier":
        return cls(
            task,
            builder,
            stored.start_module(name, head_of(task), known, len(builder.tokenizer), labels),
            device,
            labels,
        )

    @classmethod
    def load(cls, folder: Path, device: Device, with_mix: bool = True) -> "Classifier":
        task, builder, labels = description = stored.read_description(folder)
        classifier = cls(task, builder, stored.load_module(folder, description), device, labels)
        if with_mix:
            classifier.load_mix(folder)
        return classifier

    def save(self, folder: Path, **more: float) -> None:
        self.head.save(self.module, self.builder, folder)
        self.describe(folder, **more)

    def describe(self, folder: Path, **more: float) -> None:
        """Writes all that goes with the weights, after them."""
        if self.mix:
            self.mix.save(folder)
        stored.write_description(folder, stored.Description(self.task, self.builder, self.labels), **more)

    @torch.no_grad()
    def drop_padding(self) -> str | None:
        """Runs the encoder on packed tokens from now on, if it then answers as before; or else says why not."""
        if not isinstance(self.module, PreTrainedModel):
            return "only a stock model can run unpadded"
        if not (backbone := backbone_of(self.module)):
            return f"this {self.module.config.model_type} model has no unpadded encoder"
        self.module.eval()
        rows = [self.builder.row(self.builder.tokenize([text])[0][: self.builder.room]) for text in _PROBES]
        expected, found = (self._forward(rows, self._padded(rows), each) for each in (None, backbone))
        if expected.ndim == 3:  # by token, and the padding's answers mean nothing
            expected, found = (logits[:, : min(map(len, rows))] for logits in (expected, found))
        gap = float((found - expected).norm() / expected.norm().clamp(min=1))
        if not gap <= TOLERANCES[self.precision]:
            return f"the unpadded encoder differs from the stock model by {gap:.2g}"
        self._backbone = backbone
        return None

    def _padded(self, rows: list[np.ndarray]) -> dict[str, np.ndarray]:
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids: np.ndarray = np.full(mask.shape, self.builder.tokenizer.pad_token_id or 0)
        ids[mask] = np.concatenate(rows)
        return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}

    def inputs(self, instances: Sequence[Instance]) -> dict[str, np.ndarray]:
        padded = self._padded([row for instance in instances for row in instance.rows])
        return padded | self.head.more_inputs(instances)

    def _forward(
        self, rows: list[np.ndarray], arrays: dict[str, np.ndarray], backbone: PackedBackbone | None
    ) -> torch.Tensor:
        inputs = {name: self.tensor(array) for name, array in arrays.items()}
        with torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32):
            output = unpadded_output(backbone, rows, inputs) if backbone else self.module(**inputs)
        return output.logits.float()

    def logits(self, instances: Sequence[Instance]) -> torch.Tensor:
        """The lines of all the instances, in order."""
        rows, inputs = [row for instance in instances for row in instance.rows], self.inputs(instances)
        ids = inputs["input_ids"]
        if len(instances) == 1 and len(rows) > (at_once := max(1, MAX_TOKENS_AT_ONCE // ids.shape[1])):
            # A very long note. Each part is computed again in the backward pass, so memory does not grow with it.
            parts = (rows[start : start + at_once] for start in range(0, len(rows), at_once))
            logits = torch.cat(
                [
                    checkpoint(self._forward, part, self._padded(part), self._backbone, use_reentrant=False)
                    for part in parts
                ]
            )
        else:
            logits = self._forward(rows, inputs, self._backbone)
        return self.head.lines(logits, ids, instances, self.builder)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    @torch.no_grad()
    def all_logits(self, instances: Sequence[Instance], batch_size: int = 64) -> list[torch.Tensor]:
        """Each instance's lines, on the CPU."""
        self.module.eval()
        by_length = sorted(instances, key=lambda instance: instance.length)
        lines: dict[Instance, torch.Tensor] = {}
        for start in range(0, len(by_length), batch_size):
            for part in passes(by_length[start : start + batch_size]):
                sizes = [instance.lines for instance in part]
                lines.update(zip(part, self.logits(part).cpu().split(sizes), strict=True))
        return [lines[instance] for instance in instances]

    def logits_of(self, instances: Instances) -> list[np.ndarray]:
        return [each.numpy() for each in self.all_logits([each for own in instances for each in own])]


def passes(batch: Sequence[Instance], limit: int | None = None) -> Iterator[Sequence[Instance]]:
    """Divides a batch so that each part, padded, stays within the limit if a single instance does."""
    start = rows = longest = 0
    for index, instance in enumerate(batch):
        rows, longest = rows + len(instance.rows), max(longest, len(instance.rows[0]))
        if rows * longest > (limit or MAX_TOKENS_AT_ONCE) and index > start:
            yield batch[start:index]
            start, rows, longest = index, len(instance.rows), len(instance.rows[0])
    yield batch[start:]
