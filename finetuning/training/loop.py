"""The one training loop. It sees the training set and dev, and never a test set."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from clinmlm.core.terminal import say
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.finetuning.training.averaging import WeightAverage
from clinmlm.models.classifier import Classifier, passes
from clinmlm.models.tasks.base import Instance, count_targets

BATCHES_SORTED_TOGETHER = 20
MAX_GRADIENT_NORM = 1.0
LEAST_AVERAGED_STEPS, MOST_WARMUP_STEPS = 24, 200
SCORE_GAIN, LOSS_GAIN, LEAST_LOSS = 0.003, 0.97, 1e-4
_UNKNOWN = -100


class Epoch(NamedTuple):
    epoch: int
    train_loss: float
    dev_loss: float
    dev: float


class Loss:
    """Summed over lines. A label that training never saw adds nothing."""

    def __init__(self, classifier: Classifier, train: Sequence[Instance], balanced: bool) -> None:
        self._multilabel = classifier.head.is_multilabel
        self._columns: dict[str | None, int] = {label: column for column, label in enumerate(classifier.labels)}
        self._weights = None
        if balanced:
            counts = count_targets(train)
            seen = torch.tensor([float(counts[label]) for label in classifier.labels], device=classifier.device)
            self._weights = (len(train) - seen).clamp(min=1) / seen if self._multilabel else seen.mean() / seen

    def __call__(self, logits: torch.Tensor, instances: Sequence[Instance]) -> torch.Tensor:
        weights = None if self._weights is None else self._weights.to(logits.device)
        if self._multilabel:
            present = np.zeros(logits.shape, np.float32)
            for line, instance in zip(present, instances, strict=True):
                line[[self._columns[label] for label in instance.targets if label in self._columns]] = 1
            targets = torch.from_numpy(present).to(logits.device, non_blocking=True)
            losses = functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=weights, reduction="none")
            return losses.mean(1).sum()
        columns = [self._columns.get(target, _UNKNOWN) for instance in instances for target in instance.targets]
        targets = torch.tensor(columns).to(logits.device, non_blocking=True)
        return functional.cross_entropy(logits, targets, weights, ignore_index=_UNKNOWN, reduction="sum")


def start_at_label_rates(classifier: Classifier, train: Sequence[Instance]) -> None:
    """Most labels are rare. From a bias of zero, a short training is spent on learning only that."""
    counts = count_targets(train)
    rates = torch.tensor([counts[label] / (len(train) + 1) for label in classifier.labels])
    *_, last = (layer for layer in classifier.module.modules() if isinstance(layer, torch.nn.Linear))
    if last.bias is not None:
        last.bias.data.copy_(rates.logit())


def length_grouped_batches(lengths: np.ndarray, batch_size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Every instance once, in random batches of like lengths, each sorted by length."""
    order = random.permutation(len(lengths))
    batches = []
    for start in range(0, len(order), batch_size * BATCHES_SORTED_TOGETHER):
        pool = order[start : start + batch_size * BATCHES_SORTED_TOGETHER]
        pool = pool[np.argsort(lengths[pool], kind="stable")]
        batches += [pool[first : first + batch_size] for first in range(0, len(pool), batch_size)]
    return [batches[index] for index in random.permutation(len(batches))]


def parameter_groups(classifier: Classifier, rate: float, settings: FinetuneSettings) -> list[dict[str, Any]]:
    assert settings.embedding_rate_factor is not None and settings.head_rate_factor
    module, head = classifier.module, classifier.head
    embeddings, encoder = module.get_input_embeddings().weight, set(head.encoder_of(module).parameters())
    own = [each for each in module.parameters() if each not in encoder]
    return [
        {"params": [embeddings], "lr": rate * settings.embedding_rate_factor},
        {"params": [each for each in module.parameters() if each in encoder and each is not embeddings]},
        {"params": own, "lr": max(rate * settings.head_rate_factor, head.least_rate)},
    ]


