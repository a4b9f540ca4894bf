"""Terms and their types, held for longest-match look-up."""

from collections.abc import Iterable
from functools import lru_cache

from clinmlm.core.document import EVENT_TYPES
from clinmlm.preprocessing.tagging.words import PIECE, is_acronym, key_of, read_wordlist, word_of

MAX_TERM_WORDS = 12  # longer names hardly occur in notes, and the limit keeps look-up linear
COMMON_KEYS = frozenset(map(key_of, read_wordlist("common")))


class Lexicon:
    """The first type given to a term stays."""

    def __init__(self) -> None:
        self.terms: dict[str, str] = {}  # by their words' keys, joined with spaces
        self.acronyms: dict[str, str] = {}  # as written
        self.prefixes: set[str] = set()  # the first words of longer terms
        self.sequels: set[str] = set()  # each word that a term has after its first

    def add(self, terms: Iterable[tuple[str, str]]) -> None:
        for term, entity_type in terms:
            pieces = PIECE.findall(term.strip())
            if not 1 <= len(pieces) <= MAX_TERM_WORDS:
                continue
            word, key = word_of(pieces[0]), _key_of_piece(pieces[0])
            if len(pieces) > 1:
                if key in COMMON_KEYS and len(word) > 1 and word.isupper():
                    continue  # `ALL cells` would match `all cells`
                for piece in pieces[1:]:
                    self.prefixes.add(key)
                    self.sequels.add(sequel := _key_of_piece(piece))
                    key = f"{key} {sequel}"
                self.terms.setdefault(key, entity_type)
            elif len(word) < 2 or not any(map(str.isalpha, word)):
                continue
            elif is_acronym(word):
                self.acronyms.setdefault(word, entity_type)
            elif key not in COMMON_KEYS:
                self.terms.setdefault(key, entity_type)

    def add_core(self) -> None:
        for entity_type in EVENT_TYPES:
            self.add((term, entity_type) for term in read_wordlist(entity_type))


@lru_cache(maxsize=1 << 16)
def _key_of_piece(piece: str) -> str:
    return key_of(word_of(piece))
