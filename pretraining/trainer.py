"""One update, and one evaluation, on a DeepSpeed engine."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import deepspeed
import numpy as np
import torch
from torch import Tensor, nn

from clinmlm.pretraining.cluster.group import Cluster
from clinmlm.pretraining.data.batch import Batch, share
from clinmlm.pretraining.data.kernel import derive_keys
from clinmlm.pretraining.ds_config import DeepSpeedFile, Layout
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.optimizer import Optimizer

_DROPOUT_KEYS = 3
# Stands in for a micro-batch with no label, at no weight: every rank must make the same passes, or the others hang.
_FILLER = Batch._make(
    np.array(values, np.int32)
    for values in ([0] * 6, [0, 1, 2] * 2, [0, 3, 6], [1, 4], [0, 1, 2], [0, 0], [0, 0], [[0, 0]] * 2)
)


class Update(NamedTuple):
    losses: list[Tensor]  # this rank's, for each label, still on the device
    tokens: int  # of all ranks
    stopping: bool  # whether any rank was asked to stop


class Trainer:
    def __init__(
        self,
        encoder: nn.Module,
        optimizer: Optimizer,
        config: DeepSpeedFile,
        layout: Layout,
        cluster: Cluster,
        universal: bool = False,
    ) -> None:
        """`universal` says that the checkpoint to be loaded is a converted one."""
        self.optimizer, self.layout, self.cluster = optimizer, layout, cluster
        self.slots = share(layout.batch_size, cluster.rank, cluster.size)
        with contextlib.redirect_stdout(sys.stderr):
            self.engine = deepspeed.initialize(
                model=encoder, optimizer=optimizer.adamw, config=config.for_engine(layout, universal)
            )[0]
        if config.stage == 0:
            optimizer.guard(config.clip_norm)

    def update(self, step: int, batch: Batch, stopping: bool = False) -> Update:
        """Update number `step`, from this rank's slots of its batch. Nothing here waits for the device."""
        labels, tokens, stops = map(int, self.cluster.sum([len(batch.labels), len(batch.ids), stopping]))
        self.optimizer.prepare(step)
        self._seed_dropout(step)
        # DeepSpeed averages over ranks, so this makes the loss the mean over all labels of the global batch.
        weight, losses = self.cluster.size / max(labels, 1), []
        for total, each in self._forward(batch, self.layout.accumulation):
            self.engine.backward(total * (weight if len(each) else 0.0), scale_wrt_gas=False)
            self.engine.step()
            losses.append(each)
        return Update(losses, tokens, stops > 0)

    @torch.no_grad()
    def evaluate(self, batch: Batch, global_blocks: int) -> list[Tensor]:
        """The losses of `batch`, this rank's share of `global_blocks`."""
        self.engine.eval()
        passes = math.ceil(global_blocks / self.cluster.size / self.layout.micro_batch_size)
        losses = [each for _, each in self._forward(batch, passes)]
        self.engine.train()
        return losses

    def skipped_steps(self) -> int:
        """Updates dropped for a non-finite gradient. Waits for the device."""
        return self.engine.skipped_steps + int(self.optimizer.skipped)

    def _forward(self, batch: Batch, passes: int) -> Iterator[tuple[Tensor, Tensor]]:
        for part in batch.split(passes):
            total, each = self.engine(to_tensors(part if len(part.labels) else _FILLER, self.cluster.device))
            yield total, each[: len(part.labels)]

    def _seed_dropout(self, step: int) -> None:
        """Seeded anew at each step, so a checkpoint needs no generator's state."""
        path = _DROPOUT_KEYS, step, self.cluster.rank
        seed, device = int(derive_keys(self.optimizer.settings.seed, path, 1)[0]), self.cluster.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(seed)
