"""A BERT, RoBERTa or DistilBERT model that runs in the compiled kernels."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import HEAD_FILE
from clinmlm.core.processes import keep_freed_memory
from clinmlm.core.storage.records import read_json
from clinmlm.models.decoder import Decoder, Instances
from clinmlm.models.inference.encoder import Encoder, PastTableError
from clinmlm.models.inference.heads import array_head
from clinmlm.models.inference.readouts import SharedEncoder
from clinmlm.models.inference.weights import Weights
from clinmlm.models.inputs import InputBuilder, SavedInputBuilder
from clinmlm.models.task_file import read_task_file
from clinmlm.models.tasks.base import Instance, Task

Encoders = dict[tuple[bytes, str], SharedEncoder]  # by their weights' digest and their precision
_TOKENS_HELD = 1 << 16  # whose readouts are held at once; those of one pass take 2 kB each
_RESTORE = "restore the folder, or make the model again"


class CompiledModel(Decoder):
    def __init__(
        self,
        task: Task,
        builder: InputBuilder,
        labels: list[str],
        weights: Weights,
        precision: str,
        threads: int,
        encoders: Encoders | None = None,
    ) -> None:
        """Models that are given the same `encoders` share one, if its weights are the same in both."""
        super().__init__(task, builder, labels)
        keep_freed_memory()
        self._head = array_head(task, builder, weights, len(labels))
        own = weights.encoder(self._head.roles)
        encoders, key = ({}, (b"", precision)) if encoders is None else (encoders, (own.digest(), precision))
        if key not in encoders:
            encoders[key] = SharedEncoder(Encoder(own, precision), threads)
        self.encoder = encoders[key]
        self._place = self.encoder.add(self._head.readout)

    @classmethod
    def load(cls, folder: Path, precision: str, threads: int, encoders: Encoders | None) -> "CompiledModel":
        stored, arrays = read_task_file(folder), _read_arrays(folder / "model.safetensors")
        arrays |= _read_arrays(folder / HEAD_FILE) if stored.task.one_pass else {}
        builder = SavedInputBuilder(folder, stored.max_length)
        try:
            weights = Weights(read_json(folder / "config.json"), arrays)
            return cls(stored.task, builder, stored.labels, weights, precision, threads, encoders)
        except KeyError as error:
            raise ClinmlmError(f"{folder}: some parts, such as {error.args[0]}, are missing; {_RESTORE}") from None
        except TypeError:
            raise ClinmlmError(f"{folder / 'config.json'}: gives a size that is not a number; {_RESTORE}") from None
        except ValueError as error:
            raise ClinmlmError(f"{folder}: {error} is not of the size that config.json gives; {_RESTORE}") from None

    def logits_of(self, instances: Instances) -> list[np.ndarray]:
        flat = [instance for own in instances for instance in own]
        ends = accumulate(instance.length for instance in flat)
        parts = groupby(flat, lambda _: next(ends) // _TOKENS_HELD)
        return [lines for _, part in parts for lines in self._lines(part)]

    def _lines(self, instances: Iterable[Instance]) -> list[np.ndarray]:
        flat = [(instance, self._head.sequences(instance)) for instance in instances]
        try:
            outputs = iter(self.encoder([sequence for _, own in flat for sequence in own]))
        except PastTableError as error:
            raise ClinmlmError(f"{self.name}: {error}; {_RESTORE}") from None
        return [self._head.lines(instance, [next(outputs)[self._place] for _ in own]) for instance, own in flat]


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            arrays: Mapping[str, np.ndarray] = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, FileNotFoundError, TypeError):
        raise ClinmlmError(f"{path}: is missing or damaged; {_RESTORE}") from None
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ClinmlmError(f"{path.parent}: {name} holds weights that are not numbers; {_RESTORE}")
    return {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
