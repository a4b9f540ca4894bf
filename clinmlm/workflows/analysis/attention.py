"""One instance's attention in several models, as a plot. BertViz fetches scripts from the web, so it is not used."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from clinmlm.core.encoders.pretrained import (
    grow_embeddings,
    load_pretrained,
    load_tokenizer,
    longest_input,
    require_encoder,
)
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import RESULTS_FILE, find_model
from clinmlm.core.text.markers import add_markers
from clinmlm.models.tasks.tlink import Tlink
from clinmlm.workflows.pages import figures
from clinmlm.workflows.pages.blocks import Section, Table

MOST_TOKENS = 128  # a larger grid cannot be read


def attention_section(models: Mapping[str, str], text: str, layer: int, head: int) -> Section:
    grids = {name: attention(model, text, layer, head) for name, model in models.items()}
    rows = [
        [name, place, token, float(weight)]
        for name, grid in grids.items()
        for place, (token, weight) in enumerate(zip(grid.columns, grid.values[0], strict=True))
    ]
    title = f"The last layer, head {head}" if layer == -1 else f"Layer {layer}, head {head}"
    note = "Each row adds up to 1. A classifier reads the first row, or a marker's."
    figure = figures.heatmaps(title, grids, "attends to", "piece", written=False, note=note)
    return Section("Attention", [figure, Table("From the first token", ["model", "place", "piece", "weight"], rows)])


@torch.no_grad()
def attention(name: str, text: str, layer: int, head: int) -> figures.Grid:
    name = str(find_model(Path(name))) if (Path(name) / RESULTS_FILE).is_file() else name
    tokenizer = load_tokenizer(name)
    options = {"attn_implementation": "eager", "dtype": torch.float32, "output_loading_info": True}
    model, loading = load_pretrained(AutoModel, name, **options)
    require_encoder(name, model, loading["missing_keys"])
    known = len(tokenizer)
    if markers := [marker for marker in Tlink.markers if marker in text]:
        add_markers(tokenizer, markers)
        grow_embeddings(model, known, len(tokenizer))
    ids = tokenizer(text, verbose=False)["input_ids"]
    if len(ids) > (most := min(MOST_TOKENS, longest_input(model))):
        raise ClinmlmError(f"--text is {len(ids):,} pieces in {name}, and the most is {most}; shorten it")
    weights = np.stack(model(torch.tensor([ids]), output_attentions=True).attentions)[:, 0]
    layers, heads = weights.shape[:2]
    if not (-layers <= layer < layers and 0 <= head < heads):
        raise ClinmlmError(f"{name}: has {layers} layers of {heads} heads; count --layer and --head from 0")
    tokens = tokenizer.convert_ids_to_tokens(ids)
    return figures.Grid(tokens, tokens, weights[layer, head])
