"""Which encoders can run on packed tokens."""

from typing import TYPE_CHECKING

from clinmlm.core.encoders.backbone import PackedBackbone
from clinmlm.core.encoders.bert import Bert, DistilBert
from clinmlm.core.encoders.modernbert import ModernBert

if TYPE_CHECKING:
    from transformers import PretrainedConfig

FAMILIES: tuple[type[PackedBackbone], ...] = (Bert, DistilBert, ModernBert)


def family_of(config: "PretrainedConfig") -> type[PackedBackbone] | None:
    return next((family for family in FAMILIES if family.suits(config)), None)
