"""Links a span by its code, its normalised name, or else the nearest name."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.core.text.document import TIME_CLASSES, Entity
from clinmlm.tagging.folding import is_acronym
from clinmlm.tagging.labels import may_be_same, type_of_label
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.lexicons.lexicon import Concept, Lexicon
from clinmlm.tagging.lexicons.names import BARE_CODE, CODE, NAME, name_index, name_words
from clinmlm.tagging.linking.long_forms import defined_forms, guessed_forms, spelt_out
from clinmlm.tagging.linking.variants import (
    BROADER,
    REWORDED,
    SHORT_LIST,
    Candidate,
    broader,
    in_plain_words,
    joined,
    narrows_otherwise,
)
from clinmlm.tagging.short_forms import full_name

if TYPE_CHECKING:
    from clinmlm.tagging.linking.nearest import NearestNames

THRESHOLD = 0.6  # on train and dev, links that score less were more often wrong than right
_LONGEST_NAME = 200  # characters
_LONGEST_AMBIGUOUS = 3  # a longer short form seldom has two senses


class Link(NamedTuple):
    concept: Concept
    score: float  # 1 for a code or a name that matches; less for other words, and for the nearest name


class Linker:
    """Where names fit equally well, a `learned` code wins, and then the first lexicon's. Build one and keep it."""

    def __init__(
        self, lexicons: Sequence[str] | Sequence[Lexicon], learned: Sequence[str] = (), threshold: float = THRESHOLD
    ) -> None:
        self._threshold = threshold
        self._vocabularies = [lexicon for lexicon in open_lexicons(lexicons) if len(lexicon.columns["codes"])]
        self._indices = {lexicon: name_index(lexicon) for lexicon in (*open_lexicons(learned), *self._vocabularies)}
        self._are_few = sum(map(len, self._indices)) <= SHORT_LIST
        self._by_name = lru_cache(1 << 17)(self._link_name)
        self._matching = lru_cache(1 << 8)(self._match)  # for a name's second try, with the nearest names
        self._by_code = lru_cache(1 << 17)(self._link_code)

    @cached_property
    def _nearest(self) -> "NearestNames":
        from clinmlm.tagging.linking.nearest import NearestNames  # numba takes a while to import

        return NearestNames(list(self._indices))

    def link(self, text: str, entities: Sequence[Entity], nearest: bool = True) -> list[Link | None]:
        """A link, or None, for each entity. Without `nearest`, only the note's short forms get the nearest name."""
        if not self._indices:
            return [self._by_code(entity.code) if entity.code else None for entity in entities]
        defined, guessed = defined_forms(text), cache(partial(guessed_forms, text, entities))
        links = []
        for entity in entities:
            name = text[entity.start : entity.end]
            if entity.pieces:
                name = " ".join(text[start:end] for start, end in entity.pieces)
            link = self._by_code(entity.code) if entity.code else self._by_name(name, entity.type, False)
            if entity.code and link and not link.concept.name:
                pass  # it came with the note, and no lexicon's match gave it
            elif long := defined.get(name) or defined.get(name.removesuffix("s")):
                by_long_form = self._by_name(long, entity.type, True)
                is_sure = by_long_form and by_long_form.score >= REWORDED
                if is_sure or not link or len(name) <= _LONGEST_AMBIGUOUS:  # the note knows what its `MS` means
                    link = by_long_form
            elif nearest and not entity.code:
                if name == name.upper() and (long := guessed().get(name.replace("-", ""))):
                    link = self._by_name(long, entity.type, True) or link
                if not link or link.score == BROADER:
                    link = self._by_name(spelt_out(name, defined), entity.type, True) or link
            links.append(link)
        return links

    def _link_code(self, code: str) -> Link:
        """A code that no lexicon has stays, with no name."""
        for lexicon in self._vocabularies:
            if found := self._indices[lexicon].get(CODE + code):
                return Link(lexicon.described(found[0]), 1.0)
        return Link(Concept(code, ""), 1.0)

    def _link_name(self, name: str, entity_type: str, nearest: bool) -> Link | None:
        kind = type_of_label(entity_type)
        if kind in TIME_CLASSES or len(name) > _LONGEST_NAME or not (matched := self._matching(name, kind)):
            return None
        name, found = matched
        if not found:
            like = self._like(name, nearest and len(name) > _LONGEST_AMBIGUOUS and not is_acronym(name))
            found = [each for each in like if may_be_same(kind, each.lexicon.type_of(each.term))]

        def rank(candidate: Candidate) -> tuple[float, ...]:
            _, lexicon, term = candidate
            place = list(self._indices).index(lexicon), lexicon.source[term]
            is_respelt = lexicon.text(term).lower() != name.lower()
            return not may_be_same(kind, lexicon.type_of(term)), *place, is_respelt, lexicon.order[term]

        if not found or (highest := max(each.score for each in found)) < self._threshold:
            return None
        found = [each for each in found if each.score == highest]
        best = min(found, key=rank) if found[1:] else found[0]
        concept = best.lexicon.described(best.lexicon.concept[best.term])
        return Link(concept if best.lexicon in self._vocabularies else self._known_as(concept.code, kind), best.score)

    def _match(self, name: str, kind: str | None) -> tuple[str, list[Candidate]] | None:
        """The name, or what it is short for, and the terms with its words. None if it has no words."""
        if not name_words(name):
            return None
        found = self._named(name, 1.0) or [each for other in joined(name) for each in self._named(other, REWORDED)]
        if all(lexicon.is_published(term) for _, lexicon, term in found):
            if is_acronym(name):  # as in the tagger, a blood pressure is not an ontology's `BP`
                found = [each for each in found if may_be_same(kind, each.lexicon.type_of(each.term))]
            if full := full_name(name):
                found = self._named(name := full, REWORDED) or found
        return name, found

    def _like(self, name: str, nearest: bool) -> Iterator[Candidate]:
        """A large vocabulary has the narrower concept too, so only a short list gives the broader one."""
        if self._are_few:
            for each in next((found for other in broader(name) if (found := self._named(other, BROADER))), ()):
                if not narrows_otherwise(name, each.lexicon.name(each.lexicon.concept[each.term])):
                    yield each
        for wording, share in [(name, 1.0), *in_plain_words(name)] if nearest else ():
            for candidate in self._named(wording, 1.0) or self._nearest.scored(wording, self._threshold):
                yield candidate._replace(score=candidate.score * share)

    def _named(self, name: str, score: float) -> list[Candidate]:
        """The terms with its words. As in the tagger, `all` is not `ALL`."""
        key, is_plain = " ".join(name_words(name)), not any(map(str.isupper, name[1:]))
        return [
            Candidate(score, lexicon, term)
            for lexicon, index in self._indices.items()
            for term in index.get(NAME + key)
            if not (is_plain and len(key) <= _LONGEST_AMBIGUOUS and lexicon.text(term)[1:].isupper())
        ]

    def _known_as(self, code: str, kind: str | None) -> Concept:
        """An annotator's `D003920` is a lexicon's `MESH:D003920`, if it can be nothing else.

        A learned name is never shown, since its words are those of another note.
        """
        concept = self._by_code(code).concept
        prefixed = {
            lexicon.code(number)
            for lexicon in self._vocabularies
            for number in self._indices[lexicon].get(BARE_CODE + code)
            if may_be_same(kind, lexicon.type_of(lexicon.naming_term[number]))
        }
        return self._by_code(*prefixed).concept if len(prefixed) == 1 and not concept.name else concept
