"""The share of gold mentions that get the right code: python -m benchmarks.codes $DATA

Diseases are linked to MEDIC, and chemicals to MeSH with its supplement. The rules and word lists were written from the
errors on train and dev.
"""

import argparse
import csv
import lzma
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer

from clinmlm.core.text.document import Entity
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.tagging.lexicons import store_lexicon
from clinmlm.tagging.linking import THRESHOLD, Linker, learn_codes, learned_codes
from clinmlm.tagging.linking.long_forms import defined_forms, spelt_out

# A corpus, the type of its mentions, and its vocabularies.
SETS = {
    "NCBI diseases": ("ncbi_disease", "Disease", ["medic_2012"]),
    "CDR diseases": ("bc5cdr", "Disease", ["medic_2012"]),
    "CDR chemicals": ("bc5cdr", "Chemical", ["mesh_chemical", "mesh_chemical_supplement"]),
}
Notes = list[tuple[str, list[Entity]]]


def rows(path: Path) -> Iterator[dict[str, str]]:
    with lzma.open(path, "rt", encoding="utf-8", newline="") as stream:
        yield from csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)


def coded_notes(folder: Path, kind: str, split: str) -> Notes:
    """NCBI's four types are all diseases."""
    notes = (note for note in read_corpus("ner", folder, ReadingSettings()) if note.split == split)
    is_chemical = kind == "Chemical"
    return [
        (note.text, [m._replace(type=kind) for m in note.mentions if m.code and (m.type == "Chemical") == is_chemical])
        for note in notes
    ]


class Scorer:
    """A code is right if it, or another id of its concept, is one of the mention's gold ids."""

    def __init__(self, vocabularies: Path) -> None:
        self._others = {row["code"]: row["alt_codes"] for row in rows(vocabularies / "medic_2012.tsv.xz")}
        self._others |= {row["code"]: row["gold_code"] for row in rows(vocabularies / "mesh_retired.tsv.xz")}

    def line(self, notes: Notes, codes: Sequence[str | None]) -> str:
        gold = [entity.code for _, entities in notes for entity in entities]
        given = [(truth, code) for truth, code in zip(gold, codes, strict=True) if code]
        right = sum(bool(_ids(truth) & _ids(f"{code}|{self._others.get(code, '')}")) for truth, code in given)
        return f"{right / len(gold):.3f} of {len(gold):,} mentions, and {right / len(given):.3f} of the codes given"


def _ids(codes: str) -> set[str]:
    return {code.strip().removeprefix("MESH:") for code in re.split(r"[|+]", codes)} - {""}


def linked(linker: Linker, notes: Notes) -> list[str | None]:
    links = (linker.link(text, [entity._replace(code="") for entity in entities]) for text, entities in notes)
    return [link.concept.code if link else None for each in links for link in each]


def by_trigrams(files: Iterable[Path], notes: Notes) -> list[str]:
    """The baseline: the note's short forms spelt out, then the nearest name by TF-IDF of letter trigrams."""
    terms = [row for file in files for row in rows(file)]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), preprocessor=_plain)
    index = vectorizer.fit_transform([row["term"] for row in terms]).T.tocsr()
    names = []
    for text, entities in notes:
        defined = defined_forms(text)
        names += [defined.get(name := text[slice(*e[:2])]) or spelt_out(name, defined) for e in entities]
    nearest = {name: (vectorizer.transform([name]) @ index).toarray().argmax() for name in set(names)}
    return [terms[nearest[name]]["code"] for name in names]


def _plain(name: str) -> str:
    return re.sub(r"\W+", " ", name.lower())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of open corpora")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    arguments = parser.parse_args()
    vocabularies = arguments.data / "vocabularies"
    scorer = Scorer(vocabularies)
    for title, (corpus, kind, names) in SETS.items():
        train, notes = (coded_notes(arguments.data / corpus, kind, split) for split in ("train", arguments.split))
        files = [vocabularies / f"{name}.tsv.xz" for name in names]
        with tempfile.TemporaryDirectory() as folder:
            lexicons = [stored.path] if (stored := store_lexicon(list(map(str, files)), folder)) else []
            learn_codes(train, folder)
            found = {
                "trigrams": by_trigrams(files, notes),
                "no threshold": linked(Linker(lexicons, threshold=0), notes),
                f"threshold {THRESHOLD}": linked(Linker(lexicons), notes),
                "with the codes of train": linked(Linker(lexicons, learned_codes(folder)), notes),
            }
        print(title, *(f"  {name}: {scorer.line(notes, codes)}" for name, codes in found.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
