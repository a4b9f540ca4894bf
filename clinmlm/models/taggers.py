"""The tagger that `--tagger` names: the built-in one, a model, or none."""

from collections.abc import Sequence

from clinmlm.tagging import Tagger
from clinmlm.tagging.annotate import AnyTagger

BUILT_IN, NO_TAGGER = "builtin", "none"


def load_tagger(name: str, lexicons: Sequence[str], keep_types: bool = False) -> AnyTagger | None:
    if name == NO_TAGGER:
        return None
    if name == BUILT_IN:
        return Tagger(lexicons)
    from clinmlm.models.model_tagger import ModelTagger  # only a job with a model needs its imports

    return ModelTagger(name, keep_types=keep_types)
