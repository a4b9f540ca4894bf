"""A model that runs in torch or in ONNX Runtime: any on a GPU, and on a CPU those that the kernels do not know."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch

from clinmlm.core.processes import keep_freed_memory
from clinmlm.models.classifier import Classifier, passes
from clinmlm.models.decoder import Decoder, Instances
from clinmlm.models.inference.threads import in_threads
from clinmlm.models.tasks.base import Instance

_TOKENS_AT_ONCE = 1024  # on a CPU; few enough that one long note keeps several threads busy


class StockModel(Decoder):
    def __init__(self, classifier: Classifier, batch_size: int, threads: int) -> None:
        super().__init__(classifier.task, classifier.builder, classifier.labels)
        self._classifier, self._batch_size, self._threads = classifier, batch_size, threads
        if classifier.device.type == "cpu":  # where it was measured to be faster; a model that cannot stays as it is
            keep_freed_memory()
            classifier.drop_padding()

    def logits_of(self, instances: Instances) -> list[np.ndarray]:
        """A library's sums depend on a batch's shape and its threads, so a CPU's batch has one note and one thread."""
        flat = [instance for own in instances for instance in own]
        if self._classifier.device.type != "cpu":
            return [each.numpy() for each in self._classifier.all_logits(flat, self._batch_size)]
        batches, before = list(_batches(instances)), torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            logits = in_threads(self._logits, batches, self._threads)
        finally:
            torch.set_num_threads(before)
        found = dict(zip(chain(*batches), chain(*logits), strict=True))
        return [found[instance].numpy() for instance in flat]

    def _logits(self, batch: Sequence[Instance]) -> list[torch.Tensor]:
        torch.get_num_threads()  # which is when a new thread takes up the setting
        return self._classifier.all_logits(batch, len(batch))


def _batches(instances: Instances) -> Iterator[Sequence[Instance]]:
    for own in filter(None, instances):
        yield from passes(sorted(own, key=lambda instance: instance.length), _TOKENS_AT_ONCE)
