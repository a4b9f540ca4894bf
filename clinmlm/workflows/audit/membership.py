"""Membership inference by likelihood ratio against the base model, after Mireshghallah et al. (2022).

Templates and notes that are much alike lower the AUC, so it depends on the notes as well as on the model.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from clinmlm.core.devices import open_device
from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import SPLITS, Corpus, Page
from clinmlm.core.formats.run import trained_steps
from clinmlm.core.terminal import say, warn
from clinmlm.pretraining.data.batch import Batch, join
from clinmlm.pretraining.data.loader import mask_page
from clinmlm.pretraining.data.rules import Rules, make_rules
from clinmlm.pretraining.model.check import Check, first_sound_path
from clinmlm.pretraining.model.loading import StartingModel, load_starting_model
from clinmlm.pretraining.model.paths import candidate_paths, make_encoder
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.run.files import read_metrics
from clinmlm.pretraining.settings import PretrainSettings
from clinmlm.workflows.audit.separation import independent_notes, separation
from clinmlm.workflows.audit.settings import LEAST_NOTES, AuditSettings

PASS_TOKENS = 4096
_SAME_PATIENT = "same_patient_chance"
_TRAINED_SHAPE = ("markers", "class_words", "packing", "block_size", "replace_vocabulary", "seed")


def audit_membership(settings: AuditSettings) -> dict[str, Any]:
    assert settings.corpus and settings.model and settings.base
    corpus = Corpus(settings.corpus)
    members, others = (sample_notes(corpus, split, settings) for split in SPLITS)
    if (fewest := min(len(members), len(others))) < LEAST_NOTES:
        raise ClinmlmError(
            f"{corpus.folder}: gives {fewest} notes on one side, and the audit needs {LEAST_NOTES};"
            " preprocess with a larger --heldout_fraction before you pretrain"
        )
    pretraining = trained_shape(settings)
    rules = make_rules(pretraining, corpus, load_tokenizer(corpus.tokenizer_folder))  # so both meet the same masks
    starts = [
        load_starting_model(dataclasses.replace(pretraining, model=model), corpus, say)
        for model in (settings.model, settings.base)
    ]
    own, base = (note_losses(start, [*members, *others], rules, settings) for start in starts)
    is_member = np.arange(len(own)) < len(members)
    scored = np.isfinite(own + base)  # a note of a few tokens may get no mask
    notes = int((is_member & scored).sum()), int((~is_member & scored).sum())
    chances = corpus.counts.get(_SAME_PATIENT, {})
    independent = [independent_notes(count, chances.get(split, 0)) for count, split in zip(notes, SPLITS, strict=True)]
    return {
        "training_notes": notes[0],
        "heldout_notes": notes[1],
        "independent_notes": independent,
        **separation(is_member[scored], (base - own)[scored], independent),
        "loss_alone": separation(is_member[scored], -own[scored], independent),
        "caveats": list(_caveats(corpus, settings)),
    }


def trained_shape(settings: AuditSettings) -> PretrainSettings:
    assert settings.corpus and settings.model
    trained = settings.record.get("settings", {})
    shape = {name: trained[name] for name in _TRAINED_SHAPE if name in trained}
    shape |= {name: value for name in ("markers", "block_size") if (value := getattr(settings, name))}
    return PretrainSettings(settings.corpus, settings.model, "", masking="random", **shape)


def _caveats(corpus: Corpus, settings: AuditSettings) -> Iterator[str]:
    if settings.run:
        fixed, checksum = settings.record["fixed"], corpus.fingerprint[:16]
        last = trained_steps(settings.model or "") or float("inf")
        passes = max((line.get("epochs", 0) for line in read_metrics(settings.run) if line["step"] <= last), default=0)
        if fixed.get("--corpus checksum") == checksum and passes < 1:
            yield f"The run saw only {passes:.0%} of its training text, which hides memory of the rest."
        if fixed.get("--mlm_loss") == 0:
            yield "The run learned entity types alone, so the masked-LM loss that is tested here hides its memory."
        if checksum not in f"{fixed.get('--corpus checksum')} {fixed.get('--mix')}":
            yield "The run did not train on this corpus."
    if not corpus.counts.get("notes_with_patient"):
        yield "The notes named no patient, so one patient's may be on both sides, which hides memory."
    elif _SAME_PATIENT not in corpus.counts:
        yield (
            "This corpus does not record how many notes its patients have, so the intervals are too narrow if they"
            " have many. Preprocess the notes again, and give that as --corpus."
        )
    if corpus.manifest.get("settings", {}).get("max_copies"):
        yield "--max_copies thinned the held-out notes more, so the sides differ even to a model that saw neither."


def sample_notes(corpus: Corpus, split: str, settings: AuditSettings) -> list[Page]:
    """Pages are in the order of their notes' hashes, so whole random pages give random notes."""
    entries = corpus.pages(split)
    notes: list[Page] = []
    for number in np.random.default_rng(settings.seed).permutation(len(entries)):
        notes += _notes_of(corpus.read_page(*entries[number]), settings.note_pieces)
        if len(notes) >= settings.notes:
            break
    return notes[: settings.notes]


def _notes_of(page: Page, tokens: int) -> Iterator[Page]:
    for start, whole in zip([0, *page.note_ends[:-1]], page.note_ends, strict=True):
        end = page.sentence_ends[page.sentence_ends.searchsorted(min(whole, start + tokens))]
        sentences = page.sentence_ends[(page.sentence_ends > start) & (page.sentence_ends <= end)]
        own = (page.entity_starts >= start) & (page.entity_starts < end)
        note = Page(
            ids=page.ids[start:end],
            word_starts=page.word_starts[start:end],
            sentence_ends=sentences - start,
            note_ends=sentences[-1:] - start,
            entity_starts=page.entity_starts[own] - start,
            entity_ends=page.entity_ends[own] - start,
            entity_types=page.entity_types[own],
        )
        yield Page.from_bytes(note.to_bytes())  # with the types that the kernel was compiled for


def note_losses(start: StartingModel, notes: list[Page], rules: Rules, settings: AuditSettings) -> np.ndarray:
    """Each note's mean loss over its masked tokens, in fp32."""
    device = open_device()

    def masked(number: int) -> Batch:
        first = (settings.seed * len(notes) + number) * settings.rounds
        return join([mask_page(notes[number], rules, first + round_) for round_ in range(settings.rounds)])

    paths, sample = candidate_paths(start.model, "eager", device), masked(0)
    check = Check(start.model, sample.part(0, min(sample.blocks, 4)), device, torch.float32)
    path = first_sound_path(paths, check.fault, warn)
    encoder, losses = make_encoder(start.model, path).to(device).eval(), np.full(len(notes), np.nan)
    with torch.no_grad():
        for number in tqdm(range(len(notes)), "scoring notes", disable=None, leave=False):
            batch = masked(number)
            parts = [part for part in batch.split(len(batch.ids) // PASS_TOKENS + 1) if len(part.labels)]
            if parts:
                losses[number] = sum(float(encoder(to_tensors(part, device))[0]) for part in parts) / len(batch.labels)
    return losses
