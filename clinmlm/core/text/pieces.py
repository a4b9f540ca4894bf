"""A tokenizer's own ids for whole notes, several times faster: each distinct word goes through it only once."""

import string
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from clinmlm.core.text.word_table import WordTable

_WORDS_PER_CALL = 200
# Not `_`, which joins words in the eyes of an added token.
_IS_MARK = np.isin(np.arange(256), list(b"\n" + string.punctuation.replace("_", "").encode()))
_PROBE = "Pt's BP: 120/80,  no  update.\n\n  Café (été) 😊 [SEP] <e> set\tdate quantifier x.\nEnd 1 2"


class Tokenized(NamedTuple):
    """`starts` and `ends` count characters of the texts laid end to end."""

    ids: np.ndarray
    word_starts: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class WordTokenizer:
    """Cuts text into words where the tokenizer sees nothing across the cut. Any other tokenizer gets whole texts.

    For byte-level BPE and SentencePiece that is before a space that follows a visible ASCII character, so a word keeps
    its space. BERT also isolates punctuation, and cutting there leaves a third as many distinct words.
    """

    def __init__(self, tokenizer_json: str, unknown_id: int | None) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.post_processor = None  # RoBERTa's would move offsets off their spaces
        tokenizer.encode_special_tokens = True  # a literal [SEP] or <e> is text
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        added = tokenizer.get_added_tokens_decoder()
        self._special = [number for number, token in added.items() if token.special]
        self.unknown_id = unknown_id
        ordinary = [token for token in added.values() if not token.special]
        self._at_punctuation = (
            isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
            and isinstance(tokenizer.normalizer, BertNormalizer)
            and all(token.content.isalnum() for token in ordinary)
        )
        self._table = WordTable(self._describe)
        words = _cut([_PROBE], self._at_punctuation)[0].to_pylist()
        self.by_word = not any(token.rstrip or " " in token.content.lstrip() for token in ordinary) and np.array_equal(
            self._tokenize([_PROBE]).ids, self._tokenize(words).ids
        )

    def __call__(self, texts: Sequence[str]) -> Tokenized:
        """Texts are trimmed and not empty."""
        if not self.by_word:
            return self._tokenize(texts)
        words, word_offsets = _cut(texts, self._at_punctuation)
        coded = words.dictionary_encode()
        rows, lengths = self._table.gather(self._table.entries(coded.dictionary.to_pylist())[coded.indices.to_numpy()])
        shift = np.repeat(word_offsets, lengths)
        return Tokenized(rows[:, 0].copy(), rows[:, 1].astype(bool), rows[:, 2] + shift, rows[:, 3] + shift)

    def _describe(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """A row has a piece's fields, with offsets counted within the word."""
        # One call for many words costs less than one each, where a space keeps them apart.
        if self._at_punctuation:
            words = [f"{word} " for word in words]
        calls: list[list[str]] = []
        for word in words:
            if not calls or not (self._at_punctuation or word[0] == " ") or len(calls[-1]) == _WORDS_PER_CALL:
                calls.append([])
            calls[-1].append(word)
        pieces = self._tokenize(["".join(call) for call in calls])
        word_offsets = np.cumsum([0, *map(len, words)])
        # By their ends, since an added token takes in the space before it.
        bounds = pieces.ends.searchsorted(word_offsets, "right")
        shift = np.repeat(word_offsets[:-1], np.diff(bounds))
        rows = [pieces.ids, pieces.word_starts, np.maximum(pieces.starts - shift, 0), pieces.ends - shift]
        return np.column_stack(rows).astype(np.int32), np.diff(bounds)

    def _tokenize(self, texts: Sequence[str]) -> Tokenized:
        ids, words, offsets, counts = [], [], [], []
        for text in texts:
            encoding = self._tokenizer.encode(text, add_special_tokens=False)
            ids += encoding.ids
            words += encoding.word_ids
            offsets += encoding.offsets
            counts.append(len(encoding))
        text_offsets = np.cumsum([0, *map(len, texts)])
        shift = np.repeat(text_offsets[:-1], np.array(counts, int))
        spans = np.fromiter(chain.from_iterable(offsets), np.int64, 2 * len(offsets)).reshape(-1, 2)
        word_starts = (np.diff(np.array(words, np.int64), prepend=-1) != 0) | (np.diff(shift, prepend=-1) != 0)
        numbers = np.array(ids, np.int32)
        if self.unknown_id is not None:  # SentencePiece has `<s>` among its ordinary pieces too
            numbers[np.isin(numbers, self._special)] = self.unknown_id
        # A normalizer can reorder combining marks, and searches need offsets that never fall.
        starts, ends = np.maximum.accumulate(spans + shift[:, None]).T
        return Tokenized(numbers, word_starts, starts, ends)


def _cut(texts: Sequence[str], at_punctuation: bool) -> tuple[pa.Array, np.ndarray]:
    """The words, as a view of the texts' bytes, and the character at which each starts."""
    _, text_bounds, data = pa.array(texts, pa.string()).buffers()
    bounds = np.frombuffer(text_bounds, np.int32, len(texts) + 1)
    octets = np.frombuffer(data, np.uint8, bounds[-1])
    cuts = np.zeros(len(octets) + 1, bool)
    cuts[1:-1] = (octets[1:] == ord(" ")) & (octets[:-1] > ord(" ")) & (octets[:-1] <= ord("~"))
    if at_punctuation:
        is_mark = _IS_MARK.take(octets)
        cuts[:-1] |= is_mark
        cuts[1:] |= is_mark
    cuts[bounds] = True
    offsets = np.flatnonzero(cuts).astype(np.int32)
    words = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), data)
    lengths = pc.utf8_length(words).to_numpy()
    return words, np.cumsum(lengths, dtype=np.int32) - lengths
