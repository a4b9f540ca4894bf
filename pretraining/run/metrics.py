"""What a run reports: metrics.jsonl, TensorBoard and the progress bar.

A training line, which alone has `loss`, is of that one step and no average:
  loss, entity_loss, other_loss, loss_by_type  the masked-LM loss; null with no label, or if it is not finite
  type_loss, type_f1, context_loss, context_f1  before their weights; F1 is against the tagger, on partly masked text
  grad_norm                                    before clipping
  labels, mask_rate, entity_mask_rate, …       the masked tokens, and the shares that the step really chose
  tokens, epochs, skipped_steps                totals so far; tokens include markers, and never padding
  tokens_per_second                            over all ranks since the last line, with evaluating and saving
  model_flops_use, peak_tflops                 the matrix products that were done, against a peak measured at start
  data_wait_share                              of the time; if it is high, raise --loader_workers

A held-out line has the same losses as `heldout_loss` and so on, with no dropout. Its masks are always entity masks at
40% and 12% from a fixed seed, or 15% at random in a corpus with no entities.
"""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from clinmlm.core.formats.taught_heads import TYPES
from clinmlm.core.storage import naming, sync
from clinmlm.pretraining.cluster.group import Cluster
from clinmlm.pretraining.data.batch import Batch
from clinmlm.pretraining.data.rules import UNLABELLED
from clinmlm.pretraining.model.head import Losses
from clinmlm.pretraining.model.type_head import TypeLoss, head_labels
from clinmlm.pretraining.run.checkpoints import Progress
from clinmlm.pretraining.run.files import BY_CORPUS
from clinmlm.pretraining.run.folder import RunFolder
from clinmlm.pretraining.run.trackers import Trackers


def summarize(batch: Batch, losses: list[Losses], entity_types: list[str], cluster: Cluster) -> dict[str, Any]:
    """Mean losses and real mask rates over all ranks' batches. None stands for no labels, or no finite mean."""
    kinds = 1 + len(entity_types)
    sums = np.bincount(batch.label_kinds, torch.cat([part.each for part in losses]).cpu().numpy(), kinds)
    maskable = np.pad(batch.maskable.sum(0), (0, kinds - 2))
    sums, labels, maskable = cluster.sum([sums, np.bincount(batch.label_kinds, minlength=kinds), maskable])
    type_losses = [part.types for part in losses if part.types]
    by_type = zip(entity_types, sums[1:], labels[1:], strict=True)
    return {
        "loss": ratio(sums, labels),
        "entity_loss": ratio(sums[1:], labels[1:]),
        "other_loss": ratio(sums[0], labels[0]),
        "loss_by_type": {name: ratio(total, count) for name, total, count in by_type if count},
        "labels": int(labels.sum()),
        "mask_rate": ratio(labels, maskable),
        "entity_mask_rate": ratio(labels[1:], maskable[1]),
        "other_mask_rate": ratio(labels[0], maskable[0]),
        **(_summarize_types(batch, type_losses, cluster) if type_losses else {}),
    }


def _summarize_types(batch: Batch, losses: list[TypeLoss], cluster: Cluster) -> dict[str, Any]:
    """F1 passes over label 0, such as no entity or not negated, which most tokens have. Accuracy would flatter."""
    own = []
    for name in losses[0].sums:
        truth = head_labels(batch, name)
        predicted = torch.cat([part.predicted[name] for part in losses]).cpu().numpy()[truth != UNLABELLED]
        truth = truth[truth != UNLABELLED]
        right, found, wanted = map(np.count_nonzero, (predicted[truth > 0] == truth[truth > 0], predicted, truth))
        own.append([sum(part.sums[name].item() for part in losses), len(truth), 2 * right, found + wanted])
    sums = dict(zip(losses[0].sums, cluster.sum(own), strict=True))
    means, f1 = ({name: ratio(row[top], row[top + 1]) for name, row in sums.items()} for top in (0, 2))
    types = {"type_loss": means.pop(TYPES), "type_f1": f1.pop(TYPES), "type_labels": int(sums[TYPES][1])}
    return types | ({"context_loss": means, "context_f1": f1} if means else {})


