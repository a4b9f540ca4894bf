"""One update, and one evaluation, on a DeepSpeed engine."""

import contextlib
import logging
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import deepspeed
import torch
from torch import nn

from clinmlm.core.encoders.cpu.launching import in_plain_torch
from clinmlm.pretraining.cluster.group import Cluster
from clinmlm.pretraining.config.file import BatchLayout
from clinmlm.pretraining.data.batch import FILLER, Batch, share
from clinmlm.pretraining.data.kernel import derive_keys
from clinmlm.pretraining.engine.exchange import Counts, take_over_averaging
from clinmlm.pretraining.engine.optimizer import Optimizer
from clinmlm.pretraining.model.head import Losses
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.run.trackers import import_tracker, wandb_settings

_DROPOUT_KEYS = 3


class Update(NamedTuple):
    losses: list[Losses]  # of this rank's micro-batches, still on the device
    computed: Batch  # the batch, less any labels that the masked-LM head passed over


class Trainer:
    def __init__(
        self,
        encoder: nn.Module,
        optimizer: Optimizer,
        for_engine: dict[str, Any],
        layout: BatchLayout,
        cluster: Cluster,
    ) -> None:
        config = optimizer.config
        self.optimizer, self.layout, self.cluster, self._average = optimizer, layout, cluster, None
        self.slots = share(layout.batch_size, cluster.rank, config.ranks)
        if "log_level" in for_engine:  # without it, only DeepSpeed's errors are shown
            logging.getLogger("DeepSpeed").filters.clear()
        if for_engine.get("wandb", {}).get("enabled") and cluster.is_main:
            import_tracker("wandb").setup(wandb_settings())
        with contextlib.redirect_stdout(sys.stderr):
            self.engine = engine = deepspeed.initialize(
                model=encoder, optimizer=optimizer.adam, model_parameters=optimizer.groups, config=for_engine
            )[0]
        optimizer.attach(engine)
        if config.is_unwrapped and cluster.size == 1 and cluster.device.type == "cpu":
            engine.enable_backward_allreduce = False  # DeepSpeed would join, send and copy back all the gradients
        if config.is_unwrapped and cluster.size > 1 and engine.zero_overlap_comm() and engine.gradient_average:
            self._average = take_over_averaging(engine, cluster)

    def update(self, step: int, batch: Batch, counts: Counts, logged: bool = False) -> Update:
        """Update number `step`, from this rank's slots of its batch. Nothing here waits for the device.

        `counts` are of all ranks. A masked-LM loss that has no weight is computed only on the steps that are `logged`.
        """
        settings = self.optimizer.settings
        if not (settings.mlm_loss or logged):
            batch = batch.without_labels()
        self.optimizer.prepare(step)
        self._seed_dropout(step)
        # DeepSpeed averages over ranks, so this makes each loss the mean over all its labels in the global batch.
        weight = settings.mlm_loss * self.cluster.size / max(counts.labels, 1)
        type_weight = settings.type_loss * self.cluster.size / max(counts.typed_tokens, 1)
        losses = []
        for part in batch.split(self.layout.accumulation):
            with self._eager_if_profiled():
                total, each, types = self._forward(part)
                loss = total * (weight if len(each) else 0.0)
                self.backward(loss + types.total * type_weight if types else loss)
            with contextlib.redirect_stdout(sys.stderr):  # where the config's timers and profiler print
                self.engine.step()
            losses.append(Losses(total.detach(), each, types and types._replace(total=types.total.detach())))
        return Update(losses, batch)

    def backward(self, loss: torch.Tensor) -> None:
        if self.engine.fp16_enabled() and not self.engine.zero_optimization():
            loss = loss * self.engine.optimizer.loss_scale  # which DeepSpeed takes off there, but never puts on
        self.engine.backward(loss, scale_wrt_gas=False)
        if self._average:
            self._average.finish()

    @torch.no_grad()
    def evaluate(self, batch: Batch, global_blocks: int) -> list[Losses]:
        """The losses of `batch`, this rank's share of `global_blocks`."""
        self.engine.eval()
        passes = math.ceil(global_blocks / self.cluster.size / self.layout.micro_batch_size)
        losses = [self._forward(part) for part in batch.split(passes)]
        self.engine.train()
        return losses

    def close(self) -> None:
        """Ends the config's W&B run too, which would otherwise outlive a call from Python."""
        self.engine.destroy()
        if self.engine.monitor.wandb_monitor:
            import_tracker("wandb").finish()

    def skipped_steps(self) -> int:
        """Updates dropped for a non-finite gradient. Waits for the device."""
        return self.engine.skipped_steps + int(self.optimizer.skipped)

    def gradient_norm(self) -> float | None:
        """The last update's, before clipping, as the clipping computed it. Waits for the device."""
        norm = self.engine.get_global_grad_norm() if self.optimizer.norm is None else self.optimizer.norm
        return float(norm) if norm is not None and 0 <= float(norm) < math.inf else None

    def _forward(self, part: Batch) -> Losses:
        runnable = part if len(part.labels) else part.with_stand_in_labels() if part.typed_tokens else FILLER
        total, each, types = self.engine(to_tensors(runnable, self.cluster.device))
        if types and runnable is FILLER:
            types = types.with_no_predictions(len(part.type_labels))
        return Losses(total, each[: len(part.labels)], types)

    @contextlib.contextmanager
    def _eager_if_profiled(self) -> Iterator[None]:
        """The config's profiler wraps torch's functions, which the compiler would trace and the CPU kernels pass by."""
        engine = self.engine
        is_profiled = engine.flops_profiler_enabled() and engine.global_steps == engine.flops_profiler_profile_step()
        with contextlib.ExitStack() as stack:
            if is_profiled:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
                stack.enter_context(in_plain_torch())
            yield

    def _seed_dropout(self, step: int) -> None:
        """Seeded anew at each step, so a checkpoint needs no generator's state."""
        path = _DROPOUT_KEYS, step, self.cluster.rank
        seed, device = int(derive_keys(self.optimizer.settings.seed, path, 1)[0]), self.cluster.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        generator.manual_seed(seed)
