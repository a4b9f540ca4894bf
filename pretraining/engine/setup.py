"""All that is settled before the first step: inputs checked, blocks counted, the layout and the path chosen."""

import dataclasses
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from clinmlm.core.devices import has_fast_bf16
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import BLOCKS_FOLDER, Corpus
from clinmlm.core.storage.buckets import BucketAwayError
from clinmlm.pretraining.cluster.group import Cluster
from clinmlm.pretraining.config.file import BatchLayout, DeepSpeedFile
from clinmlm.pretraining.data.batch import Batch, share
from clinmlm.pretraining.data.counts import CountFile, count_blocks
from clinmlm.pretraining.data.loader import MixedWorker, Stream, Worker
from clinmlm.pretraining.data.mixing import check_one_vocabulary, open_sources
from clinmlm.pretraining.data.order import Order
from clinmlm.pretraining.data.rules import heldout_rules, make_rules
from clinmlm.pretraining.engine.defaults import (
    default_batch_size,
    peak_rate,
    with_fitting_masks,
    with_length,
    with_one_length,
)
from clinmlm.pretraining.engine.optimizer import Optimizer
from clinmlm.pretraining.engine.schedule import Schedule
from clinmlm.pretraining.engine.startup_check import free_trial_engines, require_room, trial_step
from clinmlm.pretraining.engine.trainer import Trainer
from clinmlm.pretraining.model.check import REFERENCE_TOKENS, Check, Outcome, first_sound_path
from clinmlm.pretraining.model.costs import FlopCounter, largest_micro_batch
from clinmlm.pretraining.model.loading import StartingModel, load_starting_model
from clinmlm.pretraining.model.paths import candidate_paths, make_encoder
from clinmlm.pretraining.run.files import RUNS_BEFORE
from clinmlm.pretraining.run.folder import RunFolder
from clinmlm.pretraining.run.lineage import earlier_runs
from clinmlm.pretraining.run.resuming import going_on, kept_flags
from clinmlm.pretraining.settings import PretrainSettings

# Past these, a larger micro-batch is no faster.
MICRO_BATCH_TOKENS = {"cuda": 65_536, "cpu": 4096}
SAMPLE_BLOCKS = 4


