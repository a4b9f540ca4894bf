"""`clinmlm inspect`."""

from dataclasses import dataclass
from typing import Any

from simple_parsing import field
from tqdm import tqdm

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import MANIFEST, Corpus
from clinmlm.core.settings.base import Settings, bounded
from clinmlm.core.terminal import warn
from clinmlm.preprocessing.quality_checks import quality_checks
from clinmlm.preprocessing.summary import describe


@dataclass
class InspectSettings(Settings):
    """Checks every byte of a corpus against its manifest, describes it, and warns if it looks wrong.

    $ clinmlm inspect corpus --examples 1
    """

    corpus: str = field(positional=True)
    """The --output of `clinmlm preprocess`."""
    json: bool = field(default=False, action="store_true")
    """Print one JSON object."""
    examples: int = bounded(0, ge=0)
    """Also print this many training sequences, as masked. They are patients' text."""


def inspect(settings: InspectSettings, colour: bool = False) -> dict[str, Any]:
    """Gives what `--json` prints."""
    corpus = Corpus(settings.corpus)
    counts = corpus.counts
    tokens = entities = 0
    for shard in tqdm(corpus.shards, "checking shards", disable=None, leave=False, delay=1):
        for page in corpus.read_shard(shard):
            tokens, entities = tokens + len(page.ids), entities + len(page.entity_starts)
    try:
        describe(counts)  # which needs every count
        is_sound = (tokens, entities) == (counts["tokens"], counts["entities"]) and "entities_by_type" in counts
        entity_share = counts["entity_tokens"] / max(tokens, 1)
    except (KeyError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise ClinmlmError(f"{corpus.path(MANIFEST)}: its counts are not those of the shards; restore it")

    from clinmlm.pretraining.data.preview import expected_mask_rate, masked_examples  # slow to import

    mask_rate = expected_mask_rate(corpus)
    examples = masked_examples(corpus, settings.examples, colour) if settings.examples else []
    warnings = list(quality_checks(corpus))
    for warning in warnings:
        warn(f"{corpus.folder}: {warning}")
    record = {**counts, "shards": len(corpus.shards), "entity_share": entity_share, "mask_rate": mask_rate}
    record |= {"settings": corpus.manifest.get("settings"), "fingerprint": corpus.fingerprint, "warnings": warnings}
    return {"version": 1, **record, **({"examples": examples} if examples else {})}