def rate_factor(step: int, steps_per_epoch: int, settings: FinetuneSettings) -> float:
    assert settings.epochs
    steps = steps_per_epoch * settings.epochs
    if settings.warmup_fraction is None:
        warmup = min(max(steps_per_epoch, LEAST_AVERAGED_STEPS), MOST_WARMUP_STEPS, steps // 4)
    else:
        warmup = round(settings.warmup_fraction * steps)
    if step < warmup:
        return (step + 1) / warmup
    return (steps - step) / max(steps - warmup, 1) if settings.schedule == "linear" else 1.0


def clip_gradients(module: torch.nn.Module, optimizer: Any, device: torch.device) -> None:
    if device.type == "cpu":  # fused Adam divides them as it reads them, which saves a pass through memory
        norm = torch.nn.utils.get_total_norm([each.grad for each in module.parameters() if each.grad is not None])
        optimizer.grad_scale = ((norm + 1e-6) / MAX_GRADIENT_NORM).clamp(min=1)
    else:
        torch.nn.utils.clip_grad_norm_(module.parameters(), MAX_GRADIENT_NORM)


def still_learning(epoch: Epoch, earlier: Sequence[Epoch], stop_on: str) -> bool:
    """Whether dev has gained enough to matter. With no last epoch in sight, ever smaller gains would never end."""
    if stop_on == "score" and any(each.dev == 1 for each in earlier):  # the loss could go on falling for ever
        return False
    if not earlier or epoch.dev_loss < LOSS_GAIN * min(each.dev_loss for each in earlier) - LEAST_LOSS:
        return True
    return stop_on == "score" and epoch.dev > max(each.dev for each in earlier) + SCORE_GAIN


def fit(
    classifier: Classifier,
    train: Sequence[Instance],
    dev: Sequence[Instance],
    score_dev: Callable[[list[torch.Tensor]], float],
    settings: FinetuneSettings,
    *,
    learning_rate: float,
    batch_size: int,
    seed: int,
    name: str,
) -> tuple[list[Epoch], Epoch | None]:
    """Gives all epochs and the best, whose weights the model is left with. None: the first epoch diverged."""
    assert settings.epochs and settings.patience
    module = classifier.module
    loss_of = Loss(classifier, train, settings.class_weights == "balanced")
    if classifier.head.is_multilabel and settings.class_weights == "none":
        start_at_label_rates(classifier, train)
    lengths = np.array([instance.length for instance in train])
    steps_per_epoch = math.ceil(len(train) / batch_size)
    # The same divisor for every batch: its own size would give words of short sentences more weight.
    lines_per_step = sum(instance.lines for instance in train) / steps_per_epoch
    groups = parameter_groups(classifier, learning_rate, settings)
    optimizer = torch.optim.AdamW(groups, learning_rate, weight_decay=0.0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps_per_epoch, settings))
    scaler = torch.amp.GradScaler(classifier.device.type, enabled=classifier.precision == torch.float16)
    random = np.random.default_rng(seed)

    average = (
        WeightAverage(module, max(steps_per_epoch, LEAST_AVERAGED_STEPS)) if settings.schedule == "averaged" else None
    )

    def merit(epoch: Epoch) -> tuple[float, ...]:
        # Loss breaks ties, so a model whose F1 is still 0 is not stopped while it learns.
        return (epoch.dev, -epoch.dev_loss) if settings.stop_on == "score" else (-epoch.dev_loss,)

    def train_epoch() -> float:
        module.train()
        total = torch.zeros((), device=classifier.device)  # read once an epoch, since reading waits for the GPU
        for batch in length_grouped_batches(lengths, batch_size, random):
            for part in passes([train[index] for index in batch]):
                loss = loss_of(classifier.logits(part), part) / lines_per_step
                scaler.scale(loss).backward()
                total += loss.detach()
            scaler.unscale_(optimizer)
            clip_gradients(module, optimizer, classifier.device)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            optimizer.zero_grad()
            if average:
                average.after_step()
        return total.item() / steps_per_epoch

    history: list[Epoch] = []
    best, best_weights, last_gain = None, {}, 0
    for number in range(1, settings.epochs + 1):
        started, train_loss = time.monotonic(), train_epoch()
        with average.in_place_of_weights() if average else nullcontext():
            logits = classifier.all_logits(dev)
            lines = torch.cat(logits)
            dev_loss = loss_of(lines, dev).item() / len(lines)
            if not math.isfinite(train_loss + dev_loss):
                say(f"{name}, epoch {number}: the loss is not finite, so training stops")
                break
            epoch = Epoch(number, train_loss, dev_loss, score_dev(logits))
            if is_best := best is None or merit(epoch) > merit(best):
                best = epoch
                best_weights = {key: value.to("cpu", copy=True) for key, value in module.state_dict().items()}
        say(
            f"{name}, epoch {number}: loss {train_loss:.4f}, dev loss {dev_loss:.4f},"
            f" dev {classifier.task.metric} {epoch.dev:.4f} ({time.monotonic() - started:.0f} s)"
        )
        if still_learning(epoch, history[:last_gain], settings.stop_on) if average else is_best:
            last_gain = number
        history.append(epoch)
        if number - last_gain >= settings.patience:
            break
    if best:
        module.load_state_dict(best_weights)
    return history, best
