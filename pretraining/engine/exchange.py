"""What the ranks exchange in a step: while they compute something else, or through memory that they share."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from clinmlm.core.errors import ClinmlmError
from clinmlm.pretraining.cluster.group import Cluster
from clinmlm.pretraining.cluster.shared_memory import shared_floats
from clinmlm.pretraining.data.batch import Batch


class Counts(NamedTuple):
    labels: int
    typed_tokens: int
    tokens: int

    @classmethod
    def of(cls, batch: Batch) -> "Counts":
        return cls(len(batch.labels), batch.typed_tokens, len(batch.ids))


def with_counts(
    batches: Iterable[Batch], cluster: Cluster, save: Callable[[], None] = lambda: None
) -> Iterator[tuple[Batch, Counts]]:
    """Each batch with its counts over all ranks, which travel while the batch before it trains.

    If any rank cannot read its share of a batch, every rank calls `save` when that batch is due, and then all fail.
    """

    def send() -> Iterator[tuple[Any, Callable[[], Any]]]:
        try:
            yield from ((batch, cluster.sum_later([*Counts.of(batch), 0])) for batch in batches)
        except (ClinmlmError, OSError) as error:
            yield error, cluster.sum_later([0] * len(Counts._fields) + [1])

    sent = send()
    coming = next(sent, None)
    while coming:
        batch, totals = coming
        *counts, failed_ranks = map(int, totals())
        if failed_ranks:
            save()
            with cluster.failing_together():
                if isinstance(batch, Exception):
                    raise batch
        coming = next(sent, None)
        yield batch, Counts(*counts)


def take_over_averaging(engine: Any, cluster: Cluster) -> "SharedAverage | OverlappedAverage":
    """For ZeRO stage 0, where DeepSpeed would send all the gradients after the backward pass."""
    engine.enable_backward_allreduce = False
    dtype, is_last_pass = engine.communication_data_type, engine.is_gradient_accumulation_boundary
    trained = [weight for weight in engine.module.parameters() if weight.requires_grad]
    if cluster.device.type == "cpu" and dtype == torch.float32:
        memory = shared_floats(cluster, cluster.size * sum(weight.numel() for weight in trained))
        if memory is not None:
            return SharedAverage(trained, memory, cluster, is_last_pass)
    return OverlappedAverage(trained, engine.zero_reduce_bucket_size(), dtype, is_last_pass)


class SharedAverage:
    """Averages the gradients of CPU ranks on one host, where a socket's copies would be made by the cores that train.

    Each rank sums one part of every gradient, and reads the other parts' sums.
    """

    def __init__(
        self, weights: list[nn.Parameter], memory: Tensor, cluster: Cluster, is_last_pass: Callable[[], bool]
    ) -> None:
        self.weights, self.cluster, self.is_last_pass = weights, cluster, is_last_pass
        sizes, rows = [weight.numel() for weight in weights], memory.chunk(cluster.size)
        # [rank][part]: that rank's gradients of the part or, if the part is its own, their sums over all ranks.
        self.posted = [self._parts(map(Tensor.view_as, row.split(sizes), weights)) for row in rows]

    @torch.no_grad()
    def finish(self) -> None:
        """After a backward pass."""
        if not self.is_last_pass():
            return
        rank, ranks, posted = self.cluster.rank, self.cluster.size, self.posted
        parts, others = self._parts(map(_gradient, self.weights)), [each for each in range(ranks) if each != rank]
        for other in others:
            torch._foreach_copy_(posted[rank][other], parts[other])
        self.cluster.wait()
        for total, own, *theirs in zip(
            posted[rank][rank], parts[rank], *(posted[other][rank] for other in others), strict=True
        ):
            for gradient in theirs:
                own = torch.add(own, gradient, out=total)
        self.cluster.wait()
        for owner, part in enumerate(parts):
            for total, gradient in zip(posted[owner][owner], part, strict=True):
                torch.div(total, ranks, out=gradient)

    def _parts(self, tensors: Iterable[Tensor]) -> list[tuple[Tensor, ...]]:
        return list(zip(*(torch.atleast_1d(each).tensor_split(self.cluster.size) for each in tensors), strict=True))


class OverlappedAverage:
    """Averages each bucket of gradients once the backward pass has filled it.

    Not torch's DistributedDataParallel, which regroups its buckets after a start's first step: a resumed run would
    round otherwise than an unbroken one.
    """

    def __init__(
        self, weights: list[nn.Parameter], bucket_size: int, dtype: torch.dtype, is_last_pass: Callable[[], bool]
    ) -> None:
        self.dtype, self.is_last_pass = dtype, is_last_pass
        self.buckets: list[list[nn.Parameter]] = []
        room = 0
        for weight in reversed(weights):  # about the order in which their gradients come
            if weight.numel() > room:
                self.buckets.append([])
                room = bucket_size
            self.buckets[-1].append(weight)
            room -= weight.numel()
            weight.register_post_accumulate_grad_hook(partial(self._note, len(self.buckets) - 1))
        self._restart()

    def finish(self) -> None:
        """After a backward pass. With NCCL it is the GPU that waits, and not the host."""
        if not self.is_last_pass():
            return
        while len(self.sent) < len(self.buckets):
            self._send_next()
        for gradients, flat, work in self.sent:
            work.wait()
            parts = flat.split([gradient.numel() for gradient in gradients])
            torch._foreach_copy_(gradients, [part.view_as(like) for part, like in zip(parts, gradients, strict=True)])
        self._restart()

    def _restart(self) -> None:
        self.missing = [len(bucket) for bucket in self.buckets]
        self.sent: list[tuple[list[Tensor], Tensor, Any]] = []

    def _note(self, bucket: int, _weight: Tensor) -> None:
        if self.is_last_pass():
            self.missing[bucket] -= 1
            # In one order on every rank, whichever weights its own blocks left unused.
            while len(self.sent) < len(self.buckets) and not self.missing[len(self.sent)]:
                self._send_next()

    @torch.no_grad()
    def _send_next(self) -> None:
        gradients = list(map(_gradient, self.buckets[len(self.sent)]))
        flat = torch.cat([gradient.flatten() for gradient in gradients]).div_(dist.get_world_size()).to(self.dtype)
        self.sent.append((gradients, flat, dist.all_reduce(flat, async_op=True)))


def _gradient(weight: nn.Parameter) -> Tensor:
    """Zeros for a weight that this rank's blocks left unused."""
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad
