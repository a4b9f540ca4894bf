"""The batch, the rate and the length that a new run takes from its corpus and its model, where the user gives none."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import Corpus
from clinmlm.pretraining.data.order import Order
from clinmlm.pretraining.settings import DEFAULT_STEPS, LENGTHS, PretrainSettings

MOST_PASSES = 4  # more teach little, and a model begins to learn the notes by heart
LARGEST_BATCH, BASE_RATE = 256, 5e-5  # EntityBERT's, for BERT-base and a large corpus
SMALLEST_BATCH, ENOUGH_STEPS = 16, 1000
WARMUP_SHARE = 0.2  # the most that a recipe's warm-up takes of a length that the corpus set


def default_batch_size(settings: PretrainSettings, corpus: Corpus) -> int:
    """The largest power of two that leaves enough updates. It ignores the length and the ranks, which may change."""
    blocks = corpus.pages("train").tokens / settings.block_size
    least = max([SMALLEST_BATCH, *(1 / share for share in settings.mixed_shares().values() if share)])
    wanted = max(MOST_PASSES * blocks / ENOUGH_STEPS, least)
    return min(2 ** math.floor(math.log2(wanted)), LARGEST_BATCH)


def peak_rate(settings: PretrainSettings, width: int, layers: int, batch_size: int) -> float:
    """From BERT-base's. Past a batch of 256 a higher rate risks divergence, so a reference rate stops rising there."""
    if settings.learning_rate is not None:
        return settings.learning_rate
    rate = BASE_RATE
    if settings.reference_rate is not None:
        rate = settings.reference_rate * math.sqrt(min(batch_size, LARGEST_BATCH) / 32)
    return float(f"{rate * (768 / width * math.sqrt(12 / layers)) ** settings.size_exponent:.2g}")


def default_steps(settings: PretrainSettings, orders: Sequence[Order]) -> int:
    """For a run that was given no length. The smallest corpus of a mix decides."""
    within = (MOST_PASSES * order.blocks // order.batch_size for order in orders)
    return max(1, min(settings.steps or DEFAULT_STEPS, *within))


def with_one_length(settings: PretrainSettings, recorded: Mapping[str, Any]) -> PretrainSettings:
    """A flag's length replaces a recipe's. Only a run whose `recorded` settings hold two may be given both."""
    typed = [name for name in LENGTHS if settings.given.get(name)]
    named = typed or [name for name in LENGTHS if getattr(settings, name)]
    if len(named) > 1 and not all(map(recorded.get, named)):
        raise ClinmlmError(f"--{named[0]} and --{named[1]} both set the run's length; keep one")
    return settings.but(epochs=None, hours=None) if typed == ["steps"] else settings


def with_length(settings: PretrainSettings, orders: Sequence[Order]) -> PretrainSettings:
    if settings.has_length:
        return settings
    steps = default_steps(settings, orders)
    warmup = settings.given.get("warmup_steps", min(settings.warmup_steps, int(WARMUP_SHARE * steps)))
    return settings.but(steps=steps, warmup_steps=warmup)


def with_fitting_masks(settings: PretrainSettings, has_entities: bool) -> PretrainSettings:
    """The fast recipe masks a few entities, since the types teach the rest. With no types, masks do all the work.

    A user who gives it a rate of random masks means random masks.
    """
    if settings.recipe != "fast":
        return settings
    fitting: dict[str, Any] = {}
    if not has_entities:
        fitting = {"mask_rate": PretrainSettings.mask_rate, "mlm_loss": PretrainSettings.mlm_loss}
    if not has_entities or settings.given.get("mask_rate") or settings.matched_rate:
        fitting["masking"] = "random"
    return settings.but(**{name: value for name, value in fitting.items() if name not in settings.given})