@dataclass(frozen=True)
class Setup:
    settings: PretrainSettings
    cluster: Cluster
    config: DeepSpeedFile
    start: StartingModel
    train: list[Stream]  # --corpus first
    heldout: list[Stream]  # of each corpus that holds something out
    schedule: Schedule
    runs_before: int  # of clinmlm, behind the starting model; with --seed, they decide the batches

    def fixed(self) -> dict[str, Any]:
        """What may not change when the run resumes, by the names that the user knows."""
        settled = self.settings.but(steps=self.schedule.steps, epochs=None)
        flags = {f"--{name}": value for name, value in settled.fixed().items()}
        main, *mixed = self.train
        checksums = {"--corpus checksum": main.corpus.fingerprint[:16], "--model checksum": self.start.checksum}
        shares = (f"{stream.order.batch_size} blocks of {stream.corpus.fingerprint[:16]}" for stream in mixed)
        checksums["--mix"] = ", ".join(shares) or "none"
        return checksums | flags | self.config.fixed()

    def copy_block_counts(self) -> None:
        """Into the run's folder, which a resume is sure to find."""
        for stream in (*self.train, *self.heldout):
            file = CountFile(stream.corpus, stream.split, stream.rules)
            file.write_in(f"{self.settings.output}/{BLOCKS_FOLDER}", stream.order.page_blocks)

    def sample(self, step: int, blocks: int) -> Batch:
        """Blocks that this rank is about to train on, so that looking at them opens no other page."""
        slots = self.config.batch_size
        first = min(share(slots, self.cluster.rank, self.cluster.size).start, slots - 1)
        return MixedWorker(self.train, range(first, min(first + blocks, slots))).batch(step)

    def heldout_batches(self) -> list[Batch]:
        """This rank's share of each corpus's held-out blocks."""
        rank, ranks = self.cluster.rank, self.cluster.size
        with self.cluster.failing_together():
            return [Worker(stream, share(stream.order.batch_size, rank, ranks)).batch(0) for stream in self.heldout]

    @property
    def fastest_micro_batch(self) -> int:
        return max(1, MICRO_BATCH_TOKENS[self.cluster.device.type] // self.settings.block_size)

    def largest_micro_batch(self, step: int, path: str) -> int:
        settings, sample = self.settings, self._few_blocks(step)
        if not len(sample.labels):
            return 1
        device, dtype, recompute = self.cluster.device, self.config.compute_dtype, settings.activation_checkpointing
        path = "packed" if path == "compiled" else path  # which needs no less memory
        return largest_micro_batch(self.start.model, path, recompute, sample, settings.block_size, device, dtype)

    def choose_layout_and_path(self, step: int) -> tuple[BatchLayout, str]:
        cluster = self.cluster
        paths = candidate_paths(self.start.model, self.settings.fast_path, cluster.device)
        on_gpu = cluster.device.type == "cuda"
        micro_batch = self.config.micro_batch_size
        if micro_batch is None:
            micro_batch = self.fastest_micro_batch
            if on_gpu:  # sized for the path that runs if compiling fails; the check below gives any warning
                eager = [path for path in paths if path != "compiled"]
                path = first_sound_path(eager, self._check(self._few_blocks(step)).fault, lambda _: None)
                micro_batch = min(micro_batch, *cluster.gather(self.largest_micro_batch(step, path)))
        layout = self.config.layout(micro_batch)
        # The compiler tunes its kernels for the first size it sees, so on a GPU the check takes a real micro-batch.
        blocks = layout.micro_batch_size if on_gpu else min(layout.micro_batch_size, SAMPLE_BLOCKS)
        with cluster.failing_together():
            sample = self.sample(step, blocks) if cluster.is_main else None
        check = self._check(cluster.broadcast(sample))
        fault = partial(self._fault_on_any_rank, check, dataclasses.replace(layout, accumulation=1))
        return layout, first_sound_path(paths, fault, lambda message: cluster.say(f"warning: {message}"))

    def make_trainer(self, layout: BatchLayout, path: str, universal: bool = False) -> tuple[Trainer, FlopCounter]:
        flops = FlopCounter(self.start.model, path)  # before ZeRO-3 empties the weights
        encoder = make_encoder(self.start.model, path, self.settings.activation_checkpointing).to(self.cluster.device)
        return self._trainer(encoder, layout, universal, reports=not self.settings.dry_run), flops

    def _trainer(self, encoder: Any, layout: BatchLayout, universal: bool = False, reports: bool = False) -> Trainer:
        words, width = encoder.model.get_input_embeddings().weight, encoder.model.config.hidden_size
        optimizer = Optimizer(encoder, words, self.settings, self.schedule, self.config)
        for_engine = self.config.for_engine(self.settings, layout, width, universal, reports)
        return Trainer(encoder, optimizer, for_engine, layout, self.cluster)

    def _few_blocks(self, step: int) -> Batch:
        """Few enough to run before it is known how many fit."""
        with self.cluster.failing_together():
            return self.sample(step, min(SAMPLE_BLOCKS, math.ceil(REFERENCE_TOKENS / self.settings.block_size)))

    def _check(self, batch: Batch) -> Check:
        recompute = self.settings.activation_checkpointing
        return Check(self.start.model, batch, self.cluster.device, self.config.compute_dtype, recompute)

    def _fault_on_any_rank(self, check: Check, layout: BatchLayout, path: str) -> str | None:
        def under_deepspeed(path: str) -> Outcome:
            return trial_step(self._trainer(check.encoder(path, check.recompute), layout), check)

        # Several ranks first try it alone: under DeepSpeed, one that failed would leave the others waiting.
        for trial in [check.alone, under_deepspeed] if self.cluster.size > 1 else [under_deepspeed]:
            faults = self.cluster.gather(check.fault(path, trial))
            free_trial_engines()
            if any(faults):
                return next(filter(None, faults))
        return None


def prepare(asked: PretrainSettings, cluster: Cluster) -> Setup:
    """Writes nothing in the run's folder."""
    with cluster.failing_together():
        record = RunFolder(asked.output).record_if_begun() if cluster.is_main else None
    record, has_bf16 = cluster.gather(record)[0], all(cluster.gather(has_fast_bf16(cluster.device)))
    with cluster.failing_together():
        one_length = with_one_length(asked, record["settings"] if record else {})
        settings = going_on(asked, record) if record else one_length
        asked = one_length
        main = Corpus(settings.corpus) if record else _open_for_new_run(settings.corpus)
        asked = with_fitting_masks(asked, bool(main.counts["entities"]))
        settings = settings if record else asked
        ranks, default_batch = max(asked.gpus or 1, cluster.size), default_batch_size(asked, main)
        config = DeepSpeedFile(asked, ranks, cluster.device, has_bf16, default_batch, settings if record else None)
        if "ds_config" in asked.given and (not record or config.replaces_a_path):
            cluster.say(config.origin())
        settings = config.settings
        runs_before = record.get(RUNS_BEFORE, 0) if record else len(earlier_runs(settings.model))
        sources = open_sources(settings, main, config.batch_size, runs_before)
        corpora = [source.corpus for source in sources]
        start = load_starting_model(settings, main, cluster.say)
        shape = start.model.config.hidden_size, start.model.config.num_hidden_layers, config.batch_size
        settings = settings.but(learning_rate=peak_rate(settings, *shape))
        require_room(start.model, settings, cluster.device)
        check_one_vocabulary(sources, start.tokenizer)
        all_rules = [make_rules(settings, corpus, start.tokenizer) for corpus in corpora]
    fingerprints = [corpus.fingerprint for corpus in corpora]
    with cluster.failing_together():
        if fingerprints != cluster.gather(fingerprints)[0]:
            raise ClinmlmError(f"{settings.corpus}: is not the corpus that rank 0 sees; put it on a shared disk")

    train, heldout = [], []
    for source, rules in zip(sources, all_rules, strict=True):
        count = partial(count_blocks, source.corpus, rules=rules, cluster=cluster, run=settings.output)
        if source.slots:
            train.append(Stream(source.corpus, "train", rules, Order(count("train"), source.slots, source.seed)))
        if settings.eval_blocks and source.corpus.pages("heldout") and not settings.dry_run:
            order = Order(counts := count("heldout"), min(settings.eval_blocks, int(counts.sum())), 0)
            heldout.append(Stream(source.corpus, "heldout", heldout_rules(rules, source.corpus), order))
    orders = [stream.order for stream in train]
    if record:
        new = config.as_new.but(learning_rate=peak_rate(config.as_new, *shape))
        if kept := kept_flags(settings, with_length(new, orders)):
            cluster.say(f"the run keeps what it began with: {kept}")
    else:
        settings = with_length(settings, orders)
    steps = math.ceil(settings.epochs * orders[0].blocks / orders[0].batch_size) if settings.epochs else settings.steps
    if fault := config.scheduler and config.scheduler.length_fault(steps):
        raise cluster.fault(f"{config.path}: {fault}")
    schedule = Schedule(settings, None if settings.hours else steps)
    return Setup(settings, cluster, config, start, train, heldout, schedule, runs_before)


def _open_for_new_run(folder: str) -> Corpus:
    """A bucket that has never answered may be at a wrong address, for which the job would be requeued for ever."""
    try:
        return Corpus(folder)
    except BucketAwayError as error:
        raise ClinmlmError(f"{folder}: {error.strerror} again and again; check the endpoint and the network") from None
