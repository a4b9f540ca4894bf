"""Text to token ids. Markers enter as ids, never as text, so a literal `<e>` or `[SEP]` in a note stays text."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import read_json
from clinmlm.core.text.document import Span
from clinmlm.core.text.pieces import WordTokenizer
from clinmlm.core.text.word_table import WordTable

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from clinmlm.models.tasks.word_spans import Words

_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can carry half a character, which tokenizers refuse
_LONGEST_WORD = 200  # characters. A longer text is tokenized faster a word at a time


class Marked(NamedTuple):
    markers: tuple[str, str]
    ids: list[int]


class WordTokens:
    """The tokens of a note's words, sliced by word number."""

    def __init__(self, ids: np.ndarray, counts: np.ndarray) -> None:
        self.ids: list[int] = ids.tolist()
        self.starts: list[int] = [0, *counts.cumsum().tolist()]

    def between(self, first: int, stop: int) -> list[int]:
        last = len(self.starts) - 1
        return self.ids[self.starts[min(max(first, 0), last)] : self.starts[min(max(stop, 0), last)]]


class InputBuilder:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase", max_length: int) -> None:
        self.tokenizer = tokenizer
        probe = tokenizer("a", return_special_tokens_mask=True)
        self._set_up(max_length, probe["input_ids"], probe["special_tokens_mask"], tokenizer.unk_token_id)

    def _set_up(self, max_length: int, ids: list[int], is_special: list[int], unknown_id: int | None) -> None:
        """`ids` are those of some word, with the special tokens around it."""
        self.max_length, self.unknown_id = max_length, unknown_id or 0
        self.prefix = ids[: is_special.index(0)]
        self.suffix = ids[len(ids) - is_special[::-1].index(0) :]
        self.room = max_length - len(self.prefix) - len(self.suffix)
        backend = getattr(self.tokenizer, "backend_tokenizer", self.tokenizer)
        self._drops_spaces = isinstance(getattr(backend, "pre_tokenizer", None), BertPreTokenizer)
        self._words = WordTable(self._describe)
        self._markers: dict[tuple[str, str], list[int]] = {}

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        return self._encode([_SURROGATE.sub("\ufffd", text) for text in texts]) if texts else []

    def _encode(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "return_attention_mask": False}
        return self.tokenizer(texts, verbose=False, **options)["input_ids"]

    def token_ids(self, tokens: Sequence[str]) -> list[int]:
        return self.tokenizer.convert_tokens_to_ids(list(tokens))

    def words(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Their ids, end to end, and how many each has. For byte-level BPE, a word keeps its leading space."""
        return self._words.gather(self._words.entries(words))

    def tokens_of(self, words: "Words") -> tuple[np.ndarray, np.ndarray]:
        """The same, of a note's words."""
        return self.words(words.texts if self._drops_spaces else words.spaced())

    def _describe(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        ids = self.tokenize(words)
        return np.fromiter(chain.from_iterable(ids), np.int32), np.fromiter(map(len, ids), int)

    def row(self, ids: list[int]) -> np.ndarray:
        return np.array(self.prefix + ids + self.suffix, np.int32)

    def marked_row(self, contexts: Sequence[list[int]], arguments: Sequence[Marked]) -> tuple[np.ndarray, bool]:
        """Contexts, with an argument between each two. Also tells whether anything was cut to fit.

        What lies farthest from an argument goes first, then the arguments' own tails. Markers always stay.
        """
        room = self.room - 2 * len(arguments)
        bodies = [argument.ids for argument in arguments]
        truncated = sum(map(len, chain(contexts, bodies))) > room
        if truncated:
            bodies = [body[:size] for body, size in zip(bodies, _share(bodies, room), strict=True)]
            sizes = _share(contexts, room - sum(map(len, bodies)))
            heads = [0, *(size // 2 for size in sizes[1:-1]), sizes[-1]]
            contexts = [
                context[:head] + context[len(context) - (size - head) :]
                for context, size, head in zip(contexts, sizes, heads, strict=True)
            ]
        ids = list(contexts[0])
        for argument, body, context in zip(arguments, bodies, contexts[1:], strict=True):
            opening, closing = self._marker_ids(argument.markers)
            ids += [opening, *body, closing, *context]
        return self.row(ids), truncated

    def unmarked_row(self, left: list[int], body: list[int], right: list[int]) -> tuple[np.ndarray, bool, Span]:
        """As `marked_row`, and then where the body lies. For one of no tokens, the next token stands in."""
        kept = body[: self.room]
        before, after = _share([left, right], self.room - len(kept))
        first, ids = len(self.prefix) + before, left[len(left) - before :] + kept + right[:after]
        return self.row(ids), len(ids) < len(left) + len(body) + len(right), (first, first + max(len(kept), 1))

    def _marker_ids(self, markers: tuple[str, str]) -> list[int]:
        if markers not in self._markers:
            self._markers[markers] = self.token_ids(markers)
        return self._markers[markers]


class SavedInputBuilder(InputBuilder):
    """From the tokenizer.json of a fine-tuned model, without transformers, which takes seconds to import."""

    def __init__(self, folder: Path, max_length: int) -> None:
        try:
            self.tokenizer = tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception:  # its errors have no class of their own
            raise ClinmlmError(f"{folder / 'tokenizer.json'}: is damaged; restore it or fine-tune again") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        unknown = read_json(folder / "tokenizer_config.json").get("unk_token")
        probe = tokenizer.encode("a")
        self._set_up(max_length, probe.ids, probe.special_tokens_mask, unknown and tokenizer.token_to_id(unknown))

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [
            self._by_word([text]).ids.tolist()
            if len(text) > _LONGEST_WORD and text == text.strip()
            else self.tokenizer.encode(text, add_special_tokens=False).ids
            for text in texts
        ]

    @cached_property
    def _by_word(self) -> WordTokenizer:
        return WordTokenizer(self.tokenizer.to_str(), None)

    def token_ids(self, tokens: Sequence[str]) -> list[int]:
        ids = map(self.tokenizer.token_to_id, tokens)
        return [self.unknown_id if each is None else each for each in ids]


def _share(parts: Sequence[list[int]], room: int) -> list[int]:
    """Equal shares of the room, with what a short part leaves going to the longer ones."""
    sizes = [0] * len(parts)
    for done, index in enumerate(sorted(range(len(parts)), key=lambda index: len(parts[index]))):
        sizes[index] = min(len(parts[index]), room // (len(parts) - done))
        room -= sizes[index]
    return sizes
