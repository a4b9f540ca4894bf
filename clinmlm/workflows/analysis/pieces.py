"""How finely tokenizers cut sentences and entities."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.models.annotations import LabelledNote as LabelledNote
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.taggers import load_tagger
from clinmlm.models.tasks.base import sentences_of
from clinmlm.models.tasks.word_spans import Words
from clinmlm.notes.note import Note
from clinmlm.preprocessing.settings import TagSettings
from clinmlm.tagging.annotate import annotate
from clinmlm.workflows.pages import figures
from clinmlm.workflows.pages.blocks import Figure, Section, Table

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

ENTITY_BARS = (1, 2, 3, 4, 5, 6)  # where each bar's lengths begin
SENTENCE_BARS = (1, 11, 21, 31, 41, 51, 76, 101)


class Texts(NamedTuple):
    """One note's."""

    sentences: list[str]
    entities: list[str]


@dataclass
class TokenCounts:
    """How many sentences and entities have each length."""

    sentence_words: Counter[int] = field(default_factory=Counter)
    sentence_tokens: Counter[int] = field(default_factory=Counter)
    entity_words: Counter[int] = field(default_factory=Counter)
    entity_tokens: Counter[int] = field(default_factory=Counter)

    def figures(self) -> dict[str, float | None]:
        sentences, entities = self.sentence_words.total(), self.entity_words.total()
        ratios = {
            "words per sentence": (_summed(self.sentence_words), sentences),
            "pieces per sentence": (_summed(self.sentence_tokens), sentences),
            "pieces per word": (_summed(self.sentence_tokens), _summed(self.sentence_words)),
            "words per entity": (_summed(self.entity_words), entities),
            "pieces per entity": (_summed(self.entity_tokens), entities),
            "entities in one piece": (self.entity_tokens[1], entities),
        }
        shares = {name: top / bottom if bottom else None for name, (top, bottom) in ratios.items()}
        return {"sentences": sentences, "entities": entities, **shares}


def _summed(lengths: Counter[int]) -> int:
    return sum(length * count for length, count in lengths.items())


def tagged_texts(notes: Iterable[Note], settings: TagSettings) -> Iterator[Texts]:
    tagger = load_tagger(settings.tagger, settings.lexicon)
    for note in (annotate(note, tagger) for note in notes):
        yield Texts(*([note.text[span[0] : span[1]] for span in spans] for spans in (note.sentences, note.entities)))


def gold_texts(task: str, path: Path, settings: ReadingSettings, split: str | None = None) -> Iterator[Texts]:
    """With `split`, only that given split's notes, if the corpus gives any splits."""
    for note in read_corpus(task, path, settings):
        if split is None or note.split in (None, split):
            yield Texts([note.text[start:end] for start, end in sentences_of(note)], _mentions(note))


def _mentions(note: LabelledNote) -> list[str]:
    return [" ".join(note.text[start:end] for start, end in mention.fragments) for mention in note.mentions]


def count_pieces(notes: Iterable[Texts], tokenizers: Mapping[str, "PreTrainedTokenizerBase"]) -> dict[str, TokenCounts]:
    builders = {name: InputBuilder(tokenizer, 0) for name, tokenizer in tokenizers.items()}
    tallies = {name: TokenCounts() for name in tokenizers}
    for note in notes:
        sentence_words, entity_words = ([len(Words.of(text).spans) for text in texts] for texts in note)
        for name, tally in tallies.items():
            tally.sentence_words.update(sentence_words)
            tally.entity_words.update(entity_words)
            tally.sentence_tokens.update(map(len, builders[name].tokenize(note.sentences)))
            tally.entity_tokens.update(builders[name].words([f" {text}" for text in note.entities])[1].tolist())
    return tallies


def pieces_section(tallies: Mapping[str, Mapping[str, TokenCounts]]) -> Section:
    """`tallies` is by corpus, then by tokenizer."""
    rows = [
        [corpus, tokenizer, *tally.figures().values()]
        for corpus, by_tokenizer in tallies.items()
        for tokenizer, tally in by_tokenizer.items()
    ]
    note = "A word is a run of letters and digits, or a single sign, so one piece per word is the least possible."
    section = Section(
        "Pieces", [Table("Pieces and words", ["corpus", "tokenizer", *TokenCounts().figures()], rows, note)]
    )
    for corpus, by_tokenizer in tallies.items():
        first = next(iter(by_tokenizer.values()))
        lengths = {name: tally.sentence_tokens for name, tally in by_tokenizer.items()}
        section.blocks.append(_bars(corpus, "sentences", SENTENCE_BARS, first.sentence_words, lengths))
        if first.entity_words:
            lengths = {name: tally.entity_tokens for name, tally in by_tokenizer.items()}
            section.blocks.append(_bars(corpus, "entities", ENTITY_BARS, first.entity_words, lengths))
    return section


def _bars(
    corpus: str, unit: str, starts: Sequence[int], words: Counter[int], tokens: Mapping[str, Counter[int]]
) -> Figure:
    spans = list(pairwise([*starts, math.inf]))
    labels = [
        f"{low}+" if high == math.inf else str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in spans
    ]
    bars = {
        name: [sum(count for length, count in lengths.items() if low <= length < high) for low, high in spans]
        for name, lengths in {"in words": words, **tokens}.items()
    }
    return figures.grouped_bars(f"Lengths of {unit} in {corpus}", labels, bars, "words or pieces", unit)
