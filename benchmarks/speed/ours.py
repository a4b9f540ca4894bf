"""clinmlm's side of each row."""

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.speed.race import EndLap
from clinmlm.core.encoders.cpu import products
from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.formats.corpus import Corpus
from clinmlm.core.processes import keep_freed_memory
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.pretraining import CorpusDataset, EntityCollator
from clinmlm.pretraining.cluster.group import join_cluster
from clinmlm.pretraining.cluster.stopping import StopRequest
from clinmlm.pretraining.data.kernel import mask_blocks
from clinmlm.pretraining.data.loader import Stream, Worker, load_batches
from clinmlm.pretraining.data.rules import make_rules
from clinmlm.pretraining.model.costs import measure_matmul_peak
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.settings import PretrainSettings
from tests.pretraining.streams import train_stream


def open_stream(settings: PretrainSettings) -> Stream:
    """The batches that a run with these settings trains on."""
    corpus = Corpus(settings.corpus)
    rules = make_rules(settings, corpus, load_tokenizer(corpus.tokenizer_folder))
    return train_stream(corpus, rules, settings.batch_size, settings.seed)


def mask(settings: PretrainSettings, lap_steps: int, end_lap: EndLap) -> None:
    """The kernel alone, on pages that are in memory. Every call takes other blocks and other masks."""
    stream = open_stream(settings)
    worker = Worker(stream, range(stream.order.batch_size))
    pages = stream.order.locate(0, worker.slots)[1]
    worker.batch(0)
    calls = []
    for step in range(lap_steps):
        now = np.arange(len(pages)), step % stream.order.page_blocks[pages]
        calls.append((worker.starts[now], worker.ends[now], worker.keys[now] + np.uint64(step)))
    while True:
        end_lap(sum(len(mask_blocks(worker.tokens, worker.lengths, *call, stream.rules)[0]) for call in calls))


def load(settings: PretrainSettings, lap_steps: int, end_lap: EndLap) -> None:
    stream, cpu = open_stream(settings), torch.device("cpu")
    batches = load_batches([stream], range(stream.order.batch_size), range(10**9), settings.loader_workers)
    while True:
        end_lap(sum(len(to_tensors(batch, cpu).ids) for batch in itertools.islice(batches, lap_steps)))


def train(settings: PretrainSettings, path: str | None, lap_steps: int, end_lap: EndLap) -> None:
    """The very loop of `clinmlm pretrain`, logging once a lap. `path` forces one of the model's paths."""
    cluster = join_cluster(settings.timeout_seconds)
    from clinmlm.pretraining.engine import loop, rank, setup

    class LappedRun(loop.Run):
        tokens_before = 0

        def log_step(self, *arguments: Any) -> None:
            super().log_step(*arguments)
            end_lap(self.progress.tokens - self.tokens_before, **notes())
            self.tokens_before = self.progress.tokens

    with contextlib.ExitStack() as stack:
        is_bf16 = settings.precision == "bf16" or cluster.device.type == "cuda"
        notes = stack.enter_context(_watching_products(cluster.device, torch.bfloat16 if is_bf16 else torch.float32))
        output = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mock.patch.object(rank, "Run", LappedRun))
        if path:
            stack.enter_context(mock.patch.object(setup, "candidate_paths", return_value=(path,)))
        lapped = settings.but(output=output, steps=10**6, log_every=lap_steps, eval_blocks=1, save_every=10**6)
        rank.run_rank(lapped, cluster, StopRequest())


def open_runner(settings: FinetuneSettings) -> Any:
    from clinmlm.finetuning.training.plan import plan
    from clinmlm.finetuning.training.runner import Runner

    [experiment] = plan(settings, {model: model for model in settings.model})
    return Runner(experiment, "cpu")


def finetune(settings: FinetuneSettings, tokens: int, end_lap: EndLap) -> None:
    """A trial of `clinmlm finetune`. A lap is an epoch of `tokens`, with the scoring of dev that follows it."""
    keep_freed_memory()
    runner = open_runner(settings)
    with (
        _watching_products(torch.device("cpu"), runner.device.dtype) as notes,
        mock.patch("clinmlm.finetuning.training.loop.say", lambda _: end_lap(tokens, **notes())),
    ):
        runner.train(runner.experiment.trials()[0])


@contextlib.contextmanager
def _watching_products(device: torch.device, dtype: torch.dtype) -> Iterator[Callable[[], dict[str, float]]]:
    """Gives a lap's notes. Attention's own small products are not among those timed."""
    best_rate, product = max(measure_matmul_peak(device, dtype) for _ in range(20)), products.product
    seconds: list[float] = []

    def timed(*arguments: Any, **options: Any) -> torch.Tensor:
        start = time.thread_time()
        result = product(*arguments, **options)
        seconds.append(time.thread_time() - start)
        return result

    def notes() -> dict[str, float]:
        total = sum(seconds) if products.has_own_products() else 0.0  # a library's products pass by unseen
        seconds.clear()
        return {"best_rate": best_rate, "product_seconds": total}

    with mock.patch.object(products, "product", timed):
        yield notes


def collate(settings: PretrainSettings, lap_steps: int, end_lap: EndLap) -> None:
    """`EntityCollator`, from blocks in memory to padded tensors."""
    dataset = CorpusDataset(settings.corpus, packing=settings.packing, markers=settings.markers)
    collator, size = EntityCollator(dataset, masking=settings.masking), settings.batch_size
    batches = [[dataset[(first + each) % len(dataset)] for each in range(size)] for first in range(0, 16 * size, size)]
    while True:
        masks = (collator(batch)["attention_mask"] for batch in itertools.islice(itertools.cycle(batches), lap_steps))
        end_lap(sum(int(mask.count_nonzero()) for mask in masks))
