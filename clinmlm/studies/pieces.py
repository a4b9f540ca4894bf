"""How finely tokenizers cut sentences and entities."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.finetuning.encoding import Encoder
from clinmlm.finetuning.notes import Note as LabelledNote
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.settings import ReadingSettings
from clinmlm.finetuning.tasks.base import sentences_of
from clinmlm.finetuning.words import Words
from clinmlm.preprocessing.annotate import annotate, load_tagger
from clinmlm.preprocessing.notes import Note
from clinmlm.preprocessing.settings import TagSettings
from clinmlm.studies.report import figures
from clinmlm.studies.report.blocks import Section, Table

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

LONGEST_BAR = 6


class Texts(NamedTuple):
    """One note's."""

    sentences: list[str]
    entities: list[str]


@dataclass
class Tally:
    sentences: int = 0
    sentence_words: int = 0
    sentence_pieces: int = 0
    entity_words: int = 0
    entity_pieces: Counter[int] = field(default_factory=Counter)  # how many entities have each length

    def figures(self) -> dict[str, float | None]:
        entities, pieces = self.entity_pieces.total(), sum(n * count for n, count in self.entity_pieces.items())
        ratios = {
            "words per sentence": (self.sentence_words, self.sentences),
            "pieces per sentence": (self.sentence_pieces, self.sentences),
            "pieces per word": (self.sentence_pieces, self.sentence_words),
            "words per entity": (self.entity_words, entities),
            "pieces per entity": (pieces, entities),
            "entities in one piece": (self.entity_pieces[1], entities),
        }
        shares = {name: top / bottom if bottom else None for name, (top, bottom) in ratios.items()}
        return {"sentences": self.sentences, "entities": entities, **shares}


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
    return [" ".join(note.text[start:end] for start, end in mention.pieces) for mention in note.mentions]


def count_pieces(notes: Iterable[Texts], tokenizers: Mapping[str, "PreTrainedTokenizerBase"]) -> dict[str, Tally]:
    encoders = {name: Encoder(tokenizer, 0) for name, tokenizer in tokenizers.items()}
    tallies = {name: Tally() for name in tokenizers}
    for note in notes:
        sentence_words, entity_words = (sum(len(Words.of(text).spans) for text in texts) for texts in note)
        for name, tally in tallies.items():
            tally.sentences += len(note.sentences)
            tally.sentence_words += sentence_words
            tally.entity_words += entity_words
            tally.sentence_pieces += sum(map(len, encoders[name].pieces(note.sentences)))
            tally.entity_pieces.update(map(len, encoders[name].words([f" {text}" for text in note.entities])))
    return tallies


def pieces_section(tallies: Mapping[str, Mapping[str, Tally]]) -> Section:
    """`tallies` is by corpus, then by tokenizer."""
    rows = [
        [corpus, tokenizer, *tally.figures().values()]
        for corpus, by_tokenizer in tallies.items()
        for tokenizer, tally in by_tokenizer.items()
    ]
    note = "A word is a run of letters and digits, or a single sign, so one piece per word is the least possible."
    section = Section("Pieces", [Table("Pieces and words", ["corpus", "tokenizer", *Tally().figures()], rows, note)])
    lengths = [*map(str, range(1, LONGEST_BAR)), f"{LONGEST_BAR} or more"]
    for corpus, by_tokenizer in tallies.items():
        bars = {name: _capped(tally.entity_pieces) for name, tally in by_tokenizer.items() if tally.entity_pieces}
        if bars:
            title = f"Pieces per entity in {corpus}"
            section.blocks.append(figures.grouped_bars(title, lengths, bars, "pieces", "entities"))
    return section


def _capped(lengths: Counter[int]) -> list[int]:
    return [*(lengths[n] for n in range(1, LONGEST_BAR)), sum(lengths[n] for n in lengths if n >= LONGEST_BAR)]
