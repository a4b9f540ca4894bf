"""The terms and concepts of some lexicon files, as columns."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clinmlm.tagging.lexicons.index import Entry, HashIndex, index_arrays
from clinmlm.tagging.lexicons.terms import PUBLISHED, VAGUE, Term

NO_CONCEPT = -1
_INDEX_COLUMNS = ("hashes", "numbers", "buckets")


class Concept(NamedTuple):
    code: str  # as its lexicon wrote it
    name: str
    omop_id: int = 0
    standard_ids: tuple[int, ...] = ()  # the standard OMOP concepts that Athena maps it to


class Lexicon:
    """Terms are numbered in the order of their files and rows. Nothing is copied out of `columns`."""

    def __init__(self, columns: dict[str, pa.Array]) -> None:
        self.columns = columns
        self.sources: list[str] = columns["sources"].to_pylist()
        self.type_names: list[str] = columns["type_names"].to_pylist()
        self.source, self._type, self.trust, self.order, self.concept = (
            columns[name].to_numpy().data for name in ("source", "type", "trust", "order", "concept")
        )
        self.naming_term = columns["names"].to_numpy().data  # of each concept

    @classmethod
    def of(cls, files: Iterable[tuple[str, Iterable[Term]]]) -> "Lexicon":
        """From each file's name and terms."""
        sources: list[str] = []
        texts: list[str] = []
        omop_ids = []
        types: dict[str, int] = {}
        codes: dict[str, int] = {}
        source, kind, trust, order, concept, names = (array(code, list[int]()) for code in "HHBBii")
        for file, terms in files:
            for term in terms:
                number = codes.setdefault(term.code, len(codes)) if term.code else NO_CONCEPT
                if number == len(names):
                    names.append(len(texts))
                    omop_ids.append(term.omop_ids)
                elif term.code:
                    if source[names[number]] == len(sources) and term.order < order[names[number]]:
                        names[number] = len(texts)
                    omop_ids[number] = omop_ids[number] or term.omop_ids
                texts.append(term.text)
                source.append(len(sources))
                kind.append(types.setdefault(term.type, len(types)))
                trust.append(term.trust)
                order.append(term.order)
                concept.append(number)
            sources.append(file)
        strings = {"sources": sources, "type_names": list(types), "text": texts, "codes": list(codes)}
        numbers = {"source": source, "type": kind, "trust": trust, "order": order, "concept": concept, "names": names}
        return cls(
            {name: pa.array(values, pa.large_string()) for name, values in strings.items()}
            | {name: pa.array(np.asarray(values)) for name, values in numbers.items()}
            | {"omop_ids": pa.array(omop_ids, pa.list_(pa.int64()))}
        )

    def __len__(self) -> int:
        return len(self.concept)

    def text(self, term: int) -> str:
        return self.columns["text"][term].as_py()

    def type_of(self, term: int) -> str:
        return self.type_names[self._type[term]]

    def is_published(self, term: int) -> bool:
        return self.trust[term] in (PUBLISHED, VAGUE)

    def texts(self) -> Iterator[str]:
        for start in range(0, len(self), 10_000):
            yield from self.columns["text"][start : start + 10_000].to_pylist()

    def code(self, concept: int) -> str:
        return self.columns["codes"][concept].as_py()

    def name(self, concept: int) -> str:
        return self.text(self.naming_term[concept])

    def described(self, concept: int) -> Concept:
        omop_id, *standard_ids = self.columns["omop_ids"][concept].as_py() or [0]
        return Concept(self.code(concept), self.name(concept), omop_id, tuple(standard_ids))

    def index(self, name: str, entries: Callable[["Lexicon"], Iterable[Entry]]) -> HashIndex:
        """Made when it is first asked for, and then one more of the columns."""
        columns = [f"{name}_{part}" for part in _INDEX_COLUMNS]
        if columns[0] not in self.columns:
            self.columns.update(zip(columns, index_arrays(entries(self)), strict=True))
        return HashIndex(*(self.columns[column] for column in columns))
