"""A Hugging Face token classifier as the tagger. It reads and decodes a note as the `ner` task does."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from clinmlm.core.encoders.pretrained import load_pretrained, load_tokenizer, longest_input, require_finite
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import TASK_FILE
from clinmlm.core.text.document import Entity, Span
from clinmlm.core.text.entity_types import stand_in_name, type_name
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.decoder import Decoder
from clinmlm.models.inference.loading import BATCH_SIZE, load_model
from clinmlm.models.inference.precisions import choose_device, choose_precision
from clinmlm.models.inference.threads import usable_threads
from clinmlm.models.inference.weights import Weights, has_kernels
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.task_file import read_task_file
from clinmlm.models.tasks.ner import Ner, parse_tag, tagged_runs
from clinmlm.models.tasks.word_spans import Words, touching
from clinmlm.tagging.labels import type_of_label

_MAX_WINDOW = 512  # longer windows cost more than their context gives
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
_UNNAMED = re.compile(r"LABEL_\d+")


class ModelTagger:
    """Reads BIO, BIOES, BILOU, IO and bare labels. Uses a GPU where there is one."""

    def __init__(self, name: str, threshold: float | None = None, keep_types: bool = False) -> None:
        """With a `threshold`, a word is in an entity if its probability of being in any reaches that.

        With `keep_types`, none of its types is taken for a built-in one of a like name, so no two become one.
        """
        is_ours = Path(name, TASK_FILE).is_file()
        # A cheaper precision was scored on whole entities, and not against a threshold.
        self._model = _fine_tuned(Path(name), may_round=not threshold) if is_ours else _published(name)
        self._model.name = name
        self._threshold, self._tags = threshold, list(map(parse_tag, self._model.labels))
        rename = stand_in_name if keep_types else _entity_type
        self._type_of_name = {tag.name: rename(tag.name) for tag in self._tags if tag}
        self.types = set(self._type_of_name.values())  # all that it can give

    def entities(self, text: str, sentences: Sequence[Span]) -> list[Entity]:
        """In order, not overlapping, and each inside one sentence."""
        if self._model.mix:
            return list(self._mixed_entities(text, list(sentences)))
        words, edges = _words(text, sentences), np.array(sentences, int).ravel()
        is_in_sentence = edges.searchsorted(words.starts, "right") % 2 == 1
        columns = np.where(is_in_sentence, self._best_columns(text, words), -1)
        firsts, stops, names = tagged_runs(columns, self._model.labels, False, words.starts.searchsorted(edges))
        spans = words.covering(firsts, stops)
        return [Entity(*span, self._type_of_name[name]) for span, name in zip(spans, names, strict=True)]

    def _mixed_entities(self, text: str, sentences: list[Span]) -> Iterator[Entity]:
        """Those that `predict` gives, cut where a sentence ends."""
        notes = [LabelledNote("", text, "", sentences=sentences)]
        [found] = self._model.predict(notes, self._model.instances(notes))
        for name, (((start, end),),), *_ in found:
            for first, last in (sentences[number] for number in touching(sentences, (start, end))):
                yield Entity(max(start, first), min(end, last), self._type_of_name[name])

    def labelled_words(self, text: str) -> Iterator[tuple[int, int, str | None]]:
        """Each word's offsets, and the model's own name for its type if it is in an entity."""
        words = _words(text)
        for (start, end), column in zip(words.spans, self._best_columns(text, words).tolist(), strict=True):
            yield start, end, (tag.name or "entity") if (tag := self._tags[column]) else None

    def _best_columns(self, text: str, words: Words) -> np.ndarray:
        note = LabelledNote("", text, "")
        note.cut_words = words
        [chances] = self._model.chances([note], self._model.instances([note]))
        if self._threshold:
            is_entity = np.array([tag is not None for tag in self._tags])
            is_inside = chances[:, is_entity].sum(1, keepdims=True) >= self._threshold
            chances[is_inside != is_entity] = -1
        return chances.argmax(1)


def _fine_tuned(folder: Path, may_round: bool) -> Decoder:
    stored = read_task_file(folder)
    if stored.task.name != Ner.name:
        raise _untrained(folder)
    device = choose_device(None, folder)
    return load_model(folder, choose_precision(folder, stored.costs if may_round else {}, device), device)


def _published(name: str) -> Decoder:
    """It has no scores of other precisions, so it runs in fp32."""
    from transformers import AutoModelForTokenClassification

    from clinmlm.models.classifier import Classifier
    from clinmlm.models.devices import Device
    from clinmlm.models.inference.compiled import CompiledModel
    from clinmlm.models.inference.stock import StockModel

    model, loading = load_pretrained(AutoModelForTokenClassification, name, dtype="float32", output_loading_info=True)
    if loading["missing_keys"]:  # transformers would fill them at random
        raise _untrained(name)
    require_finite(name, model)
    tokenizer, config, device = load_tokenizer(name), model.config.to_dict(), choose_device(None)
    builder = InputBuilder(tokenizer, min(_MAX_WINDOW, longest_input(model), tokenizer.model_max_length))
    classifier = Classifier(Ner(), builder, model, Device(device))
    if device != "cpu" or not has_kernels(config):
        return StockModel(classifier, BATCH_SIZE, usable_threads())
    weights = Weights(config, {key: values.numpy() for key, values in model.state_dict().items()})
    return CompiledModel(Ner(), builder, classifier.labels, weights, "fp32", usable_threads())


def _untrained(name: object) -> ClinmlmError:
    return ClinmlmError(f"{name}: has no trained token classifier; train one with clinmlm finetune --task ner")


def _words(text: str, sentences: Sequence[Span] = ()) -> Words:
    """None crosses a sentence's end. Chinese has no spaces, and its models label each character."""
    return Words.of(text, chain(*sentences, *(match.span() for match in _IDEOGRAPH.finditer(text))))


def _entity_type(name: str) -> str:
    return type_of_label(name) or (None if _UNNAMED.fullmatch(name) else type_name(name)) or "event"
