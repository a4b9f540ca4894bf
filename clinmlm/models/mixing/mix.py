"""An NER model's answer: the encoder's and the CRF's scores in one chain of tags, and then the note step."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from clinmlm.core import storage
from clinmlm.core.formats.results import CRF_FILE
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.mixing import paths
from clinmlm.models.mixing.crf import Crf
from clinmlm.models.mixing.features import Matches
from clinmlm.models.mixing.note_step import agreed
from clinmlm.models.tasks.ner import annotations_of, least_of_runs, tagged_runs, words_of
from clinmlm.tagging.lexicons import LEXICON_FILE, carried_lexicon

EVEN = 0.5
# An encoder that has seen few notes is far surer than it is right, so its logarithms are halved, and have a floor.
_TEMPERATURE, _LEAST_CHANCE = 2, 1e-3


class Evidence(NamedTuple):
    """Each side's score of each tag at each word of a note."""

    note: LabelledNote
    encoder: np.ndarray
    crf: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Mix:
    crf: Crf
    matches: Matches
    labels: list[str]
    encoder_weight: float = EVEN
    note_step: bool = False

    def evidence(self, note: LabelledNote, chances: np.ndarray | None = None) -> Evidence:
        """`chances` are the encoder's probabilities, by word. Without them, only the CRF has a say."""
        shape = len(words_of(note)), len(self.labels)
        encoder = np.zeros(shape) if chances is None else np.log(chances + _LEAST_CHANCE)
        crf = self.crf.scores(self.matches.channels(note)) if self.encoder_weight < 1 else np.zeros(shape)
        return Evidence(note, encoder, crf)

    def chances(self, evidence: Evidence) -> np.ndarray:
        """Each tag's probability at each word."""
        return paths.marginals(self._scores(evidence), self._transitions)

    def entities(self, evidence: Evidence) -> list[Annotation]:
        """On the best valid path. An entity's probability is that of its least certain word."""
        scores, words = self._scores(evidence), words_of(evidence.note)
        path = paths.best_path(scores, self._transitions)
        certainty = paths.marginals(scores, self._transitions)[np.arange(len(path)), path]
        firsts, stops, names = tagged_runs(path, self.labels, strict=True)
        probabilities = least_of_runs(certainty, firsts, stops)
        if not self.note_step:
            return annotations_of(words, firsts, stops, names, probabilities)
        return agreed(
            zip(firsts.tolist(), stops.tolist(), names, probabilities, strict=True), evidence.note.text, words
        )

    def but(self, encoder_weight: float, note_step: bool = False) -> Self:
        return replace(self, encoder_weight=encoder_weight, note_step=note_step)

    @property
    def _crf_share(self) -> float:
        """The two shares add up to 1, so that either side alone keeps its own probabilities."""
        return (1 - self.encoder_weight) / (1 - self.encoder_weight + self.encoder_weight / _TEMPERATURE)

    def _scores(self, evidence: Evidence) -> np.ndarray:
        return (1 - self._crf_share) * evidence.encoder + self._crf_share * evidence.crf

    @cached_property
    def _transitions(self) -> np.ndarray:
        """An I tag follows only a tag of its own type."""
        types = np.array([label[2:] for label in self.labels])
        is_barred = np.char.startswith(self.labels, "I-") & (np.append(types, "")[:, None] != types)
        return np.where(is_barred, -np.inf, np.pad(self._crf_share * self.crf.transitions, ((0, 1), (0, 0))))

    def save(self, folder: Path) -> None:
        record = {"encoder_weight": self.encoder_weight, "note_step": self.note_step, "features": self.crf.features}
        arrays = {"weights": self.crf.weights, "transitions": self.crf.transitions}
        storage.write_bytes(str(folder / CRF_FILE), save(arrays, {"mix": json.dumps(record)}))
        if self.matches.lexicon:
            storage.write_bytes(str(folder / LEXICON_FILE), storage.read_bytes(self.matches.lexicon.path))

    @classmethod
    def load(cls, folder: Path, labels: list[str]) -> Self:
        """The task file's version and checksum cover these files."""
        with safe_open(folder / CRF_FILE, "numpy") as file:
            record = json.loads(file.metadata()["mix"])
            crf = Crf(record["features"], file.get_tensor("weights"), file.get_tensor("transitions"))
        return cls(crf, Matches(carried_lexicon(folder)), labels, record["encoder_weight"], record["note_step"])

    def card_sections(self) -> dict[str, dict[str, object]]:
        rows = {"file": CRF_FILE, "holds": "words of the annotated notes, and parts of them, as plain text"}
        rows |= {"the encoder's weight": f"{self.encoder_weight:g}", "note step": "on" if self.note_step else "off"}
        if not (lexicon := self.matches.lexicon):
            return {"CRF": {**rows}}
        licence = "It holds every term of these files, and the CRF needs it. Check their licences before you share it."
        return {"CRF": {**rows}, "Lexicon": lexicon.card_section()["Lexicon"] | {"licence": licence}}