def ratio(top: np.ndarray, bottom: np.ndarray) -> float | None:
    return float(top.sum() / bottom.sum()) if bottom.sum() and math.isfinite(top.sum()) else None


class Speedometer:
    """Rates since the last reading. Evaluating and saving count, so they are the rates that a user gets."""

    def __init__(self, peak_flops: float, cluster: Cluster) -> None:
        self.peak_flops, self.cluster = peak_flops, cluster
        self.restart()

    def restart(self) -> None:
        self.since, self.tokens, self.flops, self.waited = time.perf_counter(), 0, 0.0, 0.0

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        while True:
            start = time.perf_counter()
            batch = next(batches, None)
            self.waited += time.perf_counter() - start
            if batch is None:
                return
            yield batch

    def add(self, tokens: int, flops: float) -> None:
        self.tokens, self.flops = self.tokens + tokens, self.flops + flops

    def read(self) -> dict[str, float]:
        flops, waited, peak = self.cluster.sum([self.flops, self.waited, self.peak_flops]).tolist()
        seconds, tokens = time.perf_counter() - self.since, self.tokens
        self.restart()
        return {
            "tokens_per_second": tokens / seconds,
            "model_flops_use": flops / seconds / peak,
            "peak_tflops": peak / 1e12,
            "data_wait_share": waited / self.cluster.size / seconds,
        }


def _flat(values: dict[str, Any]) -> dict[str, float]:
    return {
        f"{name}/{suffix}".rstrip("/"): number
        for name, value in values.items()
        for suffix, number in (value.items() if isinstance(value, dict) else [("", value)])
        if number is not None
    }


class Log:
    """Rank 0's. A resumed run drops what was logged after its checkpoint, so each step stands once."""

    def __init__(self, run: RunFolder, progress: Progress, steps: int | None, trackers: Trackers) -> None:
        self._trackers, self._final = trackers, run.final
        self.lines, self.events = run.metrics, run.tensorboard / f"events.out.tfevents.{time.time():.6f}"
        self.lines.touch()
        os.truncate(self.lines, min(progress.metrics_bytes, self.lines.stat().st_size))
        run.tensorboard.mkdir(exist_ok=True)
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=progress.step + bool(progress.step), session_log=SessionLog(status=SessionLog.START))
        seconds = 0.2 if sys.stderr.isatty() else 30  # a job's log file keeps every redraw
        self.bar = tqdm(desc="pretrain", initial=progress.step, total=steps, unit="step", mininterval=seconds)

    def write(self, step: int, values: dict[str, Any]) -> None:
        with naming(self.lines), self.lines.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        scalars = _flat(values)
        tagged = [Summary.Value(tag=tag, simple_value=number) for tag, number in scalars.items()]
        self._add_event(step=step, summary=Summary(value=tagged))
        if by_corpus := values.get(BY_CORPUS):  # a tracker may be another's machine, and a path can name a project
            scalars = _flat(values | {BY_CORPUS: dict(enumerate(by_corpus.values(), 1))})
        self._trackers.log(step, scalars)
        if values.get("loss") is not None:
            self.bar.set_postfix_str(f"loss {values['loss']:.3f}, {values['tokens_per_second']:,.0f} tokens/s", False)
        self.bar.update(step - self.bar.n)

    def sync(self) -> int:
        """Forces the lines so far to disk, and returns their length."""
        sync(self.lines)
        return self.lines.stat().st_size

    def close(self) -> None:
        self.bar.close()
        self._trackers.close(self._final.exists())

    def _add_event(self, **fields: Any) -> None:
        # Not SummaryWriter, whose thread holds events back from a kill, and dies in a traceback on a full disk.
        with naming(self.events), self.events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
